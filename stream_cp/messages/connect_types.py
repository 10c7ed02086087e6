"""The logical types of Kafka Connect and Debezium: decimals as numbers, and dates and times as ISO 8601 text."""

import re
from binascii import a2b_base64
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from stream_cp.messages.values import BadMessage, field
from stream_cp.model.schema import Feature

Convert = Callable[[Any], Any]

_CONNECT, _DEBEZIUM = "org.apache.kafka.connect.data.", "io.debezium.time."
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_BASE64 = re.compile(r"([A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]{2}")
_MOST_DIGITS = 1_000
"""Of a decimal's scale, and of its digits as they are written. No feature or id has a use for more."""
_BAD_VALUE = (ValueError, TypeError, LookupError, OverflowError)
_WITH_SCHEMAS = "value.converter.schemas.enable=true"


def _decimal(scale: int, value: Any) -> Any:
    """JSON has the digits in base64, unless `decimal.format` is NUMERIC. Avro has them as bytes."""
    if not isinstance(value, str | bytes):
        return value
    if max(abs(scale), len(value)) > _MOST_DIGITS:
        raise ValueError("the decimal has too many digits")
    digits = int.from_bytes(
        a2b_base64(value, strict_mode=True) if isinstance(value, str) else value, signed=True
    )
    return digits / 10**scale if scale > 0 else digits * 10**-scale


def _variable_decimal(value: Any) -> Any:
    return _decimal(value["scale"], value["value"])


def _moment(nanoseconds: int, part: Callable[[datetime], Any], count: Any) -> Any:
    """A time past the year 9999, such as PostgreSQL's infinity, is a missing value."""
    if not isinstance(count, int | float):
        raise TypeError("a count is needed")
    try:
        return part(_EPOCH + timedelta(microseconds=count * nanoseconds // 1000)).isoformat()
    except OverflowError:
        return None


def _moments(prefix: str, nanoseconds: int) -> dict[str, Convert]:
    parts: dict[str, Callable[[datetime], Any]] = {"Timestamp": lambda moment: moment, "Time": datetime.time}
    return {prefix + name: partial(_moment, nanoseconds, part) for name, part in parts.items()}


_TYPES: dict[str, Convert] = {
    **dict.fromkeys((f"{_CONNECT}Date", f"{_DEBEZIUM}Date"), partial(_moment, 86_400 * 10**9, datetime.date)),
    **_moments(_CONNECT, 10**6),
    **_moments(_DEBEZIUM, 10**6),
    **_moments(f"{_DEBEZIUM}Micro", 1000),
    **_moments(f"{_DEBEZIUM}Nano", 1),
    "io.debezium.data.VariableScaleDecimal": _variable_decimal,
}


def logical_type(name: Any, parameters: Any) -> Convert | None:
    """None for a type whose values are good as they are."""
    if name == f"{_CONNECT}Decimal":
        return partial(_decimal, int(parameters["scale"]))
    return _TYPES.get(name) if isinstance(name, str) else None


def converter(schema: Any) -> Convert | None:
    """For a schema as Connect's JSON converter writes it. None if no value needs converting."""
    with _reading_schema():
        return None if schema is None else _converter(schema)


def row_converters(change_schema: Any) -> dict[str, Convert]:
    """From the schema of a Debezium change, those for the fields of its `after`."""
    with _reading_schema():
        parts = change_schema["fields"] if converter(change_schema) else ()
        return next((_field_converters(each) for each in parts if each["field"] == "after"), {})


def _field_converters(schema: Any) -> dict[str, Convert]:
    """Those of a struct's fields that need one."""
    found = {each["field"]: _converter(each) for each in schema["fields"]}
    return {name: partial(_checked, name, convert) for name, convert in found.items() if convert}


def converted(convert: Convert | None, payload: Any) -> Any:
    return _checked("payload", convert, payload) if convert else payload


def undecoded_time(features: tuple[Feature, ...], record: Mapping[str, Any]) -> str | None:
    """For a record that came with no schema: the cause, if a time in it is a count."""
    for name in (feature.name for feature in features if feature.kind == "time"):
        if type(value := field(record, name)) in (int, float):
            return (
                f'the feature "{name}" is a time, and with no schema {value} could be in any unit; '
                f"set the connector's time.precision.mode=isostring, or {_WITH_SCHEMAS}"
            )
    return None


def undecoded_decimal(features: tuple[Feature, ...], record: Mapping[str, Any]) -> str | None:
    """For a record that came with no schema and could not be read: the cause, if a number in it is in base64."""
    for name in (feature.name for feature in features if feature.kind == "number"):
        if _is_decimal(field(record, name)):
            return (
                f'the feature "{name}" holds a decimal in base64, and no schema gives its scale; set the '
                f"connector's decimal.handling.mode=double, value.converter.decimal.format=NUMERIC, or {_WITH_SCHEMAS}"
            )
    return None


@contextmanager
def _reading_schema() -> Iterator[None]:
    try:
        yield
    except BadMessage:
        raise
    except (*_BAD_VALUE, AttributeError, RecursionError) as error:
        raise BadMessage(f'its "schema" is not one that Kafka Connect writes ({error!r})') from error


def _is_decimal(value: Any) -> bool:
    if isinstance(value, dict):
        return value.keys() == {"scale", "value"}
    return isinstance(value, str) and bool(_BASE64.fullmatch(value)) and not value.isdecimal()


def _converter(schema: Any) -> Convert | None:
    if convert := logical_type(schema.get("name"), schema.get("parameters")):
        return convert
    if schema["type"] == "struct" and (fields := _field_converters(schema)):
        return partial(_struct, fields)
    if schema["type"] == "array" and (item := _converter(schema["items"])):
        return lambda items: [None if each is None else item(each) for each in items]
    return None


def _struct(fields: dict[str, Convert], record: Any) -> Any:
    if not isinstance(record, dict):
        return record
    return record | {name: convert(record[name]) for name, convert in fields.items() if name in record}


def _checked(name: str, convert: Convert, value: Any) -> Any:
    try:
        return None if value is None else convert(value)
    except BadMessage:
        raise
    except _BAD_VALUE as error:
        raise BadMessage(f'the field "{name}" does not hold what its schema says ({error})') from error
