"""Debezium's JSON change events, decoded straight into a typed struct.

Most of such a message is its schema, which is the same from one message to the next. So the bytes before the payload
are compared with those of the last message, and are parsed only if they differ.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from stream_cp.messages import connect_types, values
from stream_cp.messages.envelopes import FILTERED, WITH_A_ROW, Skipped, schema_and_payload
from stream_cp.messages.filters import Filter
from stream_cp.messages.values import BadMessage, struct_with_keys


class Field(NamedTuple):
    key: str
    type: Any
    check: Callable[[Any], Any]
    """Turns a decoded logical value into one of that type, or raises `BadMessage`."""


class _Decoding(NamedTuple):
    decode: Callable[[Any], Any]
    conversions: list[tuple[str, connect_types.Convert, Callable[[Any], Any]]]


class ChangeDecoder:
    """The filter may read only `op`, so it is applied once to each operation, and not to each message."""

    def __init__(self, fields: Sequence[Field], filter: Filter | None) -> None:
        self._fields = fields
        self._kept = {op for op in WITH_A_ROW if filter is None or filter.keeps({"op": op})}
        self._for_schema = lru_cache(16)(self._new_decoding)
        self._bare = self._wrapped = self._for_schema(b"null")
        self._prefix = b'{"schema":null,"payload":'

    def __call__(self, value: bytes) -> Any:
        """The row after the change. Any error but `Skipped` means that the general path has to read the message."""
        body: Any = value
        decode, conversions = self._bare
        if value.startswith(self._prefix) and value.endswith(b"}"):
            body, (decode, conversions) = memoryview(value)[len(self._prefix) : -1], self._wrapped
        elif parts := schema_and_payload(value):
            body, decoding = bytes(parts.payload), self._for_schema(bytes(parts.schema))
            decode, conversions = decoding
            if value.endswith(body + b"}"):
                self._prefix, self._wrapped = value[: -len(body) - 1], decoding
        change = decode(body)
        if change.op not in self._kept:
            raise Skipped(FILTERED) if change.op in WITH_A_ROW else BadMessage("it has no row")
        row = change.after
        for attribute, convert, check in conversions:
            setattr(row, attribute, check(convert(getattr(row, attribute))))
        return row

    def _new_decoding(self, schema: bytes) -> _Decoding:
        converters = connect_types.row_converters(values.parse_any(schema))
        keys = [each.key for each in self._fields]
        types = [Any if each.key in converters else each.type for each in self._fields]
        row: Any = struct_with_keys(keys, types)
        change = msgspec.defstruct("Change", [("op", str), ("after", row)], gc=False)
        conversions = [
            (attribute, converters[each.key], each.check)
            for attribute, each in zip(row.__struct_fields__, self._fields, strict=True)
            if each.key in converters
        ]
        return _Decoding(msgspec.json.Decoder(change).decode, conversions)
