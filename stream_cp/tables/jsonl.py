"""JSON Lines as tables of strings, so that a value reads the same in any batch, and as it would in a CSV."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from stream_cp.errors import UserError
from stream_cp.tables.frames import column_names
from stream_cp.tables.table import Source, Table

Record = dict[str, str | None]


class _Fraction(str):
    """A JSON number with a point or an exponent, as written."""

    __slots__ = ()


# Numbers keep their spelling, which ids and labels need; and Python writes a missing float as NaN.
_decode = json.JSONDecoder(
    parse_float=_Fraction, parse_int=str, parse_constant=lambda word: None if word == "NaN" else word
).decode


def json_tables(lines: Iterable[str], source: Source, batch_rows: int) -> Iterator[Table]:
    records = _records(lines, source.name)
    keys: dict[str, None] = {}
    while batch := list(islice(records, batch_rows)):
        numbers, rows = zip(*batch, strict=True)
        keys |= dict.fromkeys(key for row in rows for key in row)
        names = column_names(list(keys), source.name)
        columns = {name: [row.get(key) for row in rows] for name, key in zip(names, keys, strict=True)}
        yield Table(pl.DataFrame(columns, dict.fromkeys(names, pl.String)), source, np.array(numbers))


def json_keys(lines: Iterable[str], name: str) -> list[str]:
    return list(dict.fromkeys(key.strip() for _, record in _records(lines, name) for key in record))


def _records(lines: Iterable[str], name: str) -> Iterator[tuple[int, Record]]:
    for number, line in enumerate(lines, 1):
        if line.isspace():
            continue
        try:
            value = _decode(line)
            record = _event(value) if isinstance(value, dict) else None
        except (json.JSONDecodeError, RecursionError):
            record = None
        if record is None:
            raise UserError(
                f"{name}, line {number} is not one JSON object: {line.strip()[:60]}; "
                "write each row as a whole object on a line of its own"
            )
        yield number, record


def _event(value: dict[str, Any]) -> Record:
    """An event's features go by their own names, unless the event itself uses one."""
    if not isinstance(value.get("features"), dict):
        return _flat(value)
    features = _flat(value.pop("features"))
    return _flat(value) | {f"features.{key}" if key in value else key: cell for key, cell in features.items()}


def _flat(value: dict[str, Any], prefix: str = "") -> Record:
    record: Record = {}
    for key, item in value.items():
        if item is None or type(item) is str:
            record[prefix + key] = item
        elif type(item) is _Fraction:
            record[prefix + key] = item.removesuffix(".0")  # In JSON, 1.0 is the same class or id as 1.
        elif isinstance(item, dict):
            record |= _flat(item, f"{prefix}{key}.")
        else:
            record[prefix + key] = _text(item)
    return record


def _text(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join([item if isinstance(item, str) else _text(item) for item in value])}]"
    return json.dumps(value)
