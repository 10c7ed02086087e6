"""kafka-python's clients, with whole record batches passed to and from the native engine.

The client has no public way to do that, so this reaches into its fetcher and its accumulator. Checksums, compression,
aborted transactions, sequence numbers and retries remain the client's work.

To read, the client is shown each record batch as a single record (`_WholeBatch`). When it asks for a partition's
records, they are put into a list that the consumer holds, and the client gets only their number (`_PartitionRecords`).
After the poll, `_Consumer` gives what is in that list, and ignores the client's own result.
"""

import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import stream_cp_native as native
from kafka import errors
from kafka.consumer.fetcher import Fetcher
from kafka.producer.future import FutureRecordMetadata
from kafka.producer.producer_batch import ProducerBatch
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch, DefaultRecordBatchBuilder
from kafka.record.memory_records import MemoryRecords, MemoryRecordsBuilder

from stream_cp.engines.native.batch import Packed, as_records
from stream_cp.transports.base import Record
from stream_cp.transports.client import QUEUE_BYTES
from stream_cp.transports.kafka_python.client import KafkaPythonClient
from stream_cp.transports.kafka_python.consumer import KafkaPythonConsumer, as_record
from stream_cp.transports.kafka_python.producer import KafkaPythonProducer


class _WholeBatch:
    """To the client, a record batch with a single record, whose value is a native batch of all the real ones."""

    def __init__(self, batch: DefaultRecordBatch, partition: Any, first_offset: int) -> None:
        self._batch, self._partition, self._first_offset = batch, partition, first_offset

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def __iter__(self) -> Iterator[DefaultRecord]:
        batch = self._batch
        batch._maybe_uncompress()
        records = native.Batch.split(
            np.frombuffer(batch._buffer, np.uint8)[batch._pos :],
            self._partition,
            max(batch.records_count, 0),
            (batch.base_offset, batch.first_timestamp),
            batch.max_timestamp if batch.timestamp_type == batch.LOG_APPEND_TIME else None,
            self._first_offset,
        )
        if records is None:
            raise errors.CorruptRecordError(
                f"the records at offset {batch.base_offset} have no valid structure"
            )
        yield DefaultRecord(batch.size_in_bytes, batch.last_offset, 0, 0, None, records, [])


class _WholeBatches:
    """Stands in for the client's `MemoryRecords`."""

    def __init__(self, records: MemoryRecords, partition: Any, first_offset: int) -> None:
        self._records, self._place = records, (partition, first_offset)

    def next_batch(self) -> Any:
        batch = self._records.next_batch()
        holds_data = isinstance(batch, DefaultRecordBatch) and not batch.is_control_batch
        return _WholeBatch(batch, *self._place) if holds_data else batch


class _PartitionRecords(Fetcher.PartitionRecords):  # type: ignore[misc]
    """What one fetch brought for a partition. The records that are taken from it go into the list `taken`."""

    def __init__(
        self, taken: list[native.Batch], offset: int, partition: Any, records: Any, **rest: Any
    ) -> None:
        super().__init__(offset, partition, _WholeBatches(records, partition, offset), **rest)
        self._taken, self._current, self._used = taken, native.Batch([]), 0

    def take(self, limit: int) -> range:
        """The client gets only their number, and sets its position to `next_fetch_offset`."""
        count = 0
        while count < limit and (self._used < len(self._current) or self._advance(count > 0)):
            rows = range(self._used, min(self._used + limit - count, len(self._current)))
            if rows:
                self._taken.append(
                    self._current if len(rows) == len(self._current) else self._current.take(rows)
                )
                # The client has moved this past the whole record batch, of which only a part may have been taken.
                self.next_fetch_offset = Packed(self._current)[rows[-1]].offset + 1
                self._used, count = rows.stop, count + len(rows)
        return range(count)

    def _advance(self, has_taken: bool) -> bool:
        """Goes on to the next record batch, if there is one."""
        try:
            if not (found := super().take(1)):
                return False
        except Exception as error:
            if not has_taken:
                raise
            # As in the client, the good records are given first, and the next call raises the error.
            self._next_inline_exception = error
            return False
        # A message of a format older than record batches comes as an ordinary record.
        is_whole = isinstance(found[0].value, native.Batch)
        self._current, self._used = found[0].value if is_whole else native.Batch([as_record(found[0])]), 0
        return True


class _Consumer(KafkaPythonConsumer):
    def __init__(self, consumer: Any, patience: float) -> None:
        super().__init__(consumer, patience)
        self._taken: list[native.Batch] = []
        consumer._fetcher.PartitionRecords = partial(_PartitionRecords, self._taken)

    def _records(self, fetched: dict[Any, list[Any]]) -> Sequence[Record]:
        batch = native.Batch.concatenate(self._taken)
        self._taken.clear()
        return as_records(batch)


class _Producer(KafkaPythonProducer):
    def send(self, records: Sequence[Record]) -> None:
        """The native path is for records of one topic that have no time of their own, as predictions are."""
        if not (
            isinstance(records, Packed)
            and len(records.batch.topics()) == 1
            and np.isnan(records.batch.times()).all()
        ):
            return super().send(records)
        room = self._producer.config["batch_size"] - DefaultRecordBatchBuilder.header_size_in_bytes()
        with self._translated():
            partitions, keyless = self._route(*records.batch.topics())
            for number, count, data in records.batch.encode(len(partitions), keyless.partition, max(room, 0)):
                if self._transactions.is_transactional():
                    self._transactions.maybe_add_partition_to_transaction(partitions[number])
                self._enqueue(partitions[number], count, data)
                self._queued += len(data)
                if self._queued > QUEUE_BYTES:
                    self.flush()
            self._producer._sender.wakeup()
        return None

    def _enqueue(self, partition: Any, count: int, data: bytes) -> None:
        """Leaves the accumulator as if each of these records had been appended to a new batch."""
        accumulator, now = self._producer._accumulator, int(time.time() * 1000)
        config = accumulator.config
        records = MemoryRecordsBuilder(2, config["compression_attrs"], config["batch_size"], offset=count)
        builder = records._builder
        builder._buffer += data
        builder._num_records, builder._last_offset = count, count - 1
        builder._first_timestamp = builder._max_timestamp = now
        batch = ProducerBatch(partition, records)
        self._batches.append(FutureRecordMetadata(batch.produce_future, 0, now, None, -1, -1, -1))
        with accumulator._tp_lock(partition):
            accumulator._batches[partition].append(batch)
            accumulator._incomplete.add(batch)


class NativeKafkaPythonClient(KafkaPythonClient):
    consumer_type = _Consumer
    producer_type = _Producer
