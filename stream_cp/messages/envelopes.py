"""Takes an event or a label out of its envelope: a Debezium change, a Kafka Connect record or a CloudEvent."""

import reprlib
from base64 import b64decode
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from stream_cp.messages import connect_types, values
from stream_cp.messages.codec import Codec
from stream_cp.messages.filters import Filter
from stream_cp.messages.values import UNREADABLE, BadMessage
from stream_cp.settings.scoring import Envelope
from stream_cp.transports.base import Headers, Record

WITH_A_ROW = ("c", "r", "u")
"""Debezium's operations that leave a row: an insert, a row of a snapshot, and an update."""
_WITHOUT_A_ROW = ("d", "t", "m")
"""A delete, a truncation, and a message in the database's log."""
_CE = "ce_"


class Skipped(Exception):
    """The message is sound, and is not an event or a label. Its one argument is a reason from `REASONS`."""


REASONS = FILTERED, DELETED, UNLABELLED = "filtered", "deleted", "unlabelled"
"""`deleted` is for any change that leaves no row."""


class Unwrapped(NamedTuple):
    fields: dict[str, Any]
    headers: Headers
    """The record's own, and a CloudEvent's attributes as the headers that its binary mode would have."""
    lacks_schema: bool = False
    """Whether Connect wrote it with no schema, so that its decimals and times are not decoded."""


class SchemaAndPayload(msgspec.Struct, gc=False):
    schema: msgspec.Raw
    payload: msgspec.Raw


_split = msgspec.json.Decoder(SchemaAndPayload).decode


def schema_and_payload(value: bytes) -> SchemaAndPayload | None:
    """The two parts of a message that Connect's JSON converter wrote with its schema."""
    try:
        return _split(value) if b'"payload"' in value else None
    except UNREADABLE:
        return None


class Unwrapper:
    def __init__(self, envelope: Envelope | None, filter: Filter | None, codec: Codec) -> None:
        self._envelope, self._filter, self._codec = envelope, filter, codec

    def __call__(self, record: Record) -> Unwrapped:
        """Raises `Skipped`, `BadMessage` or `Interrupted`."""
        if self._envelope is None:
            message = self._codec.parse(record)
            # A filter sees the same message whether or not the wrapper is there.
            self._check_filter(_payload_of(message)[0] if self._filter and _is_wrapped(message) else message)
            return Unwrapped(message, record.headers)
        if record.value is None:
            raise Skipped(DELETED)
        if self._envelope == "cloudevents":
            return self._cloud_event(record)
        message, has_schema = connect_value(record.value, self._codec)
        if message is None:
            raise Skipped(DELETED)
        row = _row_after(message) if self._envelope == "debezium" else _connect_row(message)
        self._check_filter(message)
        return Unwrapped(row, record.headers, not has_schema)

    def _cloud_event(self, record: Record) -> Unwrapped:
        attributes = {
            name[len(_CE) :]: value or b"" for name, value in record.headers if name.startswith(_CE)
        }
        if "specversion" in attributes:
            message, headers = self._of_binary_mode(record, attributes), record.headers
        elif "specversion" in (message := self._codec.parse(record)):
            headers = [
                *record.headers,
                *((_CE + k, v.encode()) for k, v in message.items() if isinstance(v, str)),
            ]
        else:
            raise BadMessage(
                'not a CloudEvent: it has no "specversion", as a field or as the header ce_specversion'
            )
        try:
            data, has_schema = _payload_of(_data(message))
        except BadMessage:
            # A topic may carry other types of event, with no data or with data of another kind.
            self._check_filter(message)
            raise
        is_change = "iodebeziumop" in message
        row = _row_after(_object(data) | {"op": message["iodebeziumop"]}) if is_change else data
        self._check_filter(message | {"data": data})
        return Unwrapped(_object(row), headers, is_change and not has_schema)

    def _of_binary_mode(self, record: Record, attributes: dict[str, bytes]) -> dict[str, Any]:
        """As structured mode would have it. A filter can also name the data's fields directly."""
        texts = {name: value.decode(errors="replace") for name, value in attributes.items()}
        try:
            data = self._codec.parse(record)
        except BadMessage:
            self._check_filter(texts)
            raise
        return data | texts | {"data": data}

    def _check_filter(self, message: dict[str, Any]) -> None:
        if self._filter and not self._filter.keeps(message):
            raise Skipped(FILTERED)


def connect_value(value: bytes, codec: Codec) -> tuple[Any, bool]:
    """A key or a value less any wrapper, with its logical types decoded; and whether it had a schema."""
    if values.is_framed(values.within_limit(value)):
        return codec.parse_connect(Record("", value)), True
    if (parts := schema_and_payload(value)) is None:
        return values.parse_any(value), False
    convert, payload = _converter(bytes(parts.schema)), values.parse_any(bytes(parts.payload))
    return connect_types.converted(convert, payload), bytes(parts.schema) != b"null"


def recognise(message: dict[str, Any], headers: Headers) -> Envelope | None:
    """The envelope that a message seems to be in."""
    if "specversion" in message or any(name == f"{_CE}specversion" for name, _ in headers):
        return "cloudevents"
    inner = message["payload"] if _is_wrapped(message) else message
    if isinstance(inner, dict) and inner.keys() >= {"op", "after"}:
        return "debezium"
    return "connect" if _is_wrapped(message) else None


def with_envelope_advice(
    bad: BadMessage, message: Unwrapped, given: Envelope | None, flag: str
) -> BadMessage:
    """The error, with the flag to give if the message is still in an envelope."""
    found = recognise(message.fields, () if given else message.headers)
    return BadMessage(f"it is in the envelope {found}, so set {flag} {found}; {bad}") if found else bad


@lru_cache(64)
def _converter(schema: bytes) -> connect_types.Convert | None:
    return connect_types.converter(values.parse_any(schema))


def _is_wrapped(message: Any) -> bool:
    return isinstance(message, dict) and message.keys() == {"schema", "payload"}


def _payload_of(message: Any) -> tuple[Any, bool]:
    if not _is_wrapped(message):
        return message, False
    schema = message["schema"]
    return connect_types.converted(connect_types.converter(schema), message["payload"]), schema is not None


def _row_after(change: Any) -> dict[str, Any]:
    operation = _object(change).get("op")
    if operation in _WITHOUT_A_ROW:
        raise Skipped(DELETED)
    if operation not in WITH_A_ROW or "after" not in change:
        raise BadMessage(
            'not a Debezium change event, which has "op" and "after"; if the connector flattens its events '
            "with ExtractNewRecordState, the envelope is connect"
        )
    row = change["after"]
    # The connector for MongoDB writes the document as JSON text.
    return values.parse_json(row.encode()) if isinstance(row, str) else _object(row, '"after"')


def _connect_row(row: Any) -> dict[str, Any]:
    """ExtractNewRecordState can keep a deleted row, with a mark."""
    if _object(row).get("__deleted") in ("true", True):
        raise Skipped(DELETED)
    return _object(row)


def _data(event: dict[str, Any]) -> Any:
    data = event.get("data")
    if data is None and isinstance(encoded := event.get("data_base64"), str):
        try:
            return values.parse_json(b64decode(encoded))
        except ValueError as error:
            raise BadMessage(f'"data_base64" does not hold a JSON object: {error}') from error
    return values.parse_json(data.encode()) if isinstance(data, str) else _object(data, '"data"')


def _object(value: Any, what: str = "the message") -> dict[str, Any]:
    if not isinstance(value, dict):
        raise BadMessage(f"{what} must be an object, not {reprlib.repr(value)}")
    return value
