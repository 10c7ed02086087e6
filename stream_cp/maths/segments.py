"""Offsets that give each of several overlapping groups its own coverage.

Each group has an offset at each level, in log-odds. An event's offsets are those of its groups, added up, and they
lower its cut, the p-value at which it misses that level. This is multivalid conformal prediction (Bastani and others,
2022). It needs one number for each group, where a threshold for each combination of groups would run out of rows.
"""

from collections.abc import Sequence

import numpy as np

from stream_cp.maths.arrays import Floats, Ints

_LEAST_P = 1e-9
_GAP = 1e-6
"""In log-odds. It keeps the cuts of two levels apart, and a cut clear of the p-value that it was set by."""
_REACH = 100.0
"""In log-odds, this is further than any p-value lies from any cut."""
_SWEEPS = 12
"""Passes over all groups. After about five, a pass changes the coverage of a group by no more than a row or two."""


def log_odds(p: Floats) -> Floats:
    p = np.clip(p, _LEAST_P, 1 - _LEAST_P)
    return np.asarray(np.log(p / (1 - p)))


def chance(odds: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-odds)))


def ordered_cuts(offsets: Floats, levels: Floats, anchor: int) -> Floats:
    """Cells × levels, in log-odds.

    Where two cuts cross, the one nearer the level at `anchor` holds, so sets stay nested and that level is met exactly.
    """
    cuts: Floats = log_odds(levels) - offsets
    cuts[:, anchor:] = np.maximum.accumulate(cuts[:, anchor:], axis=1)
    cuts[:, anchor::-1] = np.minimum.accumulate(cuts[:, anchor::-1], axis=1)
    return np.asarray(cuts + (np.arange(len(levels)) - anchor) * _GAP / len(levels))


def shift(odds: Floats, cells: Ints, offsets: Floats, levels: Floats, anchor: int) -> Floats:
    """Moves the log-odds of p-values, rows × classes, so that each is above a level just if it was above its cut.

    `cells` has each row's place in `offsets`, which is cells × levels.
    """
    targets, cuts = log_odds(levels), ordered_cuts(offsets, levels, anchor)
    cuts, targets = (
        np.hstack([each[..., :1] - _REACH, each, each[..., -1:] + _REACH]) for each in (cuts, targets)
    )
    # The cells are laid end to end, so that one interpolation serves them all.
    starts = 4 * _REACH * np.arange(len(cuts))[:, None]
    return np.asarray(np.interp(odds + starts[cells], (cuts + starts).ravel(), np.tile(targets, len(cuts))))


def conformal_cuts(odds: Floats, allowed: Floats) -> Floats:
    """For each level, the cut that a new row falls under no more often than `allowed` has it, or NaN if there is none.

    Both are rows × levels. `allowed` is each row's permitted chance of a miss.
    """
    ranks = np.floor(allowed.mean(axis=0) * (len(odds) + 1) + 1e-9).astype(np.intp)
    found = np.sort(odds, axis=0)[np.maximum(ranks - 1, 0), np.arange(odds.shape[1])]
    return np.where(ranks > 0, found - _GAP, np.nan)


def fit_offsets(
    odds: Floats,
    allowed: Floats,
    levels: Floats,
    columns: Sequence[Sequence[Ints]],
    classes: Sequence[Ints],
    anchor: int,
) -> tuple[Sequence[Floats], Floats]:
    """Sets each group's offsets in turn to those that split conformal prediction gives on its rows, and goes round.

    `odds` are those of the true labels' p-values. A column is a list of groups that share no row, each given by its
    rows. Its last group holds the rows that are in no other. That one can only be raised, and stays at 0 if it is
    empty. Each of `classes` gets one offset for all levels. It returns an array of groups × levels for each column,
    and the offsets of the classes.
    """
    targets, moved = log_odds(levels), np.repeat(odds[:, None], len(levels), axis=1)
    offsets, of_classes = [np.zeros((len(groups), len(levels))) for groups in columns], np.zeros(len(classes))

    def missing(rows: Ints) -> Floats:
        """What the offsets of these rows lack. A level that they are too few for follows the nearest that they suit."""
        lack = targets - conformal_cuts(moved[rows], allowed[rows])
        known = np.flatnonzero(~np.isnan(lack))
        return np.interp(np.arange(len(lack)), known, lack[known]) if len(known) else np.zeros(len(lack))

    for _ in range(_SWEEPS if len(columns) > 1 or classes else 1):
        for index, rows in enumerate(classes):
            if len(rows):
                of_classes[index] += (step := missing(rows)[anchor])
                moved[rows] += step
        for groups, own in zip(columns, offsets, strict=True):
            for index, rows in enumerate(groups):
                if len(rows):
                    steps = (
                        missing(rows) if index < len(groups) - 1 else np.maximum(missing(rows), -own[index])
                    )
                    own[index] += steps
                    moved[rows] += steps
    return offsets, of_classes
