"""The forest and boosting teachers: scikit-learn's, on the encoded rows."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from stream_cp.maths.arrays import Bools, Floats, Texts
from stream_cp.model.encoder import Encoder
from stream_cp.model.packed import pack, unpack
from stream_cp.model.schema import Rows
from stream_cp.model.teachers.base import widened
from stream_cp.model.teachers.trust import dump_estimator, load_estimator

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


def forest_bounds(rows: int, classes: int) -> dict[str, int]:
    """Every node holds a value for each class, so these keep a forest to a few hundred megabytes."""
    drawn = min(rows, _ROWS_A_TREE)
    return {"max_samples": drawn, "min_samples_leaf": math.ceil(drawn * classes / _VALUES_A_TREE)}


def forest_mean(forest: Any, encoded: Floats) -> Floats:
    """The forest's own prediction, without the milliseconds that it spends on checks and threads at each call."""
    total = sum(tree.tree_.predict(encoded) for tree in forest.estimators_)
    return np.asarray(np.reshape(total, (len(encoded), -1)) / len(forest.estimators_))
