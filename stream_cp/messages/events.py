"""Feature events, read into one batch of rows.

An event in a usual shape is decoded straight into a typed struct. Any other takes the general path, which
accepts more and alone says why an event is bad.
"""

import struct
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta
from msgspec.structs import astuple

from stream_cp.maths.arrays import Ints
from stream_cp.messages import connect_types
from stream_cp.messages.codec import JSON, Codec
from stream_cp.messages.envelopes import Skipped, Unwrapped, Unwrapper, with_envelope_advice
from stream_cp.messages.features import FeatureReader, Values, decoded_type, numbers_type, typed_value
from stream_cp.messages.filters import Filter
from stream_cp.messages.locations import Location
from stream_cp.messages.typed_changes import ChangeDecoder, Field
from stream_cp.messages.values import (
    ABSENT,
    MAX_MESSAGE_BYTES,
    MAX_NAME_LENGTH,
    UNREADABLE,
    BadMessage,
    field,
    name,
    struct_with_keys,
)
from stream_cp.model.schema import Rows, Schema
from stream_cp.settings.scoring import EventFormat
from stream_cp.transports.base import Record
from stream_cp.transports.batches import taken

_Id = Annotated[str, Meta(max_length=MAX_NAME_LENGTH)] | int
_NOT_TYPED = (*UNREADABLE, BadMessage, Skipped)


class Events(NamedTuple):
    records: Sequence[Record]
    places: Ints
    """Where each of those is among the records that were read."""
    ids: list[str]
    rows: Rows
    copied: list[dict[str, Any]]
    """The fields to copy from each event; empty if none are asked for."""
    rejected: list[tuple[Record, str]]
    skipped: Counter[str]
    """How many messages were no events, for each reason."""


class EventReader:
    def __init__(
        self, schema: Schema, format: EventFormat, codec: Codec = JSON, *, extra: bool = False
    ) -> None:
        enveloped = format.envelope is not None
        self._format, self._flat, self._features = (
            format,
            format.flat or enveloped,
            FeatureReader(schema, extra=extra),
        )
        self._filter = None if format.event_filter is None else Filter(format.event_filter, "--event-filter")
        self._unwrap = Unwrapper(format.envelope, self._filter, codec)
        self._id = Location(format.id_from, "--id-from", "the id", codec, enveloped=enveloped)
        self._decode = self._typed_decoder()
        self._has_times = any(feature.kind == "time" for feature in schema.features)

    def read(self, records: Sequence[Record]) -> Events:
        # Records are told apart by identity below, which only a list is sure to keep.
        records, ids, packed, categories = list(records), [], [], []
        rejected, skipped = list[tuple[Record, str]](), list[tuple[Record, str]]()
        copied: list[dict[str, Any]] = []
        decode, flat, features, has_times = self._decode, self._flat, self._features, self._has_times
        only_numbers, pack = features.only_numbers, features.pack_numbers
        for record in records:
            id, value = "", record.value
            if decode and value and len(value) <= MAX_MESSAGE_BYTES:
                try:
                    event = decode(value)
                    found: Values = (
                        astuple(event)[1:]
                        if flat
                        else event.f1
                        if type(event.f1) is list
                        else astuple(event.f1)
                    )
                    if has_times:
                        found = features.with_times_read(found)
                    id = str(event.f0).strip()
                except _NOT_TYPED as error:
                    if isinstance(error, Skipped):
                        skipped.append((record, str(error)))
                        continue
            if not id:
                try:
                    id, found = self._general(record, copied)
                except (BadMessage, Skipped) as error:
                    (skipped if isinstance(error, Skipped) else rejected).append((record, str(error)))
                    continue
            ids.append(id)
            if only_numbers:
                # Unlike `suppress`, `try` costs nothing when all is well.
                try:
                    packed.append(pack(*found))
                    continue
                except struct.error:
                    pass
            packed.append(features.packed(found))
            categories.append(found[features.split :])
        places, rows = _places_without(records, rejected + skipped), features.assemble(packed, categories)
        if overflows := features.overflows(rows):
            rejected += [(records[places[row]], cause) for row, cause in overflows.items()]
            good = [row for row in range(len(places)) if row not in overflows]
            places, ids, rows = places[good], [ids[i] for i in good], rows[np.array(good, dtype=int)]
            copied = copied and [copied[i] for i in good]
        kept = records if len(places) == len(records) else taken(records, places.tolist())
        return Events(kept, places, ids, rows, copied, rejected, Counter(reason for _, reason in skipped))

    def _general(self, record: Record, copied: list[dict[str, Any]]) -> tuple[str, Values]:
        event = self._unwrap(record)
        try:
            id, values = self._id.read(record.key, event), self._values(event)
        except BadMessage as bad:
            raise with_envelope_advice(bad, event, self._format.envelope, "--envelope") from None
        if self._format.copy:
            found = {path: field(event.fields, path) for path in self._format.copy}
            copied.append({path: None if value is ABSENT else value for path, value in found.items()})
        return id, values

    def _values(self, event: Unwrapped) -> Values:
        fields, features = event.fields, self._features.schema.features
        if not self._flat and "features" not in fields:
            raise BadMessage('no "features" field; if the features are the event\'s own fields, set --flat')
        if (
            event.lacks_schema
            and self._has_times
            and (cause := connect_types.undecoded_time(features, fields))
        ):
            raise BadMessage(cause)
        try:
            return self._features.values(fields if self._flat else fields["features"])
        except BadMessage as bad:
            cause = connect_types.undecoded_decimal(features, fields) if event.lacks_schema else None
            raise BadMessage(cause) if cause else bad from None

    def _typed_decoder(self) -> Callable[[bytes], Any] | None:
        """None if no event of this format can be decoded typed."""
        format, order, id_from = self._format, self._features.order, self._id.only_field
        keys, types = [feature.name for feature in order], list(map(decoded_type, order))
        if id_from is None or format.copy:
            return None
        if self._flat:
            event_type = struct_with_keys([id_from, *keys], [_Id, *types])
        else:
            features_type: Any = struct_with_keys(keys, types)
            if features_type and self._features.only_numbers and not self._features.extra:
                features_type |= numbers_type(len(order))
            event_type = features_type and struct_with_keys([id_from, "features"], [_Id, features_type])
        if event_type and format.envelope is None and self._filter is None:
            return msgspec.json.Decoder(event_type).decode
        if (
            event_type
            and format.envelope == "debezium"
            and (not self._filter or self._filter.reads_only("op"))
        ):
            features = (Field(each.name, decoded_type(each), typed_value(each)) for each in order)
            return ChangeDecoder([Field(id_from, _Id, partial(name, what="the id")), *features], self._filter)
        return None


def _places_without(records: Sequence[Record], left_out: list[tuple[Record, str]]) -> Ints:
    gone = {id(record) for record, _ in left_out}
    return np.flatnonzero([id(record) not in gone for record in records]) if gone else np.arange(len(records))
