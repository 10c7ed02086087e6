"""Which rows fit the teacher, which guide choices, which make the calibration, and which measure the result.

The split is not stratified: that would make the calibration's rows unlike new events. What is split is units, and a
unit is a row with all its copies, or all the rows of a group.
"""

from typing import NamedTuple

import numpy as np

from stream_cp.errors import UserError
from stream_cp.maths.arrays import Bools, Ints
from stream_cp.model.schema import Labelled
from stream_cp.training.copies import Units, find_units, fingerprints

MIN_ROWS = 8
_PLENTY = 4_000
"""From this many units on, some can be spared for measuring alone."""
_NOTABLE_COPIES = 0.05
"""The share of copies from which the user is told of them."""


class Split(NamedTuple):
    fit: Ints
    validation: Ints
    calibration: Labelled
    held_out: Labelled | None
    warnings: list[str]


def split(
    data: Labelled,
    calibration: Labelled | None,
    rng: np.random.Generator,
    *,
    ordered: bool,
    frozen: bool = False,
) -> Split:
    """With `ordered`, the parts follow one another in time. Rows given as `calibration` are kept for that.

    `frozen` is for a teacher that came fitted, and may have learnt any row of `data`.
    """
    if len(data) < MIN_ROWS:
        raise UserError(f"training needs at least {MIN_ROWS} labelled rows, and there are {len(data)}")
    if calibration is not None and not len(calibration):
        raise UserError("the calibration file has no labelled rows")
    usable: Ints = np.arange(len(data))
    warnings: list[str] = []
    if calibration is not None:
        usable, calibration, warnings = _apart(data, calibration, frozen)
    units = find_units(data[usable])
    _check_units(units, data)
    if units.is_copy.mean() >= _NOTABLE_COPIES:
        warnings.append(
            f"{units.is_copy.sum():,} of {len(usable):,} rows are copies of other rows. Each stays on one side of "
            "the split with its original, and only the original counts in calibration and in the figures."
        )
    count = units.total
    plenty, order = count >= _PLENTY, _order(count, rng, ordered)
    validation = min(count // 12, 5_000) if plenty else max(count // 8, 2)
    if calibration is None:
        held_out = _spare(count)
        calibrating = count // (5 if plenty else 4)
        fit = count - validation - calibrating - held_out
        source, source_units, rest = data[usable], units, order[fit + validation :]
    else:
        source, source_units, fit = calibration, find_units(calibration), count - validation
        held_out = _spare(source_units.total)
        calibrating, rest = source_units.total - held_out, _order(source_units.total, rng, ordered)
    return Split(
        usable[units.rows(order[:fit], copies=True)],
        usable[units.rows(order[fit : fit + validation])],
        source[source_units.rows(rest[:calibrating])],
        source[source_units.rows(rest[calibrating:])] if held_out else None,
        warnings,
    )


def _apart(data: Labelled, calibration: Labelled, frozen: bool) -> tuple[Ints, Labelled | None, list[str]]:
    """The training rows and the calibration rows that have no row and no group in common."""
    shared_training, shared_calibration = _shared(data, calibration)
    if not shared_training.any():
        return np.arange(len(data)), calibration, []
    said = f"{shared_training.sum():,} rows are both training and calibration rows"
    said += ", or share a group with one" * (data.groups is not None)
    # A fitted teacher may have learnt the shared rows. But if they are most of the calibration file, that file was
    # cut from the data, and the user has said that the teacher never saw it.
    if frozen and shared_calibration.mean() <= 0.5:
        return (
            np.arange(len(data)),
            calibration[~shared_calibration],
            [f"{said}, so they were left out of calibration."],
        )
    caveat = "If a teacher that came fitted ever saw them, the calibration does not hold."
    usable = np.flatnonzero(~shared_training)
    if len(usable) < max(MIN_ROWS, len(data) // 4) and shared_training.sum() >= MIN_ROWS:
        return (
            np.flatnonzero(shared_training),
            None,
            [f"{said}, so they were split between the two uses. {caveat}"],
        )
    return usable, calibration, [f"{said}, so they were left out of training. {caveat}"]


def _shared(data: Labelled, calibration: Labelled) -> tuple[Bools, Bools]:
    """Which rows of each are in the other. None is, if coarse features would repeat as often by chance."""
    own, other = fingerprints(data), fingerprints(calibration)
    originals, others = own[~find_units(data).is_copy], other[~find_units(calibration).is_copy]
    chance = originals.duplicated(keep=False).mean()
    spread = np.sqrt(chance * (1 - chance) * len(others) * (1 + 2 * len(others) / len(originals)))
    # Four standard errors, and a few rows more for counts that are too small for those to mean much.
    beyond_chance = others.isin(own).sum() > chance * len(others) + 4 * spread + 3
    shared_training, shared_calibration = (
        a.isin(b).to_numpy() & beyond_chance for a, b in ((own, other), (other, own))
    )
    if data.groups is not None and calibration.groups is not None:
        both = set(data.groups.tolist()) & set(calibration.groups.tolist()) - {None}
        shared_training |= [group in both for group in data.groups.tolist()]
        shared_calibration |= [group in both for group in calibration.groups.tolist()]
    return shared_training, shared_calibration


def _check_units(units: Units, data: Labelled) -> None:
    if units.total < min(MIN_ROWS, len(units.of_row)):
        what = "different rows" if data.groups is None else "groups that share no row"
        raise UserError(f"training needs at least {MIN_ROWS} {what}, and there are {units.total}")


def _order(units: int, rng: np.random.Generator, ordered: bool) -> Ints:
    return np.arange(units) if ordered else rng.permutation(units)


def _spare(units: int) -> int:
    return min(units // 10, 20_000) if units >= _PLENTY else 0
