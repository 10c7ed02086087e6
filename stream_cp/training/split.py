"""Which rows fit the teacher, which guide choices, which make the calibration, and which measure the result.

The split is not stratified: that would make the calibration's rows unlike new events.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from stream_cp.errors import UserError
from stream_cp.maths.arrays import Bools, Ints
from stream_cp.model.schema import Labelled

MIN_ROWS = 8
_PLENTY = 4_000
"""From this many rows on, some can be spared for measuring alone."""


class Split(NamedTuple):
    fit: Ints
    validation: Ints
    calibration: Labelled
    held_out: Labelled | None
    warning: str | None


def split(data: Labelled, calibration: Labelled | None, rng: np.random.Generator, *, ordered: bool) -> Split:
    """With `ordered`, the parts follow one another in time. Rows given as `calibration` are kept for that."""
    if len(data) < MIN_ROWS:
        raise UserError(f"training needs at least {MIN_ROWS} labelled rows, and there are {len(data)}")
    if calibration is not None and not len(calibration):
        raise UserError("the calibration file has no labelled rows")
    usable, warning = np.arange(len(data)), None
    if calibration is not None and (shared := _shared(data, calibration)).any():
        usable, done = np.flatnonzero(~shared), "were left out of training"
        if len(usable) < max(MIN_ROWS, len(data) // 4) and shared.sum() >= MIN_ROWS:
            usable, calibration, done = np.flatnonzero(shared), None, "were split between the two uses"
        warning = (
            f"{shared.sum():,} rows are both training and calibration rows, so they {done}. "
            "If a teacher that came fitted ever saw them, the calibration does not hold."
        )
    rows = len(usable)
    plenty = rows >= _PLENTY
    order: Ints = usable[_order(rows, rng, ordered)]
    validation = min(rows // 12, 5_000) if plenty else max(rows // 8, 2)
    if calibration is None:
        held_out = _spare(rows)
        calibration_rows = rows // (5 if plenty else 4)
        fit = rows - validation - calibration_rows - held_out
        source, rest = data, order[fit + validation :]
    else:
        held_out = _spare(len(calibration))
        calibration_rows, fit = len(calibration) - held_out, rows - validation
        source, rest = calibration, _order(len(calibration), rng, ordered)
    measured = source[rest[calibration_rows:]] if held_out else None
    return Split(
        order[:fit], order[fit : fit + validation], source[rest[:calibration_rows]], measured, warning
    )


def _shared(data: Labelled, calibration: Labelled) -> Bools:
    """The training rows that are calibration rows too; none, if coarse features would repeat as often by chance."""
    own, other = _fingerprints(data), _fingerprints(calibration)
    chance = own.duplicated(keep=False).mean()
    spread = np.sqrt(chance * (1 - chance) * len(other) * (1 + 2 * len(other) / len(own)))
    beyond_chance = other.isin(own).sum() > chance * len(other) + 4 * spread + 3
    return np.asarray(own.isin(other).to_numpy() & beyond_chance)


def _fingerprints(data: Labelled) -> "pd.Series[int]":
    parts = [pd.DataFrame(part) for part in (data.rows.numbers, data.rows.categories, data.labels)]
    return pd.util.hash_pandas_object(pd.concat(parts, axis=1, ignore_index=True), index=False)


def _order(rows: int, rng: np.random.Generator, ordered: bool) -> Ints:
    return np.arange(rows) if ordered else rng.permutation(rows)


def _spare(rows: int) -> int:
    return min(rows // 10, 20_000) if rows >= _PLENTY else 0
