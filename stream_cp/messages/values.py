"""The values in users' messages, read leniently, with a cause for each one that cannot be read."""

import math
import re
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from stream_cp.errors import UserError
from stream_cp.model.amounts import DecimalMark, amount
from stream_cp.model.schema import MISSING
from stream_cp.model.times import AmbiguousDate, DateOrder, read_time

MAX_MESSAGE_BYTES = 900_000
MAX_NAME_LENGTH = 1_000
MAX_DEPTH = 32
TOO_DEEP = f"nested more than {MAX_DEPTH} deep"
FRAME_BYTES = 5

ABSENT: Any = object()
UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
"""What msgspec raises for bytes that it cannot decode."""

_WORDS = {"true": 1, "false": 0} | {word.lower(): None for word in ("", *MISSING)}
_NOT_A_NUMBER = re.compile(rb"[:,\[]\s*-?(NaN|Infinity)\b")


class BadMessage(UserError):
    """One message cannot be used. It becomes a dead letter, and its neighbours carry on."""


def parse(value: bytes | None) -> dict[str, Any]:
    value = within_limit(value)
    if is_framed(value):
        raise BadMessage("not JSON, but in the Schema Registry's wire format; set --registry-url to read it")
    return parse_json(value)


def is_framed(value: bytes) -> bool:
    """Whether it starts with a zero byte and a schema's id, as JSON in UTF-8 never does."""
    return len(value) >= FRAME_BYTES and value[0] == 0


def within_limit(value: bytes | None) -> bytes:
    if value is None:
        raise BadMessage("a tombstone: the message has no value")
    if len(value) > MAX_MESSAGE_BYTES:
        raise BadMessage(f"too large: {len(value):,} bytes, and the limit is {MAX_MESSAGE_BYTES:,}")
    return value


def parse_json(value: bytes) -> dict[str, Any]:
    if not isinstance(parsed := parse_any(value), dict):
        raise BadMessage(f"not a JSON object: {reprlib.repr(parsed)}")
    return parsed


def parse_any(value: bytes) -> Any:
    try:
        parsed = msgspec.json.decode(value)
    except UnicodeDecodeError as error:
        raise BadMessage("not valid UTF-8") from error
    except RecursionError as error:
        raise BadMessage(TOO_DEEP) from error
    except msgspec.DecodeError as error:
        hint = "; JSON has no NaN or Infinity, so send null" if _NOT_A_NUMBER.search(value) else ""
        raise BadMessage(f"not valid JSON: {error}{hint}") from error
    if isinstance(parsed, dict | list) and value.count(b"[") + value.count(b"{") > MAX_DEPTH:
        check_depth(parsed)
    return parsed


def check_depth(parsed: Any) -> None:
    level = [parsed]
    for _ in range(MAX_DEPTH):
        inside = (item for outer in level for item in (outer.values() if isinstance(outer, dict) else outer))
        level = [item for item in inside if isinstance(item, dict | list)]
    if level:
        raise BadMessage(TOO_DEEP)


def field(record: Mapping[str, Any], path: str) -> Any:
    """The field of this very name or, where dots lead into nested records, that one. Else `ABSENT`."""
    if path in record:
        return record[path]
    for dot in (index for index, char in enumerate(path) if char == "."):
        inner = record.get(path[:dot])
        if isinstance(inner, Mapping) and (found := field(inner, path[dot + 1 :])) is not ABSENT:
            return found
    return ABSENT


def text(value: Any, what: str) -> str | None:
    """A category or a name. The number 1, the number 1.0 and the string "1" are the same."""
    if isinstance(value, str):
        return value.strip() or None
    if isinstance(value, bool):
        return str(value).lower()
    if value is None or value is ABSENT or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, int | float):
        return str(value)
    raise BadMessage(f"{what} must be a string or a number, not {reprlib.repr(value)}")


def name(value: Any, what: str) -> str:
    """An id or a class name."""
    found = text(value, what)
    if found is None:
        raise BadMessage(f"{what} is missing or empty")
    if len(found) > MAX_NAME_LENGTH:
        raise BadMessage(f"{what} has {len(found):,} characters, and the limit is {MAX_NAME_LENGTH:,}")
    return found


def number(value: Any, what: str, mark: DecimalMark | None = None) -> float:
    """NaN for a missing value. A number or an amount written as a string counts, and so do true and false."""
    if isinstance(value, str):
        value = _WORDS.get(value.strip().lower(), value)
    if value is None or value is ABSENT:
        return math.nan
    try:
        return float(value)
    except OverflowError:
        return math.inf
    except (TypeError, ValueError):
        found = amount(value.strip()) if isinstance(value, str) else None
        if found is None or (read := found.value(mark or "point")) is None:
            raise BadMessage(f"{what} must be a number, not {reprlib.repr(value)}") from None
        return read


def seconds(value: Any, what: str, order: DateOrder | None) -> float:
    """A time in seconds since 1970, or NaN for a missing one."""
    if (written := text(value, what)) is None or written in MISSING:
        return math.nan
    try:
        return read_time(written, order)
    except ValueError as error:
        cause = f"; {error}" * isinstance(error, AmbiguousDate)
        raise BadMessage(
            f"{what} must be a time such as 2024-01-31T09:30:00Z, not {reprlib.repr(value)}{cause}"
        ) from None


def struct_with_keys(keys: Sequence[str], types: Sequence[Any]) -> type[msgspec.Struct] | None:
    """A struct for a JSON object with these keys: far faster than a dict. None if msgspec cannot name one."""
    fields = [f"f{index}" for index in range(len(keys))]
    rename = dict(zip(fields, keys, strict=True))
    try:
        return msgspec.defstruct("Object", list(zip(fields, types, strict=True)), rename=rename, gc=False)
    except ValueError:
        return None
