"""Sends a stream to the events and labels topics at a steady rate."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import msgspec

from stream_cp.messages.labels import label_record
from stream_cp.settings.pipeline import Topics
from stream_cp.simulation.stream import Stream
from stream_cp.transports.base import Record, Writer

_BATCHES_PER_SECOND = 100
_LARGEST_BATCH = 500


def feed(
    stream: Stream,
    writer: Writer,
    topics: Topics,
    rate: float,
    encoders: Mapping[str, Callable[[Any], bytes]] = {},
) -> Iterator[int]:
    """Yields the number of events sent so far. The labels still due at the end are sent then.

    `encoders` are for the topics that do not take plain JSON.
    """

    def send(records: list[Record]) -> None:
        for record in records:
            record.time = None
            if encode := encoders.get(record.topic):
                record.value = encode(msgspec.json.decode(record.value or b""))
        writer.send(records)

    size = min(max(int(rate / _BATCHES_PER_SECOND), 1), _LARGEST_BATCH) if rate else _LARGEST_BATCH
    began = time.monotonic()
    for rows, records, _ in stream.records(topics, size):
        if rate:
            time.sleep(max(began + rows.start / rate - time.monotonic(), 0))
        send(records)
        yield rows.stop
    last = (stream.label_times > stream.times[-1]).nonzero()[0].tolist()
    send([label_record(topics, stream.ids[row], stream.labels[row]) for row in last if stream.labels[row]])
    writer.commit()
