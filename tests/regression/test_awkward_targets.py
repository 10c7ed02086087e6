"""Targets as they really are, each through the whole loop."""

import numpy as np
import pandas as pd
import pytest

import stream_cp
from tests.regression.deliveries import covered, error

WARMUP, EVENTS = 1000, 3000
RNG = np.random.default_rng(0)
X, NOISE, CHANCE = RNG.random(WARMUP + EVENTS), RNG.normal(size=WARMUP + EVENTS), RNG.random(WARMUP + EVENTS)
AT = np.arange(-WARMUP, EVENTS)
PLAIN = 20 + 10 * X + NOISE
"""Its best interval is 3.3 wide."""


def replayed(values, **settings):
    """Whether each event was covered, its bounds, and the summary."""
    settings |= {"warmup": WARMUP, "label_delay": 50, "train_delay": 0, "teacher": "boosting"}
    result = stream_cp.replay(pd.DataFrame({"x": X, "y": values}), "y", task="regression", **settings)
    bounds = np.array([*result.predictions.interval], float)
    return (
        covered(np.nan_to_num(bounds, nan=np.inf) * np.where(np.isnan(bounds), [-1, 1], 1), values[WARMUP:]),
        bounds,
        result.summary,
    )


def test_heavy_tails():
    held, bounds, _ = replayed(10 * X + NOISE / RNG.normal(size=len(X)))
    assert abs(held.mean() - 0.9) < error(EVENTS)
    # The Cauchy distribution's central interval is 12.6 wide.
    assert np.diff(bounds).mean() < 1.5 * 12.6


def test_many_exact_zeros():
    held, bounds, _ = replayed(np.where(CHANCE < 0.6 * X**2, np.exp(2 + NOISE), 0))
    assert held.mean() > 0.9 - error(EVENTS)
    assert (bounds[:, 0] == 0).mean() > 0.95
    assert bounds.min() == 0
    assert bounds[X[WARMUP:] < 0.15, 1].mean() < 0.2 * bounds[X[WARMUP:] > 0.85, 1].mean()


def test_counts_get_whole_bounds():
    held, bounds, _ = replayed(RNG.poisson(0.3 + 6 * X).astype(float))
    assert abs(held.mean() - 0.9) < error(EVENTS)
    assert (bounds % 1 == 0).all()
    assert bounds.min() == 0


@pytest.mark.parametrize("constant", [(AT >= 300) & (AT < 1300), AT < 500], ids=["later", "from the start"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_constant_stretch(constant):
    held, bounds, summary = replayed(np.where(constant, 22.5, PLAIN))
    assert held[-1000:].mean() > 0.9 - error(1000)
    assert np.diff(bounds[-500:]).mean() < 2 * 3.3
    assert summary["monitor"]["paused"] is None


@pytest.mark.parametrize(
    "level", [np.exp(np.clip(AT, 0, 1800) / 400), np.where(AT < 500, 1, 1000)], ids=["grows", "jumps"]
)
def test_a_level_far_past_anything_in_training(level):
    held, bounds, summary = replayed(PLAIN * level)
    assert held[-1000:].mean() > 0.9 - error(1000)
    assert held.mean() > 0.8
    assert np.diff(bounds[-300:]).mean() < 3 * 3.3 * level[-1]
    assert summary["never_updated"]["coverage"] < 0.2


def test_bounds_go_below_zero_once_labels_have():
    held, bounds, _ = replayed(np.where(AT < 500, np.abs(PLAIN - 20), PLAIN - 27))
    assert bounds[:500].min() >= 0
    assert held[-1500:].mean() > 0.9 - error(1500)


def test_an_absurd_label_in_training_or_in_the_stream_does_no_harm_and_an_infinite_one_is_left_out():
    values = PLAIN.copy()
    values[[100, 700, 1500]], values[2000] = [1e12, 1e12, 1e25], np.inf
    with pytest.warns(UserWarning, match="Left out 1 of 3,000 labels.*row 2001.*not a finite number"):
        held, bounds, summary = replayed(values)
    assert abs(held.mean() - 0.9) < error(EVENTS)
    assert np.diff(bounds).mean() < 1.25 * 3.3
    assert summary["alerts"] == 0


def test_without_refresh_the_teacher_is_fitted_again():
    _, bounds, summary = replayed(np.where(AT < 300, PLAIN, 40 - 10 * X + NOISE), refresh=False)
    assert summary["promotions_by_step"]["refit"] >= 1
    assert np.diff(bounds[-300:]).mean() < 2 * 3.3


def test_labels_for_the_high_predictions_alone_pause_the_loop():
    _, _, summary = replayed(np.where((AT < 0) | (X > 0.5), PLAIN, np.nan))
    assert summary["monitor"]["paused_by"] == "selective-labels"
