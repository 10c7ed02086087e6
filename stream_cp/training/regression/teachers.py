"""From a recipe's name for a teacher, or a user's regressor, to a fitted teacher for regression."""

from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import RidgeCV

from stream_cp.errors import UserError
from stream_cp.maths.arrays import Floats
from stream_cp.model.encoder import Encoder
from stream_cp.model.network import Layer, Network
from stream_cp.model.scale import Scale
from stream_cp.model.schema import Labelled
from stream_cp.model.target import VALUE, as_numbers
from stream_cp.model.teachers.base import Teacher
from stream_cp.model.teachers.linear import Linear
from stream_cp.model.teachers.online import KEPT_ROWS
from stream_cp.model.teachers.own import Own
from stream_cp.model.teachers.reading import Reading
from stream_cp.model.teachers.regressors import OnlineRegressor, RegressionTrees
from stream_cp.model.teachers.trust import check_estimator, is_factory, is_river
from stream_cp.model.trees.fitted import copy_boosting, copy_forest, forest_bounds
from stream_cp.settings.recipe import Recipe
from stream_cp.training.fit_teacher import find_classifier
from stream_cp.training.own_teacher import adopt_by_schema, fit_own, is_fitted

_TRIAL_ROWS, _TRIAL_CELLS = 20_000, 1_500_000
_NO_KNEE = 1e6
"""A linear teacher is linear in the label itself."""
_FENCE = 3.0
"""A label is absurd if it lies beyond the middle 90% by this many times their range, on the compressed scale."""


def adopt_fitted_regressor(regressor: Any, data: Labelled, recipe: Recipe) -> Teacher | None:
    """A user's regressor as a teacher, or None if it has yet to be fitted."""
    if isinstance(regressor, Own):
        return regressor
    check_estimator(regressor, "regression")
    from_factory = is_factory(recipe.teacher)
    if is_river(regressor):
        online = OnlineRegressor(VALUE, data.schema, regressor, storable=from_factory)
        return online if online.has_learnt(data.rows[:20]) else None
    return (
        adopt_by_schema(regressor, data, VALUE, from_factory=from_factory) if is_fitted(regressor) else None
    )


def fit_regressor(
    data: Labelled, validation: Labelled, recipe: Recipe, regressor: Any | None
) -> tuple[str, Teacher | None]:
    """Its name, and a fitted copy of `regressor`, or else the recipe's teacher.

    No built-in one reads text. For text there is then no teacher, and the network learns from the labels alone.
    """
    data, name, seed = _without_absurd_labels(data), recipe.teacher, recipe.seed
    if regressor is not None and is_river(regressor):
        blank = OnlineRegressor(VALUE, data.schema, regressor.clone(), storable=is_factory(name))
        return name, blank.learn(data[-KEPT_ROWS:])
    if regressor is not None:
        return name, fit_own(regressor, data, VALUE, seed)
    if data.schema.text_columns:
        if name != "auto" or recipe.student == "exact":
            raise UserError(
                "for regression, no built-in teacher reads text; give --encoder, or leave out --teacher and --student"
            )
        return name, None
    return _best(data, validation, seed) if name == "auto" else (name, _fit(name, data, validation, seed))


def refit_regressor(previous: Teacher | None, data: Labelled, recipe: Recipe) -> Teacher | None:
    """Fits the same kind again."""
    if isinstance(previous, Reading):
        inner = refit_regressor(previous.inner, previous.reader.labelled(data), recipe)
        return inner and Reading(previous.reader, inner)
    if previous is None and recipe.teacher == "own":
        raise UserError(
            "the teacher was given as an object that cannot be stored, so it cannot be fitted again; "
            "name a factory for it, as pkg.mod:factory"
        )
    regressor = previous.estimator if isinstance(previous, Own) else find_classifier(recipe.teacher)
    fit, validation = data[np.arange(len(data)) % 8 < 7], data[7::8]
    return fit_regressor(fit, validation, recipe, regressor)[1]


def _without_absurd_labels(data: Labelled) -> Labelled:
    """Teachers minimise squared errors, so one such label would outweigh all the others."""
    scaled = Scale.fit(values := as_numbers(data.labels)).scaled(values)
    low, high = np.quantile(scaled, [0.05, 0.95], method="nearest")
    fence = _FENCE * max(high - low, 1)
    return data[(scaled >= low - fence) & (scaled <= high + fence)]


def _best(data: Labelled, validation: Labelled, seed: int) -> tuple[str, Teacher]:
    """The one whose errors on the validation rows are least."""
    width = data.schema.number_width + len(data.schema.category_names)
    trial = data[:: 1 + len(data) // min(_TRIAL_ROWS, _TRIAL_CELLS // width)]
    teachers = {name: _fit(name, trial, validation, seed) for name in ("linear", "forest", "boosting")}
    scale = Scale.fit(as_numbers(data.labels))
    truth = scale.scaled(as_numbers(validation.labels))

    def error(name: str) -> float:
        return float(np.abs(scale.scaled(teachers[name].predict(validation.rows)[:, 0]) - truth).mean())

    best = min(teachers, key=error)
    return best, teachers[best] if len(trial) == len(data) else _fit(best, data, validation, seed)


def _fit(name: str, data: Labelled, validation: Labelled, seed: int) -> Teacher:
    if name == "online":
        return OnlineRegressor.fit(data, VALUE, seed)
    encoder, values = Encoder.fit(data.rows), as_numbers(data.labels)
    encoded, scale = encoder(data.rows), Scale.fit(values)
    if name == "linear":
        return _linear(encoder, encoded, values, Scale(scale.origin, scale.unit, _NO_KNEE))
    if name == "forest":
        bounds = forest_bounds(len(data), 1) | {"min_samples_leaf": max(3, len(data) // 10_000)}
        forest = RandomForestRegressor(
            60, max_features=0.5 if encoder.width <= 128 else "sqrt", random_state=seed, **bounds
        )
        return RegressionTrees(encoder, copy_forest(forest.fit(encoded, scale.scaled(values))), scale)
    boosting = HistGradientBoostingRegressor(
        max_iter=400,
        min_samples_leaf=min(20, 1 + len(data) // 20),
        early_stopping=True,
        tol=1e-5,
        random_state=seed,
    )
    validation = _without_absurd_labels(validation)
    judged = {"X_val": encoder(validation.rows), "y_val": scale.scaled(as_numbers(validation.labels))}
    return RegressionTrees(
        encoder, copy_boosting(boosting.fit(encoded, scale.scaled(values), **judged), encoded), scale
    )


def _linear(encoder: Encoder, encoded: Floats, values: Floats, scale: Scale) -> Linear:
    ridge = RidgeCV(np.geomspace(1e-3, 1e3, 7)).fit(encoded.astype(np.float64), scale.scaled(values))
    layer = Layer(ridge.coef_[:, None].astype(np.float32), np.array([ridge.intercept_], np.float32))
    return Linear(VALUE, Network(encoder, (layer,), scale=scale))
