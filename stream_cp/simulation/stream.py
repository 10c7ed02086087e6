"""A table as a stream of events and late labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from stream_cp.join.join import Labels
from stream_cp.maths.arrays import Floats, Texts
from stream_cp.messages.labels import label_record
from stream_cp.model.schema import Rows, Schema
from stream_cp.settings.pipeline import Topics
from stream_cp.tables.features import feature_records
from stream_cp.transports.base import Record

_encode = msgspec.json.Encoder().encode


def event_records(topics: Topics, schema: Schema, rows: Rows, ids: Sequence[str]) -> list[Record]:
    features = zip(ids, feature_records(schema, rows), strict=True)
    return [
        Record(topics.events, _encode({"id": id, "features": named}), id.encode()) for id, named in features
    ]


@dataclass(frozen=True)
class Stream:
    """Events in time order. A label of None never comes."""

    schema: Schema
    rows: Rows
    ids: Sequence[str]
    labels: Texts
    times: Floats
    label_times: Floats

    def __len__(self) -> int:
        return len(self.ids)

    def batches(self, size: int) -> Iterator[tuple[slice, Labels, float]]:
        """Each batch's rows, the labels that fall due by its end, and that time."""
        coming = np.flatnonzero([label is not None for label in self.labels.tolist()])
        coming = coming[np.argsort(self.label_times[coming], kind="stable")]
        due_times, sent = self.label_times[coming], 0
        for start in range(0, len(self), size):
            rows = slice(start, min(start + size, len(self)))
            now = float(self.times[rows][-1])
            due = coming[sent : (sent := int(due_times.searchsorted(now, side="right")))]
            yield rows, Labels([self.ids[row] for row in due], self.labels[due], self.label_times[due]), now

    def records(self, topics: Topics, size: int) -> Iterator[tuple[slice, list[Record], float]]:
        """The same batches, with their events and labels as records."""
        for rows, labels, now in self.batches(size):
            records = event_records(topics, self.schema, self.rows[rows], self.ids[rows])
            for record, time in zip(records, self.times[rows].tolist(), strict=True):
                record.time = time
            due = zip(labels.ids, labels.names.tolist(), labels.times.tolist(), strict=True)
            yield rows, records + [label_record(topics, *label) for label in due], now
