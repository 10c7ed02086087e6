"""Rows and labels as a user's own classifier knows them, and its faults as errors that name it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from stream_cp.errors import UserError
from stream_cp.model.schema import Feature, Rows, Schema
from stream_cp.model.times import PARTS


def raw_columns(schema: Schema, rows: Rows) -> dict[str, Any]:
    """Each feature under its name, NaN where it is missing."""
    columns: dict[str, Any] = {}
    for feature, span in schema.layout():
        if feature.is_string:
            values = rows.categories[:, span.start]
            columns[feature.name] = np.where(np.equal(values, np.array(None)), np.nan, values)
        else:
            columns |= zip(element_names(feature), rows.numbers[:, span].T.astype(np.float64), strict=True)
    return columns


def element_names(feature: Feature) -> list[str]:
    """A vector `v` is the columns `v_0`, `v_1` and so on, and a time `t` is `t`, `t_hour` and so on."""
    if feature.kind == "vector":
        return [f"{feature.name}_{index}" for index in range(feature.width)]
    return [feature.name, *(f"{feature.name}_{part}" for part in PARTS[1:] if feature.kind == "time")]


def raw_labels(classes: Sequence[str]) -> dict[str, Any]:
    """The label that stands for each class: a whole number if all are, as a class weight would be keyed."""
    whole = all(name.isdecimal() and str(int(name)) == name for name in classes)
    return {name: int(name) if whole else name for name in classes}


def class_names(labels: Iterable[Any], classes: Sequence[str]) -> list[str]:
    """The class that each of a fitted teacher's labels means. 1, 1.0, True and "1" are the same."""
    by_value = {_value(name): name for name in classes}
    names = [str(own) if str(own) in classes else by_value.get(_value(own), str(own)) for own in labels]
    if not set(names) & set(classes):
        raise UserError(
            f"the teacher's classes ({', '.join(names[:5])}) are none of the data's "
            f"({', '.join(classes[:5])}); label the data as the teacher was taught"
        )
    return names


def as_value(category: object) -> Any:
    """The truth value or number that a category spells, or else the category."""
    value, text = _value(category), str(category).casefold()
    if isinstance(value, str):
        return category
    return text == "true" if text in ("true", "false") else int(value) if value.is_integer() else value


def _value(label: object) -> float | str:
    text = str(label).strip()
    try:
        return float({"true": "1", "false": "0"}.get(text.casefold(), text))
    except ValueError:
        return text


@contextmanager
def blamed(classifier: object) -> Iterator[None]:
    """Around a call into a user's classifier, whose complaints about its input are the user's to fix."""
    try:
        yield
    except Exception as error:
        if (
            not isinstance(error, ValueError | TypeError | LookupError | OverflowError)
            and type(error).__name__ != "LightGBMError"
        ):
            raise
        raise UserError(
            f"the teacher, a {type(classifier).__name__}, failed on the raw columns ({type(error).__name__}: {error}); "
            "it gets them under their names, text and gaps included, so wrap it in a pipeline if need be"
        ) from error
