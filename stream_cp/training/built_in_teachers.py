"""Fits the built-in teachers that scikit-learn supplies: linear, forest and boosting."""

import warnings
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from stream_cp.model.encoder import Encoder
from stream_cp.model.network import Layer, Network
from stream_cp.model.schema import Labelled, class_indices
from stream_cp.model.teachers.base import losses
from stream_cp.model.teachers.linear import Linear
from stream_cp.model.teachers.trees import Trees
from stream_cp.model.trees.fitted import copy_boosting, copy_forest, forest_bounds

_FREEDOMS = (1.0, 10.0, 100.0, 1000.0)
"""The inverse penalties to try, each divided by the rows' total variance so that it suits any width."""
NEVER = -60.0
"""The logit of a class that no row has."""


def fit_linear(data: Labelled, validation: Labelled, classes: tuple[str, ...]) -> Linear:
    """Loosens the penalty for as long as that helps on the validation rows. It does not read text."""
    encoder = Encoder.fit(data.rows, data.schema.text_columns)
    encoded, truth = encoder(data.rows), class_indices(data.labels, classes)
    variance = max(float(encoded[:20_000].var(axis=0).sum()), 1.0)
    regression = LogisticRegression(warm_start=True, tol=min(3e-4, 3 / len(data)))
    tried: list[tuple[float, Linear]] = []
    for freedom in _FREEDOMS:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            regression.set_params(**_penalty(regression, freedom / variance, len(data))).fit(encoded, truth)
        teacher = Linear(classes, Network(encoder, (_layer(regression, len(classes)),)))
        tried.append((float(losses(teacher, validation).mean()), teacher))
        if len(tried) > 1 and tried[-1][0] > tried[-2][0]:
            break
    return min(tried, key=lambda pair: pair[0])[1]


def _penalty(regression: Any, inverse: float, rows: int) -> dict[str, float]:
    """scikit-learn is replacing `C`, the inverse penalty on the summed loss, by `alpha`, a penalty on the mean loss."""
    return {"alpha": 1 / (inverse * rows)} if "alpha" in regression.get_params() else {"C": inverse}


def _layer(regression: Any, classes: int) -> Layer:
    weights = np.zeros((regression.n_features_in_, classes), np.float32)
    bias = np.full(classes, NEVER, np.float32)
    # With two classes scikit-learn keeps the second one's logit alone, and the first one's is 0.
    fitted = regression.classes_[-len(regression.coef_) :]
    bias[regression.classes_] = 0
    weights[:, fitted], bias[fitted] = regression.coef_.T, regression.intercept_
    return Layer(weights, bias)


def fit_forest(data: Labelled, classes: tuple[str, ...], seed: int) -> Trees:
    encoder = Encoder.fit(data.rows)
    forest = RandomForestClassifier(100, random_state=seed, **forest_bounds(len(data), len(classes)))
    forest.fit(encoder(data.rows), class_indices(data.labels, classes))
    return Trees(classes, encoder, copy_forest(forest), forest.classes_)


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
    encoded = encoder(data.rows)
    boosting.fit(encoded, truth, **stopping)
    return Trees(classes, encoder, copy_boosting(boosting, encoded), boosting.classes_)
