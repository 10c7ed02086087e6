"""What a fitted classifier shows of the columns that it was fitted on: their names, and each one's categories."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import pandas as pd
from sklearn.impute import SimpleImputer

from stream_cp.model.teachers.onnx import OnnxClassifier
from stream_cp.model.teachers.trust import is_booster


class Categories(NamedTuple):
    values: list[Any] | None
    """None if the classifier does not show them."""
    category_type: bool = False
    """Whether it takes the column in pandas' type `category`."""


def column_names(estimator: Any) -> list[str] | None:
    """None if it was fitted without names, or does not show them."""
    names = (
        estimator.feature_name() if is_booster(estimator) else getattr(estimator, "feature_names_in_", None)
    )
    if names is None or all(re.fullmatch(r"Column_\d+", name) for name in names):
        return None
    return list(map(str, names))


def column_count(estimator: Any) -> int | None:
    return estimator.num_feature() if is_booster(estimator) else getattr(estimator, "n_features_in_", None)


def categories(estimator: Any, names: Sequence[str], text: Collection[str]) -> dict[str, Categories]:
    """`names` are all its columns in order, and `text` those that cannot be numbers."""
    columns, is_text = pd.Series(range(len(names)), index=names), [name in text for name in names]
    return {names[at]: found for at, found in _categories(estimator, columns, is_text)}


def _categories(part: Any, columns: Any, is_text: Sequence[bool]) -> Iterator[tuple[int, Categories]]:
    """`columns` has the position of each column that reaches this part unchanged, under the column's name."""
    library = type(part).__module__.partition(".")[0]
    if isinstance(part, OnnxClassifier):
        takes_text = part.takes_text * (len(columns) if len(part.takes_text) == 1 else 1)
        yield from ((at, Categories(None)) for at, text in zip(columns, takes_text, strict=True) if text)
    elif library == "lightgbm":
        yield from _of_lightgbm(getattr(part, "booster_", part), list(columns), is_text)
    elif library == "xgboost":
        yield from _of_xgboost(part.get_booster(), list(columns))
    elif hasattr(part, "categories_") and len(part.categories_) == len(columns):
        yield from zip(columns, (Categories(values.tolist()) for values in part.categories_), strict=True)
    elif hasattr(part, "transformers_"):
        for _, inner, chosen in part.transformers_:
            yield from _categories(inner, _chosen(columns, chosen), is_text)
    else:
        for inner in _receivers(part):
            yield from _categories(inner, columns, is_text)


def _receivers(part: Any) -> list[Any]:
    """The parts to which this one passes all its columns, with their values unchanged."""
    if hasattr(part, "steps"):
        changing = (step for _, step in part.steps if not isinstance(step, SimpleImputer | str | None))
        return [next(changing, None)]
    if hasattr(part, "named_estimators_"):
        return list(part.named_estimators_.values())
    if hasattr(part, "calibrated_classifiers_"):
        return [part.calibrated_classifiers_[0].estimator]
    if type(part).__name__ == "FrozenEstimator":
        return [part.estimator]
    # Histogram gradient boosting keeps its encoder in the last of these.
    inner = (getattr(part, name, None) for name in ("best_estimator_", "_preprocessor"))
    return [each for each in inner if each is not None]


def _chosen(columns: Any, chosen: Any) -> Any:
    """A ColumnTransformer chooses by names, positions, a mask or a slice. A name that is not here chooses nothing."""
    chosen = [chosen] if isinstance(chosen, str | int) else chosen
    keys = [chosen.start, chosen.stop] if isinstance(chosen, slice) else list(chosen)
    try:
        return columns.loc[chosen] if any(isinstance(key, str) for key in keys) else columns.iloc[chosen]
    except LookupError:
        return columns.iloc[:0]


def _of_lightgbm(
    booster: Any, columns: list[int], is_text: Sequence[bool]
) -> Iterator[tuple[int, Categories]]:
    """It lists the categories of each `category` column in order, but marks only those that are not ordered."""
    marks = booster.params.get("categorical_column") or booster.params.get("categorical_feature") or ()
    marked = [at for place, at in enumerate(columns) if place in list(marks) or is_text[at]]
    if len(marked) == len(lists := booster.pandas_categorical or []):
        yield from ((at, Categories(values, True)) for at, values in zip(marked, lists, strict=True))


def _of_xgboost(booster: Any, columns: list[int]) -> Iterator[tuple[int, Categories]]:
    """It keeps its categories from version 3.1 on, and cuts those that are not ASCII short."""
    model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"].get("model", {})
    kept = dict(enumerate(model.get("cats", {}).get("enc", ())))
    for place, (at, kind) in enumerate(zip(columns, booster.feature_types or (), strict=False)):
        if kind != "c":
            continue
        values, offsets = (kept.get(place, {}).get(key) for key in ("values", "offsets"))
        if offsets:
            whole = min(values, default=0) >= 0
            values = (
                [bytes(values[start:end]).decode() for start, end in pairwise(offsets)] if whole else None
            )
        yield at, Categories(values or None, True)
