"""The nonconformity score of a number, and the intervals that it gives.

A student describes each event by *knots*: a centre, and quantiles on both sides of it. A value's score says how far
into either tail it lies. It is 0 at the centre, and -log(a) at the two knots that leave a share `a` of the predicted
distribution outside them. It is linear between knots, and beyond the last it grows ever more slowly. So the values
whose score is within a threshold are an interval, and the intervals of all thresholds are nested.
"""

import numpy as np

from stream_cp.maths.arrays import Floats

_OUTSIDE = np.array([0.7, 0.4, 0.2, 0.1, 0.05, 0.02])
CENTRE = len(_OUTSIDE)
"""The centre's column among the quantiles."""
QUANTILES = np.concatenate([_OUTSIDE[::-1] / 2, [0.5], 1 - _OUTSIDE / 2])
_SCORES = np.concatenate([[0], -np.log(_OUTSIDE)])
_LINEAR_REACH = 4.0
"""For so many units of score beyond the last knot, an interval grows linearly. Further out it grows exponentially.

The tracker can therefore follow a jump of a million times the usual width, and yet a small step of it costs little.
"""
COLUMNS = len(QUANTILES) + 2
"""A student also gives an end knot on each side, which lies one unit of score beyond the last quantile."""


def with_ends(quantiles: Floats, common: float) -> Floats:
    """Events × `COLUMNS`. Beyond its last quantile a side grows at its own mean rate, plus one that all events share.

    Labels lie that far out mostly when the model is wrong, and its widths then say little. Without the common rate, a
    threshold that reaches the misses of narrow intervals would make the wide ones enormous.
    """
    last, centre = quantiles[:, [0, -1]], quantiles[:, CENTRE, None]
    ends = last + (last - centre) / _SCORES[-1] + [-common, common]
    return np.hstack([ends[:, :1], quantiles, ends[:, 1:]])


class Knots:
    """Events × `COLUMNS`, rising in each row."""

    def __init__(self, knots: Floats) -> None:
        self.centre = knots[:, CENTRE + 1]
        # Sides × steps × events: the distance of each knot from the centre.
        self._reach = np.array([self.centre - knots.T[CENTRE + 1 :: -1], knots.T[CENTRE + 1 :] - self.centre])

    def scores(self, values: Floats) -> Floats:
        """One value for each event."""
        events, distance = np.arange(len(values)), np.abs(values - self.centre)
        reach = self._reach[(values > self.centre).astype(np.intp), :, events]
        step = (reach[:, 1:-1] < distance[:, None]).sum(axis=1)
        start, gap = reach[events, step], np.diff(reach)[events, step]
        share = (distance - start) / np.maximum(gap, 1e-150)
        beyond = _SCORES[-1] + _LINEAR_REACH * np.arcsinh(share / _LINEAR_REACH)
        within = np.interp(step + share, np.arange(CENTRE + 1), _SCORES)
        return np.asarray(np.where(step < CENTRE, within, beyond))

    def bounds(self, thresholds: Floats) -> Floats:
        """The low and the high bounds, for thresholds that are levels × events, or levels × 1 if all share them."""
        thresholds = thresholds.astype(np.float64)
        beyond = _LINEAR_REACH * np.sinh(np.maximum(thresholds - _SCORES[-1], 0) / _LINEAR_REACH)
        place = np.interp(thresholds, _SCORES, np.arange(CENTRE + 1)) + beyond
        step = np.minimum(place, CENTRE).astype(np.intp)
        which = (step[:, 0], slice(None)) if step.shape[1] == 1 else (step, np.arange(len(self.centre)))
        start, end = self._reach[:, which[0], which[1]], self._reach[:, which[0] + 1, which[1]]
        reach = start + (place - step) * (end - start)
        return np.array([self.centre - reach[0], self.centre + reach[1]])


def misses(bounds: Floats, values: Floats) -> Floats:
    """How far each value lies above its interval, or as a negative number below it. It is 0 within it."""
    return np.asarray(values - np.clip(values, bounds[0], bounds[1]))


def interval_scores(widths: Floats, misses: Floats, delta: float) -> Floats:
    """Gneiting and Raftery's interval score. The true quantiles at δ / 2 and 1 − δ / 2 have the least mean."""
    return np.asarray(widths + 2 / delta * np.abs(misses))
