"""A batch of records in native memory."""

from collections.abc import Iterator, Sequence
from typing import Any

import stream_cp_native as native

from stream_cp.maths.arrays import Floats, Ints
from stream_cp.transports import batches
from stream_cp.transports.base import Record


class Packed(Sequence[Record]):
    """It makes a new `Record` each time that one is asked for."""

    def __init__(self, batch: native.Batch) -> None:
        self.batch = batch

    def __len__(self) -> int:
        return len(self.batch)

    def __iter__(self) -> Iterator[Record]:
        return iter(self.batch.records(Record, range(len(self))))

    def __getitem__(self, which: Any) -> Any:
        rows = range(len(self))[which]
        return self.batch.records(Record, rows) if isinstance(rows, range) else self[rows : rows + 1][0]


def packed(records: Sequence[Record]) -> native.Batch:
    return records.batch if isinstance(records, Packed) else native.Batch(list(records))


def as_records(batch: native.Batch) -> Sequence[Record]:
    return Packed(batch) if len(batch) else []


@batches.taken.register(Packed)
def _taken(records: Packed, rows: Sequence[int]) -> Sequence[Record]:
    return as_records(records.batch.take(rows))


@batches.of_topic.register(Packed)
def _of_topic(records: Packed, topic: str) -> Sequence[Record]:
    if topic not in (topics := records.batch.topics()):
        return []
    return records if len(topics) == 1 else batches.of_topic(records[:], topic)


@batches.timestamps.register(Packed)
def _timestamps(records: Packed) -> Floats:
    return records.batch.times()


@batches.partition_numbers.register(Packed)
def _partition_numbers(records: Packed) -> Ints:
    return records.batch.partitions()


@batches.last_records.register(Packed)
def _last_records(records: Packed) -> Sequence[Record]:
    return records.batch.records(Record, records.batch.last_rows())


@batches.value_bytes.register(Packed)
def _value_bytes(records: Packed) -> int:
    return records.batch.value_bytes()


@batches.largest.register(Packed)
def _largest(records: Packed, header_overhead: int = 0) -> int:
    return records.batch.largest(header_overhead)
