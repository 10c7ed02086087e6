"""The target of a regression: its labels as numbers, and what is known of the values that it can take."""

import math
from typing import Self

import numpy as np
from msgspec import Struct

from stream_cp.maths.arrays import Bools, Floats, Ints, Texts
from stream_cp.maths.intervals import Knots
from stream_cp.maths.scores import SCORE_LIMIT

SIDES = ("below", "above")
"""The classes of a regression model. They are the two answers to whether the value exceeds `--threshold`."""
VALUE = ("value",)
"""The name of the one output of a teacher for regression."""
_LATEST = 2000
MAX_LABEL = 1e30
"""A larger label counts as infinite, so that sums of errors stay finite in float32."""


def as_numbers(labels: Texts) -> Floats:
    """NaN for a label that is absent, or is not a finite number."""
    try:
        numbers = labels.astype(np.float64)
    except ValueError:
        numbers = np.array([_number(label) for label in labels.tolist()])
    return np.where(np.abs(numbers) <= MAX_LABEL, numbers, np.nan)


def _number(label: str | None) -> float:
    try:
        return float(label or "")
    except ValueError:
        return math.nan


class Target(Struct, frozen=True):
    nonnegative: bool
    """No label has been below zero, so no bound is."""
    whole: bool
    """Every label has been a whole number, so the bounds and the point are too."""
    quartiles: tuple[float, ...]
    """Those of the latest labels that it was told of."""

    @classmethod
    def of(cls, values: Floats) -> Self:
        return cls(True, True, ()).after(values)

    def after(self, values: Floats) -> Self:
        """Without whichever of its two claims these labels disprove."""
        nonnegative, whole = not (values < 0).any(), not (values % 1).any()
        quartiles = tuple(np.quantile(values[-_LATEST:], [0.25, 0.5, 0.75]).tolist())
        return type(self)(self.nonnegative and nonnegative, self.whole and whole, quartiles)

    def excludes(self, values: Floats) -> Bools:
        return np.asarray((self.nonnegative & (values < 0)) | (self.whole & (values % 1 > 0)))

    def points(self, knots: Knots) -> Floats:
        points = np.maximum(knots.centre, 0) if self.nonnegative else knots.centre
        # Adding zero turns -0.0 into 0.0.
        return np.asarray((np.rint(points) if self.whole else points) + 0.0)

    def scores(self, knots: Knots, values: Floats) -> Floats:
        scores = np.minimum(knots.scores(values), SCORE_LIMIT)
        # A centre below zero is served as zero, so every interval holds a label of zero.
        return np.where((values == 0) & (knots.centre < 0), 0.0, scores) if self.nonnegative else scores

    def bounds(self, knots: Knots, thresholds: Floats) -> Floats:
        """As `Knots.bounds`, less the values that cannot occur. Every interval holds the point."""
        low, high = bounds = knots.bounds(thresholds)
        if self.whole:
            low[:], high[:] = np.ceil(low) + 0.0, np.floor(high)
        if self.nonnegative:
            np.maximum(low, 0, out=low)
        points = self.points(knots)
        np.minimum(low, points, out=low)
        np.maximum(high, points, out=high)
        return bounds

    def sides(self, knots: Knots, threshold: float) -> tuple[Ints, Floats]:
        """The side of the threshold that each point is on, and events × `SIDES`, the least score on each side."""
        below, above = (math.floor(threshold), math.floor(threshold) + 1) if self.whole else (threshold,) * 2
        top, scores = (self.points(knots) > threshold).astype(np.intp), np.zeros((len(knots.centre), 2))
        other = np.minimum(knots.scores(np.where(top, float(below), float(above))), SCORE_LIMIT)
        scores[np.arange(len(top)), 1 - top] = SCORE_LIMIT if self.nonnegative and below < 0 else other
        return top, scores
