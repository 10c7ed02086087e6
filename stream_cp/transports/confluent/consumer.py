"""Reading, and membership of a group, through confluent-kafka."""

from collections.abc import Callable, Sequence
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from stream_cp.errors import UserError
from stream_cp.transports.background import Background
from stream_cp.transports.base import Interrupted, Partition, Record
from stream_cp.transports.client import Offsets
from stream_cp.transports.confluent.faults import Faults, translated
from stream_cp.transports.reader import report_reset

_REBALANCING = (KafkaError.REBALANCE_IN_PROGRESS, KafkaError.ILLEGAL_GENERATION)


class ConfluentConsumer:
    def __init__(self, config: dict[str, Any], patience: float) -> None:
        self._patience = patience
        self._faults = Faults()
        self._group = config["group.id"]
        self._release: Callable[[], None] | None = None
        self._member_id: str | None = None
        self._storing: Background | None = None
        self._releasing = False
        self._revoked: set[Partition] = set()
        self._ends: dict[Partition, int] = {}
        with translated():
            self._consumer: Any = Consumer(config | {"error_cb": self._faults.note, "logger": self._faults})

    def poll(self, limit: int, timeout: float) -> Sequence[Record]:
        self._revoked.clear()
        records = self._fetch(limit, timeout)
        self._report_resets()
        self._faults.check()
        if self._revoked:
            # These were taken from the queue before the rebalance, and their next owner will read them.
            return [record for record in records if (record.topic, record.partition) not in self._revoked]
        return records

    def assign(self, start: Offsets) -> None:
        with translated():
            self._consumer.incremental_assign(to_commit(start))

    def position(self, partition: Partition) -> int:
        return self._ends.get(partition, -1)

    def subscribe(self, topic: str, release: Callable[[], None]) -> None:
        self._release = release
        with translated():
            self._consumer.subscribe(
                [topic], on_assign=self._on_assign, on_revoke=self._on_revoke, on_lost=self._on_lost
            )

    def assignment(self) -> set[Partition]:
        with translated():
            return _named(self._consumer.assignment())

    def pause(self) -> None:
        with translated():
            self._consumer.pause(self._consumer.assignment())

    def store(self, offsets: Offsets) -> bool:
        if self._releasing:
            # No other thread may use the client during a callback. It awaits this commit before it lets go.
            with translated():
                self._consumer.commit(offsets=to_commit(offsets), asynchronous=True)
            return True

        def commit(_: object) -> None:
            for stored in self._consumer.commit(offsets=to_commit(offsets), asynchronous=False):
                if stored.error is not None:
                    raise KafkaException(stored.error)

        # The client's commit takes no timeout, and can last as long as an outage.
        self._storing = Background("storing", commit)
        if not self._storing.wait(self._patience):
            raise Interrupted(f"offsets were not stored in {self._patience:g}s: {self._faults.last}")
        with translated():
            try:
                self._storing.check()
            except KafkaException as error:
                if error.args[0].code() in _REBALANCING:
                    return False
                raise
        return True

    def membership(self) -> Any:
        # A dropped consumer forgets its id, and the broker does not fence offsets that come without one.
        with translated():
            membership = self._consumer.consumer_group_metadata()
            if self._consumer.memberid() != self._member_id:
                raise self._dropped()
        return membership

    def close(self) -> None:
        def close(_: object) -> None:
            if self._storing is not None:
                self._storing.wait(None)
            self._consumer.close()

        # Closing revokes the partitions, and takes no timeout.
        self._release = None
        Background("closing", close).stop()

    def _fetch(self, limit: int, timeout: float) -> Sequence[Record]:
        with translated():
            # `consume` waits out its whole timeout for a full batch, so it waits for one record only.
            messages = self._consumer.consume(limit, 0)
            if not messages and timeout > 0:
                messages = self._consumer.consume(1, timeout)
                if messages and limit > 1:
                    messages += self._consumer.consume(limit - 1, 0)
        records = []
        for m in messages:
            # An error arrives as a message, with its text as the value.
            if m.error() is not None:
                self._note(m.error(), (m.topic(), m.partition()), m.offset())
                continue
            stamp = m.timestamp()[1]
            time = stamp / 1000 if stamp >= 0 else None
            try:
                record = Record(
                    m.topic(), m.value(), m.key(), m.headers() or (), time, m.partition(), m.offset()
                )
            except SystemError:
                # A header name that is not UTF-8 leaves an error pending in the client. The rest is good.
                record = Record(m.topic(), m.value(), m.key(), (), time, m.partition(), m.offset())
            records.append(record)
        return records

    def _note(self, error: KafkaError, partition: Partition, offset: int) -> None:
        if error.code() == KafkaError._PARTITION_EOF:
            self._ends[partition] = offset
        elif error.code() == KafkaError._MAX_POLL_EXCEEDED:
            self._faults.fail(Interrupted(error.str()))
        elif self._release is not None or error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:
            self._faults.note(error)

    def _report_resets(self) -> None:
        while self._faults.missed:
            partition, wanted = self._faults.missed.popitem()
            with translated():
                earliest, _ = self._consumer.get_watermark_offsets(TopicPartition(*partition), self._patience)
            report_reset(partition, wanted, earliest)

    def _on_assign(self, client: object, partitions: list[TopicPartition]) -> None:
        member_id = self._consumer.memberid()
        if self._member_id not in (None, member_id):
            self._faults.fail(self._dropped())
        if self._revoked & _named(partitions):
            self._faults.fail(Interrupted("a partition left and came back within one poll"))
        self._member_id = member_id

    def _on_revoke(self, _: object, partitions: list[TopicPartition]) -> None:
        self._revoked |= _named(partitions)
        if self._release is not None:
            self._releasing = True
            try:
                self._faults.check()
                self._release()
            except (Interrupted, UserError) as error:
                self._faults.fail(error)
            self._releasing = False

    def _on_lost(self, _: object, partitions: list[TopicPartition]) -> None:
        self._faults.fail(self._dropped())

    def _dropped(self) -> Interrupted:
        return Interrupted(f"the group {self._group} has dropped this member")


def to_commit(offsets: Offsets) -> list[TopicPartition]:
    return [TopicPartition(topic, number, offset) for (topic, number), offset in offsets.items()]


def _named(partitions: list[TopicPartition]) -> set[Partition]:
    return {(partition.topic, partition.partition) for partition in partitions}
