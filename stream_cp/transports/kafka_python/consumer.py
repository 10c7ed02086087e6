"""Reading, and membership of a group, through kafka-python."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from kafka import OffsetAndMetadata, TopicPartition, errors

from stream_cp.transports.base import Interrupted, Partition, Record
from stream_cp.transports.client import CLOSING_SECONDS, Offsets
from stream_cp.transports.kafka_python.faults import translated
from stream_cp.transports.reader import report_reset


class KafkaPythonConsumer:
    def __init__(self, consumer: Any, patience: float) -> None:
        self._consumer = consumer
        self._patience_ms = patience * 1000
        self._release: Callable[[], None] = lambda: None
        self._joining: Any = None
        self._member_id = ""

    def poll(self, limit: int, timeout: float) -> Sequence[Record]:
        with translated():
            if self._joining is not None and not self._await_join(timeout * 1000):
                return []
            try:
                fetched = self._consumer.poll(timeout * 1000, limit)
            except errors.NoOffsetForPartitionError as error:
                self._consumer.seek_to_beginning(*error.args[0])
                return []
            except errors.OffsetOutOfRangeError as error:
                self._reset(error.args[0])
                return []
        return self._records(fetched)

    def assign(self, start: Offsets) -> None:
        self._consumer.assign([*self._consumer.assignment(), *map(TopicPartition._make, start)])
        for partition, offset in start.items():
            self._consumer.seek(TopicPartition(*partition), offset)

    def position(self, partition: Partition) -> int:
        with translated():
            offset: int | None = self._consumer.position(TopicPartition(*partition), timeout_ms=0)
        return -1 if offset is None else offset

    def subscribe(self, topic: str, release: Callable[[], None]) -> None:
        self._release = release
        self._consumer._coordinator.ensure_active_group = self._join
        self._consumer.subscribe([topic])

    def assignment(self) -> set[Partition]:
        return set(self._consumer.assignment())

    def pause(self) -> None:
        if self._joining is None:
            self._consumer.pause(*self._consumer.assignment())

    def store(self, offsets: Offsets) -> bool:
        with translated():
            try:
                self._consumer.commit(to_commit(offsets), self._patience_ms)
            except (errors.CommitFailedError, errors.RebalanceInProgressError):
                return False
        return True

    def membership(self) -> Any:
        # A dropped consumer forgets its id, and the broker does not fence offsets that come without one.
        membership = self._consumer.group_metadata()
        if self._member_id and (membership.member_id != self._member_id or membership.generation_id < 0):
            raise Interrupted(f"the group {membership.group_id} has dropped this member")
        return membership

    def close(self) -> None:
        with suppress(errors.KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=CLOSING_SECONDS * 1000)
        self._consumer._client.close()

    def _records(self, fetched: dict[Any, list[Any]]) -> Sequence[Record]:
        return [as_record(record) for records in fetched.values() for record in records]

    def _join(self, timeout_ms: float) -> bool:
        """Takes the place of the client's own joining, which its `poll` calls at each rebalance.

        That one tells of revoked partitions on the network thread, where nothing can be committed. It also
        drops a join that ends between two polls, so that short polls rebalance the group without end.
        """
        if self._joining is None:
            self.membership()
            self._release()
            coordinator = self._consumer._coordinator
            # An answer about committed offsets that no poll collected will be stale after the rebalance.
            coordinator._offset_fetch_futures.clear()
            self._joining = self._consumer._manager.call_soon(coordinator.ensure_active_group_async)
        return self._await_join(timeout_ms)

    def _await_join(self, timeout_ms: float) -> bool:
        manager = self._consumer._manager
        try:
            manager.run(manager.wait_for, self._joining, timeout_ms)
        except errors.KafkaTimeoutError:
            if self._joining.failed():
                raise
            return False
        self._joining = None
        self._member_id = self.membership().member_id
        return True

    def _reset(self, wanted: dict[Any, int]) -> None:
        for partition, earliest in self._consumer.beginning_offsets(list(wanted), self._patience_ms).items():
            report_reset(partition, wanted[partition], earliest)
            self._consumer.seek(partition, earliest)


def as_record(read: Any) -> Record:
    time = read.timestamp / 1000 if read.timestamp >= 0 else None
    return Record(read.topic, read.value, read.key, read.headers, time, read.partition, read.offset)


def to_commit(offsets: Offsets) -> dict[Any, Any]:
    return {
        TopicPartition(*partition): OffsetAndMetadata(offset, "", -1) for partition, offset in offsets.items()
    }
