"""How closely a student follows its teacher, in p-values and in the size of its sets."""

from typing import NamedTuple

import numpy as np

from stream_cp.maths.arrays import Floats
from stream_cp.maths.scores import Score

_LEVELS = np.array([0.02, 0.05, 0.1])


class Fidelity(NamedTuple):
    r2: float
    growth: float
    """By what share the student's sets are larger than the teacher's, at the level where that is most."""

    @property
    def shortfall(self) -> float:
        """Both in one figure, which is at most 1 for a faithful student."""
        return max((1 - self.r2) / 0.04, self.growth / 0.03)


def r_squared(exact: Floats, estimated: Floats) -> float:
    """The paper's R²: of each class's p-values, averaged over the classes whose p-value varies."""
    error, spread = np.square(estimated - exact).mean(axis=0), exact.var(axis=0)
    varies = spread > 1e-9
    return float((1 - error[varies] / spread[varies]).mean()) if varies.any() else float(error.max() < 1e-9)


class Judge:
    """Compares students with the teacher on rows that need no labels.

    Each class counts as the truth in proportion to `chances`, which gives what a seal would on average.
    """

    def __init__(self, teacher: Floats, chances: Floats) -> None:
        self._chances = chances.ravel() / chances.sum()
        self._p = self._p_values(teacher)

    def __call__(self, student: Floats) -> Fidelity:
        p = self._p_values(student)
        return Fidelity(r_squared(self._p, p), float((_sizes(p) / _sizes(self._p)).max() - 1))

    def _p_values(self, probabilities: Floats) -> Floats:
        scores = Score().of_classes(probabilities).ravel()
        order = np.argsort(-scores, kind="stable")
        p = np.empty_like(scores)
        p[order] = np.cumsum(self._chances[order])
        return p.reshape(probabilities.shape)


def _sizes(p: Floats) -> Floats:
    return np.array([max((p > level).sum(), 1) for level in _LEVELS])
