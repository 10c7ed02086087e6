"""What the services ask of a whole batch of records.

A batch is any sequence of records, and is usually a list. The native engine registers one that holds no Python object
for each record. That one stays fast only while it is used through these functions, and is not iterated.
"""

from collections.abc import Iterator, Sequence
from functools import singledispatch
from itertools import chain
from typing import Any

import numpy as np

from stream_cp.maths.arrays import Floats, Ints
from stream_cp.transports.base import MAX_RECORD_BYTES, Record


class Joined(Sequence[Record]):
    """Batches of different types, one after another."""

    def __init__(self, parts: list[Sequence[Record]]) -> None:
        self.parts = parts

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def __iter__(self) -> Iterator[Record]:
        return chain.from_iterable(self.parts)

    def __getitem__(self, which: Any) -> Any:
        return list(self)[which]


def joined(*batches: Sequence[Record]) -> Sequence[Record]:
    parts = [part for batch in batches for part in parts_of(batch)]
    if len(parts) == 1:
        return parts[0]
    return list(chain.from_iterable(parts)) if all(type(part) is list for part in parts) else Joined(parts)


def parts_of(records: Sequence[Record]) -> list[Sequence[Record]]:
    """None of them is empty."""
    return records.parts if isinstance(records, Joined) else [records] if records else []


@singledispatch
def taken(records: Sequence[Record], rows: Sequence[int]) -> Sequence[Record]:
    return [records[row] for row in rows]


@singledispatch
def of_topic(records: Sequence[Record], topic: str) -> Sequence[Record]:
    return [record for record in records if record.topic == topic]


@of_topic.register
def _(records: Joined, topic: str) -> Sequence[Record]:
    return joined(*(of_topic(part, topic) for part in records.parts))


@singledispatch
def timestamps(records: Sequence[Record]) -> Floats:
    """NaN for a record without one."""
    return np.array([record.time for record in records], dtype=np.float64)


@singledispatch
def partition_numbers(records: Sequence[Record]) -> Ints:
    return np.array([record.partition for record in records], dtype=np.int64)


@singledispatch
def last_records(records: Sequence[Record]) -> Sequence[Record]:
    """The last record of each partition."""
    return list({(record.topic, record.partition): record for record in records}.values())


@singledispatch
def value_bytes(records: Sequence[Record]) -> int:
    return sum(len(record.value or b"") for record in records)


@value_bytes.register
def _(records: Joined) -> int:
    return sum(map(value_bytes, records.parts))


@singledispatch
def largest(records: Sequence[Record], header_overhead: int = 0) -> int:
    """The most bytes that a record has in its key, value and headers."""
    most = 0
    for record in records:
        size = len(record.value or b"") + len(record.key or b"")
        for name, value in record.headers:
            size += len(name.encode()) + len(value or b"") + header_overhead
        if size > most:
            most = size
    return most


def refuse_oversized(records: Sequence[Record]) -> None:
    """Senders keep within `MAX_RECORD_BYTES`, so a record past it is a bug, which no retry would cure."""
    for part in parts_of(records):
        if (size := largest(part)) > MAX_RECORD_BYTES:
            topic = next(record.topic for record in part if largest([record]) == size)
            raise OverflowError(f"a record of {size} bytes for {topic} is over {MAX_RECORD_BYTES}")
