"""An estimator's `X`, `y` and teacher, checked as scikit-learn would and read as a table would be."""

import os
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
from msgspec.structs import replace
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d, validate_data

from stream_cp.api.arguments import name
from stream_cp.errors import UserError
from stream_cp.maths.arrays import Ints, Texts
from stream_cp.model.schema import MAX_CLASSES, Labelled, Rows, Schema
from stream_cp.model.spelling import one_spelling
from stream_cp.model.target import MAX_LABEL
from stream_cp.model.teachers.raw import as_value
from stream_cp.model.teachers.trust import check_estimator
from stream_cp.settings.recipe import TaskName
from stream_cp.settings.tables import Columns
from stream_cp.tables.column import Column
from stream_cp.tables.inference import FEW_VALUES, infer, infer_schema
from stream_cp.tables.table import Table
from stream_cp.tables.text import holds_text
from stream_cp.tables.times import holds_times
from stream_cp.training.split import MIN_ROWS
from stream_cp.training.steps import Trained

_CATEGORY_TYPES = (pd.CategoricalDtype, pl.Categorical, pl.Enum)


def own_teacher(teacher: Any) -> Any | None:
    """The teacher if it is an object, and None if it is a name."""
    if isinstance(teacher, str | os.PathLike):
        return None
    try:
        check_estimator(teacher)
    except UserError:
        raise UserError(
            "a teacher is a name, a path, or an object with predict_proba, decision_function or predict_proba_one, "
            f"or for regression with predict or predict_one, not {teacher!r}"
        ) from None
    return teacher


class Sample(NamedTuple):
    """`X` and `y`, before it is settled which features they have."""

    table: Table
    labels: Texts
    own_labels: dict[str, Any]
    """The user's label for each class name."""
    types: dict[str, Any]
    """The type of each column in `X`."""
    groups: Texts | None = None

    def labelled(self, schema: Schema) -> Labelled:
        return Labelled(schema, self.table.rows(schema), self.labels, self.groups)

    def check_classes(self) -> None:
        if not 2 <= (count := len(self.own_labels)) <= MAX_CLASSES:
            raise UserError(f"y holds {count:,} class(es), and a model takes from 2 to {MAX_CLASSES:,}")

    def schema(self, text: tuple[str, ...], task: TaskName) -> Schema:
        """A column of strings is a category even if it holds digits, unless it holds sentences, times or amounts."""
        strings = (name for name, kind in self.types.items() if isinstance(kind, pd.StringDtype | pl.String))
        chosen = (name for name, kind in self.types.items() if isinstance(kind, _CATEGORY_TYPES))
        plain = (name for name in strings if not _holds_values(self.table.column(name)))
        categories = tuple(name for name in (*chosen, *plain) if name not in text)
        return replace(infer_schema(self.table, Columns(category=categories, text=text)), task=task)


def sample(
    estimator: Any, X: Any, y: ArrayLike, groups: Any = None, *, task: TaskName, reset: bool
) -> Sample:
    """With `reset`, these rows set the columns that the estimator expects."""
    frame = _frame(estimator, X, reset=reset)
    labels = column_or_1d(y, warn=True)
    check_consistent_length(frame, labels)
    if (missing := pd.isna(labels)).any():
        raise UserError(
            f"y is missing (None or NaN) in row {missing.argmax()}; leave out the rows with no label"
        )
    if groups is not None:
        check_consistent_length(frame, groups := column_or_1d(groups))
        groups = np.array([None if pd.isna(each) else str(each) for each in groups], dtype=object)
    texts, own = _values(labels, training=reset) if task == "regression" else _classes(labels)
    return Sample(
        Table.from_frame(frame, "X"), texts, own, dict(zip(frame.columns, frame.dtypes, strict=True)), groups
    )


def _values(labels: Any, *, training: bool) -> tuple[Texts, dict[str, Any]]:
    if labels.dtype.kind in "mM":
        raise UserError("y holds times or durations; give numbers, such as y.dt.total_seconds()")
    fewest = MIN_ROWS if training else 1
    values = check_array(labels, ensure_2d=False, dtype=np.float64, ensure_min_samples=fewest, input_name="y")
    if np.abs(values).max() > MAX_LABEL:
        raise UserError(f"y holds a value beyond ±{MAX_LABEL:g}; rescale it, or leave out that row")
    return np.array(list(map(str, values.tolist())), dtype=object), {}


def _classes(labels: Any) -> tuple[Texts, dict[str, Any]]:
    """Each label as the name of its class, and the user's label for each name."""
    if labels.dtype == object and not isinstance(labels[0], str):
        labels = np.array(labels.tolist())
    with np.errstate(invalid="ignore"):
        check_classification_targets(labels)
    distinct, positions = np.unique(labels, return_inverse=True)
    names = [name(label, "a label") for label in distinct]
    if len(set(names)) < len(names):
        raise UserError("two labels in y differ only in the spaces around them; strip those")
    return one_spelling(np.array(names, dtype=object)[positions]), dict(zip(names, distinct, strict=True))


def _holds_values(column: Column) -> bool:
    """Sentences, or more than a few times or amounts. If those are ambiguous, they stay categories, with a warning."""
    if holds_text(column):
        return True
    if column.texts().n_unique() <= FEW_VALUES or not (holds_times(column) or column.amounts()):
        return False
    try:
        return infer(column).kind != "category"
    except UserError as error:
        advice = "It is read as categories. To learn from its values, convert them in X"
        warnings.warn(f"{str(error).partition(';')[0]}. {advice}.", stacklevel=5)
        return False


def rows(estimator: Any, X: Any, schema: Schema) -> Rows:
    return Table.from_frame(_frame(estimator, X, reset=False), "X").rows(schema)


def classes(trained: Trained, labels: Mapping[str, Any]) -> tuple[NDArray[Any], Ints]:
    """The user's labels in their own order, and the model's column for each."""
    names = trained.model.classes
    # A fitted teacher may know classes that these rows lack.
    as_text = any(isinstance(label, str) for label in labels.values())
    own = np.array([labels.get(name, name if as_text else as_value(name)) for name in names])
    columns = own.argsort()
    return own[columns].astype(object) if own.dtype.kind == "U" else own[columns], columns


def text_columns(X: Any, named: Any, table: Table) -> tuple[str, ...]:
    """The columns that are text whatever they look like."""
    if _is_list_of_texts(X):
        return tuple(table.columns)
    names = [named] if isinstance(named, str) else [] if named is None else named
    return tuple(table.column(name(each, "a column of text")).name for each in names)


def _is_list_of_texts(X: Any) -> bool:
    """As scikit-learn's vectorisers take them."""
    is_flat = isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1
    return is_flat and any(isinstance(each, str) for each in X)


def _frame(estimator: Any, X: Any, *, reset: bool) -> Any:
    """With the names it was fitted under. Columns that had none are x0, x1 and so on."""
    if _is_list_of_texts(X):
        own = getattr(X, "name", None) if reset else getattr(estimator, "feature_names_in_", [None])[0]
        X = pd.DataFrame({own if own and isinstance(own, str) else "text": pd.Series(list(X), dtype=object)})
    is_frame = isinstance(X, pd.DataFrame | pl.DataFrame)
    X = validate_data(estimator, X, reset=reset, skip_check_array=is_frame, ensure_all_finite="allow-nan")
    names = list(getattr(estimator, "feature_names_in_", (f"x{n}" for n in range(X.shape[1]))))
    if isinstance(X, pl.DataFrame):
        return X.rename(dict(zip(X.columns, names, strict=True)))
    return X.set_axis(names, axis=1) if is_frame else pl.from_numpy(X.astype(np.float64), names, orient="row")
