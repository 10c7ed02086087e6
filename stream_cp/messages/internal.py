"""The records of the internal topics: observations, examples and control. None of their formats is public.

Each record is MessagePack, and has its format's number in a header. A record without the header has format 1.

- Format 1 has features as float32, and numbers each calibration's revisions from 1.
- Format 2 has features as float64, and a revision is a count of labels.

A service of either format reads the other's records, since an array carries its own type, and a reader ignores the
fields and headers that it does not know. A later format that keeps to this needs no new number.
"""

import logging
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
from msgspec.structs import astuple, replace

from stream_cp.adapt.handover import Control, Examples
from stream_cp.errors import UserError
from stream_cp.messages.values import UNREADABLE
from stream_cp.model.columns import Columns, pack, unpack
from stream_cp.model.observations import Observations
from stream_cp.transports.base import MAX_RECORD_BYTES, Record

log = logging.getLogger(__name__)

FORMAT = 2
FORMAT_HEADER = "stream-cp-format"
_HEADERS = ((FORMAT_HEADER, str(FORMAT).encode()),)

T = TypeVar("T")
C = TypeVar("C", bound=Columns)


class NewerFormat(UserError):
    """A later release wrote the record. It must not be skipped as if it were damaged."""


def observation_records(
    observations: Observations, topic: str, limit: int = MAX_RECORD_BYTES
) -> list[Record]:
    """They carry the time of scoring. With the events' own time, a broker might refuse them or delete them at once."""
    values = _in_pieces(observations, lambda part: part, limit)
    return [Record(topic, value, None, _HEADERS, observations.scored_at or None) for value in values]


def example_records(examples: Examples, topic: str, limit: int = MAX_RECORD_BYTES) -> list[Record]:
    values = _in_pieces(examples.outcomes, lambda part: replace(examples, outcomes=part), limit)
    return [Record(topic, value, None, _HEADERS) for value in values]


def control_record(control: Control, topic: str) -> Record:
    return Record(topic, pack(control), b"control", _HEADERS)


def read_internal(record: Record, kind: type[T]) -> T | None:
    """None for a damaged record, which is logged."""
    written = dict(record.headers).get(FORMAT_HEADER) or b"1"
    if written.isdigit() and int(written) > FORMAT:
        raise NewerFormat(
            f"offset {record.offset} of {record.topic} has format {int(written)}, newer than {FORMAT}; "
            "upgrade stream-cp for this service"
        )
    try:
        return unpack(record.value or b"", kind)
    except UNREADABLE as error:
        log.warning("skipped offset %d of %s: %s", record.offset, record.topic, error)
        return None


def _in_pieces(batch: C, wrap: Callable[[C], object], limit: int) -> Iterator[bytes]:
    """The batch in order, as messages that each fit the limit, unless a single event does not."""
    # The arrays of numbers, with a twentieth more for the ids, often show how to split it without packing it twice.
    size = sum(
        each.nbytes for each in astuple(batch) if isinstance(each, np.ndarray) and each.dtype != object
    )
    room = limit * 9 // 10
    if size > limit and len(batch) > 1:
        size = size * 21 // 20
    elif (size := len(data := pack(wrap(batch)))) < room or len(batch) <= 1:
        yield data
        return
    step = -(-len(batch) // min(size // room + 1, len(batch)))
    for start in range(0, len(batch), step):
        yield from _in_pieces(batch[start : start + step], wrap, limit)
