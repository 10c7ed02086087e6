"""Python values as the settings, names and ids that the rest of the package reads."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import msgspec

from stream_cp.errors import UserError
from stream_cp.messages import values
from stream_cp.settings.base import Settings

S = TypeVar("S", bound=Settings)


def builtin(value: Any) -> Any:
    """With numpy's scalars and arrays as Python's own, pandas' missing value as None, and every key as text."""
    if type(value) in (float, int, str):
        return value
    if isinstance(value, Mapping):
        return {key if isinstance(key, str) else name(key, "a key"): builtin(value[key]) for key in value}
    if hasattr(value, "to_dict") and hasattr(value, "index"):
        # A pandas row goes by its names, if it has any.
        value = value.to_dict() if all(isinstance(key, str) for key in value.index) else value.tolist()
        return builtin(value)
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [builtin(item) for item in value]
    return None if type(value).__name__ in ("NAType", "NaTType") else value


def name(value: Any, what: str) -> str:
    """An id or a class, as a message would spell it."""
    return values.name(value if isinstance(value, str) else builtin(value), what)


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


def without_flags(message: str) -> str:
    """A message written for the command line, with each flag as the argument that stands for it."""
    message = message.replace("--calibration FILE", "calibration=(X, y)").replace("--score", "nonconformity")
    return re.sub(r"(?<= )--([a-z][a-z-]+)|^--([a-z-]+)", lambda flag: flag[0][2:].replace("-", "_"), message)


@contextmanager
def errors_without_flags() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        error.args = (without_flags(str(error)),)
        raise
