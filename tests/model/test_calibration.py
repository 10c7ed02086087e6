import tracemalloc
from typing import get_args

import numpy as np
import pytest
from scipy.stats import betabinom

from stream_cp.maths.belief import normalise
from stream_cp.maths.conformal import p_values
from stream_cp.maths.scores import Score, ScoreName
from stream_cp.model.calibration import MAX_KNOTS, Calibration
from stream_cp.model.model import Model, calibrate_student
from stream_cp.model.schema import Feature, Labelled, Rows, Schema

DELTAS = np.array([0.01, 0.05, 0.1, 0.2, 0.5])
every_score = pytest.mark.parametrize("name", get_args(ScoreName))


class Echo:
    """A student whose features are its probabilities."""

    slack = 2e-4

    def predict(self, rows):
        return rows.numbers


def drawn(rng, rows, classes):
    """Probabilities, and true classes that follow them."""
    probabilities = rng.dirichlet(np.linspace(0.2, 0.6, classes), rows)
    return probabilities, rng.multinomial(1, probabilities).argmax(axis=1)


def calibrated(name, probabilities, truth, *, mondrian=False):
    classes, score = tuple(map(str, range(probabilities.shape[1]))), Score(name)
    schema = Schema((Feature("o", "vector", len(classes)),))
    data = Labelled(schema, Rows.of_numbers(probabilities), truth.astype(str).astype(object))
    calibration = calibrate_student(Echo(), classes, score, data, np.random.default_rng(0), mondrian=mondrian)
    return Model(schema, classes, Echo(), score, calibration)


def served(model, probabilities, start=0):
    ids = list(map(str, range(start, start + len(probabilities))))
    return model(Rows.of_numbers(probabilities), ids).calibrated


def of_scores(scores, slack=0.0):
    return Calibration.fit(scores, np.zeros(len(scores), int), 2, mondrian=False, slack=slack)


@every_score
@pytest.mark.parametrize("classes", [2, 10])
@pytest.mark.parametrize("mondrian", [False, True])
def test_every_score_covers_at_every_level(name, classes, mondrian):
    rng = np.random.default_rng(classes)
    (known, known_truth), (new, truth) = drawn(rng, 10_000, classes), drawn(rng, 10_000, classes)
    p = served(calibrated(name, known, known_truth, mondrian=mondrian), new)[np.arange(len(new)), truth]
    for group in np.eye(classes, dtype=bool) if mondrian else [np.ones(classes, bool)]:
        # One calibration's misses are beta-binomial; ties and conservative scores only make them fewer.
        rows, misses = group[known_truth].sum(), (p[group[truth], None] <= DELTAS).sum(axis=0)
        allowed = np.floor(DELTAS * (rows + 1))
        law = betabinom(group[truth].sum(), allowed, rows + 1 - allowed)
        counts = np.arange(group[truth].sum() + 1)[:, None]
        chances = law.pmf(counts)
        assert ((chances * (counts >= misses)).sum(axis=0) > 1e-5).all()
        if name not in ("aps", "top-k"):
            assert ((chances * (counts <= misses)).sum(axis=0) > 1e-5).all()


@pytest.mark.parametrize("rows", [1, 99, MAX_KNOTS])
@pytest.mark.parametrize("decimals", [0, 9])
def test_a_small_calibration_gives_the_exact_p_values_ties_and_all(rows, decimals):
    known, new = np.random.default_rng(0).normal(size=(2, MAX_KNOTS)).round(decimals)
    known, new = known[:rows], np.append(new, known)
    excess = of_scores(known).p_values(new) - p_values(known, new)
    assert excess.min() >= -1e-12
    assert excess.max() < 1e-6


@pytest.mark.parametrize("decimals", [1, 9])
def test_a_large_calibration_is_bounded_rounds_up_and_builds_no_matrix(decimals):
    rng = np.random.default_rng(0)
    known, new = rng.normal(size=200_000).round(decimals), rng.normal(size=(50_000, 2)).round(decimals)
    tracemalloc.start()
    calibration = of_scores(known)
    p, (_, peak) = calibration.p_values(new), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    exact = p_values(known, new)
    assert peak < 20e6
    assert len(calibration.knots[0]) <= MAX_KNOTS
    assert (p >= exact - 1e-12).all()
    assert (p <= np.minimum(exact + 0.001, exact * 1.02) + 1e-5).all()


def test_rounding_noise_does_not_carry_a_score_past_its_ties():
    assert of_scores(np.ones(99), slack=1e-4).p_values(np.array([1 + 1e-5, 1.1])).tolist() == [1, 0.01]


def test_a_threshold_is_the_last_score_above_its_level():
    calibration = of_scores(np.random.default_rng(0).normal(size=199))
    (thresholds,) = calibration.thresholds(DELTAS)
    assert (calibration.p_values(thresholds) > DELTAS).all()
    assert (calibration.p_values(thresholds + 1e-9) <= DELTAS).all()


def test_a_calibration_survives_the_store_unless_it_is_not_monotone():
    model = calibrated("ratio", *drawn(np.random.default_rng(0), 50, 3), mondrian=True)
    assert Calibration.load(model.calibration.dump()).dump() == model.calibration.dump()
    with pytest.raises(ValueError, match="monotone"):
        Calibration.load(b'["a", [{"knots": [0], "p": [0.5, 1], "rows": 1}]]')


def test_the_identity_calibration_hands_back_p_values_to_within_a_step():
    p = np.random.default_rng(0).random((100, 3))
    assert np.allclose(Calibration.identity(10).p_values(Score("lac").of_classes(p)), p, rtol=0, atol=5.1e-4)


@every_score
def test_a_class_with_no_calibration_rows_has_a_p_value_and_under_mondrian_it_is_one(name):
    probabilities, truth = drawn(np.random.default_rng(0), 200, 3)
    known = probabilities[truth < 2], truth[truth < 2]
    assert served(calibrated(name, *known), probabilities).shape == (200, 3)
    assert (served(calibrated(name, *known, mondrian=True), probabilities)[:, 2] == 1).all()


@every_score
def test_a_certain_teacher_that_is_right_gives_singletons(name):
    truth = np.arange(300) % 3
    certain = np.eye(3)[truth]
    p = served(calibrated(name, certain, truth), certain)
    assert np.array_equal(normalise(p, top=truth) > 0.1, certain)


def test_randomised_aps_never_gives_a_larger_set_than_the_conservative_one():
    known, new = drawn(np.random.default_rng(0), 500, 4), np.tile([0.7, 0.3, 0, 0], (200, 1))
    randomised = served(calibrated("aps-randomised", *known), new)
    assert (randomised <= served(calibrated("aps", *known), new)).all()
    assert (np.diff(randomised, axis=1) <= 0).all()
    assert len(np.unique(randomised[:, 0])) > 50


@pytest.mark.parametrize("name", ["aps-randomised", "raps"])
def test_a_randomised_score_does_not_depend_on_the_batch(name):
    rng = np.random.default_rng(0)
    model, (new, _) = calibrated(name, *drawn(rng, 500, 4)), drawn(rng, 200, 4)
    singly, batched = (
        np.vstack([served(model, new[i : i + n], i) for i in range(0, 200, n)]) for n in (1, 64)
    )
    assert np.array_equal(singly, batched)
