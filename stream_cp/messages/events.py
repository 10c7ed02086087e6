"""Feature events, read into one batch of rows.

An event in the usual shape is decoded straight into a typed struct. Any other takes the general path, which
accepts more and alone says why an event is bad.
"""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta
from msgspec.structs import astuple

from stream_cp.errors import UserError
from stream_cp.messages.codec import JSON, Codec
from stream_cp.messages.features import FeatureReader, Values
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
from stream_cp.model.schema import Feature, Rows, Schema
from stream_cp.settings.scoring import EventFormat
from stream_cp.transports.base import Record

_KEY, _HEADER = "@key", "@header:"
_Id = Annotated[str, Meta(max_length=MAX_NAME_LENGTH)] | int


class Events(NamedTuple):
    records: list[Record]
    ids: list[str]
    rows: Rows
    copied: list[dict[str, Any]]
    """The fields to copy from each event; empty if none are asked for."""
    rejected: list[tuple[Record, str]]


class EventReader:
    def __init__(self, schema: Schema, format: EventFormat, codec: Codec = JSON) -> None:
        if (
            format.id_from.startswith("@")
            and format.id_from != _KEY
            and not format.id_from.startswith(_HEADER)
        ):
            raise UserError(f'--id-from "{format.id_from}" must be a field, {_KEY} or {_HEADER}NAME')
        self._format, self._parse = format, codec.parse
        self._features = FeatureReader(schema)
        self._typed = self._typed_reader()

    def read(self, records: Sequence[Record]) -> Events:
        kept, ids, values, rejected = [], [], [], []
        copied: list[dict[str, Any]] = []
        typed = self._typed
        for record in records:
            try:
                id, found = (typed and typed(record)) or self._general(record, copied)
            except BadMessage as bad:
                rejected.append((record, str(bad)))
                continue
            kept.append(record)
            ids.append(id)
            values.append(found)
        rows = self._features.rows(values)
        if overflows := self._features.overflows(rows):
            rejected += [(kept[row], cause) for row, cause in overflows.items()]
            good = [row for row in range(len(kept)) if row not in overflows]
            kept, ids, rows = [kept[i] for i in good], [ids[i] for i in good], rows[np.array(good, dtype=int)]
            copied = copied and [copied[i] for i in good]
        return Events(kept, ids, rows, copied, rejected)

    def _general(self, record: Record, copied: list[dict[str, Any]]) -> tuple[str, Values]:
        event = self._parse(record)
        id = read_id(record, event, self._format.id_from)
        if not self._format.flat and "features" not in event:
            raise BadMessage('no "features" field; if the features are the event\'s own fields, set --flat')
        values = self._features.values(event if self._format.flat else event["features"])
        if self._format.copy:
            found = {path: field(event, path) for path in self._format.copy}
            copied.append({path: None if value is ABSENT else value for path, value in found.items()})
        return id, values

    def _typed_reader(self) -> Callable[[Record], tuple[str, Values] | None] | None:
        """A reader that returns None for any event that it cannot vouch for; or None if it would serve none."""
        order, flat, id_from = self._features.order, self._format.flat, self._format.id_from
        keys, types = [feature.name for feature in order], [_type(feature) for feature in order]
        if flat:
            event_type = struct_with_keys([id_from, *keys], [_Id, *types])
        else:
            features_type: Any = struct_with_keys(keys, types)
            if features_type and all(feature.kind == "number" for feature in order):
                features_type |= _numbers(len(order))
            event_type = features_type and struct_with_keys([id_from, "features"], [_Id, features_type])
        if event_type is None or self._format.copy or id_from.startswith("@"):
            return None
        decode: Callable[[bytes], Any] = msgspec.json.Decoder(event_type).decode

        def read(record: Record) -> tuple[str, Values] | None:
            value = record.value
            if value is None or len(value) > MAX_MESSAGE_BYTES:
                return None
            try:
                event = decode(value)
            except UNREADABLE:
                return None
            if not (id := str(event.f0).strip()):
                return None
            if flat:
                return id, astuple(event)[1:]
            return id, event.f1 if type(event.f1) is list else astuple(event.f1)

        return read


def read_id(record: Record, message: dict[str, Any], id_from: str) -> str:
    if not id_from.startswith("@"):
        return name(field(message, id_from), f'the id field "{id_from}"')
    raw = record.key if id_from == _KEY else dict(record.headers).get(id_from.removeprefix(_HEADER))
    try:
        return name((raw or b"").decode(), f"the id in {id_from}")
    except UnicodeDecodeError as error:
        raise BadMessage(f"the id in {id_from} is not valid UTF-8") from error


def _type(feature: Feature) -> Any:
    if feature.kind == "vector":
        return _numbers(feature.width)
    return float | None if feature.kind == "number" else str | None


def _numbers(count: int) -> Any:
    return Annotated[list[float | None], Meta(min_length=count, max_length=count)]
