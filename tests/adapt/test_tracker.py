import numpy as np
import pytest

from stream_cp.adapt.parameters import TrackerParameters
from stream_cp.adapt.tracker import LEVELS, MissDebts, RecentScores
from stream_cp.maths.conformal import round_up
from stream_cp.maths.tracking import tracked_p_values
from stream_cp.model.columns import pack, unpack

GRID = np.array(LEVELS)


@pytest.mark.parametrize("groups", [1, 5])
@pytest.mark.parametrize("decimals", [0, 8], ids=["tied", "distinct"])
def test_a_p_value_is_above_a_level_exactly_when_the_score_is_within_its_threshold(groups, decimals):
    rng = np.random.default_rng(0)
    thresholds = -np.sort(rng.normal(0, 3, (groups, len(GRID))).round(decimals))
    edges = np.broadcast_to(thresholds.T, (len(GRID), 5))
    scores = np.vstack([rng.normal(0, 9, (500, 5)), edges, np.nextafter(edges, 99), [[-64] * 5, [64] * 5]])
    scores.sort(axis=0)

    p = round_up(tracked_p_values(scores, GRID, thresholds))

    assert ((p[:, :, None] > GRID) == (scores[:, :, None] <= thresholds)).all()
    assert (np.diff(p, axis=0) <= 0).all()
    assert ((p > 0) & (p <= 1)).all()


def track(scores, delay, batch=50, parameters=TrackerParameters()):
    """The emitted p-values, when the calibration takes the scores to be standard logistic."""
    table, late = np.log(1 / GRID - 1)[None], delay + batch
    debts, recent = MissDebts(), RecentScores.start(1, parameters)
    rows, thresholds, p = debts.rows([""]), table, np.empty(len(scores))
    for start in range(0, len(scores), batch):
        now = slice(start, start + batch)
        p[now] = tracked_p_values(scores[now, None], GRID, thresholds)[:, 0]
        if start >= delay:
            due, groups = slice(start - delay, start - delay + batch), np.zeros(batch, int)
            debts.learn(groups, p[due], late, parameters)
            recent.learn(groups, scores[due], delays := debts.delays(rows, late))
            thresholds = debts.thresholds(
                rows, recent.estimate(GRID, table, delays, parameters), late, parameters
            )
            assert (np.diff(thresholds) <= 0).all()
    return p


TIME = np.arange(40_000)
SHIFTS = {
    "still": 0 * TIME,
    "jump": 8 * (TIME > 5000),
    "ramp": TIME / 3000,
    "swings": 1.5 * np.sign(np.sin(TIME / 400)),
}


@pytest.mark.parametrize("delay", [100, 1000])
@pytest.mark.parametrize("shift", SHIFTS)
def test_every_level_is_met_in_the_long_run(shift, delay):
    p = track(np.random.default_rng(1).logistic(size=len(TIME)) + SHIFTS[shift], delay)

    # A debt is repaid over about 2,000 labels, so that many are as good as untracked: a twentieth of the run.
    excess = (p[:, None] <= GRID).mean(axis=0) - GRID
    assert excess.max() < 0.025
    assert excess[GRID < 0.5].min() > -0.025
    assert abs((p <= 0.1).mean() - 0.1) < 0.01


def test_a_long_delay_does_not_make_coverage_swing():
    p = track(np.random.default_rng(2).logistic(size=60_000), delay=5000, batch=250)

    assert np.abs((p <= 0.1).reshape(-1, 2000).mean(axis=1) - 0.1).max() < 5 * np.sqrt(0.09 / 2000)


def test_over_coverage_is_not_saved_up_to_be_spent_on_misses():
    rng = np.random.default_rng(3)
    p = track(np.concatenate([np.full(20_000, -20.0), rng.logistic(size=5000)]), delay=100)

    assert (p[:20_000] > 0.1).mean() > 0.9
    assert (p[21_000:] <= 0.1).mean() < 0.15


def test_a_run_of_misses_is_ended_sooner_with_the_boost():
    # The scores climb, so the estimate from recent scores always lags behind.
    scores = np.random.default_rng(4).logistic(size=3000) + np.clip(np.arange(-2000, 1000) / 100, 0, None)
    boosted, plain = (
        track(scores, delay=100, parameters=TrackerParameters(boost=boost))[2000:] <= 0.1
        for boost in (1.3, 0)
    )

    # Only the events that one run misses and the other covers count, as in McNemar's test.
    assert plain.sum() - boosted.sum() > 3 * np.sqrt((plain != boosted).sum())


def test_debts_that_were_saved_without_their_latest_misses_open_and_go_on():
    saved = {"levels": GRID, "names": [""], "debts": np.full((1, len(GRID)), 7.0), "labels": np.array([90.0])}
    debts = unpack(pack(saved), MissDebts)

    debts.include(np.array([0.125]))
    debts.learn(debts.rows([""]), np.array([0.11]), 100, TrackerParameters())

    assert debts.debts[0] == pytest.approx(7 + (debts.levels > 0.11) - debts.levels)
