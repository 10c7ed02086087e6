"""The calibration: a monotone table from score to p-value, which makes any student valid.

It is made from the student's own scores on labelled rows that nothing was fitted or chosen on.
"""

import secrets
from dataclasses import dataclass
from typing import Self

import msgspec
import numpy as np

from stream_cp.maths.arrays import Floats, Ints
from stream_cp.maths.conformal import round_up
from stream_cp.maths.scores import SCORE_LIMIT, Score

MAX_KNOTS = 2048


class Table(msgspec.Struct, frozen=True):
    """`p[i]` is the p-value of a score above `i` of the knots, from `rows` calibration rows."""

    knots: list[float]
    p: list[float]
    rows: int

    @classmethod
    def of_scores(cls, scores: Floats, slack: float) -> Self:
        ordered, q = np.sort(scores), len(scores)
        kept = ordered
        if q > MAX_KNOTS:
            # Half the knots are spread evenly and half crowd the tail, where small levels are read.
            depths = np.concatenate([np.linspace(1, q, MAX_KNOTS // 2), np.geomspace(1, q, MAX_KNOTS // 2)])
            kept = ordered[q - depths.round().astype(int)]
        knots = np.unique(kept)
        above = q - np.searchsorted(ordered, knots, side="right")
        return cls((knots + slack).tolist(), [1.0, *round_up((1 + above) / (q + 1)).tolist()], q)


def student_id(calibration: str) -> str:
    """The start of a calibration's id, which is shared by all the calibrations that read the same scale of scores."""
    return calibration.partition("-")[0]


@dataclass(frozen=True, eq=False)
class Calibration:
    """One table for all classes or, under Mondrian, one for each. Tracked thresholds belong to one `id`."""

    id: str
    knots: tuple[Floats, ...]
    p: tuple[Floats, ...]
    rows: tuple[int, ...]

    @classmethod
    def fit(cls, scores: Floats, truth: Ints, classes: int, *, mondrian: bool, slack: float) -> Self:
        """From the true classes' scores. `slack` is how far float rounding can move one row's score."""
        # Without the slack, a score that ties with many calibration rows could land just past them all.
        groups = [scores[truth == index] for index in range(classes)] if mondrian else [scores]
        return cls._of_tables(secrets.token_hex(6), [Table.of_scores(group, slack) for group in groups])

    def with_tables(self, tables: list[Table]) -> Self:
        """A new calibration for the same student."""
        return self._of_tables(f"{student_id(self.id)}-{secrets.token_hex(4)}", tables)

    @classmethod
    def identity(cls, rows: int) -> Self:
        """Hands back, through the LAC score, the outputs of a student that predicts p-values itself."""
        p = np.linspace(1, 0, 2001)[:-1]
        knots = Score("lac").of_classes(p[None, 1:])[0] - 1e-9
        return cls(secrets.token_hex(6), (knots,), (round_up(p),), (rows,))

    @classmethod
    def load(cls, data: bytes) -> Self:
        calibration = cls._of_tables(*msgspec.json.decode(data, type=tuple[str, list[Table]]))
        for knots, p in zip(calibration.knots, calibration.p, strict=True):
            if len(p) != len(knots) + 1 or (np.diff(knots) < 0).any() or (np.diff(p) > 0).any():
                raise ValueError("its calibration is not a monotone table")
        return calibration

    def dump(self) -> bytes:
        tables = zip(self.knots, self.p, self.rows, strict=True)
        return msgspec.json.encode((self.id, [Table(k.tolist(), p.tolist(), rows) for k, p, rows in tables]))

    @classmethod
    def _of_tables(cls, id: str, tables: list[Table]) -> Self:
        knots, p = tuple(np.array(t.knots) for t in tables), tuple(np.array(t.p) for t in tables)
        return cls(id, knots, p, tuple(table.rows for table in tables))

    @property
    def mondrian(self) -> bool:
        return len(self.knots) > 1

    def p_values(self, scores: Floats) -> Floats:
        if not self.mondrian:
            return self.p[0][self.knots[0].searchsorted(scores)]
        columns = zip(self.knots, self.p, scores.T, strict=True)
        return np.column_stack([p[knots.searchsorted(column)] for knots, p, column in columns])

    def of_truth(self, scores: Floats, truth: Ints) -> Floats:
        """The p-values of the true classes' scores."""
        p, groups = np.empty(len(scores)), truth * self.mondrian
        for group in np.unique(groups).tolist():
            p[groups == group] = self.p[group][self.knots[group].searchsorted(scores[groups == group])]
        return p

    def extended_thresholds(self, levels: Floats) -> Floats:
        """As `thresholds`, but a level that the rows are too few for is extrapolated from the largest score."""
        largest = np.array([[knots[-1], p[-1]] for knots, p in zip(self.knots, self.p, strict=True)])
        guess = largest[:, :1] + np.maximum(np.log(largest[:, 1:] / levels), 0)
        return np.asarray(np.minimum(self.thresholds(levels), guess))

    def thresholds(self, levels: Floats) -> Floats:
        """For each table and level, the largest score whose p-value is above the level."""
        return np.array(
            [
                np.append(knots, SCORE_LIMIT)[np.searchsorted(-p, -levels) - 1]
                for knots, p in zip(self.knots, self.p, strict=True)
            ]
        )
