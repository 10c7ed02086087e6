"""A column of labels that are numbers."""

from collections.abc import Callable

import polars as pl

from stream_cp.tables.table import Table

_MOST_UNREADABLE = 0.5


def with_numeric_labels(table: Table, label: str, warn: Callable[[str], None]) -> Table:
    """With each label as a plain number, whatever its decimal mark or unit. One that is not finite is left empty."""
    column = table.column(label)
    numbers, strays = column.readings()
    bad = strays | numbers.is_infinite().fill_null(False)
    if count := int(bad.sum()):
        row = bad.arg_true()[0]
        error = column.error(row, f"is not a finite number; {column.remedy(row)}")
        if count > _MOST_UNREADABLE * (numbers.count() + int(strays.sum())):
            raise error
        warn(f"Left out {count:,} of {len(table):,} labels. The first is at {error}")
    plain = numbers.set(~numbers.is_finite().fill_null(False), None).cast(pl.String)
    return table.replaced(plain.alias(column.name))
