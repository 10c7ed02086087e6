"""The verdict on two simulated models, whose true difference is known."""

import numpy as np
import pytest
from msgspec.structs import replace
from scipy.stats import binom

from stream_cp.adapt.comparison import Evidence, Side, z_at_any_time
from stream_cp.adapt.gate import Gate
from stream_cp.adapt.parameters import ComparisonParameters
from stream_cp.settings.policy import Policy

CLASSES, PARAMETERS = ("a", "b", "c"), ComparisonParameters()


def side(rng, truth, signal):
    """Its threshold covers 90% at a signal of 1.5, and moves with the signal so that it goes on doing so."""
    scores = rng.standard_normal((len(truth), 3)) - signal * np.eye(3)[truth]
    sets = (scores <= 1.2816 - signal) | (scores == scores.min(axis=1, keepdims=True))
    labels, size, every = np.array(CLASSES, object)[truth], sets.sum(axis=1), np.ones(len(truth), bool)
    covered, cost = sets[np.arange(len(truth)), truth], np.full(len(truth), np.nan)
    return Side(CLASSES, scores, labels, every, 0.9 * every, covered, size, size > 1, cost)


def looks(seed, rounds, signals, swing=0.0):
    """The comparison after each round. With `swing`, which model is the better changes by chance between rounds."""
    rng, evidence = np.random.default_rng(seed), Evidence()
    for _ in range(rounds):
        truth, tilt = rng.integers(3, size=150), swing * rng.standard_normal()
        first, second = side(rng, truth, signals[0] + tilt), side(rng, truth, signals[1] - tilt)
        evidence.add(first, second, Gate(Policy(), False, rng))
        yield evidence.comparison(
            ("A", "B"), z_at_any_time(evidence.rows, PARAMETERS), PARAMETERS, on_trial=True
        )


@pytest.mark.parametrize("swing", [0.0, 0.15])
def test_equal_models_seldom_get_a_verdict_however_often_one_looks(swing):
    runs = 60
    wrong = sum(
        any(look.better is not None for look in looks(seed, 30, (1.5, 1.5), swing)) for seed in range(runs)
    )
    assert wrong <= binom.ppf(0.995, runs, 3 * PARAMETERS.risk)


def test_the_same_looks_with_ordinary_intervals_would_often_give_one():
    def wrong(seed):
        reach = (z_at_any_time(150 * number, PARAMETERS) for number in range(1, 31))
        sizes = (look.matched_set_size for look in looks(seed, 30, (1.5, 1.5)))
        return any(
            abs(s.difference) > 1.96 * (s.high - s.difference) / z for s, z in zip(sizes, reach, strict=True)
        )

    assert sum(map(wrong, range(40))) > binom.ppf(0.995, 40, 3 * PARAMETERS.risk)


@pytest.mark.parametrize(("signals", "better"), [((1.5, 0.7), 0), ((0.7, 1.5), 1)])
def test_a_clear_difference_is_found_within_a_thousand_outcomes(signals, better):
    for seed in range(10):
        verdicts = [look.better for look in looks(seed, 7, signals)]
        assert verdicts[:2] == [None, None]
        assert verdicts[-1] == better


def test_the_intervals_of_a_file_hold_the_true_difference_95_times_in_100():
    def found(seed, rows):
        rng, evidence = np.random.default_rng(seed), Evidence()
        truth = rng.integers(3, size=rows)
        evidence.add(side(rng, truth, 1.5), side(rng, truth, 1.2), Gate(Policy(), False, rng))
        return evidence.comparison(("A", "B"), 2.07, PARAMETERS)

    truth, files = found(0, 200_000), [found(seed, 600) for seed in range(1, 151)]
    for name in ("matched_set_size", "coverage", "set_size", "review_rate"):
        true = getattr(truth, name).difference
        missed = sum(not getattr(each, name).low <= true <= getattr(each, name).high for each in files)
        assert binom.ppf(0.001, 150, 0.04) <= missed <= binom.ppf(0.999, 150, 0.05), name


def test_the_interval_of_a_cost_does_not_depend_on_its_unit():
    def interval(unit):
        rng, evidence = np.random.default_rng(0), Evidence()
        truth = rng.integers(3, size=500)
        sides = [side(rng, truth, signal) for signal in (1.5, 1.0)]
        evidence.add(
            *(replace(each, cost=unit * each.reviewed) for each in sides), Gate(Policy(), False, rng)
        )
        cost = evidence.comparison(("A", "B"), 2.0, PARAMETERS).cost
        return cost.low / unit, cost.high / unit

    assert interval(0.001) == pytest.approx(interval(1000.0))
