"""Nonconformity scores: how strange each class would be, given the class probabilities.

A p-value depends only on the order of scores, so each score is put through a monotone map onto a log-odds
scale. There one tracking step, and one tolerance for float rounding, suit them all.
"""

from typing import Literal

import msgspec
import numpy as np

from stream_cp.maths.arrays import Floats, Ints

ScoreName = Literal["ratio", "lac", "margin", "aps", "aps-randomised", "raps", "top-k"]

SCORE_LIMIT = 64.0
"""Every score lies strictly within plus or minus this."""
_EPSILON = 1e-12


class Score(msgspec.Struct, frozen=True):
    """A score by name. RAPS adds `penalty` for each rank past the first `free_ranks`."""

    name: ScoreName = "ratio"
    penalty: float = 0.01
    free_ranks: int = 2

    @property
    def randomised(self) -> bool:
        """Whether scoring a new event takes a uniform draw."""
        return self.name in ("aps-randomised", "raps")

    def of_classes(self, probabilities: Floats, uniform: Floats | None = None) -> Floats:
        """The score of every class in every row. Without `uniform`, APS and RAPS are conservative."""
        o = np.asarray(probabilities, dtype=np.float64)
        if self.name == "ratio":
            return np.log((_best_other(o) + _EPSILON) / (o + _EPSILON))
        if self.name == "lac":
            return -_logit(o)
        if self.name == "margin":
            return _logit((1 + _best_other(o) - o) / 2)
        rank, mass_above = _ranks(o)
        if self.name == "top-k":
            return np.log(rank)
        mass = mass_above if uniform is None else mass_above + (1 - uniform[:, None]) * o
        if self.name != "raps":
            return _logit(mass)
        mass = mass + self.penalty * np.maximum(rank - self.free_ranks, 0)
        beyond: Floats = np.log1p(np.maximum(mass - 1, 0) / self.penalty)
        return _logit(mass) + beyond

    def of_truth(self, probabilities: Floats, truth: Ints, uniform: Floats) -> Floats:
        """Calibration scores, always randomised. A class of -1, unknown to the model, scores worst."""
        scores = self.of_classes(probabilities, uniform)[np.arange(len(truth)), truth]
        return np.where(truth < 0, SCORE_LIMIT, scores)


def _logit(x: Floats) -> Floats:
    inside = np.clip(x, 0, 1)
    return np.log((inside + _EPSILON) / (1 - inside + _EPSILON))


def _best_other(o: Floats) -> Floats:
    """For each class, the largest probability among the others."""
    rows, top = np.arange(len(o)), o.argmax(axis=1)
    others = o.copy()
    others[rows, top] = 0
    runner_up = others[rows, others.argmax(axis=1)]
    others[:] = o[rows, top][:, None]
    others[rows, top] = runner_up
    return others


def _ranks(o: Floats) -> tuple[Floats, Floats]:
    """Each class's rank from 1, and the probability ranked above it. Tied classes share both."""
    order = np.argsort(-o, axis=1)
    ordered = np.take_along_axis(o, order, axis=1)
    starts_tie = np.diff(ordered, axis=1, prepend=np.inf) < 0
    first = np.maximum.accumulate(np.where(starts_tie, np.arange(o.shape[1]), 0), axis=1)
    before = np.zeros_like(o)
    np.cumsum(ordered[:, :-1], axis=1, out=before[:, 1:])
    rank, mass = np.empty_like(o), np.empty_like(o)
    np.put_along_axis(rank, order, first + 1, axis=1)
    np.put_along_axis(mass, order, np.take_along_axis(before, first, axis=1), axis=1)
    return rank, mass
