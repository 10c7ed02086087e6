"""The order of sending, flushing and committing, for a writer and for a member of a group."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from stream_cp.transports.base import Interrupted, Partition, Record
from stream_cp.transports.batches import last_records, parts_of, refuse_oversized
from stream_cp.transports.client import Client


class KafkaWriter:
    """A transaction begins with its first record, so an idle writer holds no reader up."""

    def __init__(self, client: Client, transactional_id: str | None, batch_bytes: int) -> None:
        self._producer = client.producer(transactional_id, batch_bytes)
        self._transactional = transactional_id is not None
        self._in_transaction = False
        self._interrupted = False
        self._closed = False

    def send(self, records: Sequence[Record]) -> None:
        refuse_oversized(records)
        with self._unbroken():
            for part in parts_of(records):
                self._begin()
                self._producer.send(part)

    def commit(self) -> None:
        with self._unbroken():
            self._producer.flush()
            self._commit_positions()
            if self._in_transaction:
                self._producer.commit()
                self._in_transaction = False

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._producer.close(abort=self._in_transaction)

    def _begin(self) -> None:
        if self._transactional and not self._in_transaction:
            self._producer.begin()
            self._in_transaction = True

    def _commit_positions(self) -> None:
        """A writer that reads nothing has none."""

    @contextmanager
    def _unbroken(self) -> Iterator[None]:
        """After one failure, a later commit could store positions whose results were lost."""
        if self._interrupted or self._closed:
            raise Interrupted("this writer was interrupted or closed; open another")
        try:
            yield
        except BaseException:
            self._interrupted = True
            raise


class KafkaMember(KafkaWriter):
    """Aborting does not rewind a consumer, so after a fault a new member resumes from the last commit."""

    def __init__(
        self, client: Client, transactional_id: str | None, batch_bytes: int, group: str, topic: str
    ) -> None:
        super().__init__(client, transactional_id, batch_bytes)
        self._topic = topic
        self._positions: dict[Partition, int] = {}
        with ExitStack() as undo:
            undo.callback(super().close)
            self._consumer = undo.enter_context(closing(client.consumer(group)))
            self._consumer.subscribe(topic, self._release)
            undo.pop_all()

    def poll(self, limit: int, timeout: float) -> Sequence[Record]:
        with self._unbroken():
            records = self._consumer.poll(limit, timeout)
        for last in last_records(records):
            self._positions[self._topic, last.partition] = last.offset + 1
        return records

    def close(self) -> None:
        # The abort goes first, so that the next owner of the partitions has no transaction to wait for.
        if not self._closed:
            super().close()
            self._consumer.close()

    def _commit_positions(self) -> None:
        if not self._positions:
            return
        if self._transactional:
            self._begin()
            self._producer.add_offsets(self._positions, self._consumer.membership())
        elif not self._consumer.store(self._positions):
            return
        self._positions = {}

    def _release(self) -> None:
        self.commit()
        # Positions that a rebalance kept from being stored must not overwrite those of the next owner.
        self._positions = {}
