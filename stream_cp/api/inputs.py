"""An estimator's `X`, `y` and teacher, checked as scikit-learn would and read as a table would be."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, column_or_1d, validate_data

from stream_cp.api.arguments import name
from stream_cp.errors import UserError
from stream_cp.maths.arrays import Ints
from stream_cp.model.schema import MAX_CLASSES, Labelled, Rows, Schema
from stream_cp.model.teachers.own import Own
from stream_cp.settings.tables import Columns
from stream_cp.tables.inference import infer_schema
from stream_cp.tables.table import Table
from stream_cp.training.train import Trained

_TEXT_TYPES = (pd.CategoricalDtype, pd.StringDtype, pl.Categorical, pl.Enum, pl.String)


def own_teacher(teacher: Any) -> Any | None:
    """The teacher if it is an object, and None if it is a name."""
    if isinstance(teacher, str):
        return None
    if isinstance(teacher, type) or not any(
        hasattr(teacher, m) for m in ("predict_proba", "predict_proba_one")
    ):
        raise UserError(
            f"a teacher is a name, or an object with predict_proba or predict_proba_one, not {teacher!r}"
        )
    return teacher


def labelled(
    estimator: Any, X: Any, y: ArrayLike, schema: Schema | None = None
) -> tuple[Labelled, dict[str, Any]]:
    """The rows, and the user's label for each class name. Without a schema, they set the estimator's features."""
    frame = _frame(estimator, X, reset=schema is None)
    labels = column_or_1d(y, warn=True)
    check_consistent_length(frame, labels)
    if (missing := pd.isna(labels)).any():
        raise UserError(
            f"y is missing (None or NaN) in row {missing.argmax()}; leave out the rows with no label"
        )
    if labels.dtype == object and not isinstance(labels[0], str):
        labels = np.array(labels.tolist())
    with np.errstate(invalid="ignore"):
        check_classification_targets(labels)
    distinct, positions = np.unique(labels, return_inverse=True)
    names = [name(label, "a label") for label in distinct]
    if len(set(names)) < len(names):
        raise UserError("two labels in y differ only in the spaces around them; strip those")
    table = Table.from_frame(frame, "X")
    if schema is None:
        if not 2 <= len(names) <= MAX_CLASSES:
            raise UserError(f"y holds {len(names):,} class(es), and a model takes from 2 to {MAX_CLASSES:,}")
        typed = zip(frame.columns, frame.dtypes, strict=True)
        schema = infer_schema(
            table, Columns(category=tuple(c for c, t in typed if isinstance(t, _TEXT_TYPES)))
        )
    data = Labelled(schema, table.rows(schema), np.array(names, dtype=object)[positions])
    return data, dict(zip(names, distinct, strict=True))


def rows(estimator: Any, X: Any, schema: Schema) -> Rows:
    return Table.from_frame(_frame(estimator, X, reset=False), "X").rows(schema)


def classes(trained: Trained, labels: Mapping[str, Any]) -> tuple[NDArray[Any], Ints]:
    """The user's labels in their own order, and the model's column for each."""
    names = trained.model.classes
    if isinstance(teacher := trained.fitted, Own):
        # A fitted teacher may know classes that these rows lack.
        taught = zip(teacher.columns, teacher.estimator.classes_, strict=True)
        labels = {names[column]: label for column, label in taught} | dict(labels)
    own = np.array([labels.get(name, name) for name in names])
    columns = own.argsort()
    return own[columns].astype(object) if own.dtype.kind == "U" else own[columns], columns


def _frame(estimator: Any, X: Any, *, reset: bool) -> Any:
    """With the names it was fitted under. Columns that had none are x0, x1 and so on."""
    is_frame = isinstance(X, pd.DataFrame | pl.DataFrame)
    X = validate_data(estimator, X, reset=reset, skip_check_array=is_frame, ensure_all_finite="allow-nan")
    names = list(getattr(estimator, "feature_names_in_", (f"x{n}" for n in range(X.shape[1]))))
    if isinstance(X, pl.DataFrame):
        return X.rename(dict(zip(X.columns, names, strict=True)))
    return X.set_axis(names, axis=1) if is_frame else pl.from_numpy(X.astype(np.float64), names, orient="row")
