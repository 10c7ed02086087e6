"""Finds all that a pipeline's topics still hold of one event. Kafka has no index by id, so each is read in full."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from stream_cp.messages.codec import Codec
from stream_cp.messages.internal import read_internal
from stream_cp.messages.labels import LabelReader
from stream_cp.messages.values import BadMessage
from stream_cp.model.observations import Observations
from stream_cp.settings.pipeline import Topics
from stream_cp.transports.base import Interrupted, Record, Transport, partitions_of


class Found(NamedTuple):
    observations: list[Observations]
    """One for each time that it was scored and monitored, each of a single event."""
    predictions: list[tuple[float, dict[str, Any]]]
    """The messages themselves, with their times. They are looked for only if there is no observation."""
    labels: list[tuple[float, str]]
    """With their times, oldest first."""


def search(transport: Transport, topics: Topics, id: str, codec: Codec, labels: LabelReader) -> Found:
    spelt, found = id.encode(), Found([], [], [])
    for records in _batches(transport, topics.observations):
        for record in records:
            if spelt in (record.value or b"") and (batch := read_internal(record, Observations)):
                found.observations.extend(batch[row : row + 1] for row in (batch.ids == id).nonzero()[0])
    for records in () if found.observations else _batches(transport, topics.predictions):
        for record in records:
            try:
                message = codec.parse(record)
            except BadMessage:
                continue
            if str(message.get("id")) == id:
                found.predictions.append((record.time or 0.0, message))
    for records in _batches(transport, topics.labels):
        ids, names, times, _ = labels.read(records, time.time()).labels
        found.labels.extend((float(times[row]), names[row]) for row, each in enumerate(ids) if each == id)
    found.labels.sort(key=lambda label: label[0])
    return found


def _batches(transport: Transport, topic: str) -> Iterator[Sequence[Record]]:
    """What the topic holds now, however fast it grows meanwhile. One that does not exist holds nothing."""
    with closing(transport.admin()) as admin:
        if not (partitions := partitions_of(admin.describe([topic]))):
            return
        unread = admin.offsets(partitions, "stable")
    with closing(transport.reader([topic], {})) as reader:
        while unread.keys() & reader.behind():
            if not reader.in_touch:
                raise Interrupted(f"{topic} could not be read to its end")
            yield (records := reader.poll(2000, 0.1))
            reached = {(topic, record.partition): record.offset + 1 for record in records}
            unread = {partition: end for partition, end in unread.items() if reached.get(partition, 0) < end}
