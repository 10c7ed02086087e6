"""Multi-level quantile tracking for labels that come late: a score threshold for each group and level.

A threshold is the sum of two parts. The *estimate* is the seal's threshold, moved no further than recent
scores demand. It never looks at what was emitted, so no delay can make it swing. The *correction* moves by
step × (miss − level) on the misses as emitted, which makes their long-run share the level, on any sequence.
"""

from typing import Self

import msgspec
import numpy as np
from scipy.optimize import isotonic_regression

from stream_cp.maths.arrays import Floats, Ints
from stream_cp.maths.scores import SCORE_LIMIT

LEVELS = (0.001, 0.0025, 0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)

_KEPT_SCORES, _LONGEST, _SHORTEST = 16_384, 4096, 128
_DOUBT = 1.5
"""How many standard errors a window's share of misses may lie from the level before the estimate moves."""
_GAIN = 0.3
"""How far a round trip of labels that all miss moves the correction, in units of the scores' spread."""
_FEWEST_IN_FLIGHT = 100
_WINDOW = 0.5


class Tracker(msgspec.Struct):
    """A group is a class under Mondrian; otherwise there is one."""

    levels: np.ndarray
    correction: np.ndarray
    """Groups × levels."""
    excess: np.ndarray
    """Misses beyond each level's share that the correction has yet to take in."""
    recent: np.ndarray
    """A ring of each group's latest scores."""
    kept: np.ndarray
    """How many scores each ring has been given."""
    seen: np.ndarray

    @classmethod
    def start(cls, groups: int) -> Self:
        shape = groups, len(LEVELS)
        ring = np.zeros((groups, int(np.clip(_KEPT_SCORES // groups, _SHORTEST, _LONGEST))), np.float32)
        counts = np.zeros(groups, np.int64)
        return cls(np.array(LEVELS), np.zeros(shape), np.zeros(shape), ring, counts, counts)

    def __post_init__(self) -> None:
        self.recent, self.excess = self.recent.copy(), self.excess.copy()

    def include(self, levels: Floats) -> None:
        """Adds levels to the grid, each with the correction that its neighbours suggest."""
        grid = np.union1d(self.levels, levels)
        if len(grid) > len(self.levels):
            self.correction, self.excess = (
                np.array([np.interp(grid, self.levels, row) for row in table])
                for table in (self.correction, self.excess)
            )
            self.levels = grid

    def learn(self, groups: Ints, scores: Floats, p: Floats, in_flight: float) -> None:
        """Takes in true classes' scores, and their p-values as emitted."""
        size, width = self.excess.shape
        places = groups * (width + 1) + self.levels.searchsorted(p)
        misses = np.bincount(places, minlength=size * (width + 1)).reshape(size, -1).cumsum(axis=1)
        counts = misses[:, -1]
        self.excess += misses[:, :-1] - counts[:, None] * self.levels

        order = np.argsort(groups, kind="stable")
        groups, scores = groups[order], scores[order]
        rank = np.arange(len(groups)) - (counts.cumsum() - counts)[groups]
        # When more labels are in flight than a ring holds, it keeps a sample that spans them.
        stride = self._stride(in_flight)[groups]
        before = self.seen[groups]
        picked = (before + rank + 1) % stride == 0
        slots = self.kept[groups] + (before + rank) // stride - before // stride
        self.recent[groups[picked], slots[picked] % self.recent.shape[1]] = scores[picked]
        self.kept = self.kept + np.bincount(groups[picked], minlength=size)
        self.seen = self.seen + counts

    def thresholds(self, sealed: Floats, in_flight: float) -> Floats:
        """Groups × levels, falling in each row. `sealed` holds the seal's own, on the same grid."""
        late = self._shares() * in_flight
        estimate = self._estimate(sealed, late / self._stride(in_flight))
        step = _GAIN * self._spread(sealed) / np.maximum(late, _FEWEST_IN_FLIGHT)
        moved = estimate + self.correction + step[:, None] * self.excess
        bounded: Floats = np.clip(moved, -SCORE_LIMIT, SCORE_LIMIT)
        self.correction, self.excess = bounded - estimate, np.zeros_like(self.excess)
        # Only what is published is put in order. Were the corrections too, levels would push each other off.
        for group in np.flatnonzero((np.diff(bounded, axis=1) > 0).any(axis=1)):
            bounded[group] = isotonic_regression(bounded[group], increasing=False).x
        return bounded

    def _estimate(self, sealed: Floats, late: Floats) -> Floats:
        """Clips the seal's thresholds into each window's confidence interval, longest window first."""
        size, capacity = self.recent.shape
        ages = np.arange(capacity)
        latest = np.take_along_axis(self.recent, (self.kept[:, None] - 1 - ages) % capacity, axis=1)
        latest[ages >= self.kept[:, None]] = -np.inf
        estimate, window, ends = sealed, capacity, np.full((size, 1), np.inf)
        while window >= _SHORTEST:
            count = np.minimum(self.kept, window)[:, None]
            expected = count * self.levels
            doubt = _DOUBT * np.sqrt(expected * (1 - self.levels)) + 0.5
            falling = np.hstack([ends, -np.sort(-latest[:, :window], axis=1), -ends])
            high, low = (
                np.take_along_axis(falling, np.clip(rank + 1, 0, count + 1).astype(np.intp), axis=1)
                for rank in (expected - doubt, expected + doubt)
            )
            # What a window shorter than the delay shows will have passed before a threshold can answer it.
            useful = (window >= np.minimum(_WINDOW * late, capacity))[:, None]
            estimate = np.where(useful, np.clip(estimate, low, high), estimate)
            window //= 2
        return estimate

    def _shares(self) -> Floats:
        shares: Floats = self.seen / max(self.seen.sum(), 1)
        return shares

    def _stride(self, in_flight: float) -> Ints:
        return np.asarray(self._shares() * in_flight // self.recent.shape[1] + 1, np.int64)

    def _spread(self, sealed: Floats) -> float:
        """The scale of the seal's scores, from the distance between their median and their upper tail."""
        tail, median = sealed[:, self.levels.searchsorted([0.1, 0.5])].T
        return float(np.clip(np.median(tail - median) / 1.6, 0.25, 4))
