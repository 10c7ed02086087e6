"""Dates and times as features. Files, events and Python values all go through these functions.

A time is read as seconds since 1970, in UTC unless it names a zone. A time of day alone is on 1 January 1970.
"""

import re
from datetime import UTC, datetime, timedelta
from typing import Literal

import numpy as np

from stream_cp.maths.arrays import Floats

DateOrder = Literal["day-first", "month-first"]

PARTS = (
    *("seconds", "hour", "hour_sin", "hour_cos", "weekday", "weekend"),
    *("day", "month", "year_sin", "year_cos"),
)
"""The numbers that a model gets for one time. Trees split on the plain ones, and a linear model needs the waves."""

YEAR_LAST = r"^(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d{2})\b,?"
TIME_OF_DAY = r"^\d{1,2}:\d\d(:\d\d(\.\d+)?)?\s*([AaPp][Mm]|Z|[+-]\d\d(:?\d\d)?)?$"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}\.?"
_DAY = r"\d{1,2}(st|nd|rd|th)?"
NAMED_MONTH = rf"^([A-Za-z]{{3,9}},? )?({_DAY}[ /-]?{_MONTH}[ ,/-]*\d\d|{_MONTH} +{_DAY},? .*\d{{4}})"
YEAR_FIRST = r"^(\d{4})[./-](\d{1,2})[./-](\d{1,2})"

_YEAR_FIRST, _YEAR_LAST, _TIME_OF_DAY, _NAMED_MONTH = map(
    re.compile, (YEAR_FIRST, YEAR_LAST, TIME_OF_DAY, NAMED_MONTH)
)
_COMPACT = re.compile(r"(\d{4})(\d\d)(\d\d)(?:T?(\d{6}(?!\d).*))?$")
_EPOCH, _DAY_SECONDS = datetime(1970, 1, 1, tzinfo=UTC), 86_400
_EARLIEST_COUNT, _LATEST_COUNT = 3.2e8, 7.2e9
"""From 1980 to about 2200, in seconds. Within so narrow a range, the size of a number tells its unit."""


class AmbiguousDate(ValueError):
    """The day and the month could be either way round."""


def read_time(text: str, order: DateOrder | None = None) -> float:
    """Raises `ValueError` if the text is not a time."""
    if found := _YEAR_FIRST.match(text):
        year, month, day = found.groups()
    elif found := _YEAR_LAST.match(text):
        year, month, day = _year_last(found[1], found[2], found[3], order)
    elif found := _COMPACT.match(text):
        return _moment(f"{found[1]}-{found[2]}-{found[3]}", found[4] or "")
    elif _TIME_OF_DAY.match(text):
        return _moment("1970-01-01", text) % _DAY_SECONDS
    elif _NAMED_MONTH.match(text):
        return _leniently(text)
    else:
        return _from_count(float(text))
    return _moment(f"{year}-{month:0>2}-{day:0>2}", text[found.end() :].lstrip("T "))


def as_datetime(seconds: float) -> datetime:
    return _EPOCH + timedelta(seconds=seconds)


def calendar(seconds: Floats) -> Floats:
    """Times × `PARTS`. A missing time is NaN throughout."""
    days, within_day = np.divmod(np.nan_to_num(seconds), _DAY_SECONDS)
    dates = days.astype(np.int64).astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    # 1 January 1970 was a Thursday, and Monday is 0.
    weekday, of_day = (days + 3) % 7, 2 * np.pi * within_day / _DAY_SECONDS
    of_year = 2 * np.pi * (dates - dates.astype("datetime64[Y]")).astype(float) / 365.25
    parts = np.column_stack(
        [
            *(seconds, within_day / 3600, np.sin(of_day), np.cos(of_day), weekday, weekday >= 5),
            *((dates - months).astype(float) + 1, months.astype(np.int64) % 12 + 1),
            *(np.sin(of_year), np.cos(of_year)),
        ]
    )
    parts[np.isnan(seconds)] = np.nan
    return parts


def _from_count(number: float) -> float:
    """From seconds, milliseconds, microseconds or nanoseconds since 1970."""
    for unit in (1, 1e3, 1e6, 1e9):
        if _EARLIEST_COUNT <= number / unit <= _LATEST_COUNT:
            return number / unit
    raise ValueError("its unit is not clear")


def _year_last(first: str, second: str, year: str, order: DateOrder | None) -> tuple[str, str, str]:
    if order is None and int(first) != int(second) and max(int(first), int(second)) <= 12:
        raise AmbiguousDate("its day or its month could come first")
    day_first = order == "day-first" if order else int(first) > 12
    century = "" if len(year) == 4 else "20" if int(year) < 70 else "19"
    return (century + year, second, first) if day_first else (century + year, first, second)


def _moment(date: str, time: str) -> float:
    # The date is checked alone, as the lenient parser would swap day and month to make sense of 2024-13-01.
    moment = datetime.fromisoformat(date)
    if time not in ("", "Z"):
        try:
            moment = datetime.fromisoformat(f"{date}T{time}")
        except ValueError:
            if ":" not in time:
                raise
            return _leniently(f"{date} {time}")
    return _seconds(moment)


def _leniently(text: str) -> float:
    from dateutil.parser import parse

    def zone(name: str | None, offset: int | None) -> int:
        # A name such as CST stands for several zones.
        if name and offset is None:
            raise ValueError(f"the zone {name} has no offset")
        return offset or 0

    # dateutil reads GMT+1 as POSIX does, an hour behind UTC. JavaScript and people mean an hour ahead.
    text = re.sub(r"(?:GMT|UTC)([+-][\d:]+)(?: \(.*\))?", r"\1", text)
    try:
        return _seconds(parse(text, default=_EPOCH, tzinfos=zone))
    except ArithmeticError as error:
        raise ValueError("it is out of range") from error


def _seconds(moment: datetime) -> float:
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH).total_seconds()
