"""The mathematics on plain arrays, behind the checks that the serving path has no need of.

Classes run along the last axis, and any axes before it are rows.
"""

from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from stream_cp.errors import UserError, suggestion
from stream_cp.maths import belief as beliefs
from stream_cp.maths import conformal, decisions
from stream_cp.maths.arrays import Bools, Floats, Ints
from stream_cp.maths.scores import Score, ScoreName

_ROUNDING = 1e-6


def scores(
    probabilities: ArrayLike,
    score: ScoreName = "ratio",
    *,
    uniform: ArrayLike | None = None,
    raps_penalty: float = 0.01,
    raps_free_ranks: int = 2,
) -> Floats:
    """How strange each class would be, on a log scale, given the class probabilities.

    `uniform` holds one draw from [0, 1] for each row, and randomises APS and RAPS.
    """
    _check_choice("score", score, get_args(ScoreName))
    values = _by_class(probabilities, "probabilities")
    if not (raps_penalty > 0 and raps_free_ranks >= 0):
        raise UserError("raps_penalty must be above 0, and raps_free_ranks 0 or more")
    if uniform is None and score == "aps-randomised":
        raise UserError('"aps-randomised" needs uniform=, one draw from [0, 1] for each row')
    draws = None if uniform is None else _shares(uniform, "uniform")
    if draws is not None and draws.shape != values.shape[:-1]:
        raise UserError(f"uniform needs one draw a row, of shape {values.shape[:-1]}, not {draws.shape}")
    rows, scoring = values.reshape(-1, values.shape[-1]), Score(score, raps_penalty, raps_free_ranks)
    return scoring.of_classes(rows, None if draws is None else draws.ravel()).reshape(values.shape)


def p_values(calibration: ArrayLike, scores: ArrayLike, *, paper: bool = False) -> Floats:
    """The conformal p-value of each score, given the scores of the true classes of the calibration rows.

    `paper` leaves out the 1 in the numerator. That form under-covers, and serves only to reproduce the paper.
    """
    known = _numbers(calibration, "calibration")
    if known.ndim != 1:
        raise UserError(f"calibration needs one score a row, the true class's, not the shape {known.shape}")
    return conformal.p_values(known, _numbers(scores, "scores"), paper=paper)


def normalise(
    p_values: ArrayLike, method: beliefs.Normalisation = "top", *, top: ArrayLike | None = None
) -> Floats:
    """P-values as a possibility distribution, which is 1 at the top class.

    `top` gives that class's position in each row; by default it is the class with the largest p-value.
    """
    _check_choice("normalisation", method, get_args(beliefs.Normalisation))
    values = _by_class(p_values, "p_values")
    if top is None:
        return beliefs.normalise(values, method)
    positions, classes = np.asarray(top), values.shape[-1]
    is_position = positions.dtype.kind in "iu" and ((positions >= 0) & (positions < classes)).all()
    if positions.shape != values.shape[:-1] or not is_position:
        raise UserError(f"top needs one whole number from 0 to {classes - 1} for each row")
    return beliefs.normalise(values, method, top=positions)


def cut(possibility: ArrayLike, level: ArrayLike) -> Bools:
    """A mask of the classes more possible than `level`, which is one δ, or one for each class."""
    values, levels = _by_class(possibility, "possibility"), _shares(level, "level")
    if levels.shape not in ((), values.shape[-1:]):
        raise UserError(f"level is one number, or one for each of {values.shape[-1]} classes")
    return beliefs.cut(values, levels)


def belief(possibility: ArrayLike, subset: ArrayLike) -> Floats:
    """The lower probability of a subset, which is a boolean mask over the classes."""
    return beliefs.belief(*_with_subset(possibility, subset))


def plausibility(possibility: ArrayLike, subset: ArrayLike) -> Floats:
    """The upper probability of a subset, which is a boolean mask over the classes."""
    return beliefs.plausibility(*_with_subset(possibility, subset))


def masses(possibility: ArrayLike) -> tuple[Ints, Floats]:
    """The classes from most to least possible, and the masses: `mass[i]` lies on the set `order[: i + 1]`."""
    return beliefs.masses(_possibility(possibility))


def pignistic(possibility: ArrayLike) -> Floats:
    """The probabilities that share each mass equally among its classes."""
    return beliefs.pignistic(_possibility(possibility))


def expected_costs(possibility: ArrayLike, costs: ArrayLike) -> tuple[Floats, Floats]:
    """The lower and the upper expected cost of each act, for costs of acts × classes."""
    return beliefs.expected_costs(*_with_costs(possibility, costs))


def decide(
    possibility: ArrayLike, costs: ArrayLike, rule: decisions.CostRule, *, pessimism: float = 0.5
) -> Bools:
    """A mask of the acts that a rule keeps, for costs of acts × classes.

    `maximin`, `maximax`, `hurwicz` and `pignistic` keep one act, the first among ties. The other three keep
    every act that they cannot rule out. `pessimism` is the weight that `hurwicz` puts on the upper cost.
    """
    _check_choice("rule", rule, get_args(decisions.CostRule))
    _shares(pessimism, "pessimism")
    return decisions.decide(*_with_costs(possibility, costs), rule, pessimism=pessimism)


def _check_choice(what: str, found: str, known: tuple[str, ...]) -> None:
    if found not in known:
        raise UserError(f'there is no {what} "{found}"; {suggestion(str(found), known)}')


def _numbers(given: ArrayLike, what: str) -> Floats:
    try:
        values = np.asarray(given, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise UserError(f"{what} must be an array of numbers: {error}") from None
    if np.isnan(values).any():
        raise UserError(f"{what} must be numbers, but NaN is among them")
    return values


def _shares(given: ArrayLike, what: str) -> Floats:
    values = _numbers(given, what)
    if len(outside := values[(values < 0) | (values > 1 + _ROUNDING)]):
        raise UserError(f"{what} must lie in [0, 1], and {outside[0]:g} does not")
    return np.minimum(values, 1)


def _by_class(given: ArrayLike, what: str) -> Floats:
    values = _shares(given, what)
    if values.ndim == 0 or values.shape[-1] < 2:
        raise UserError(f"{what} needs two or more classes along its last axis, not the shape {values.shape}")
    return values


def _possibility(given: ArrayLike) -> Floats:
    values = _by_class(given, "possibility")
    largest = values.max(axis=-1, keepdims=True)
    if (largest < 1 - _ROUNDING).any():
        raise UserError(
            f"the largest possibility in a row must be 1, not {largest.min():g}; call normalise() on p-values"
        )
    return np.asarray(values / largest)


def _with_subset(possibility: ArrayLike, subset: ArrayLike) -> tuple[Floats, Bools]:
    values, mask = _possibility(possibility), np.asarray(subset)
    fits = mask.shape in (values.shape, values.shape[-1:]) or mask.shape[1:] == values.shape
    if mask.dtype != bool or not fits:
        raise UserError(
            f"a subset is a boolean mask over the {values.shape[-1]} classes, for all rows or for each, "
            f"not an array of {mask.dtype} with the shape {mask.shape}"
        )
    return values, mask


def _with_costs(possibility: ArrayLike, costs: ArrayLike) -> tuple[Floats, Floats]:
    values, matrix = _possibility(possibility), _numbers(costs, "costs")
    if matrix.shape[1:] != values.shape[-1:] or not len(matrix):
        raise UserError(f"costs must be acts × {values.shape[-1]} classes, not the shape {matrix.shape}")
    if np.isinf(matrix).any():
        raise UserError("costs must be finite; use a large number for an outcome that must not happen")
    return values, matrix
