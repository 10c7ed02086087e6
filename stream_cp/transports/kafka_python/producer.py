"""Writing, and transactions, through kafka-python."""

import random
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from kafka import TopicPartition, errors
from kafka.partitioner.default import murmur2

from stream_cp.transports.base import Interrupted, Partition, Record
from stream_cp.transports.client import CLOSING_SECONDS, QUEUE_BYTES, Offsets
from stream_cp.transports.kafka_python.consumer import to_commit
from stream_cp.transports.kafka_python.faults import fault, translated

_RECORD_OVERHEAD = 500
"""Roughly the bytes that the client spends on a queued record, beside its value."""


class KafkaPythonProducer:
    def __init__(self, producer: Any, patience: float) -> None:
        self._producer = producer
        self._transactions = producer._transaction_manager
        self._patience = patience
        self._batches: deque[Any] = deque()
        self._queued = 0
        # The client would split a batch that is too large, after which its first record no longer speaks for the rest.
        producer._sender._can_split = lambda batch, error: False
        if self._transactions.is_transactional():
            # Else a fenced producer takes a new epoch, and drops its open transaction without an error.
            self._transactions._supports_epoch_bump = lambda: False
            try:
                with self._translated():
                    producer.init_transactions()
            except BaseException:
                self.close(abort=False)
                raise

    def begin(self) -> None:
        with self._translated():
            self._producer.begin_transaction()

    def send(self, records: Sequence[Record]) -> None:
        """Fills the client's batches directly.

        Its `send` refuses a record with neither key nor value, has no bound on its queue, and spends most of
        its time looking up again, for each record, what is the same for all.
        """
        append = self._producer._accumulator.append
        now = int(time.time() * 1000)
        routes: dict[str, tuple[list[Any], Any]] = {}
        joined: set[Partition] | None = set() if self._transactions.is_transactional() else None
        with self._translated():
            for record in records:
                if record.topic not in routes:
                    routes[record.topic] = self._route(record.topic)
                partitions, partition = routes[record.topic]
                if record.key is not None and len(partitions) > 1:
                    partition = partitions[(murmur2(record.key) & 0x7FFFFFFF) % len(partitions)]
                if joined is not None and partition not in joined:
                    self._transactions.maybe_add_partition_to_transaction(partition)
                    joined.add(partition)
                # The client cannot write a null header value, so it goes as an empty one.
                headers = [(name, value or b"") for name, value in record.headers] if record.headers else []
                stamp = now if record.time is None else round(record.time * 1000)
                future, _, starts_batch, _ = append(partition, stamp, record.key, record.value, headers)
                if starts_batch:
                    self._batches.append(future)
                self._queued += len(record.value or b"") + _RECORD_OVERHEAD
                if self._queued > QUEUE_BYTES:
                    self.flush()
            self._producer._sender.wakeup()

    def flush(self) -> None:
        if self._batches:
            with self._translated():
                self._producer.flush(self._patience)
                # The records of a batch succeed or fail together, so the first speaks for all.
                while self._batches:
                    self._batches.popleft().get(self._patience)
                if self._transactions.has_error():
                    raise fault(self._transactions.last_error)
        self._queued = 0

    def add_offsets(self, offsets: Offsets, membership: Any) -> None:
        with self._translated():
            self._await(
                self._transactions.send_offsets_to_transaction(to_commit(offsets), membership), self._patience
            )

    def commit(self) -> None:
        with self._translated():
            self._await(self._transactions.begin_commit(), self._patience)

    def close(self, *, abort: bool) -> None:
        if abort:
            with suppress(errors.KafkaError, Interrupted):
                self._await(self._transactions.begin_abort(), CLOSING_SECONDS)
        # The client's `close` flushes first, and if that times out it closes nothing.
        self._producer._sender.force_close()
        self._producer._closed = True
        self._producer.close()

    def _route(self, topic: str) -> tuple[list[Any], Any]:
        """A topic's partitions, and the one that takes this call's records without a key."""
        partitions = [
            TopicPartition(topic, number) for number in sorted(self._producer.partitions_for(topic))
        ]
        served = self._producer._metadata.available_partitions_for_topic(topic)
        return partitions, TopicPartition(topic, random.choice(list(served))) if served else partitions[0]

    def _await(self, result: Any, seconds: float) -> None:
        """The client's own calls on a transaction wait without a limit."""
        self._producer._sender.wakeup()
        if not result.wait(seconds * 1000):
            raise Interrupted(f"the transaction coordinator did not answer within {seconds:g}s")

    @contextmanager
    def _translated(self) -> Iterator[None]:
        """Once a request has failed, later calls raise a general error. The first one tells what to do."""
        with translated():
            try:
                yield
            except errors.KafkaError as error:
                raise fault(self._transactions.last_error or error) from None
