"""The early warning, which needs no labels: features and scores that leave the range they have kept to.

Each is reduced to a few shares, such as the share of values above its first median. A block of events is
compared with the blocks before it, allowing both for chance and for how much those blocks differed, so a
feature that always moves is not news. After a warning it learns the new range, for longer each time, so a
stream that never rests is soon left in peace.
"""

from collections import Counter
from typing import Self

import numpy as np
from msgspec import Struct

from stream_cp.maths.arrays import Bools, Floats
from stream_cp.messages.internal import Observations
from stream_cp.model.schema import Rows, Schema
from stream_cp.services.monitor.detectors import Finding

_BLOCK, _REFERENCE_BLOCKS = 256, 3
_FIRST_ROWS = 32
_ROWS_A_CALL = 64
_VECTOR_ELEMENTS = 32
_MARKS = 4
_WEEK = 7 * 86_400.0
"""A warning that comes this long after the last is treated as the first."""


class Shares(Struct):
    """Block by block, the share of rows that bear each mark."""

    counts: np.ndarray
    sums: np.ndarray
    squares: np.ndarray
    last: np.ndarray | None = None
    """The block before, which joins the reference late: a change may have begun in it, too late to show."""
    rows: int = 0
    blocks: int = 0

    @classmethod
    def start(cls, columns: int) -> Self:
        return cls(*np.zeros((3, columns, _MARKS)))

    def learn(self, marks: Bools, patience: int, risk: float) -> Floats | None:
        """When a block ends, how far each column has moved: 0 for one that is within its range."""
        self.counts, self.rows = self.counts + marks.sum(axis=0), self.rows + len(marks)
        if self.rows < _BLOCK:
            return None
        shares, moved, blocks = self.counts / self.rows, None, self.blocks
        if blocks >= patience:
            mean = self.sums / blocks
            variance = (self.squares - blocks * mean**2) / (blocks - 1)
            unrest = np.sqrt(np.maximum(variance - mean * (1 - mean) / _BLOCK, 0))
            # Hoeffding's bound, with the risk shared among all marks and among all the blocks to come.
            chance = np.sqrt(np.log(2 * shares.size * blocks**2 / risk) * (1 + 1 / blocks) / (2 * _BLOCK))
            distance = np.abs(shares - mean)
            moved = np.where(distance > chance + 3 * unrest, distance, 0).max(axis=1)
        if self.last is not None:
            self.sums, self.squares, self.blocks = (
                self.sums + self.last,
                self.squares + self.last**2,
                blocks + 1,
            )
        self.counts, self.rows, self.last = np.zeros_like(shares), 0, shares
        return moved


class EarlyWarning(Struct):
    features: Shares
    scores: Shares
    columns: np.ndarray
    """The numeric columns that are watched."""
    names: list[str]
    first_numbers: np.ndarray
    first_categories: np.ndarray
    cuts: np.ndarray | None = None
    commonest: np.ndarray | None = None
    model: str = ""
    patience: int = _REFERENCE_BLOCKS
    """The blocks that a reference needs before anything is compared with it."""
    warned: float = 0.0
    moved: dict[str, float] = {}

    @classmethod
    def start(cls, schema: Schema) -> Self:
        watched = [
            (column, feature.name)
            for feature, span in schema.layout()
            if feature.kind != "category"
            for column in range(span.start, span.stop, -(-feature.width // _VECTOR_ELEMENTS))
        ]
        names = [name for _, name in watched] + schema.category_names
        columns = np.array([column for column, _ in watched], np.int64)
        first = np.zeros((0, len(columns))), np.zeros((0, len(schema.category_names)), object)
        return cls(Shares.start(len(names)), Shares.start(1), columns, names, *first)

    def observe(self, observations: Observations, risk: float) -> Finding | None:
        picked = slice(None, None, len(observations) // _ROWS_A_CALL + 1)
        rows = Rows(observations.numbers[picked][:, self.columns], observations.categories[picked])
        if self.cuts is None or self.commonest is None:
            self._choose_marks(rows)
            return None
        if observations.source.model != self.model:
            self.model, self.scores = observations.source.model, Shares.start(1)
        numbers, categories = rows.numbers[:, :, None], rows.categories[:, :, None]
        marks = np.dstack([numbers > self.cuts, np.isnan(numbers)]), categories == self.commonest
        features = self.features.learn(np.concatenate(marks, axis=1), self.patience, risk / 2)
        credibility = observations.sealed[picked].max(axis=1)[:, None, None]
        scores = self.scores.learn(credibility > np.array([2e5, 4e5, 6e5, 8e5]), self.patience, risk / 2)

        moved: dict[str, float] = {}
        if features is not None:
            self.moved = {}
            for column in np.argsort(-features)[: np.count_nonzero(features)]:
                self.moved.setdefault(self.names[column], float(features[column]))
            moved = {f'"{name}"': share for name, share in self.moved.items()}
        if scores is not None and scores.any():
            moved = {"the model's credibility": scores[0]} | moved
        if not moved:
            return None
        now = float(observations.times[-1])
        self.patience = 4 * (self.patience if now < self.warned + _WEEK else _REFERENCE_BLOCKS)
        self.features, self.scores, self.warned = Shares.start(len(self.names)), Shares.start(1), now
        shown = ", ".join(f"{name} ({share:.0%})" for name, share in list(moved.items())[:6])
        more = f" and {len(moved) - 6} more" if len(moved) > 6 else ""
        return Finding(f"a share of recent events moved in {shown}{more}", "values like those before", 0)

    def _choose_marks(self, rows: Rows) -> None:
        numbers = np.concatenate([self.first_numbers, rows.numbers])
        categories = np.concatenate([self.first_categories, rows.categories])
        if len(numbers) >= _FIRST_ROWS:
            ordered, present = np.sort(numbers, axis=0), (~np.isnan(numbers)).sum(axis=0)
            ranks = (present * np.array([[0.15], [0.5], [0.85]])).astype(np.intp)
            self.cuts = np.take_along_axis(ordered, ranks, axis=0).T
            counters = (Counter[str | None](column) for column in categories.T)
            common = ([value for value, _ in counter.most_common(_MARKS - 1)] for counter in counters)
            marks = [(values + [None] * _MARKS)[:_MARKS] for values in common]
            self.commonest = np.array(marks, object).reshape(-1, _MARKS)
            numbers, categories = numbers[:0], categories[:0]
        self.first_numbers, self.first_categories = numbers, categories
