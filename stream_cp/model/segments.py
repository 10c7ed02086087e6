"""Segments: the values of a column within each of which coverage is promised, and the offsets that give it."""

import secrets
from collections import Counter
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import pairwise, repeat
from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from stream_cp.maths.arrays import Floats, Ints, Texts
from stream_cp.maths.conformal import round_up
from stream_cp.maths.segments import chance, fit_offsets, log_odds, ordered_cuts, shift
from stream_cp.maths.tracking import LEVELS, at_levels
from stream_cp.model.spelling import plain

MAX_COLUMNS, MAX_SEGMENTS = 8, 200
"""The second is over all columns together."""
FEW_NUMBERS = 12
"""A numeric column with more values than this is divided at its quartiles."""
MISSING_VALUE = "(missing)"
_MISSES = 5
"""A segment is calibrated if δ allows its rows so many misses. With fewer, its own cut is mostly chance."""
_FIT_ROWS = 50_000

Key = tuple[int, str]
"""A segment: the position of its column, and its value."""

_plain = lru_cache(4096)(plain)


def quartiles(numbers: np.ndarray) -> tuple[float, ...] | None:
    """Where to divide a numeric column. None if each of its values should be a segment."""
    present = numbers[~np.isnan(numbers)]
    if len(np.unique(present)) <= FEW_NUMBERS:
        return None
    cuts = np.unique(np.quantile(present, (0.25, 0.5, 0.75), method="lower"))
    below_most = present[present < present.max()]
    return tuple(np.unique(np.minimum(cuts, below_most.max())).tolist())


def range_names(cuts: Sequence[float]) -> list[str]:
    """One for each stretch between the cuts, and a last one for a missing number."""
    said = [np.format_float_positional(cut, trim="-") for cut in cuts]
    between = [f"over {low}, up to {high}" for low, high in pairwise(said)]
    return [f"up to {said[0]}", *between, f"over {said[-1]}", MISSING_VALUE]


def range_places(numbers: np.ndarray, cuts: Sequence[float]) -> Ints:
    """Each number's position in `range_names`. With so few cuts, comparing is several times faster than a search."""
    at_or_below = np.ascontiguousarray(numbers) <= np.array([*cuts, np.inf])[:, None]
    return np.asarray(len(cuts) + 1 - at_or_below.sum(axis=0, dtype=np.int8), np.intp)


def value_names(column: np.ndarray, cuts: Sequence[float] | None) -> Texts:
    """The segment of each value in a column of numbers or of categories."""
    if column.dtype == object:
        return np.array(
            [MISSING_VALUE if each is None else _plain(each) for each in column.tolist()], dtype=object
        )
    if cuts is not None:
        return np.asarray(_range_names(tuple(cuts))[range_places(column, cuts)])
    values, places = np.unique(column, return_inverse=True)
    names = [MISSING_VALUE if np.isnan(each) else _plain(repr(each + 0.0)) for each in values.tolist()]
    return np.asarray(np.array(names, dtype=object)[places])


@lru_cache(64)
def _range_names(cuts: tuple[float, ...]) -> Texts:
    return np.array(range_names(cuts), dtype=object)


def places_of(segments: Texts, places: Sequence[dict[str, int]], others: Sequence[int]) -> Ints:
    """Events × columns: the place that each column's table gives the event's value, or else that column's `others`."""
    columns = zip(segments.T.tolist(), places, others, strict=True)
    found = [np.fromiter(map(table.get, values, repeat(other)), np.intp) for values, table, other in columns]
    return np.column_stack(found)


def tables_of(keys: Sequence[Key], columns: int) -> list[dict[str, int]]:
    tables: list[dict[str, int]] = [{} for _ in range(columns)]
    for place, (column, value) in enumerate(keys):
        tables[column][value] = place
    return tables


def segment_rows_needed(delta: float) -> int:
    """The calibration rows from which a segment has offsets of its own."""
    return int(np.ceil(_MISSES / delta - 1e-9))


class SegmentOffsets(Struct, frozen=True, dict=True):
    """What turns the p-values of a calibration into those that hold within each segment."""

    origin: str
    """It is made in training, and repairs keep it, so the tracker knows which offsets continue which."""
    keys: list[Key]
    rows: list[int]
    """The calibration rows of each of those segments."""
    levels: np.ndarray
    delta: float
    offsets: np.ndarray
    """A row for each key, and then one for each column's other values. A column for each level."""
    class_corrections: np.ndarray
    """Under Mondrian these keep each class at its coverage, which the segments' offsets would otherwise move."""
    class_shifts: np.ndarray
    """For each class, the log-odds of δ less those of the class's own δ. They bring all classes to one scale."""

    @classmethod
    def fit(
        cls,
        segments: Texts,
        p: Floats,
        truth: Ints,
        deltas: Floats,
        delta: float,
        *,
        mondrian: bool,
        origin: str = "",
    ) -> Self:
        """From the true labels' p-values under the calibration. `deltas` has each class's δ."""
        segments, p, truth = segments[-_FIT_ROWS:], p[-_FIT_ROWS:], truth[-_FIT_ROWS:]
        levels, needed = np.union1d(LEVELS, [delta]), segment_rows_needed(delta)
        counts = Counter(
            (column, value) for column, values in enumerate(segments.T.tolist()) for value in values
        )
        keys = sorted(key for key, count in counts.most_common(MAX_SEGMENTS) if count >= needed)
        width, shifts = segments.shape[1], class_shifts(deltas, delta)
        places, columns = places_of(segments, tables_of(keys, width), [-1] * width), []
        for column, own in enumerate(places.T):
            groups = [np.flatnonzero(own == place) for place, key in enumerate(keys) if key[0] == column]
            others = np.flatnonzero(own < 0)
            columns.append([*groups, others if len(others) >= needed else others[:0]])
        classes = [np.flatnonzero(truth == index) for index in range(len(deltas))] if mondrian else []
        allowed = chance(log_odds(levels) - shifts[truth, None])
        by_column, by_class = fit_offsets(
            log_odds(p) + shifts[truth], allowed, levels, columns, classes, int(levels.searchsorted(delta))
        )
        offsets = np.vstack([*(each[:-1] for each in by_column), *(each[-1:] for each in by_column)])
        rows, by_class = [counts[key] for key in keys], by_class if mondrian else np.zeros(len(deltas))
        return cls(origin or secrets.token_hex(6), keys, rows, levels, delta, offsets, by_class, shifts)

    def or_else(self, earlier: Self) -> Self:
        """With the earlier offsets of each segment that these had too few rows for."""
        places = [at for at, key in enumerate(earlier.keys) if key not in self.keys]
        places = places[: MAX_SEGMENTS - len(self.keys)]
        own, others = np.split(self.offsets, [len(self.keys)])
        return replace(
            self,
            keys=[*self.keys, *(earlier.keys[at] for at in places)],
            rows=[*self.rows, *(earlier.rows[at] for at in places)],
            offsets=np.vstack([own, at_levels(earlier.offsets[places], earlier.levels, self.levels), others]),
        )

    @cached_property
    def _tables(self) -> list[dict[str, int]]:
        return tables_of(self.keys, len(self.offsets) - len(self.keys))

    def __call__(self, p: Floats, segments: Texts) -> Floats:
        """`p` is events × classes. Offsets that were made for other classes leave the classes alike."""
        cells, offsets = self._cells(segments)
        same = len(self.class_shifts) == p.shape[1]
        shifts, own = (self.class_shifts, self.class_corrections) if same else (0.0, 0.0)
        odds = shift(log_odds(p) + (shifts + own), cells, offsets, self.levels, self._anchor)
        return round_up(chance(odds - shifts))

    def cuts(self, levels: Floats, segments: Texts) -> tuple[Ints, Floats]:
        """Each event's cell, and cells × levels: the p-value that the offsets turn into each of these levels."""
        cells, offsets = self._cells(segments)
        own = log_odds(self.levels)
        moves = ordered_cuts(offsets, self.levels, self._anchor) - own
        return cells, chance(log_odds(levels) + at_levels(moves, own, log_odds(levels)))

    @property
    def _anchor(self) -> int:
        return int(self.levels.searchsorted(self.delta))

    def _cells(self, segments: Texts) -> tuple[Ints, Floats]:
        """A cell is a combination of segments. It returns each event's, and the sum of each one's offsets."""
        # A report may have asked for more columns, which follow the model's own.
        tables, others = self._tables, range(len(self.keys), len(self.offsets))
        places = places_of(segments[:, : len(tables)], tables, others)
        combined = places @ len(self.offsets) ** np.arange(places.shape[1])
        _, first, cells = np.unique(combined, return_index=True, return_inverse=True)
        return cells, self.offsets[places[first]].sum(axis=1)


def class_shifts(deltas: Floats, delta: float) -> Floats:
    return np.asarray(log_odds(np.array(delta)) - log_odds(deltas))
