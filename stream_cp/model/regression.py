"""A calibrated student for regression."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stream_cp.maths.arrays import Floats, Ints
from stream_cp.maths.intervals import COLUMNS, Knots
from stream_cp.maths.scores import SCORE_LIMIT
from stream_cp.model.model import Model, Scored
from stream_cp.model.schema import Labelled, Rows
from stream_cp.model.target import Target, as_numbers


@dataclass(frozen=True, eq=False, kw_only=True)
class RegressionModel(Model):
    """Its student gives knots. Its classes are the two sides of the threshold, if the policy has one."""

    target: Target

    def __call__(self, rows: Rows, ids: Sequence[str], threshold: float | None = None) -> Scored:
        knots = self.student.predict(rows)
        top: Ints
        if threshold is None:
            top, scores = np.zeros(len(knots), np.intp), np.tile([0.0, SCORE_LIMIT], (len(knots), 1))
        else:
            top, scores = self.target.sides(Knots(knots), threshold)
        return Scored(top, scores, self._p_values(scores, rows), knots)

    def label_scores(self, data: Labelled, rng: np.random.Generator) -> Floats:
        return self.target.scores(Knots(self.student.predict(data.rows)), as_numbers(data.labels))

    def after(self, data: Labelled) -> Self:
        return replace(self, target=self.target.after(as_numbers(data.labels)))

    @property
    def outputs(self) -> int:
        return COLUMNS
