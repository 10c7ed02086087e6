"""A column read as times, in seconds since the epoch. A time with no zone is in UTC."""

import numpy as np
import polars as pl

from stream_cp.maths.arrays import Floats
from stream_cp.tables.column import Column

YEAR_LAST = r"^(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d{2})\b,?"
COMPACT_DATE = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{6})?$"
YEAR_FIRST_OR_NAMED_MONTH = r"^\d{4}[./-]?\d|\d.*[A-Za-z]{3}.*\d\d|^[A-Za-z]{3}.*\d{4}"
LATEST_SECOND = 1e11
"""Past the year 5000, so a larger number counts in a finer unit."""


def epoch_seconds(column: Column) -> Floats:
    texts = column.categories()
    numbers, strays = column.readings()
    if strays.any() or texts.str.contains(COMPACT_DATE).all():
        return _dates(column, texts)
    column.refuse(numbers.is_infinite(), "is not a time; correct it, or leave it empty")
    seconds = numbers.to_numpy()
    for _ in ("milliseconds", "microseconds", "nanoseconds"):
        if (np.abs(seconds) > LATEST_SECOND).any():
            seconds = seconds / 1000
    return seconds


def _dates(column: Column, texts: pl.Series) -> Floats:
    import pandas as pd  # Slow to import, and only dates need it.

    if texts.str.contains(YEAR_LAST).any():
        texts = texts.str.replace(YEAR_LAST, "$3-$2-$1" if _day_first(column, texts) else "$3-$1-$2")
        texts = texts.str.replace(r"^([0-6]\d-\d)", "20$1").str.replace(r"^(\d\d-\d)", "19$1")
    problem = "is not a time; write it as 2024-01-31 09:30:00, or the whole column as seconds since 1970"
    column.refuse(~texts.str.contains(YEAR_FIRST_OR_NAMED_MONTH), problem)
    written = pd.Series(texts.to_list(), dtype=object)
    seconds = np.full(len(texts), np.nan)
    for spelling in ("ISO8601", "mixed"):
        unread = np.isnan(seconds)
        times = pd.to_datetime(written[unread], format=spelling, utc=True, errors="coerce")
        seconds[unread] = (times - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
        # The lenient parser would swap day and month to make sense of 2024-13-01.
        written = written.mask(texts.str.contains(r"^\d{4}\D(1[3-9]|[2-9]\d)\D").fill_null(False).to_numpy())
    column.refuse(pl.Series(np.isnan(seconds)) & texts.is_not_null(), problem)
    return seconds


def _day_first(column: Column, texts: pl.Series) -> bool:
    if column.format.date_order:
        return column.format.date_order == "day-first"
    first, second = (texts.str.extract(YEAR_LAST, group).cast(pl.Int8) for group in (1, 2))
    day_first, month_first = (first > 12).any(), (second > 12).any()
    if day_first == month_first:
        problem = "could have its day or its month first; give --date-order day-first or month-first"
        column.refuse(first != second, problem)
    return day_first
