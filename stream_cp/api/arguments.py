"""Python values as the settings, names and ids that the rest of the package reads."""

import math
import os
import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from datetime import time as time_of_day
from decimal import Decimal
from numbers import Real
from typing import Any, TypeVar
from uuid import UUID

import msgspec
import numpy as np
from msgspec import inspect

from stream_cp.errors import UserError, suggestion
from stream_cp.messages import values
from stream_cp.model.spelling import renamed
from stream_cp.model.target import as_numbers
from stream_cp.settings.base import Settings
from stream_cp.settings.given import Given
from stream_cp.settings.quantities import quantity
from stream_cp.settings.recipe import TaskName

S = TypeVar("S", bound=Settings)

_SURROGATE = re.compile(r"[\ud800-\udfff]")


def builtin(value: Any) -> Any:
    """With numpy's scalars and arrays as Python's own, pandas' missing value as None, and every key as text.

    Dates, decimals and UUIDs become text too, as they would in a message.
    """
    if type(value) in (float, int, str):
        return value
    if isinstance(value, Mapping):
        return {key if isinstance(key, str) else name(key, "a key"): builtin(value[key]) for key in value}
    if hasattr(value, "to_dict") and hasattr(value, "index"):
        # A pandas row goes by its names, if it has any.
        value = value.to_dict() if all(isinstance(key, str) for key in value.index) else value.tolist()
        return builtin(value)
    if isinstance(value, np.datetime64):
        return None if np.isnat(value) else str(value)
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [builtin(item) for item in value]
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    return str(value) if isinstance(value, date | time_of_day | Decimal | UUID) else value


def as_in_json(result: msgspec.Struct) -> dict[str, Any]:
    """Exactly what a program would get by parsing the result's JSON."""
    return msgspec.json.decode(msgspec.json.encode(result), type=dict[str, Any])


def name(value: Any, what: str) -> str:
    """An id or a class, as a message would spell it."""
    return unicode(values.name(value if isinstance(value, str) else builtin(value), what), what)


def label(value: Any, task: TaskName, label_map: Mapping[str, str] = {}) -> str:
    """As a message would spell it."""
    text = name(value, "the label")
    if task == "regression" and np.isnan(as_numbers(renamed(np.array([text], dtype=object), label_map)))[0]:
        raise UserError(f"the label must be a finite number, not {reprlib.repr(value)}")
    return text


def unicode(text: str, what: str) -> str:
    """Python's strings can hold lone surrogates, which no message or file can."""
    if not text.isascii() and _SURROGATE.search(text):
        raise UserError(f"{what} is not valid Unicode: {reprlib.repr(text)}")
    return text


def seconds(time: Any) -> float:
    """A moment, in seconds. A datetime with no zone is read as UTC, so that no result depends on the machine."""
    value = time.astype("datetime64[us]").item() if isinstance(time, np.datetime64) else time
    if isinstance(value, datetime) and builtin(value) is not None:
        return value.replace(tzinfo=value.tzinfo or UTC).timestamp()
    if isinstance(value, Real) and math.isfinite(value):
        return float(value)
    raise UserError(f"time must be a datetime or a finite number of seconds, not {reprlib.repr(time)}")


def row_ids(ids: Iterable[Any] | None, rows: int) -> list[str]:
    """A row's id defaults to its position."""
    named = list(map(str, range(rows))) if ids is None else [name(id, "an id") for id in ids]
    if len(named) != rows:
        raise UserError(f"{len(named)} ids were given for {rows} rows")
    return named


def settings(kind: type[S], given: Mapping[str, Any]) -> S:
    """Takes the fields of `kind` from what was given, and checks them. None leaves a field at its default."""
    fields = {name: given[name] for name in kind.__struct_fields__ if given.get(name) is not None}
    try:
        return msgspec.convert(builtin(fields), kind)
    except msgspec.ValidationError as error:
        raise UserError(f"a setting is not valid: {str(error).replace('$.', '')}") from None


def given(arguments: Mapping[str, Any], *groups: type[Settings], without: Iterable[str] = ()) -> Given:
    """Checks keyword arguments that are named after the flags of these groups. None leaves one at its default."""
    fields = {field.name: field for group in groups for field in msgspec.structs.fields(group)}
    known = [name for name in fields if name not in without]
    for unknown in (name for name in arguments if name not in known):
        raise UserError(f'there is no setting "{unknown}"; {suggestion(unknown, known)}')
    checked = Given(
        {key: _setting(fields[key], value) for key, value in arguments.items() if value is not None}
    )
    with errors_without_flags():
        for group in groups:
            # Making a group checks its settings against one another.
            checked[group]
    return checked


def _setting(field: msgspec.structs.FieldInfo, value: Any) -> Any:
    described = inspect.type_info(field.type)
    assert isinstance(described, inspect.Metadata)
    kind, unit = described.type, (described.extra or {}).get("unit")
    try:
        plain = os.fspath(value) if isinstance(value, os.PathLike) else builtin(value)
        if unit and isinstance(plain, str):
            plain = quantity(plain, unit)
        elif unit == "duration" and isinstance(plain, timedelta):
            plain = plain.total_seconds()
        elif isinstance(kind, inspect.VarTupleType):
            plain = [name(item, "a name") for item in (plain if isinstance(plain, list | set) else [plain])]
        elif field.name == "classes" and isinstance(plain, list):
            plain = ",".join('"' + name(item, "a class").replace('"', '""') + '"' for item in plain)
        elif field.name == "label_map" and isinstance(plain, dict):
            plain = {old: name(new, "a class") for old, new in plain.items()}
        elif isinstance(kind, inspect.LiteralType) and plain not in kind.values:
            raise UserError(suggestion(str(plain), map(str, kind.values)))
        return msgspec.convert(plain, field.type)
    except (UserError, msgspec.ValidationError) as error:
        cause = str(error).replace("`", "")
        raise UserError(f"{field.name}={reprlib.repr(value)} is not valid: {cause}") from None


def without_flags(message: str) -> str:
    """A message written for the command line, with each flag as the argument that stands for it."""
    message = (
        message.replace("--task regression", 'task="regression"')
        .replace("--calibration FILE", "calibration=(X, y)")
        .replace("--score", "nonconformity")
    )
    return re.sub(r"(?<= )--([a-z][a-z-]+)|^--([a-z-]+)", lambda flag: flag[0][2:].replace("-", "_"), message)


@contextmanager
def errors_without_flags() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        error.args = (without_flags(str(error)),)
        raise
