"""One regression model's intervals, under the thresholds that any sample of some labelled rows gives."""

from collections.abc import Sequence

import numpy as np

from stream_cp.maths.arrays import Floats, Ints
from stream_cp.maths.intervals import Knots
from stream_cp.model.target import Target


class MatchedIntervals:
    def __init__(self, target: Target, knots: Floats, values: Floats, levels: Sequence[float]) -> None:
        # A model gets no credit for cutting off values that these labels show to occur.
        self._target, self._knots = target.after(values), Knots(knots)
        self._scores = self._target.scores(self._knots, values)
        self._levels = np.minimum(levels, 1)
        self.truth = np.zeros(len(values), np.intp)

    def size(self, rows: Ints) -> float:
        """The mean width."""
        misses = np.minimum(self._levels * len(rows), len(rows) - 1).astype(np.intp)
        thresholds = np.sort(self._scores[rows])[len(rows) - 1 - misses]
        low, high = self._target.bounds(self._knots, thresholds[:, None])
        return float((high - low).mean(axis=0)[rows].mean())
