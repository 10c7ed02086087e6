"""Labels: the true class or value of an earlier event."""

import reprlib
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from stream_cp.join.join import Labels
from stream_cp.messages.codec import JSON, Codec
from stream_cp.messages.envelopes import UNLABELLED, Skipped, Unwrapper, with_envelope_advice
from stream_cp.messages.filters import Filter
from stream_cp.messages.locations import Location
from stream_cp.messages.values import MAX_MESSAGE_BYTES, MAX_NAME_LENGTH, UNREADABLE, BadMessage, field, text
from stream_cp.model.spelling import renamed
from stream_cp.model.target import as_numbers
from stream_cp.settings.labels import LabelFormat
from stream_cp.settings.pipeline import Topics
from stream_cp.settings.recipe import TaskName
from stream_cp.transports.base import Record
from stream_cp.transports.batches import taken, timestamps

_Name = Annotated[str, msgspec.Meta(max_length=MAX_NAME_LENGTH)] | int


class _Usual(msgspec.Struct, gc=False):
    id: _Name
    label: _Name | float


_decode = msgspec.json.Decoder(_Usual).decode


def label_record(topics: Topics, id: str, label: str, time: float | None = None) -> Record:
    """In the usual shape. The key keeps an event's corrections in order."""
    return Record(topics.labels, msgspec.json.encode({"id": id, "label": label}), id.encode(), time=time)


class Decoded(NamedTuple):
    """The labels that have the usual shape, and the places of the other records."""

    ids: list[str]
    names: list[str]
    unusual: list[int]


class ReadLabels(NamedTuple):
    labels: Labels
    records: Sequence[Record]
    """The record of each label."""
    rejected: list[tuple[Record, str]]
    skipped: Counter[str]
    """How many messages were no labels, for each reason."""

    def for_task(self, task: TaskName | None, label_map: Mapping[str, str] = {}) -> "ReadLabels":
        """For regression, a label that is not a finite number is rejected too."""
        labels = self.labels
        if task != "regression" or not (bad := np.isnan(as_numbers(renamed(labels.names, label_map)))).any():
            return self
        causes = (
            f"the label must be a finite number, not {reprlib.repr(name)}" for name in labels.names[bad]
        )
        return ReadLabels(
            Labels(list(compress(labels.ids, ~bad)), labels.names[~bad], labels.times[~bad]),
            list(compress(self.records, ~bad)),
            [*self.rejected, *zip(compress(self.records, bad), causes, strict=True)],
            self.skipped,
        )


class LabelReader:
    def __init__(self, format: LabelFormat = LabelFormat(), codec: Codec = JSON) -> None:
        self._format, self._is_usual = format, format == LabelFormat()
        filter = None if format.label_filter is None else Filter(format.label_filter, "--label-filter")
        self._unwrap, enveloped = Unwrapper(format.label_envelope, filter, codec), bool(format.label_envelope)
        self._id = Location(format.label_id_from, "--label-id-from", "the id", codec, enveloped=enveloped)
        self._label = Location([format.label_from], "--label-from", "the label", codec, enveloped=enveloped)

    def read(self, records: Sequence[Record], now: float) -> ReadLabels:
        """A record without a time gets `now`."""
        (ids, names, unusual), rejected, skipped = self._decoded(records), [], Counter[str]()
        if unusual:
            usual = np.delete(np.arange(len(records)), unusual).tolist()
            found = dict(zip(usual, zip(ids, names, strict=True), strict=True))
            for place, record in zip(unusual, taken(records, unusual), strict=True):
                try:
                    found[place] = self._general(record)
                except BadMessage as bad:
                    rejected.append((record, str(bad)))
                except Skipped as reason:
                    skipped[str(reason)] += 1
            places = sorted(found)
            records, ids, names = (
                taken(records, places),
                *([found[at][part] for at in places] for part in (0, 1)),
            )
        stamps = np.nan_to_num(timestamps(records), nan=now)
        return ReadLabels(Labels(ids, np.array(names, dtype=object), stamps), records, rejected, skipped)

    def _decoded(self, records: Sequence[Record]) -> Decoded:
        """As with events, the usual shape is decoded typed, and any other is left for the general path."""
        ids, names, unusual = [], [], []
        for place, record in enumerate(records):
            id = label = ""
            if self._is_usual and (value := record.value) and len(value) <= MAX_MESSAGE_BYTES:
                try:
                    usual = _decode(value)
                    id, label = str(usual.id).strip(), text(usual.label, "the label") or ""
                except UNREADABLE:
                    pass
            if id and label:
                ids.append(id)
                names.append(label)
            else:
                unusual.append(place)
        return Decoded(ids, names, unusual)

    def _general(self, record: Record) -> tuple[str, str]:
        message, format = self._unwrap(record), self._format
        # In a table, a null in the label's column means that the row has no label yet.
        if (
            format.label_envelope in ("debezium", "connect")
            and field(message.fields, format.label_from) is None
        ):
            raise Skipped(UNLABELLED)
        try:
            return self._id.read(record.key, message), self._label.read(record.key, message)
        except BadMessage as bad:
            raise with_envelope_advice(bad, message, format.label_envelope, "--label-envelope") from None
