"""The shift detector, which needs no labels: it finds features and scores that leave their usual range.

Each feature is reduced to a few indicators, such as "above its first median". A block of events is compared with the
blocks before it by the share of its events that meet each indicator. The comparison allows for chance, and for how
much the earlier blocks differed from one another, so a feature that always moves raises no alarm. After each alarm
the detector waits four times as long before it compares again, so constant drift does not flood anyone with alerts.
"""

from collections import Counter
from functools import lru_cache
from typing import ClassVar, Self

import numpy as np
from msgspec import Struct

from stream_cp.adapt.detectors import Baseline, Finding
from stream_cp.maths.arrays import Bools, Floats
from stream_cp.maths.conformal import P_UNITS
from stream_cp.model.observations import Observations
from stream_cp.model.schema import Rows, Schema

_BLOCK = 256
"""Events in a block. Hoeffding's bound then lets through a change that moves about a fifth of them."""
_REFERENCE_BLOCKS = 3
"""The fewest blocks from which the spread between blocks is estimated."""
_SPREADS = 3
"""A share must move by this many of those spreads, beyond what chance allows."""
_BACK_OFF, _BACK_OFF_SECONDS = 4, 7 * 86_400.0
"""After an alarm the reference needs this many times the blocks, unless the alarm before is this long ago."""
_RUN_EVENTS = 1000
"""The events that a false alarm is charged to: about those that a reference needs."""
_FIRST_ROWS = 32
"""The events that the indicators are chosen from. They need only split the values roughly."""
_ROWS_A_BATCH, _VECTOR_ELEMENTS = 64, 32
"""To bound the cost, it samples at most this many events of a batch, and this many elements of a vector."""
_QUANTILES = (0.15, 0.5, 0.85)
"""A number's indicators are that it is above each of these, and that it is missing."""
_INDICATORS = len(_QUANTILES) + 1


class Shares(Struct):
    """Block by block, the share of events that meet each indicator. Each array is columns × indicators."""

    counts: np.ndarray
    sums: np.ndarray
    squares: np.ndarray
    last: np.ndarray | None = None
    """The block before. It joins the reference late, as a change may have begun in it, too late to show."""
    rows: int = 0
    blocks: int = 0

    @classmethod
    def start(cls, columns: int) -> Self:
        return cls(*np.zeros((3, columns, _INDICATORS)))

    def learn(self, indicators: Bools, reference_blocks: int, risk: float) -> Floats | None:
        """When a block ends, returns how far each column has moved: 0 for one that is within its range."""
        self.counts, self.rows = self.counts + indicators.sum(axis=0), self.rows + len(indicators)
        if self.rows < _BLOCK:
            return None
        shares = self.counts / self.rows
        moved = self._moved(shares, risk) if self.blocks >= reference_blocks else None
        if self.last is not None:
            self.sums, self.squares = self.sums + self.last, self.squares + self.last**2
            self.blocks += 1
        self.counts, self.rows, self.last = np.zeros_like(shares), 0, shares
        return moved

    def _moved(self, shares: Floats, risk: float) -> Floats:
        blocks = self.blocks
        mean = self.sums / blocks
        variance = (self.squares - blocks * mean**2) / (blocks - 1)
        spread = np.sqrt(np.maximum(variance - mean * (1 - mean) / _BLOCK, 0))
        # Hoeffding's bound, with the risk shared among all indicators and among all the blocks to come.
        chance = np.sqrt(np.log(2 * shares.size * blocks**2 / risk) * (1 + 1 / blocks) / (2 * _BLOCK))
        distance = np.abs(shares - mean)
        return np.asarray(np.where(distance > chance + _SPREADS * spread, distance, 0).max(axis=1))


@lru_cache(4)
def _watched(schema: Schema) -> tuple[list[int], list[str]]:
    """The numeric columns to watch; and their features' names, followed by those of the category features."""
    numeric = [
        (column, feature.name)
        for feature, span in schema.layout()
        if feature.kind != "category"
        for column in range(span.start, span.stop, -(-feature.width // _VECTOR_ELEMENTS))
    ]
    return [column for column, _ in numeric], [name for _, name in numeric] + schema.category_names


class ShiftDetector(Struct):
    kind: ClassVar[str] = "shift"
    features: Shares
    scores: Shares
    columns: np.ndarray
    """The numeric columns that are watched."""
    names: list[str]
    """The feature of each of those columns, and then each category feature."""
    first_numbers: np.ndarray
    first_categories: np.ndarray
    cuts: np.ndarray | None = None
    commonest: np.ndarray | None = None
    """A category's indicators are that it has each of its commonest values, and that it is missing."""
    model: str = ""
    reference_blocks: int = _REFERENCE_BLOCKS
    alarmed_at: float = 0.0
    moved: dict[str, float] = {}
    """The features that were out of range in the latest block, each with the share of events that moved."""

    @classmethod
    def start(cls, schema: Schema) -> Self:
        columns, names = _watched(schema)
        first = np.zeros((0, len(columns))), np.zeros((0, len(schema.category_names)), object)
        return cls(Shares.start(len(names)), Shares.start(1), np.array(columns, np.int64), names, *first)

    def watches(self, schema: Schema) -> bool:
        return _watched(schema) == (self.columns.tolist(), self.names)

    def update(self, batch: Observations, baseline: Baseline) -> Finding | None:
        if not self.names:
            return None
        picked = slice(None, None, len(batch) // _ROWS_A_BATCH + 1)
        rows = Rows(batch.numbers[picked][:, self.columns], batch.categories[picked])
        if self.cuts is None or self.commonest is None:
            self._choose_indicators(rows)
            return None
        if batch.source.model != self.model:
            self.model, self.scores = batch.source.model, Shares.start(1)
        # Half of the risk goes to the features, and half to the scores.
        risk = _RUN_EVENTS / baseline.labels_per_false_alarm(self.kind) / 2
        numbers, categories = rows.numbers[:, :, None], rows.categories[:, :, None]
        indicators = np.dstack([numbers > self.cuts, np.isnan(numbers)]), categories == self.commonest
        features = self.features.learn(np.concatenate(indicators, axis=1), self.reference_blocks, risk)
        credibility = batch.calibrated[picked].max(axis=1)[:, None, None] / P_UNITS
        fifths = np.arange(1, _INDICATORS + 1) / (_INDICATORS + 1)
        scores = self.scores.learn(credibility > fifths, self.reference_blocks, risk)

        moved = {"the model's credibility": float(scores[0])} if scores is not None and scores.any() else {}
        if features is not None:
            self.moved = {}
            for column in np.argsort(-features)[: np.count_nonzero(features)]:
                self.moved.setdefault(self.names[column], float(features[column]))
            moved |= {f'"{name}"': share for name, share in self.moved.items()}
        return self._alarm(moved, float(batch.times[-1])) if moved else None

    def _alarm(self, moved: dict[str, float], now: float) -> Finding:
        repeated = now < self.alarmed_at + _BACK_OFF_SECONDS
        self.reference_blocks = _BACK_OFF * (self.reference_blocks if repeated else _REFERENCE_BLOCKS)
        self.features, self.scores, self.alarmed_at = Shares.start(len(self.names)), Shares.start(1), now
        shown = ", ".join(f"{name} ({share:.0%})" for name, share in list(moved.items())[:6])
        more = f" and {len(moved) - 6} more" if len(moved) > 6 else ""
        return Finding(f"a share of recent events moved in {shown}{more}", "values like those before", 0)

    def _choose_indicators(self, rows: Rows) -> None:
        numbers = np.concatenate([self.first_numbers, rows.numbers])
        categories = np.concatenate([self.first_categories, rows.categories])
        if len(numbers) >= _FIRST_ROWS:
            ordered, present = np.sort(numbers, axis=0), (~np.isnan(numbers)).sum(axis=0)
            ranks = np.outer(_QUANTILES, present).astype(np.intp)
            self.cuts = np.take_along_axis(ordered, ranks, axis=0).T
            counters = (Counter[str | None](column) for column in categories.T)
            common = ([value for value, _ in counter.most_common(_INDICATORS - 1)] for counter in counters)
            padded = [(values + [None] * _INDICATORS)[:_INDICATORS] for values in common]
            self.commonest = np.array(padded, object).reshape(-1, _INDICATORS)
            numbers, categories = numbers[:0], categories[:0]
        self.first_numbers, self.first_categories = numbers, categories
