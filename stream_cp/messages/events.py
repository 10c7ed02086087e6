"""Feature events, read into one batch of rows.

An event in the usual shape is decoded straight into a typed struct. Any other takes the general path, which
accepts more and alone says why an event is bad.
"""

import re
import struct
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

_KEY, _INTEGER_KEY, _HEADER = "@key", "@key:integer", "@header:"
_INTEGER_BYTES = (4, 8)
_CONTROL = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")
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
            and format.id_from not in (_KEY, _INTEGER_KEY)
            and not format.id_from.startswith(_HEADER)
        ):
            raise UserError(
                f'--id-from "{format.id_from}" must be a field, {_KEY}, {_INTEGER_KEY} or {_HEADER}NAME'
            )
        self._format, self._parse = format, codec.parse
        self._features = FeatureReader(schema)
        self._decode = self._typed_decoder()

    def read(self, records: Sequence[Record]) -> Events:
        ids, packed, categories, rejected = [], [], [], []
        copied: list[dict[str, Any]] = []
        decode, flat, features = self._decode, self._format.flat, self._features
        only_numbers, pack = features.only_numbers, features.pack_numbers
        for record in records:
            id, value = "", record.value
            if decode and value and len(value) <= MAX_MESSAGE_BYTES:
                try:
                    event = decode(value)
                    id = str(event.f0).strip()
                    found: Values = (
                        astuple(event)[1:]
                        if flat
                        else event.f1
                        if type(event.f1) is list
                        else astuple(event.f1)
                    )
                except UNREADABLE:
                    pass
            if not id:
                try:
                    id, found = self._general(record, copied)
                except BadMessage as bad:
                    rejected.append((record, str(bad)))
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
        kept, rows = _without(records, rejected), self._features.assemble(packed, categories)
        if overflows := self._features.overflows(rows):
            rejected += [(kept[row], cause) for row, cause in overflows.items()]
            good = [row for row in range(len(kept)) if row not in overflows]
            kept, ids, rows = [kept[i] for i in good], [ids[i] for i in good], rows[np.array(good, dtype=int)]
            copied = copied and [copied[i] for i in good]
        return Events(kept, ids, rows, copied, rejected)

    def _general(self, record: Record, copied: list[dict[str, Any]]) -> tuple[str, Values]:
        event = self._parse(record)
        id = _read_id(record, event, self._format.id_from)
        if not self._format.flat and "features" not in event:
            raise BadMessage('no "features" field; if the features are the event\'s own fields, set --flat')
        values = self._features.values(event if self._format.flat else event["features"])
        if self._format.copy:
            found = {path: field(event, path) for path in self._format.copy}
            copied.append({path: None if value is ABSENT else value for path, value in found.items()})
        return id, values

    def _typed_decoder(self) -> Callable[[bytes], Any] | None:
        """None if no event of this format can be decoded typed."""
        order, flat, id_from = self._features.order, self._format.flat, self._format.id_from
        keys, types = [feature.name for feature in order], [_type(feature) for feature in order]
        if flat:
            event_type = struct_with_keys([id_from, *keys], [_Id, *types])
        else:
            features_type: Any = struct_with_keys(keys, types)
            if features_type and self._features.only_numbers:
                features_type |= _numbers(len(order))
            event_type = features_type and struct_with_keys([id_from, "features"], [_Id, features_type])
        if event_type is None or self._format.copy or id_from.startswith("@"):
            return None
        return msgspec.json.Decoder(event_type).decode


def _without(records: Sequence[Record], rejected: list[tuple[Record, str]]) -> list[Record]:
    bad = {id(record) for record, _ in rejected}
    return [record for record in records if id(record) not in bad] if bad else list(records)


def _read_id(record: Record, message: dict[str, Any], id_from: str) -> str:
    if not id_from.startswith("@"):
        return name(field(message, id_from), f'the id field "{id_from}"')
    in_header = id_from.startswith(_HEADER)
    raw = (dict(record.headers).get(id_from.removeprefix(_HEADER)) if in_header else record.key) or b""
    could_be_integer = len(raw) in _INTEGER_BYTES
    if id_from == _INTEGER_KEY:
        if not could_be_integer:
            raise BadMessage(
                f"the key has {len(raw):,} bytes, and an integer has 4 or 8; for text, set --id-from {_KEY}"
            )
        return str(int.from_bytes(raw, signed=True))
    # The same bytes could be an integer or a small Avro record, so the user has to say which.
    remedy = (
        f"if it is an integer as Kafka's serializers write them, set --id-from {_INTEGER_KEY}"
        if could_be_integer and not in_header
        else "send it as text, or take the id from a field"
    )
    if b"\0" in raw or (could_be_integer and _CONTROL.search(raw)):
        raise BadMessage(f"the id in {id_from} is {len(raw):,} bytes of binary data, not text; {remedy}")
    try:
        return name(raw.decode(), f"the id in {id_from}")
    except UnicodeDecodeError as error:
        raise BadMessage(f"the id in {id_from} is not valid UTF-8; {remedy}") from error


def _type(feature: Feature) -> Any:
    if feature.kind == "vector":
        return _numbers(feature.width)
    return float | None if feature.kind == "number" else str | None


def _numbers(count: int) -> Any:
    return Annotated[list[float | None], Meta(min_length=count, max_length=count)]
