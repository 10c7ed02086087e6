"""Events that are given as dicts, kept as JSON and then read as a table.

They go through the reader of JSON Lines files, so each feature gets the kind that it would get in a file.
"""

import json
import reprlib
from collections.abc import Iterable, Sequence
from typing import Any

from stream_cp.api import arguments
from stream_cp.api.features import named
from stream_cp.errors import UserError
from stream_cp.model.schema import MAX_MAGNITUDE
from stream_cp.settings.tables import TableFormat
from stream_cp.tables.jsonl import json_tables
from stream_cp.tables.table import Source, Table

LABEL = "(label)"
"""The name of the label's column, for a caller who has not named one."""


def record(x: Any, drop: Iterable[str] = ()) -> str:
    """One event as JSON. A value that no feature could hold is refused now, so that it cannot spoil a training."""
    features = named(x)
    features |= dict.fromkeys(name for name in drop if name in features)
    plain = arguments.builtin(features)
    _check(plain, "")
    return arguments.unicode(json.dumps(plain, ensure_ascii=False), "the event")


def labelled_records(pair: Any) -> tuple[list[str], list[Any]]:
    """The records and labels of `calibration=(X, y)`, where X is a pandas or polars frame or a list of dicts."""
    if not (isinstance(pair, tuple | list) and len(pair) == 2 and all(isinstance(p, Iterable) for p in pair)):
        raise UserError(f"calibration must be a pair (X, y) of rows and labels, not {reprlib.repr(pair)}")
    X, y = pair
    if hasattr(X, "columns"):
        X = X.to_dicts() if hasattr(X, "to_dicts") else X.to_dict("records")
    records, labels = list(map(record, X)), list(y)
    if not records or len(records) != len(labels):
        raise UserError(f"calibration has {len(records):,} rows and {len(labels):,} labels")
    return records, labels


def table(name: str, records: Sequence[str], labels: Sequence[Any], label_column: str = LABEL) -> Table:
    lines = (
        json.dumps(json.loads(features) | {label_column: arguments.name(label, f"a label of {name}")})
        for features, label in zip(records, labels, strict=True)
    )
    return next(json_tables(lines, Source(name, TableFormat(), "row"), len(records)))


def _check(features: dict[str, Any], prefix: str) -> None:
    for name, value in features.items():
        what = f'the feature "{prefix}{name}"'
        if isinstance(value, dict):
            _check(value, f"{prefix}{name}.")
        elif not isinstance(value, str):
            for number in value if isinstance(value, list) else [value]:
                if not isinstance(number, int | float | None):
                    raise UserError(
                        f"{what} must be a number, text or an array of numbers, not {reprlib.repr(value)}"
                    )
                if abs(number or 0) > MAX_MAGNITUDE:
                    raise UserError(f"{what} overflows: its magnitude is past {MAX_MAGNITUDE:.1e}")
