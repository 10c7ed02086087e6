"""Which rows fit the teacher, which guide choices, which make the seal, and which measure the result.

The split looks at neither features nor labels: stratifying it would make the seal's rows unlike new events.
"""

from typing import NamedTuple

import numpy as np

from stream_cp.errors import UserError
from stream_cp.maths.arrays import Ints
from stream_cp.model.schema import Labelled

MIN_ROWS = 8
_PLENTY = 4_000
"""From this many rows on, some can be spared for measuring alone."""


class Split(NamedTuple):
    fit: Ints
    validation: Ints
    seal: Labelled
    held_out: Labelled | None


def split(data: Labelled, calibration: Labelled | None, rng: np.random.Generator, *, ordered: bool) -> Split:
    """With `ordered`, the parts follow one another in time. With calibration rows, the seal is made from those."""
    if len(data) < MIN_ROWS:
        raise UserError(f"training needs at least {MIN_ROWS} labelled rows, and there are {len(data)}")
    if calibration is not None and not len(calibration):
        raise UserError("the calibration file has no labelled rows")
    plenty = len(data) >= _PLENTY
    order = _order(len(data), rng, ordered)
    validation = min(len(data) // 12, 5_000) if plenty else max(len(data) // 8, 2)
    if calibration is None:
        held_out = _spare(len(data))
        seal = len(data) // (5 if plenty else 4)
        fit = len(data) - validation - seal - held_out
        source, rest = data, order[fit + validation :]
    else:
        held_out = _spare(len(calibration))
        seal, fit = len(calibration) - held_out, len(data) - validation
        source, rest = calibration, _order(len(calibration), rng, ordered)
    measured = source[rest[seal:]] if held_out else None
    return Split(order[:fit], order[fit : fit + validation], source[rest[:seal]], measured)


def _order(rows: int, rng: np.random.Generator, ordered: bool) -> Ints:
    return np.arange(rows) if ordered else rng.permutation(rows)


def _spare(rows: int) -> int:
    return min(rows // 10, 20_000) if rows >= _PLENTY else 0
