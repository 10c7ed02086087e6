"""Looks for segments that are covered less than is promised, although nobody has named their column.

Among hundreds of segments, some always look weak by chance. So the search picks a few on some rows, and each is then
tested on other rows, with a correction for how many were picked. A segment is weak only if it is clearly under the
promise and also clearly under the other events. A calibration that is a little low everywhere therefore names none.
"""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct, field
from scipy.special import bdtrc, gammaln, logsumexp

from stream_cp.maths.arrays import Bools, Floats, Ints
from stream_cp.model.observations import Outcomes
from stream_cp.model.schema import Rows, Schema
from stream_cp.model.segments import quartiles, range_names, range_places, value_names

RISK = 0.05
"""The share of runs, on data with no weak segment, that may name one."""
_MARGIN = 0.01
"""A segment that is under the promise by less than this is not worth naming."""
_PICKED = 5
_VALUES = 24
"""The commonest values of a category that are searched."""
_COLUMNS = 64
"""In a stream, only so many features are searched, to bound the cost."""
_FIRST_ROWS, _FIRST_LOOK, _LONGEST_LOOK = 250, 1000, 32_000
"""In a stream: the outcomes that each feature is divided by, those of the first look, and the most of any look."""


class WeakSegment(Struct, frozen=True):
    columns: tuple[str, ...]
    description: str
    rows: int
    coverage: float
    remedy: str


class Division(Struct):
    """One feature's segments: its quartiles, or its values."""

    name: str
    is_category: bool
    column: int
    cuts: tuple[float, ...] | None
    values: list[str]

    def places(self, rows: Rows) -> Ints:
        """Each row's position in `values`, or else `_VALUES`. A new value is added while there is room."""
        column = (rows.categories if self.is_category else rows.numbers)[:, self.column]
        if self.cuts is not None:
            return range_places(column, self.cuts)
        names = value_names(column, None).tolist()
        if len(self.values) < _VALUES:
            new = [
                name for name, count in Counter(names).most_common() if count > 1 and name not in self.values
            ]
            self.values += new[: _VALUES - len(self.values)]
        known = {name: place for place, name in enumerate(self.values)}
        return np.fromiter(map(known.get, names, repeat(_VALUES)), np.intp, len(names))

    def describe(self, place: int) -> str:
        value = self.values[place][:80]
        return f'"{self.name}" is ' + (f'"{value}"' if self.is_category and value[:1] != "(" else value)


def divisions(schema: Schema, rows: Rows) -> Iterator[Division]:
    """Those of the numbers and categories that are not segments already."""
    for feature, span in schema.layout():
        if feature.kind in ("number", "category") and feature.name not in schema.segment_names:
            cuts = quartiles(rows.numbers[:, span.start]) if feature.kind == "number" else None
            yield Division(
                feature.name, feature.kind == "category", span.start, cuts, range_names(cuts) if cuts else []
            )


class _Counts(NamedTuple):
    """Of some segments, or of all events. `allowed` is the sum of the rows' δ."""

    rows: Floats
    misses: Floats
    allowed: Floats

    def excess(self) -> Floats:
        """The standard errors by which the misses are too many."""
        allowed = self.allowed + _MARGIN * self.rows
        return np.asarray((self.misses - allowed) / np.sqrt(allowed + 1))


def _count(places: Iterable[Ints], missed: Bools, deltas: Floats) -> Floats:
    """From each feature's places, the three counts of each segment: 3 × features × values."""
    size, misses, same_delta = _VALUES + 1, np.flatnonzero(missed), len(deltas) and not np.ptp(deltas)
    counts = []
    for column in places:
        rows = np.bincount(column, minlength=size)
        allowed = rows * deltas[0] if same_delta else np.bincount(column, deltas, size)
        counts.append([rows, np.bincount(column[misses], minlength=size), allowed])
    return np.array(counts, float).swapaxes(0, 1)


def _most_suspect(counts: Floats, how_many: int) -> list[tuple[float, int, int]]:
    """The excess, the feature and the value of the segments that have clearly too many misses, worst first."""
    excess = _Counts(*counts).excess()[:, :_VALUES]
    order = np.argsort(-excess, axis=None)[:how_many]
    return [(excess.flat[at], *divmod(int(at), _VALUES)) for at in order if excess.flat[at] > 1]


def _p_value(own: Sequence[float], every: Sequence[float]) -> float:
    """The larger of two: that of the misses against the promise, and that of Fisher's test against the other events."""
    (rows, misses, allowed), (all_rows, all_misses, _) = own, every
    if not misses:
        return 1.0
    against_promise = bdtrc(int(misses) - 1, int(rows), min(allowed / rows + _MARGIN, 1))
    more = np.arange(misses, min(rows, all_misses) + 1)
    ways = (
        _log_ways(all_misses, more)
        + _log_ways(all_rows - all_misses, rows - more)
        - _log_ways(all_rows, rows)
    )
    return float(max(against_promise, np.exp(logsumexp(ways))))


def _log_ways(among: float, chosen: float | Floats) -> Floats:
    return np.asarray(gammaln(among + 1) - gammaln(chosen + 1) - gammaln(among - chosen + 1))


def _named(parts: Sequence[tuple[Division, int]], rows: float, misses: float) -> WeakSegment:
    columns = tuple(division.name for division, _ in parts)
    flags = " ".join(f"--segment {shlex.quote(name)}" for name in columns)
    remedy = f"Train with {flags}."
    if len(columns) > 1:
        remedy += (
            " That covers each column by itself; to cover this very combination, give it a column of its own."
        )
    description = " and ".join(division.describe(place) for division, place in parts)
    return WeakSegment(columns, description, int(rows), 1 - misses / rows, remedy)


def search(
    schema: Schema, rows: Rows, missed: Bools, deltas: Floats, rng: np.random.Generator
) -> list[WeakSegment]:
    """In a whole table: values of one feature, and of two together. Their figures are over all the rows."""
    if not (features := list(divisions(schema, rows))):
        return []
    places, searched = np.column_stack([each.places(rows) for each in features]), rng.random(len(rows)) < 0.5

    def counts(which: Bools) -> Floats:
        return _count(places[which].T, missed[which], deltas[which])

    def totals(which: Bools) -> list[float]:
        return [float(which.sum()), float(missed[which].sum()), float(deltas[which].sum())]

    singles = _most_suspect(counts(searched), _PICKED)
    pairs = {
        tuple(sorted([(feature, value), (other, second)]))
        for excess, feature, value in singles
        for better, other, second in _most_suspect(counts(searched & (places[:, feature] == value)), 1)
        if better > excess + 1
    }
    picked = [((feature, value),) for _, feature, value in singles] + sorted(pairs)
    found = []
    for parts in picked:
        own = np.logical_and.reduce([places[:, feature] == value for feature, value in parts])
        if _p_value(totals(own & ~searched), totals(~searched)) <= RISK / len(picked):
            found.append(_named([(features[feature], value) for feature, value in parts], *totals(own)[:2]))
    return sorted(found, key=lambda segment: segment.coverage)


class WeakSegmentSearch(Struct):
    """The same in a stream, for values of one feature. Each look tests what the one before it picked.

    Look k may spend 1 / (k × (k + 1)) of the risk, so all the looks that a stream will ever have stay within it.
    """

    schema: Schema | None = None
    first: list[Rows] = []
    features: list[Division] = []
    counts: np.ndarray | None = None
    picked: list[tuple[int, int]] = []
    looks: int = 0
    tests: int = 0
    found: list[WeakSegment] = []
    """Those that the latest look confirmed."""
    named: list[str] = field(default_factory=list)

    def of(self, schema: Schema) -> Self:
        """This search, or a new one if the features have changed."""
        return self if schema == self.schema else type(self)(schema, tests=self.tests)

    def learn(self, outcomes: Outcomes) -> list[WeakSegment]:
        """Returns the segments that these outcomes confirm for the first time."""
        assert self.schema is not None
        rows = Rows(outcomes.numbers, outcomes.categories)
        if self.counts is None:
            self.first.append(rows[:_FIRST_ROWS])
            if len(first := Rows.concatenate(self.first)) >= _FIRST_ROWS:
                self.first, self.features = [], list(divisions(self.schema, first))[:_COLUMNS]
                self.counts = np.zeros((3, len(self.features), _VALUES + 1))
            return []
        if not self.features:
            return []
        places = (each.places(rows) for each in self.features)
        self.counts = self.counts + _count(places, ~outcomes.covered, outcomes.deltas)
        # Every second look is twice as long, so that a smaller gap shows in time.
        needed = min(_FIRST_LOOK * 2 ** (self.looks // 2), _LONGEST_LOOK)
        return self._look(self.counts) if self.counts[0, 0].sum() >= needed else []

    def _look(self, counts: Floats) -> list[WeakSegment]:
        self.tests += bool(self.picked)
        every, risk = (
            counts[:, 0].sum(axis=1).tolist(),
            RISK / max(self.tests * (self.tests + 1) * len(self.picked), 1),
        )
        self.found = [
            _named([(self.features[feature], value)], *counts[:2, feature, value].tolist())
            for feature, value in self.picked
            if _p_value(counts[:, feature, value].tolist(), every) <= risk
        ]
        new = [segment for segment in self.found if segment.description not in self.named]
        self.named += [segment.description for segment in new]
        self.picked = [(feature, value) for _, feature, value in _most_suspect(counts, _PICKED)]
        self.counts, self.looks = np.zeros_like(counts), min(self.looks + 1, 20)
        return new
