import numpy as np
import pytest

from stream_cp.maths.drift import NO_EVIDENCE, accumulate, depth_returns, onset, worst_miss_rate


def test_evidence_is_the_shiryaev_roberts_recursion_however_the_batches_fall():
    returns = np.random.default_rng(0).normal(-0.1, 0.5, (300, 2))
    wealth = np.zeros(2)
    for row in returns:
        wealth = (wealth + 1) * np.exp(row)

    halfway = accumulate(np.full(2, NO_EVIDENCE), returns[:117])[-1]

    assert accumulate(halfway, returns[117:])[-1] == pytest.approx(np.log(wealth))


def test_a_bet_on_depths_is_fair_at_the_worst_rates_and_loses_below_them():
    rates, bets = np.array([0.12, 0.05, 0.01]), np.array([[1, 2, 2, 2], [1, 1, 3, 20.0]])
    returns = np.exp(depth_returns(rates, bets))

    def expected(true):
        return -np.diff([1, *true, 0]) @ returns

    assert expected(rates) == pytest.approx(1)
    assert (expected(rates * [1, 0.9, 0.5]) <= 1 + 1e-12).all()


def test_the_onset_is_where_the_returns_turn():
    assert onset(np.array([-1.0] * 50 + [1, -0.5, 1, 1])) == 4


def test_one_calibration_in_a_hundred_is_worse_than_the_bound():
    # With uniform scores, a calibration's true miss rate at 0.1 is the 20th smallest of its 199 p-values.
    true_rates = np.sort(np.random.default_rng(0).random((20_000, 199)), axis=1)[:, 19]

    worse = (true_rates > worst_miss_rate(199, 0.1, 0.01)).mean()

    assert worse == pytest.approx(0.01, abs=4 * np.sqrt(0.01 / 20_000))
