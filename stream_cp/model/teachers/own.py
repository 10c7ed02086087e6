"""A user's own scikit-learn style classifier or pipeline, which is given the raw columns."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from stream_cp.errors import UserError
from stream_cp.maths.arrays import Bools, Floats, Ints, Texts
from stream_cp.model.packed import pack
from stream_cp.model.schema import Labelled, Rows, Schema, class_indices
from stream_cp.model.teachers.base import losses, sorted_classes, widened
from stream_cp.model.teachers.raw import (
    as_value,
    blamed,
    class_names,
    raw_columns,
    raw_labels,
    reads_as_values,
)
from stream_cp.model.teachers.trust import dump_estimator

_WANT_CATEGORY_DTYPE = ("lightgbm", "xgboost", "sklearn.ensemble._hist_gradient_boosting")


@dataclass(frozen=True, eq=False)
class Own:
    classes: tuple[str, ...]
    schema: Schema
    estimator: Any
    columns: Ints
    """Where each of the estimator's classes stands among ours."""
    from_factory: bool
    """Whether the factory returns it already fitted, so that it can stand in for a stored copy."""
    typed: tuple[str, ...] = ()
    """The categories that it knows as numbers or truth values, and not as text."""
    slack: float = 2e-4

    @classmethod
    def of(
        cls, estimator: Any, schema: Schema, classes: Sequence[str], *, from_factory: bool = False
    ) -> Self:
        if not hasattr(estimator, "classes_"):
            raise UserError(f"the teacher, a {type(estimator).__name__}, has no classes_; give it that list")
        names = class_names(estimator.classes_, classes)
        every = sorted_classes(classes, names)
        return cls(every, schema, estimator, class_indices(np.array(names, object), every), from_factory)

    @classmethod
    def fit(cls, estimator: Any, data: Labelled, classes: Sequence[str], seed: int) -> Self:
        """Fits a copy, seeded wherever the user left the seed open."""
        copy, labels = clone(estimator, safe=False), raw_labels(classes)
        if hasattr(copy, "get_params"):
            open_seeds = [k for k, v in copy.get_params().items() if k.endswith("random_state") and v is None]
            copy.set_params(**dict.fromkeys(open_seeds, seed))
        with blamed(copy):
            copy.fit(_frame(copy, data.schema, data.rows), np.array([labels[name] for name in data.labels]))
        return cls.of(copy, data.schema, classes)

    def respelt(self, data: Labelled) -> Self:
        """Given the category 3 as "3" or as 3, whichever it predicts these rows better from.

        An encoder that ignores unknown categories would take the wrong one in silence.
        """
        columns = zip(data.schema.category_names, data.rows.categories.T, strict=True)
        doubtful = [name for name, values in columns if reads_as_values(values)]
        if not doubtful:
            return self

        @cache
        def loss(typed: frozenset[str]) -> float:
            try:
                return float(losses(replace(self, typed=tuple(typed)), data).mean())
            except UserError:
                return np.inf

        best = min(frozenset[str](), frozenset(doubtful), key=loss)
        for name in doubtful:
            best = min(best, best ^ {name}, key=loss)
        return replace(self, typed=tuple(sorted(best)))

    def probabilities(self, rows: Rows) -> Floats:
        with blamed(self.estimator), warnings.catch_warnings():
            # An estimator that was fitted on an array reads a frame by position, as it should.
            warnings.filterwarnings("ignore", "X (has|does not have valid) feature names")
            known = np.asarray(
                self.estimator.predict_proba(_frame(self.estimator, self.schema, rows, self.typed))
            )
            if not np.isfinite(known).all():
                raise ValueError("it gave a probability that is not a number")
        return widened(known, self.columns, len(self.classes))

    def unseen(self, categories: Texts) -> Bools:
        return np.zeros(categories.shape, bool)

    def dump(self) -> bytes:
        try:
            return pack(("own", pack((self.typed, dump_estimator(self.estimator)))))
        except UserError:
            if not self.from_factory:
                raise
            return pack(("factory", pack((self.typed, b""))))


def is_fitted(estimator: Any) -> bool:
    if not hasattr(estimator, "fit"):
        return True
    if not hasattr(estimator, "__sklearn_tags__"):
        return hasattr(estimator, "classes_")
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        return False
    return True


def _frame(estimator: Any, schema: Schema, rows: Rows, typed: Sequence[str] = ()) -> Any:
    columns = raw_columns(schema, rows)
    frame = pd.DataFrame(columns | {name: list(map(as_value, columns[name])) for name in typed})
    first = estimator.steps[0][1] if hasattr(estimator, "steps") else estimator
    text = "category" if type(first).__module__.startswith(_WANT_CATEGORY_DTYPE) else object
    for name in schema.category_names:
        if name not in typed or text == "category":
            frame[name] = frame[name].astype(text)
    wanted = list(getattr(estimator, "feature_names_in_", ()))
    return frame[wanted] if wanted and set(wanted) <= set(frame.columns) else frame
