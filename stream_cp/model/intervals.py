"""The answers to a batch of events whose label is a number."""

from functools import cached_property

import numpy as np

from stream_cp.maths.arrays import Floats
from stream_cp.maths.intervals import Knots
from stream_cp.maths.scores import SCORE_LIMIT
from stream_cp.model.columns import Batch
from stream_cp.model.target import Target


class Intervals(Batch, frozen=True, dict=True):
    """Every interval follows from these, so a scorer and the monitor work out the very same ones."""

    target: Target
    levels: tuple[float, ...]
    """They rise, and δ is among them."""
    knots: np.ndarray
    thresholds: np.ndarray
    """Events × levels: the largest score that is within the interval at each level."""

    @cached_property
    def _knots(self) -> Knots:
        return Knots(self.knots)

    @property
    def points(self) -> Floats:
        return self.target.points(self._knots)

    def scores(self, values: Floats) -> Floats:
        return self.target.scores(self._knots, values)

    def bounds(self, *levels: float) -> Floats:
        """Low and high × levels × events. A bound that the data cannot support is infinite."""
        thresholds = self._thresholds(levels)
        low, high = bounds = self.target.bounds(self._knots, thresholds)
        if (unbounded := thresholds >= SCORE_LIMIT).any():
            np.copyto(low, 0.0 if self.target.nonnegative else -np.inf, where=unbounded)
            np.copyto(high, np.inf, where=unbounded)
        return bounds

    def interval(self, level: float) -> Floats:
        """Low and high × events."""
        return self.bounds(level)[:, 0]

    def widths(self, level: float) -> Floats:
        """An unbounded interval counts as the widest bounded one, so that a mean of many stays a number."""
        low, high = self.target.bounds(self._knots, self._thresholds((level,)))[:, 0]
        return np.asarray(high - low)

    def _thresholds(self, levels: tuple[float, ...]) -> Floats:
        # Without segments all events share one row of thresholds, which is much quicker to apply.
        shared = self.thresholds[:1] if not self.thresholds.strides[0] else self.thresholds
        return np.asarray(shared.T[[self.levels.index(level) for level in levels]])
