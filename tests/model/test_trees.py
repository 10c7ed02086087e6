"""Trees as plain arrays, against scikit-learn's own predictions."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, RandomForestRegressor

from stream_cp.errors import UserError
from stream_cp.model.schema import Rows
from stream_cp.model.trees.ensemble import Ensemble
from stream_cp.model.trees.fitted import copy_boosting, copy_forest
from stream_cp.training.built_in_teachers import fit_forest
from tests import pets

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 5)).astype(np.float32)
NOISY = X + RNG.normal(size=X.shape)


def fitted(kind, classes):
    """The copy, and scikit-learn's own function."""
    if kind == "regression":
        forest = RandomForestRegressor(20, random_state=0).fit(X, NOISY[:, :classes])
        return copy_forest(forest), forest.predict
    truth = NOISY[:, :classes].argmax(axis=1)
    if kind == "forest":
        forest = RandomForestClassifier(20, random_state=0).fit(X, truth)
        return copy_forest(forest), forest.predict_proba
    boosting = HistGradientBoostingClassifier(max_iter=12).fit(X, truth)
    return copy_boosting(boosting, X), boosting.predict_proba


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("kind", ["forest", "regression", "boosting"])
def test_a_stored_copy_agrees_with_scikit_learn_even_next_to_a_threshold(kind, classes):
    copy, predict = fitted(kind, classes)
    ensemble, rng = Ensemble.load(copy.dump(), 5), np.random.default_rng(1)
    at = np.column_stack(
        [
            rng.choice(copy.threshold[np.isfinite(copy.threshold) & (copy.feature == f)], 1500)
            for f in range(5)
        ]
    )
    rows = np.concatenate([X, at, np.nextafter(at, np.float32(9)), np.nextafter(at, np.float32(-9))])
    together = ensemble.predict(rows)
    np.testing.assert_allclose(together, predict(rows), atol=1e-12)
    alone = np.concatenate([ensemble.predict(row[None]) for row in rows[:20]])
    np.testing.assert_allclose(alone, together[:20], rtol=0, atol=1e-14 if kind == "boosting" else 0)
    assert ensemble.predict(rows[:0]).shape == (0, classes)


def test_a_tree_may_be_one_leaf():
    ensemble = copy_forest(RandomForestRegressor(3).fit(X, np.full((400, 2), 0.25)))
    assert Ensemble.load(ensemble.dump(), 5).predict(X[:1]).tolist() == [[0.25, 0.25]]


def test_no_missing_or_infinite_value_reaches_the_trees():
    teacher = fit_forest(pets.draw(50), pets.CLASSES, 0)
    rows = Rows(np.array([[np.nan, np.inf], [-1e300, np.nan]]), np.array([[None], ["bald"]], object))
    assert np.isfinite(teacher.encoder(rows)).all()
    np.testing.assert_allclose(teacher.predict(rows).sum(axis=1), 1)


def test_the_working_memory_does_not_grow_with_the_batch():
    ensemble, rows = fitted("forest", 2)[0], np.tile(X, (250, 1))
    tracemalloc.start()
    answers = ensemble.predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * answers.nbytes + 5e6


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda e: {"left": changed(e.left, e.left[0], 0)}, "does not come after its parent"),
        (lambda e: {"left": changed(e.left, 0, len(e.left) - 1)}, "out of range"),
        (lambda e: {"left": e.left[:-1]}, "differ in length"),
        (lambda e: {"feature": changed(e.feature, 0, 5)}, "not among the 5"),
        (lambda e: {"feature": changed(e.feature, 0, -1)}, "not among the 5"),
        (lambda e: {"threshold": changed(e.threshold, -1, 0)}, "belongs to a leaf"),
        (lambda e: {"threshold": e.feature}, "wrong type"),
        (lambda e: {"values": e.values[1:]}, "do not fit their leaves"),
        (lambda e: {"values": changed(e.values, 0, np.nan)}, "not finite"),
        (lambda e: {"baseline": e.baseline[1:]}, "does not fit their outputs"),
        (lambda e: {"trees": 0}, "does not fit their outputs"),
    ],
)
def test_corrupt_arrays_are_refused(damage, cause):
    ensemble = fitted("forest", 2)[0]
    with pytest.raises(ValueError, match=cause):
        Ensemble.load(replace(ensemble, **damage(ensemble)).dump(), 5)


def test_boosting_that_cannot_be_copied_faithfully_is_refused():
    boosting = HistGradientBoostingClassifier(max_iter=2).fit(X, X[:, 0] > 0)
    boosting.predict_proba = lambda rows: np.full((len(rows), 2), 0.5)
    with pytest.raises(UserError, match=r"--teacher forest.*other answers"):
        copy_boosting(boosting, X)
    del boosting._predictors
    with pytest.raises(UserError, match=r"--teacher forest.*_predictors"):
        copy_boosting(boosting, X)
