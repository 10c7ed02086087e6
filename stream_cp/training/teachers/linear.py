"""The linear teacher: logistic regression on the encoded rows, held as a network with no hidden layer."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from stream_cp.maths.arrays import Bools, Floats, Texts
from stream_cp.model.encoder import Encoder
from stream_cp.model.network import Layer, Network
from stream_cp.model.packed import pack
from stream_cp.model.schema import Labelled, Rows, class_indices
from stream_cp.training.teachers.base import losses

_FREEDOMS = (1.0, 10.0, 100.0, 1000.0)
"""The inverse penalties to try, each divided by the rows' total variance so that it suits any width."""
_NEVER = -60.0


@dataclass(frozen=True, eq=False)
class Linear:
    classes: tuple[str, ...]
    network: Network

    @property
    def slack(self) -> float:
        return self.network.slack

    def probabilities(self, rows: Rows) -> Floats:
        return self.network.probabilities(rows)

    def unseen(self, categories: Texts) -> Bools:
        return self.network.unseen(categories)

    def dump(self) -> bytes:
        return pack(("linear", self.network.dump()))


def fit_linear(data: Labelled, validation: Labelled, classes: tuple[str, ...]) -> Linear:
    """Loosens the penalty for as long as that helps on the validation rows."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    encoder = Encoder.fit(data.rows)
    encoded, truth = encoder(data.rows), class_indices(data.labels, classes)
    variance = max(float(encoded[:20_000].var(axis=0).sum()), 1.0)
    regression = LogisticRegression(warm_start=True, tol=min(3e-4, 3 / len(data)))
    tried: list[tuple[float, Linear]] = []
    for freedom in _FREEDOMS:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            regression.set_params(C=freedom / variance).fit(encoded, truth)
        teacher = Linear(classes, Network(encoder, (_layer(regression, len(classes)),)))
        tried.append((float(losses(teacher, validation).mean()), teacher))
        if len(tried) > 1 and tried[-1][0] > tried[-2][0]:
            break
    return min(tried, key=lambda pair: pair[0])[1]


def _layer(regression: Any, classes: int) -> Layer:
    weights = np.zeros((regression.n_features_in_, classes), np.float32)
    bias = np.full(classes, _NEVER, np.float32)
    # With two classes scikit-learn keeps the second one's logit alone, and the first one's is 0.
    fitted = regression.classes_[-len(regression.coef_) :]
    bias[regression.classes_] = 0
    weights[:, fitted], bias[fitted] = regression.coef_.T, regression.intercept_
    return Layer(weights, bias)
