"""The forest and boosting teachers: scikit-learn's, on the encoded rows."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier

from stream_cp.maths.arrays import Bools, Floats, Texts
from stream_cp.model.encoder import Encoder
from stream_cp.model.packed import pack, unpack
from stream_cp.model.schema import Labelled, Rows, class_indices
from stream_cp.training.teachers.base import widened
from stream_cp.training.teachers.trust import dump_estimator, load_estimator

_ROWS_A_TREE = 50_000
_VALUES_A_TREE = 400_000


@dataclass(frozen=True, eq=False)
class Trees:
    classes: tuple[str, ...]
    encoder: Encoder
    estimator: Any
    slack: float = 1e-9

    def probabilities(self, rows: Rows) -> Floats:
        encoded = self.encoder(rows)
        if isinstance(self.estimator, RandomForestClassifier):
            known = forest_mean(self.estimator, encoded)
        else:
            known = self.estimator.predict_proba(encoded)
        return widened(known, self.estimator.classes_, len(self.classes))

    def unseen(self, categories: Texts) -> Bools:
        return self.encoder.unseen(categories)

    def dump(self) -> bytes:
        return pack(("trees", pack((self.encoder, dump_estimator(self.estimator)))))

    @classmethod
    def load(cls, data: bytes, classes: tuple[str, ...]) -> Self:
        encoder, estimator = unpack(data, tuple[Encoder, bytes])
        return cls(classes, encoder, load_estimator(estimator))


def fit_forest(data: Labelled, classes: tuple[str, ...], seed: int) -> Trees:
    encoder = Encoder.fit(data.rows)
    forest = RandomForestClassifier(100, random_state=seed, **forest_bounds(len(data), len(classes)))
    return Trees(classes, encoder, forest.fit(encoder(data.rows), class_indices(data.labels, classes)))


def fit_boosting(data: Labelled, validation: Labelled, classes: tuple[str, ...], seed: int) -> Trees:
    encoder = Encoder.fit(data.rows)
    truth, answers = class_indices(data.labels, classes), class_indices(validation.labels, classes)
    judged = np.isin(answers, truth)
    stopping = {"X_val": encoder(validation.rows[judged]), "y_val": answers[judged]} if judged.any() else {}
    boosting = HistGradientBoostingClassifier(
        # Without a penalty, a leaf that holds a few rows of a rare class takes a wild step.
        l2_regularization=1.0,
        min_samples_leaf=min(20, 1 + len(data) // 20),
        early_stopping=bool(stopping),
        n_iter_no_change=5,
        tol=1e-4,
        random_state=seed,
    )
    return Trees(classes, encoder, boosting.fit(encoder(data.rows), truth, **stopping))


def forest_bounds(rows: int, classes: int) -> dict[str, int]:
    """Every node holds a value for each class, so these keep a forest to a few hundred megabytes."""
    drawn = min(rows, _ROWS_A_TREE)
    return {"max_samples": drawn, "min_samples_leaf": math.ceil(drawn * classes / _VALUES_A_TREE)}


def forest_mean(forest: Any, encoded: Floats) -> Floats:
    """The forest's own prediction, without the milliseconds that it spends on checks and threads at each call."""
    total = sum(tree.tree_.predict(encoded) for tree in forest.estimators_)
    return np.asarray(np.reshape(total, (len(encoded), -1)) / len(forest.estimators_))
