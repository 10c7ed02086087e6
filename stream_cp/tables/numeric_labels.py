"""A column of labels that are numbers."""

from collections.abc import Callable

import polars as pl

from stream_cp.model.target import MAX_LABEL
from stream_cp.tables.table import Table

_MOST_UNREADABLE = 0.5


def with_numeric_labels(table: Table, label: str, warn: Callable[[str], None], *, keep_rows: bool) -> Table:
    """With each label as a plain number, whatever its decimal mark or unit.

    A row whose label is not a finite number is left out, or with `keep_rows`, has an empty label.
    """
    column = table.column(label)
    numbers, strays = column.readings()
    bad = strays | (numbers.fill_nan(None).abs() > MAX_LABEL).fill_null(False)
    if count := int(bad.sum()):
        row = bad.arg_true()[0]
        error = column.error(row, f"is not a finite number within ±{MAX_LABEL:g}; {column.remedy(row)}")
        if count > _MOST_UNREADABLE * (numbers.count() + int(strays.sum())):
            raise error
        warn(f"Left out {count:,} of {len(table):,} labels. The first is at {error}")
    plain = numbers.fill_nan(None).set(bad, None).cast(pl.String)
    table = table.replaced(plain.alias(column.name))
    return table if keep_rows else table[(~bad).to_numpy()]
