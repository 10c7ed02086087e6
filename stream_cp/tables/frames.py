"""Typed frames, from Parquet, polars or pandas, reduced to the few column types that a table reads."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from stream_cp.errors import UserError


def column_names(written: Sequence[str], table: str) -> list[str]:
    """Names without outer spaces; a column that has none is named by its position."""
    names = [name.strip() or f"column_{position}" for position, name in enumerate(written, 1)]
    for name, count in Counter(names).items():
        if count > 1:
            raise UserError(
                f'{table} has {count} columns named "{name}"; give each its own name, '
                "or --header no if that row holds values"
            )
    return names


def flattened(frame: Any, table: str) -> pl.DataFrame:
    """A polars or pandas frame with dotted names in place of nested records."""
    if isinstance(frame, pl.DataFrame):
        columns = frame.get_columns()
    else:
        columns = [_from_pandas(values).alias(str(name)) for name, values in frame.items()]
    taken = {column.name for column in columns}
    leaves = [leaf for column in columns for leaf in _leaves(column, column.name, taken)]
    names = column_names([leaf.name for leaf in leaves], table)
    return pl.DataFrame(dict(zip(names, leaves, strict=True)))


def _leaves(cells: pl.Series, name: str, taken: set[str]) -> Iterator[pl.Series]:
    if isinstance(cells.dtype, pl.Struct):
        for field in cells.struct.unnest():
            # An event's features go by their own names, unless the event itself uses one.
            bare = name == "features" and field.name not in taken
            yield from _leaves(field, field.name if bare else f"{name}.{field.name}", taken)
        return
    if isinstance(cells.dtype, pl.Array):
        cells = cells.arr.to_list()
    if isinstance(cells.dtype, pl.Duration):
        cells = cells.dt.total_microseconds() / 1e6
    elif cells.dtype in (pl.Binary, pl.Object) or (
        isinstance(cells.dtype, pl.List) and not cells.dtype.inner.is_numeric()
    ):
        cells = pl.Series([cell_text(value) for value in cells.to_list()], dtype=pl.String)
    yield cells.alias(name)


def _from_pandas(values: Any) -> pl.Series:
    """By way of numpy and text, since polars' own conversion needs pyarrow."""
    if isinstance(values.dtype, np.dtype) and values.dtype.kind in "biufmM":
        array = values.to_numpy()
        return pl.Series(array.astype(f"{array.dtype.kind}8[us]") if array.dtype.kind in "mM" else array)
    cells = [None if gap else cell_text(value) for value, gap in zip(values, values.isna(), strict=True)]
    return pl.Series(cells, dtype=pl.String)


def cell_text(value: object) -> str | None:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, bool | dict):
        return json.dumps(value, default=str)
    if isinstance(value, list | tuple):
        return f"[{','.join(cell_text(item) or 'null' for item in value)}]"
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return None if value is None else str(value)
