"""P-values read from tracked thresholds: the scorer's half of tracking. `adapt.tracker` is the monitor's."""

import numpy as np

from stream_cp.maths.arrays import Floats

_NUDGE = 1e-9
"""Lifts a p-value clear of its level, by less than rounding up will and more than floats can blur."""

LEVELS = (0.001, 0.0025, 0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
"""The levels that are tracked, besides each δ in use. P-values between them are interpolated."""


def tracked_p_values(scores: Floats, levels: Floats, thresholds: Floats) -> Floats:
    """P-values in (0, 1] that are above a level exactly when the score is within that level's threshold.

    `scores` are rows × classes and `levels` rise. `thresholds` has one falling row for all classes, or one
    for each. P-values are linear in the score between thresholds, and near 0 or 1 in hyperbolas beyond them.
    """
    groups, count = thresholds.shape
    if groups == 1:
        place = count - thresholds[0, ::-1].searchsorted(scores)
    else:
        # The levels come first, as numpy is slow to reduce over a short last axis.
        within = (np.ascontiguousarray(scores.T) <= thresholds.T[:, :, None]).sum(axis=0, dtype=np.int16)
        place = within.T + np.arange(groups) * (count + 1)

    # In each stretch, p = floor + rise × depth, where depth is the distance below the stretch's threshold.
    edge = np.concatenate([thresholds[:, :1], thresholds], axis=1)
    floor = np.concatenate([levels[:1], levels + _NUDGE])
    gaps = np.maximum(thresholds[:, :-1] - thresholds[:, 1:], 1e-12)
    rise = np.empty(edge.shape)
    rise[:, 0], rise[:, 1:-1], rise[:, -1] = 0, (np.diff(levels) - 2 * _NUDGE) / gaps, 0
    depth = edge.take(place) - scores
    p: Floats = np.tile(floor, groups).take(place) + rise.take(place) * depth

    np.divide(p, 1 - depth, out=p, where=depth < 0)
    surest = scores < thresholds[:, -1]
    p[surest] += (1 - floor[-1]) * (1 - 1 / (1 + depth[surest]))
    return p


def at_levels(table: Floats, levels: Floats, wanted: Floats) -> Floats:
    """A table with a column for each level, interpolated to other levels."""
    return np.reshape([np.interp(wanted, levels, row) for row in table], (-1, len(wanted)))


def tracked_thresholds(wanted: Floats, levels: Floats, thresholds: Floats) -> Floats:
    """The scores at which `tracked_p_values` falls to other levels, given one row of thresholds."""
    return np.asarray(np.interp(wanted, levels, thresholds) + np.maximum(levels[0] / wanted - 1, 0))
