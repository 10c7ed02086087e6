"""The shift detector, which needs no labels: it finds features and scores that leave their usual range.

Each feature is reduced to a few indicators, such as "above its first median". A block of events is compared with the
blocks before it by the share of its events that meet each indicator. The comparison allows for chance, and for how
much the earlier blocks differed from one another, so a feature that always moves raises no alarm. After each alarm
the detector waits four times as long before it compares again, so constant drift does not flood anyone with alerts.

A text is watched as a category is, which shows when it goes missing, and also word by word.
"""

from collections import Counter
from functools import lru_cache
from typing import ClassVar, Self

import numpy as np
from msgspec import Struct

from stream_cp.adapt.detectors import Baseline, Finding
from stream_cp.adapt.word_shift import WordShares, described
from stream_cp.maths.arrays import Bools, Floats
from stream_cp.maths.conformal import P_UNITS
from stream_cp.model.observations import Observations
from stream_cp.model.schema import Feature, Rows, Schema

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
_VECTOR_ELEMENTS = 32
"""To bound the cost, at most this many elements of a vector are watched."""
_QUANTILES = (0.15, 0.5, 0.85)
"""A number's indicators are that it is above each of these, and that it is missing."""
_INDICATORS = len(_QUANTILES) + 1
_FIFTHS = np.arange(1, _INDICATORS + 1)[:, None, None] / (_INDICATORS + 1)
"""The indicators of credibility are that it is above each of these."""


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
        """Takes indicators × events × columns, for at most a block of events, so that 16 bits hold their sums.

        When a block ends, returns how far each indicator's share has risen or fallen: 0 if within its range.
        """
        self.counts = self.counts + indicators.sum(axis=1, dtype=np.int16).T
        self.rows += indicators.shape[1]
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
        return np.asarray(np.where(np.abs(shares - mean) > chance + _SPREADS * spread, shares - mean, 0))


def _stride(feature: Feature) -> int:
    return feature.width if feature.kind == "time" else -(-feature.width // _VECTOR_ELEMENTS)


@lru_cache(4)
def _watched(schema: Schema) -> tuple[list[int], list[str]]:
    """The numeric columns to watch; and their features' names, followed by those of the category features."""
    numeric = [
        (column, feature.name)
        for feature, span in schema.layout()
        if not feature.is_string
        for column in range(span.start, span.stop, _stride(feature))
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
    """The features that were out of range at the latest alarm, each with the share of events that moved."""
    missing: tuple[str, ...] = ()
    """Those among them that went missing."""
    times: tuple[str, ...] = ()
    """The time features. These always move, so they are watched only for going missing."""
    texts: list[WordShares] = []

    @classmethod
    def start(cls, schema: Schema) -> Self:
        columns, names = _watched(schema)
        first = np.zeros((0, len(columns))), np.zeros((0, len(schema.category_names)), object)
        times = tuple(feature.name for feature in schema.features if feature.kind == "time")
        shares = Shares.start(len(names)), Shares.start(1)
        texts = [WordShares(column) for column in schema.text_columns]
        return cls(*shares, np.array(columns, np.int64), names, *first, times=times, texts=texts)

    def watches(self, schema: Schema) -> bool:
        same_texts = schema.text_columns == tuple(each.column for each in self.texts)
        return same_texts and _watched(schema) == (self.columns.tolist(), self.names)

    def update(self, batch: Observations, baseline: Baseline) -> Finding | None:
        """A large batch is cut at the ends of blocks, so a burst is judged as the same events would be one by one."""
        start, findings = 0, []
        while self.names and start < len(batch):
            size = _FIRST_ROWS if self.cuts is None else _BLOCK - self.features.rows
            findings.append(self._update(batch[start : start + size], baseline))
            start += size
        return next(filter(None, reversed(findings)), None)

    def _update(self, batch: Observations, baseline: Baseline) -> Finding | None:
        rows = Rows(batch.numbers.take(self.columns, axis=1), batch.categories)
        if self.cuts is None or self.commonest is None:
            self._choose_indicators(rows)
            return None
        if batch.source.model != self.model:
            self.model, self.scores = batch.source.model, Shares.start(1)
        # The features, the scores and each text's words get equal shares of the risk.
        risk = _RUN_EVENTS / baseline.labels_per_false_alarm(self.kind) / (2 + len(self.texts))
        of_numbers = np.stack([*(rows.numbers > cut for cut in self.cuts.T.copy()), np.isnan(rows.numbers)])
        indicators = np.concatenate([of_numbers, rows.categories == self.commonest.T[:, None]], axis=2)
        features = self.features.learn(indicators, self.reference_blocks, risk)
        credibility = batch.calibrated.max(axis=1)[:, None] / P_UNITS
        scores = self.scores.learn(credibility > _FIFTHS, self.reference_blocks, risk)
        features = np.zeros((len(self.names), _INDICATORS)) if features is None else features
        credibility_moved = 0.0 if scores is None else float(np.abs(scores).max())
        words = self._moved_words(rows, risk)
        if not features.any() and not credibility_moved and not words:
            return None
        self._name_features(features)
        words = {name: moved for name, moved in words.items() if name not in self.missing}
        for name, moved in words.items():
            self.moved[name] = max(abs(now - before) for before, now in moved.values())
        return self._alarm(credibility_moved, words, float(batch.times[-1]))

    def _moved_words(self, rows: Rows, risk: float) -> dict[str, dict[str, tuple[float, float]]]:
        """For each text feature, if a block has just ended."""
        found = {}
        for text in self.texts:
            text.add(rows.categories[:, text.column].tolist())
            if not self.features.rows and (moved := text.end_block(_BLOCK, self.reference_blocks, risk)):
                found[self.names[len(self.columns) + text.column]] = moved
        return found

    def _name_features(self, changes: Floats) -> None:
        distances, self.moved = np.abs(changes).max(axis=1), {}
        for column in np.argsort(-distances)[: np.count_nonzero(distances)]:
            self.moved.setdefault(self.names[column], float(distances[column]))
        # A value that is missing meets none of the other indicators, so their shares fall as well.
        self.missing = tuple(
            dict.fromkeys(self.names[column] for column in np.flatnonzero(changes[:, -1] > 0))
        )

    def _alarm(
        self, credibility_moved: float, words: dict[str, dict[str, tuple[float, float]]], now: float
    ) -> Finding:
        repeated = now < self.alarmed_at + _BACK_OFF_SECONDS
        self.reference_blocks = _BACK_OFF * (self.reference_blocks if repeated else _REFERENCE_BLOCKS)
        self.features, self.scores, self.alarmed_at = Shares.start(len(self.names)), Shares.start(1), now
        self.texts = [WordShares(each.column) for each in self.texts]
        missing = {f'"{name}"': self.moved[name] for name in self.missing}
        moved = {f'"{name}"': share for name, share in self.moved.items() if name not in self.missing}
        if credibility_moved and not missing:
            moved = {"the model's credibility": credibility_moved} | moved
        said = [
            f"{verb} {_listed(shares)}"
            for verb, shares in (("were missing", missing), ("moved in", moved))
            if shares
        ]
        named = "".join(
            f'; the words that changed in "{name}" are {described(each)}' for name, each in words.items()
        )
        return Finding(
            f"a share of recent events {', and '.join(said)}{named}", "values like those before", 0
        )

    def _choose_indicators(self, rows: Rows) -> None:
        numbers = np.concatenate([self.first_numbers, rows.numbers])
        categories = np.concatenate([self.first_categories, rows.categories])
        if len(numbers) >= _FIRST_ROWS:
            ordered, present = np.sort(numbers, axis=0), (~np.isnan(numbers)).sum(axis=0)
            ranks = np.outer(_QUANTILES, present).astype(np.intp)
            self.cuts = np.take_along_axis(ordered, ranks, axis=0).T
            self.cuts[np.isin(self.names[: len(self.columns)], self.times)] = np.inf
            counters = (Counter[str | None](column) for column in categories.T)
            common = ([value for value, _ in counter.most_common(_INDICATORS - 1)] for counter in counters)
            padded = [(values + [None] * _INDICATORS)[:_INDICATORS] for values in common]
            self.commonest = np.array(padded, object).reshape(-1, _INDICATORS)
            numbers, categories = numbers[:0], categories[:0]
        self.first_numbers, self.first_categories = numbers, categories


def _listed(shares: dict[str, float]) -> str:
    shown = ", ".join(f"{name} ({share:.0%})" for name, share in list(shares.items())[:6])
    return f"{shown} and {len(shares) - 6} more" if len(shares) > 6 else shown
