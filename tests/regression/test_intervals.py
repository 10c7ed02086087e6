"""The laws of scores and intervals, and the guarantee, on plain arrays."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from stream_cp.adapt.gate import Gate, Scores
from stream_cp.maths.intervals import QUANTILES, Knots, with_ends
from stream_cp.model.calibration import Calibration
from stream_cp.model.scale import Scale, scaled_knots
from stream_cp.model.target import SIDES, Target, as_numbers
from stream_cp.settings.policy import Policy
from stream_cp.training.losses import pinball
from stream_cp.training.regression.targets import label_targets

TARGETS = [Target(nonnegative, whole, ()) for nonnegative in (False, True) for whole in (False, True)]


def random_knots(rng, count):
    return Knots(Scale(1.0, 2.0, 3.0).knots(rng.normal(-0.5, 1, (count, len(QUANTILES)))))


def random_labels(rng, count, target):
    values = 3 * rng.standard_t(2, count)
    values = values.round() if target.whole else values
    return np.maximum(values, 0) if target.nonnegative else values


@given(st.integers(0, 2**32), st.sampled_from(TARGETS))
def test_intervals_are_nested_and_hold_the_point_and_just_the_values_within_the_threshold(seed, target):
    rng = np.random.default_rng(seed)
    knots, values = random_knots(rng, 50), random_labels(rng, 50, target)
    thresholds = np.sort(rng.uniform(0, 20, (6, 50)), axis=0)
    (low, high), points = target.bounds(knots, thresholds), target.points(knots)

    assert (np.diff(low, axis=0) <= 0).all()
    assert (np.diff(high, axis=0) >= 0).all()
    assert ((low <= points) & (points <= high)).all()
    within = (target.scores(knots, values) <= thresholds) | (values == points)
    assert np.array_equal((low <= values) & (values <= high), within)
    assert np.array_equal(
        target.bounds(knots, thresholds[:, :1]), target.bounds(knots, thresholds[:, [0] * 50])
    )


@given(st.integers(0, 2**32), st.sampled_from(TARGETS), st.sampled_from([-1, 0, 2, 2.5]))
def test_a_side_of_the_threshold_is_possible_just_if_the_interval_reaches_it(seed, target, threshold):
    knots = random_knots(np.random.default_rng(seed), 50)
    (low, high), (top, scores) = target.bounds(knots, np.array([[2.0]]))[:, 0], target.sides(knots, threshold)
    assert np.array_equal(scores <= 2, np.column_stack([low <= threshold, high > threshold]))
    assert np.array_equal(top, target.points(knots) > threshold)


@pytest.mark.parametrize("target", TARGETS)
def test_any_student_covers_over_draws_of_a_small_calibration(target):
    """With 29 rows, δ = .1 allows exactly 3 misses in 30. Ties can only add to the coverage."""
    rng, runs = np.random.default_rng(0), []
    for _ in range(600):
        knots, values = random_knots(rng, 229), random_labels(rng, 229, target)
        table = Calibration.fit(target.scores(knots, values)[:29], np.zeros(29), 1, mondrian=False, slack=0)
        low, high = target.bounds(knots, table.thresholds(np.array([0.1])))[:, 0]
        runs.append(((low <= values) & (values <= high))[29:].mean())
    margin = 3 * np.std(runs) / len(runs) ** 0.5
    assert 0.9 - margin < np.mean(runs) < 0.9 + margin + 0.01 * target.whole


def test_the_gradient_of_the_pinball_loss_is_that_of_finite_differences():
    rng = np.random.default_rng(0)
    outputs, labels = rng.normal(-1, 0.5, (len(QUANTILES), 40)), rng.normal(-1, 1, 40)

    def loss(outputs):
        excess = labels - scaled_knots(outputs)[0]
        return (excess * (QUANTILES[:, None] - (excess < 0))).sum(axis=0)

    steps = 1e-7 * np.eye(len(QUANTILES))[:, :, None]
    expected = [(loss(outputs + step) - loss(outputs - step)) / 2e-7 for step in steps]
    assert pinball(outputs, np.array([labels, np.full(40, np.nan)])) == pytest.approx(
        np.array(expected), abs=1e-5
    )


def test_only_finite_numbers_are_labels():
    labels = np.array(["1.5", "-2e3", "inf", "NaN", "soon", None, "1e308"], dtype=object)
    assert as_numbers(labels) == pytest.approx([1.5, -2000, *[np.nan] * 5], nan_ok=True)


def test_the_gate_gives_no_credit_for_cutting_off_values_that_occur():
    rng = np.random.default_rng(0)
    knots, labels = (
        with_ends(np.tile(norm.ppf(QUANTILES), (500, 1)), 0.5),
        rng.normal(size=500).astype(str).astype(object),
    )
    sound, wrong = (Scores(SIDES, knots, labels, target) for target in (TARGETS[0], TARGETS[-1]))
    first, second = Gate(Policy(), False, rng).measure(sound, wrong).sizes
    assert first == second == pytest.approx(2 * norm.ppf([0.975, 0.95, 0.925]).mean(), rel=0.1)


def test_zeros_are_spread_below_zero_only_while_the_bounds_are_cut_off_there():
    zeros, scale, rng = np.zeros(100), Scale(0.0, 1.0, 3.0), np.random.default_rng(0)
    assert label_targets(zeros, Target(True, False, ()), scale, rng).mean() < -0.1
    assert not label_targets(zeros, Target(False, False, ()), scale, rng).any()
