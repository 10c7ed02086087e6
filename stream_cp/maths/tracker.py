"""Multi-level quantile tracking for labels that come late: a score threshold for each group and level.

A group is a class under Mondrian; otherwise there is one. Tracking has two parts.

`Recent` estimates where each level's threshold lies: the seal's, moved no further than recent scores demand.
It never looks at what was emitted, so no delay can make it swing. It also knows a floor for each threshold that
needs no labels: an event whose best score is past a threshold is a miss, whatever its class.

`Ledger` counts the emitted misses beyond each level's share, and aims that much higher until they are repaid.
A debt pushes its threshold without limit, so it stays bounded, and the long-run share of misses is the level on
any sequence. It is counted in misses, not in scores, so it passes from one seal to the next.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
from msgspec import Struct, field
from scipy.optimize import isotonic_regression
from scipy.special import logit

from stream_cp.maths.arrays import Floats, Ints
from stream_cp.maths.scores import SCORE_LIMIT

LEVELS = (0.001, 0.0025, 0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)

_KEPT_SCORES, _LONGEST, _SHORTEST = 16_384, 4096, 128
_DOUBT = 1.5
"""How many standard errors a window's share of misses may lie from the level before the estimate moves."""
_ROUND_TRIPS, _MISSES = 2, 200
"""A debt is repaid over so many times the labels in flight, or the labels that bring so many misses."""
_MOST_CREDIT = 0.3
"""In log-odds of aim. Over-coverage beyond this is forgiven, so that it never licenses a run of misses."""
_WINDOW = 0.5
_FLOOR_EVENTS, _FLOOR_DOUBT = 256, 2.5


class Recent(Struct):
    """A ring of each group's latest scores under one seal."""

    scores: np.ndarray
    kept: np.ndarray
    """How many scores each ring has been given."""
    seen: np.ndarray
    best: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))
    """The least score of each of the latest events, labelled or not."""

    @classmethod
    def start(cls, groups: int) -> Self:
        capacity = int(np.clip(_KEPT_SCORES // groups, _SHORTEST, _LONGEST))
        return cls(np.zeros((groups, capacity), np.float32), *np.zeros((2, groups), np.int64))

    def __post_init__(self) -> None:
        self.scores = self.scores.copy()

    def learn(self, groups: Ints, scores: Floats, late: Floats) -> None:
        """Takes in true classes' scores. `late` is each group's labels in flight."""
        order, counts = np.argsort(groups, kind="stable"), np.bincount(groups, minlength=len(self.kept))
        groups, scores = groups[order], scores[order]
        rank = np.arange(len(groups)) - (counts.cumsum() - counts)[groups]
        # When more labels are in flight than a ring holds, it keeps a sample that spans them.
        stride, before = self._stride(late)[groups], self.seen[groups]
        picked = (before + rank + 1) % stride == 0
        slots = self.kept[groups] + (before + rank) // stride - before // stride
        self.scores[groups[picked], slots[picked] % self.scores.shape[1]] = scores[picked]
        self.kept = self.kept + np.bincount(groups[picked], minlength=len(counts))
        self.seen = self.seen + counts

    def observe(self, scores: Floats) -> None:
        """Takes in events' scores for every class."""
        best = scores[-_FLOOR_EVENTS:].min(axis=1)
        self.best = np.concatenate([self.best, best], dtype=np.float32)[-_FLOOR_EVENTS:]

    def floor(self, levels: Floats) -> Floats:
        """The thresholds below which clearly more than each level's share of events would get an empty set."""
        expected = len(self.best) * levels
        rank = np.ceil(expected + _FLOOR_DOUBT * np.sqrt(expected * (1 - levels)) + 0.5).astype(np.intp)
        falling = np.append(-np.sort(-self.best), -np.inf)
        return falling[np.minimum(rank, len(self.best))]

    def estimate(self, levels: Floats, sealed: Floats, late: Floats) -> Floats:
        """Clips the seal's thresholds into each window's confidence interval, longest window first."""
        size, capacity = self.scores.shape
        ages = np.arange(capacity)
        latest = np.take_along_axis(self.scores, (self.kept[:, None] - 1 - ages) % capacity, axis=1)
        latest[ages >= self.kept[:, None]] = -np.inf
        # What a window much shorter than the delay shows will have passed before a threshold can answer it.
        shortest = _WINDOW * (late / self._stride(late))[:, None]
        estimate, window, ends = sealed, capacity, np.full((size, 1), np.inf)
        while window >= _SHORTEST:
            count = np.minimum(self.kept, window)[:, None]
            expected = count * levels
            doubt = _DOUBT * np.sqrt(expected * (1 - levels)) + 0.5
            falling = np.hstack([ends, -np.sort(-latest[:, :window], axis=1), -ends])
            high, low = (
                np.take_along_axis(falling, np.clip(rank + 1, 0, count + 1).astype(np.intp), axis=1)
                for rank in (expected - doubt, expected + doubt)
            )
            estimate = np.where(window >= shortest, np.clip(estimate, low, high), estimate)
            window //= 2
        return estimate

    def _stride(self, late: Floats) -> Ints:
        return np.asarray(late // self.scores.shape[1] + 1, np.int64)


class Ledger(Struct):
    """One for a whole pipeline. Its groups go by name, as a later seal may have more of them."""

    levels: np.ndarray = field(default_factory=lambda: np.array(LEVELS))
    names: list[str] = []
    debts: np.ndarray = field(default_factory=lambda: np.zeros((0, len(LEVELS))))
    """Groups × levels."""
    labels: np.ndarray = field(default_factory=lambda: np.zeros(0))
    in_flight: float = 0.0

    def accounts(self, names: Sequence[str]) -> Ints:
        """The row of each group, which is opened if it has none."""
        new = [name for name in names if name not in self.names]
        self.names += new
        self.debts = np.pad(self.debts, ((0, len(new)), (0, 0)))
        self.labels = np.pad(self.labels, (0, len(new)))
        return np.array([self.names.index(name) for name in names])

    def include(self, levels: Floats) -> None:
        """Adds levels to the grid, each with the debt that its neighbours suggest."""
        grid = np.union1d(self.levels, levels)
        self.debts = np.array([np.interp(grid, self.levels, row) for row in self.debts])
        self.levels = grid

    def learn(self, accounts: Ints, p: Floats, late: int) -> None:
        """Takes in true classes' p-values as emitted, which were scored `late` labels ago."""
        size, width = self.debts.shape
        places = accounts * (width + 1) + self.levels.searchsorted(p)
        misses = np.bincount(places, minlength=size * (width + 1)).reshape(size, -1).cumsum(axis=1)
        self.labels = self.labels + misses[:, -1]
        # The peak fades slowly, so that the start of a burst is treated like the end of the one before.
        self.in_flight = max(late, self.in_flight * 0.5 ** (len(p) / (2 * self.in_flight + 1)))
        debts = self.debts + misses[:, :-1] - misses[:, -1:] * self.levels
        self.debts = np.maximum(debts, -_MOST_CREDIT * self._terms(np.arange(size)))

    def late(self, accounts: Ints) -> Floats:
        """Each group's share of the labels in flight."""
        return np.asarray(self.in_flight * self.labels[accounts] / max(self.labels.sum(), 1))

    def thresholds(self, accounts: Ints, estimate: Floats) -> Floats:
        """Groups × levels, falling in each row: the estimate, read at the levels that would repay the debts."""
        odds = logit(self.levels)
        aims = odds - self.debts[accounts] / self._terms(accounts)
        inside = np.clip(aims, odds[0], odds[-1])
        place = np.interp(inside, odds, np.arange(len(odds)))
        below = np.minimum(place.astype(np.intp), len(odds) - 2)
        upper, lower = (np.take_along_axis(estimate, below + step, axis=1) for step in (0, 1))
        # Scores are on a log-odds scale too, so beyond the grid one unit of aim is one of score.
        read = upper + (place - below) * (lower - upper) + (inside - aims)
        thresholds: Floats = np.clip(read, -SCORE_LIMIT, SCORE_LIMIT)
        # Only what is published is put in order. Were the debts too, one level would pay for another.
        for group in np.flatnonzero((np.diff(thresholds, axis=1) > 0).any(axis=1)):
            thresholds[group] = isotonic_regression(thresholds[group], increasing=False).x
        return thresholds

    def _terms(self, accounts: Ints) -> Floats:
        """The debt that moves each aim by one unit of log-odds."""
        spread = np.outer(self.late(accounts), self.levels * (1 - self.levels))
        return np.asarray(np.maximum(_ROUND_TRIPS * spread, _MISSES))
