"""How closely a student follows its teacher, in p-values and in the size of its sets."""

from itertools import product
from typing import NamedTuple

import numpy as np

from stream_cp.maths.arrays import Floats, Ints
from stream_cp.maths.scores import Score
from stream_cp.model.teachers.base import sharpened, surprise

_LEVELS = (0.05, 0.1)
_ENOUGH_REAL = 200
_SHARES, _POWERS = (0.0, 0.25, 0.5, 0.75), (0.5, 0.7, 1.0, 1.4, 2.0, 2.8, 4.0)


class Fidelity(NamedTuple):
    r2: float
    growth: float
    """By what share the student's sets are larger than the teacher's, at the level where that is most."""


def r_squared(exact: Floats, estimated: Floats) -> float:
    """The paper's R²: of each class's p-values, averaged over the classes whose p-value varies."""
    error, spread = np.square(estimated - exact).mean(axis=0), exact.var(axis=0)
    varies = spread > 1e-9
    return float((1 - error[varies] / spread[varies]).mean()) if varies.any() else float(error.max() < 1e-9)


def fidelity(teacher: Floats, student: Floats, truth: Ints) -> Fidelity:
    """From the two's probabilities on many rows, of which only the first few have a true class.

    So few labels would measure set sizes poorly. They only settle which mixture of the two is nearest the truth,
    and then every row counts each class as true in proportion to that mixture.
    """
    chances = teacher
    if known := len(truth):

        def mixture(share: float, rows: int) -> Floats:
            return (1 - share) * teacher[:rows] + share * student[:rows]

        fits = {(s, p): surprise(mixture(s, known), truth, p).sum() for s, p in product(_SHARES, _POWERS)}
        share, power = min(fits, key=fits.__getitem__)
        chances = sharpened(mixture(share, len(teacher)), power)
    taught, learnt = Score().of_classes(teacher), Score().of_classes(student)
    # A forest gives many rows the very same score, and a student is faithful however it breaks those ties.
    r2 = r_squared(_p_values(taught + 1e-9 * learnt, chances), _p_values(learnt, chances))
    # Blends are harder than events, so the real rows alone speak for set sizes when there are enough.
    real = slice(known if known >= _ENOUGH_REAL else None)
    exact, estimated = _p_values(taught[real], chances[real]), _p_values(learnt[real], chances[real])
    growth = max((estimated > level).sum() / (exact > level).sum() - 1 for level in _LEVELS)
    return Fidelity(r2, float(growth))


def _p_values(scores: Floats, chances: Floats) -> Floats:
    _, rank = np.unique(-scores.ravel(), return_inverse=True)
    at_or_above = np.bincount(rank, chances.ravel()).cumsum()
    return np.asarray(at_or_above[rank] / at_or_above[-1]).reshape(scores.shape)
