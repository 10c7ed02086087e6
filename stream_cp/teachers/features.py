"""From a column as a classifier takes it, to the feature that holds it and the way back from that feature."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace
from pandas.api import types
from pandas.tseries.api import guess_datetime_format

from stream_cp.model.schema import MISSING, Feature
from stream_cp.model.spelling import plain, truth_letters
from stream_cp.model.teachers.inputs import Input
from stream_cp.tables.column import Column
from stream_cp.tables.inference import number_of, time_of, vector_of
from stream_cp.tables.text import holds_text
from stream_cp.tables.times import date_order, feature_seconds, holds_times
from stream_cp.teachers.columns import Slot
from stream_cp.teachers.forms import spelling
from stream_cp.training.fitted_on import Categories

_NUMERIC = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
_ZONES = ("%z", "Z", "+00:00", "+00")
_SAMPLE = 500


def feature_and_input(
    slot: Slot,
    columns: Sequence[Column],
    own: Sequence[Any],
    known: Categories | None,
    *,
    as_category: bool,
    as_text: bool,
) -> tuple[Feature, Input]:
    """`columns` are the table's column and the calibration's, and `own` the same two as the classifier takes them."""
    column, series = columns[0], own[0]
    input = Input(slot.name, slot.column, str(series.dtype))
    if vector := vector_of(column):
        return vector, replace(input, element=slot.element)
    if (known and known.values is not None) or as_category or isinstance(series.dtype, pd.CategoricalDtype):
        return _category(input, columns, own, known)
    if as_text or holds_text(column):
        return _text(input, columns, own, known)
    if known:
        return _category(input, columns, own, known)
    if types.infer_dtype(series) in _NUMERIC:
        in_percent = np.allclose(series.astype(float), 100 * column.numbers()[:, 0], equal_nan=True)
        return number_of(column), replace(input, scale=100.0 if in_percent and column.amounts() else 1.0)
    if types.is_datetime64_any_dtype(series):
        return time_of(column), input
    if holds_times(column) and (written := _time_as_text(input, column, series)):
        return time_of(column), written
    return _category(input, columns, own, known)


def _category(
    input: Input, columns: Sequence[Column], own: Sequence[Any], known: Categories | None
) -> tuple[Feature, Input]:
    kind = own[0].dtype
    levels = tuple(kind.categories.tolist()) if isinstance(kind, pd.CategoricalDtype) else None
    learnt = [*((known and known.values) or ()), *(levels or ())]
    values = {spelling(value): value for value in learnt if spelling(value)}
    for column, series in zip(columns, own, strict=True):
        for text, value in dict(zip(column.texts(), series.tolist(), strict=True)).items():
            # A gap keeps its form, as some encoders tell None from NaN.
            if text not in MISSING or not pd.isna(value):
                values[text and plain(text)] = np.nan if value is pd.NA else value
    values |= {word: values[letter] for word, letter in truth_letters(values).items()}
    feature = Feature(
        input.feature,
        "category",
        not_missing=tuple(word for word in MISSING if not pd.isna(values.get(word))),
    )
    typed = not any(isinstance(value, str) for value in values.values())
    ordered = levels is not None and bool(kind.ordered)
    return feature, replace(input, values=tuple(values.items()), typed=typed, levels=levels, ordered=ordered)


def _text(
    input: Input, columns: Sequence[Column], own: Sequence[Any], known: Categories | None
) -> tuple[Feature, Input]:
    """It keeps only the form of a gap, which is "" unless the rows show another, as a vectoriser refuses NaN."""
    feature, found = _category(input, columns, own, known)
    gap = dict(found.values).get(None, "")
    return replace(feature, kind="text"), replace(input, values=((None, gap),))


def _time_as_text(input: Input, column: Column, series: Any) -> Input | None:
    """None if no one format writes the times as the classifier has them."""
    written, order = series.dropna()[:_SAMPLE], date_order(column)
    seconds = feature_seconds(column, order)[written.index, None]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        guess = guess_datetime_format(str(written.iloc[0]), dayfirst=order == "day-first") or ""
    tried = (replace(input, time_format=guess.replace("%z", zone)) for zone in _ZONES if guess)
    return next((each for each in tried if each.of_numbers(seconds).tolist() == written.tolist()), None)
