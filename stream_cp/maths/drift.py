"""Sequential tests on plain arrays, each of which bets that something has grown past what it should be.

The evidence is the Shiryaev–Roberts statistic: one unit is staked at every observation, and every stake rides
on all later bets. While the bets are at best fair, it takes on average at least E observations to reach E.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv

from stream_cp.maths.arrays import Floats

NO_EVIDENCE = -np.inf


def accumulate(evidence: Floats, returns: Floats) -> Floats:
    """The log evidence after each observation, from its log return on each bet: observations × bets."""
    gained = np.cumsum(returns, axis=0)
    stakes = returns - gained
    stakes[0] = np.logaddexp(stakes[0], evidence)
    path: Floats = gained + np.logaddexp.accumulate(stakes, axis=0)
    return path


def onset(returns: Floats) -> int:
    """How many observations ago the stake was placed that has won the most."""
    return int(np.cumsum(returns[::-1]).argmax()) + 1


def miss_returns(rate: ArrayLike, odds: ArrayLike) -> tuple[Floats, Floats]:
    """The log returns on a cover and on a miss, of a bet that a miss has `odds` times the odds of `rate`."""
    cover = -np.log1p(np.multiply(rate, np.subtract(odds, 1)))
    return cover, cover + np.log(odds)


def depth_returns(rates: Floats, bets: Floats) -> Floats:
    """The log returns, ... × depths × bets, of bets on how many of some nested levels an outcome misses.

    `rates` are the worst miss rates at the levels, falling. Each bet has a rising weight for each depth from 0.
    """
    price = bets[:, 0] + rates @ np.diff(bets, axis=1).T
    return np.asarray(np.log(bets.T / price[..., None, :]))


def worst_miss_rate(rows: ArrayLike, level: ArrayLike, risk: float) -> Floats:
    """The miss rate at a level that a calibration of so many rows exceeds only with probability `risk`."""
    misses = np.floor(np.multiply(level, np.add(rows, 1)) + 1e-9)
    # A calibration too small for a level never misses at it, but an unknown class does, so the rate stays above 0.
    return worst_rate(np.maximum(misses, 1) - 1, np.maximum(rows, 1), risk)


def worst_rate(hits: ArrayLike, trials: ArrayLike, risk: float) -> Floats:
    """The Clopper–Pearson upper bound on a rate."""
    others = np.subtract(trials, hits)
    return np.where(others > 0, betaincinv(np.add(hits, 1), np.maximum(others, 1), 1 - risk), 1.0)
