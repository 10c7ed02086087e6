"""The forms in which a user may have given a column to a classifier, as pandas series.

A file does not say how it was loaded for the fitting. So where the classifier does not show it either, each likely
form is tried.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from stream_cp.model.amounts import PERCENT
from stream_cp.model.spelling import plain
from stream_cp.model.teachers.raw import as_value
from stream_cp.tables.frames import cell_text
from stream_cp.tables.inference import holds_codes, vector_of
from stream_cp.tables.table import Table
from stream_cp.tables.times import feature_seconds, holds_times
from stream_cp.teachers.columns import Slot
from stream_cp.training.fitted_on import Categories

_MISSING_TO_PANDAS, _KEPT_BY_PANDAS = "None", ("?", r"\N")
"""Where the words that `pandas.read_csv` takes for a missing value differ from ours."""

Form = Callable[[Table], Any]


def forms(table: Table, slot: Slot, known: Categories | None, *, as_category: bool) -> list[Form]:
    """The likeliest first. `as_category` is for a column that the user has named as a category."""
    if vector := vector_of(table.column(slot.column)):
        return [partial(_vectors, slot.column, vector.width, slot.element)]
    loaded = _as_loaded(table, slot.column, known, as_category)
    return (
        loaded if table.original(slot.column) is None else [partial(_given, slot.column, loaded[0]), *loaded]
    )


def _as_loaded(table: Table, name: str, known: Categories | None, as_category: bool) -> list[Form]:
    column = table.column(name)
    texts: list[Form] = [
        partial(_texts, name, each)
        for each in (_as_pandas_reads_it, _as_written, _missing_as_nan, _after_a_space)
    ]
    values: Form = partial(_texts, name, lambda text, missing: np.nan if missing else as_value(text))
    if known and known.values is not None:
        return [partial(_as_known, name, known)]
    if known:
        return [_in_category_type(form, table) for form in (*texts, values)] if known.category_type else texts
    if not column.readings()[1].any():
        numbers = partial(_numbers, name, 1)
        if amounts := column.amounts().values():
            percents = [partial(_numbers, name, 100)] * any(each.unit == PERCENT for each in amounts)
            return [numbers, *percents, texts[0]]
        if as_category or holds_codes(column):
            return [texts[0], values, _in_category_type(values, table)]
        return [numbers]
    if holds_times(column):
        times = partial(_times, name)
        return [times, texts[0]] if column.cells.dtype.is_temporal() else [texts[0], times]
    # A vectoriser refuses NaN, so the gaps in a column of text are usually filled with "".
    filled = [partial(_filled, texts[0])] * column.categories().has_nulls()
    return [*texts, _in_category_type(texts[0], table), *filled]


def _filled(form: Form, table: Table) -> Any:
    return form(table).fillna("")


def spelling(value: Any) -> str | None:
    """A classifier's own value as a table or an event would spell it."""
    text = None if pd.isna(value) else (cell_text(value) or "").strip()
    return text and plain(text)


def _given(name: str, otherwise: Form, table: Table) -> Any:
    """The user's own pandas column. The calibration rows may have come in another way."""
    original = table.original(table.column(name).name)
    return otherwise(table) if original is None else original


def _numbers(name: str, scale: float, table: Table) -> Any:
    """With the types that pandas gives a file's columns."""
    column = table.column(name)
    numbers = column.numbers()[:, 0] * scale
    if np.isnan(numbers).any():
        return pd.Series(numbers)
    texts = column.texts().unique()
    if texts.str.contains(r"(?i)^(true|false)$").all():
        return pd.Series(numbers.astype(bool))
    whole = column.texts().cast(pl.Int64, strict=False)
    return pd.Series(numbers if whole.has_nulls() or column.cells.dtype.is_float() else whole.to_numpy())


def _times(name: str, table: Table) -> Any:
    column = table.column(name)
    microseconds = pd.Series(np.rint(feature_seconds(column, None) * 1e6)).astype("Int64")
    times, zone = pd.to_datetime(microseconds, unit="us"), getattr(column.cells.dtype, "time_zone", None)
    return times.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else times


def _vectors(name: str, width: int, element: int | None, table: Table) -> Any:
    vectors = table.column(name).vectors(width)
    return pd.Series(list(vectors) if element is None else vectors[:, element])


def _texts(name: str, convert: Callable[[str, bool], Any], table: Table) -> Any:
    """`convert` gets each cell that is not empty, and whether it is a word for a missing value."""
    column = table.column(name)
    written = column.cells if column.cells.dtype == pl.String else column.texts()
    cells = list(zip(written, column.categories().is_null(), strict=True))
    found = {(text, missing): convert(text, missing) if text else np.nan for text, missing in set(cells)}
    series = pd.Series([found[cell] for cell in cells], dtype=object)
    return series if any(isinstance(value, str) for value in found.values()) else series.infer_objects()


def _as_pandas_reads_it(text: str, missing: bool) -> Any:
    return np.nan if text == _MISSING_TO_PANDAS or (missing and text not in _KEPT_BY_PANDAS) else text


def _missing_as_nan(text: str, missing: bool) -> Any:
    return np.nan if missing else text


def _as_written(text: str, _: bool) -> Any:
    return text


def _after_a_space(text: str, _: bool) -> Any:
    """Our reader drops the space that follows a separator, and pandas keeps it."""
    return f" {text}"


def _as_known(name: str, known: Categories, table: Table) -> Any:
    values = [value for value in known.values or () if not pd.isna(value)]
    by_text = {spelling(value): value for value in values}
    by_value = {value: value for value in values}
    typed = not any(isinstance(value, str) for value in values)

    def convert(text: str, missing: bool) -> Any:
        other = np.nan if missing or text == _MISSING_TO_PANDAS else as_value(text) if typed else text
        return by_value.get(text, by_text.get(plain(text.strip()), by_value.get(other, other)))

    series = _texts(name, convert, table)
    return _categorical(series, values) if known.category_type else series


def _in_category_type(form: Form, training: Table) -> Form:
    """With the categories that pandas would give the training rows."""
    return lambda table: _categorical(form(table), pd.Categorical(form(training)).categories)


def _categorical(series: Any, levels: Sequence[Any]) -> Any:
    codes = {level: code for code, level in enumerate(levels)}
    return pd.Series(pd.Categorical.from_codes([codes.get(value, -1) for value in series], levels))
