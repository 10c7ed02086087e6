"""Coverage and set size within each segment."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from msgspec import Struct, field

from stream_cp.adapt.segment_index import SegmentIndex
from stream_cp.maths.arrays import Texts
from stream_cp.maths.conformal import wilson_interval
from stream_cp.model.observations import Outcomes
from stream_cp.model.schema import SegmentColumn


class SegmentRow(Struct, frozen=True):
    column: str
    value: str
    rows: int
    coverage: float
    coverage_interval: tuple[float, float]
    raw_coverage: float
    set_size: float
    promised: float
    """1 − δ. With a δ for each class, it is the mean over the segment's events."""

    @classmethod
    def of(cls, column: str, value: str, sums: Sequence[float]) -> Self:
        """From the number of outcomes, and the sums of their `covered`, `raw_covered`, `size` and δ."""
        rows, covered, raw_covered, size, delta = sums
        interval = wilson_interval(covered / rows, rows)
        rest = raw_covered / rows, size / rows, round(1 - delta / rows, 9)
        return cls(column, value, int(rows), covered / rows, interval, *rest)


def segment_rows(columns: Sequence[str], segments: Texts, *measures: np.ndarray) -> list[SegmentRow]:
    """For a whole table, by column and value. `measures` are each row's `covered`, `raw_covered`, `size` and δ."""
    found = []
    for column, values in zip(columns, segments.T, strict=True):
        names, places = np.unique(values.astype(str), return_inverse=True)
        sums = np.column_stack([np.bincount(places, each) for each in (None, *measures)])
        found += [
            SegmentRow.of(column, name, own) for name, own in zip(names.tolist(), sums.tolist(), strict=True)
        ]
    return found


class SegmentStatistics(Struct):
    """Each segment's sums are kept in two halves, so its figures are of between half a window and a whole one."""

    segments: tuple[SegmentColumn, ...] = ()
    index: SegmentIndex = field(default_factory=SegmentIndex)
    newer: np.ndarray = field(default_factory=lambda: np.zeros((0, 5)))
    older: np.ndarray = field(default_factory=lambda: np.zeros((0, 5)))

    def add(self, outcomes: Outcomes, window: int) -> None:
        assert outcomes.segments is not None
        members = self.index.members(outcomes.segments)
        values = np.column_stack(
            [np.ones(len(outcomes)), outcomes.covered, outcomes.raw_covered, outcomes.size, outcomes.deltas]
        )
        self.newer, self.older = self.index.grown(self.newer), self.index.grown(self.older)
        full = self.newer[:, 0] >= window / 2
        self.older[full], self.newer[full] = self.newer[full], 0
        self.newer += self.index.sums(members, values)

    def rows(self) -> list[SegmentRow]:
        pairs = sorted(zip(self.index.keys, (self.newer + self.older).tolist(), strict=True))
        return [
            SegmentRow.of(self.segments[column].feature.name, value, sums)
            for (column, value), sums in pairs
            if sums[0]
        ]
