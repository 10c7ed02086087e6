"""A column read as times, in seconds since the epoch. A time with no zone is in UTC."""

import numpy as np
import polars as pl

from stream_cp.maths.arrays import Floats
from stream_cp.model import times
from stream_cp.model.times import NAMED_MONTH, TIME_OF_DAY, YEAR_FIRST, YEAR_LAST, DateOrder
from stream_cp.tables.column import Column

COMPACT_DATE = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{6})?$"
LATEST_SECOND = 1e11
"""Past the year 5000, so a larger number counts in a finer unit."""
STRAY_SHARE = 0.05
"""The share of a column of times or numbers that may be something else."""
_DATE = "|".join(
    (
        rf"{YEAR_FIRST}($|Z$|[T ]\s*\d)",
        r"^\d{8}T\d{6}",
        # A version such as 1.2.10 is not a date.
        r"^(\d{1,2}[./-]\d{1,2}[./-]\d{4}|\d{1,2}/\d{1,2}/\d\d|\d\d[.-]\d\d[.-]\d\d)($|,?[T ]\s*\d)",
        NAMED_MONTH,
    )
)
_NOT_A_TIME = "is not a time; write it as 2024-01-31 09:30:00"
_SAMPLE = 200


def epoch_seconds(column: Column) -> Floats:
    """The times of events or labels. These may also be numbers, which count from any start."""
    texts = column.categories()
    numbers, strays = column.readings()
    if strays.any() or texts.str.contains(COMPACT_DATE).all():
        problem = f"{_NOT_A_TIME}, or the whole column as seconds since 1970"
        column.refuse(texts.str.contains(TIME_OF_DAY), problem)
        return _parsed(column, texts, date_order(column), problem)
    column.refuse(numbers.is_infinite(), "is not a time; correct it, or leave it empty")
    seconds = numbers.to_numpy()
    for _ in ("milliseconds", "microseconds", "nanoseconds"):
        if (np.abs(seconds) > LATEST_SECOND).any():
            seconds = seconds / 1000
    return seconds


def feature_seconds(column: Column, trained_order: DateOrder | None) -> Floats:
    """The values of a time feature. Dates that do not show their order are read as those in training were."""
    if column.cells.dtype in (pl.Date, pl.Datetime):
        return np.asarray(column.cells.dt.epoch("us").to_numpy() / 1e6)
    problem = f'{_NOT_A_TIME}, name it with --missing, or train with --category "{column.name}"'
    return _parsed(column, column.categories(), date_order(column, trained_order), problem)


def holds_times(column: Column) -> bool:
    """Whether all but a few of its cells are dates or times."""
    if column.cells.dtype in (pl.Date, pl.Datetime, pl.Time):
        return True
    texts = column.categories().drop_nulls()
    sample = texts.gather_every(1 + len(texts) // _SAMPLE)
    shaped = sample.filter(sample.str.contains(_DATE) | sample.str.contains(TIME_OF_DAY))
    read = sum(
        any(not np.isnan(_seconds(text, order)) for order in ("day-first", "month-first")) for text in shaped
    )
    return read > len(sample) / 2 and len(sample) - read <= max(1, STRAY_SHARE * len(sample))


def date_order(column: Column, fallback: DateOrder | None = None) -> DateOrder | None:
    """None if the column has no date such as 01/02/2024, or none whose order matters."""
    texts = column.categories()
    if not texts.str.contains(YEAR_LAST).any():
        return None
    if column.format.date_order:
        return column.format.date_order
    first, second = (texts.str.extract(YEAR_LAST, group).cast(pl.Int8) for group in (1, 2))
    day_first, month_first = (first > 12).any(), (second > 12).any()
    if day_first != month_first:
        return "day-first" if day_first else "month-first"
    if not fallback:
        remedy = "give --date-order day-first or month-first, or put the year first"
        column.refuse(first != second, f"could have its day or its month first; {remedy}")
    return fallback


def _parsed(column: Column, texts: pl.Series, order: DateOrder | None, problem: str) -> Floats:
    read = {text: _seconds(text, order) for text in texts.drop_nulls().unique()}
    seconds = np.array([read.get(text, np.nan) for text in texts], dtype=np.float64)
    column.refuse(pl.Series(np.isnan(seconds)) & texts.is_not_null(), problem)
    return seconds


def _seconds(text: str, order: DateOrder | None) -> float:
    try:
        return times.read_time(text, order)
    except ValueError:
        return np.nan
