"""Raw rows to the finite float32 matrix that a network reads.

Its columns are, in order:

1. each number, held within bounds, centred and scaled, with heavy tails compressed; a missing one is the centre;
2. a flag for each number that was sometimes missing in training;
3. a flag for each category that was common in training, so that a rare or unseen one sets no flag;
4. ramps, which rise from 0 to 1 over a stretch of one number, and let a small network follow a tree's steps.

Texts have no columns in it, as a network reads those through its text layer.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import Self

import numpy as np

from stream_cp.errors import UserError
from stream_cp.maths.arrays import Bools, Floats, Ints, Texts
from stream_cp.model.schema import Rows
from stream_cp.model.spelling import aliases, truth_letters

_SAMPLE_CELLS = 4_000_000
_MAX_CATEGORIES = 256
_HEAVY_TAIL = 8.0
"""Tails are heavy if they reach this many times as far from the centre as the middle 80% is wide."""


@dataclass(frozen=True, eq=False)
class Encoder:
    low: Floats
    high: Floats
    centre: Floats
    gain: Floats
    heavy: Ints
    gappy: Ints
    vocabularies: tuple[tuple[str | None, ...], ...]
    ramp_columns: Ints = field(default_factory=lambda: np.empty(0, np.intp))
    ramp_starts: Floats = field(default_factory=lambda: np.empty(0, np.float32))
    ramp_slopes: Floats = field(default_factory=lambda: np.empty(0, np.float32))
    texts: tuple[int, ...] = ()
    """The columns of `Rows.categories` that hold text."""

    def __post_init__(self) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            widest = (np.abs(self.low - self.centre) + np.abs(self.high - self.centre)) * np.abs(self.gain)
        if not (widest <= np.finfo(np.float32).max).all():
            raise ValueError("its encoder would scale a number past what float32 can hold")

    @classmethod
    def fit(cls, rows: Rows, texts: tuple[int, ...] = ()) -> Self:
        numbers = rows.numbers[:: 1 + rows.numbers.size // _SAMPLE_CELLS].astype(np.float64)
        missing = np.isnan(numbers)
        numbers[:, missing.all(axis=0)] = 0
        quantile = np.nanquantile if missing.any() else np.quantile
        least, lower, centre, upper, most = quantile(numbers, [0, 0.1, 0.5, 0.9, 1], axis=0).reshape(5, -1)
        middle, reach = upper - lower, np.maximum(most - centre, centre - least)
        # A number that is nearly always the same has no middle, so its other values set its scale.
        for column in np.flatnonzero((middle == 0) & (reach > 0)):
            distance = np.abs(numbers[:, column] - centre[column])
            middle[column] = np.median(distance[distance > 0])
        heavy = reach > _HEAVY_TAIL * middle
        spread = np.where(heavy, middle / 2, np.maximum(np.nanstd(numbers, axis=0), middle / 4))
        gain = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-30)
        # Twice the reach leaves room for drift, yet keeps one wild value from swamping the others.
        bound = np.minimum(2 * reach, 1e30 * spread)
        gappy = np.flatnonzero(missing.any(axis=0))
        vocabularies = tuple(
            () if at in texts else vocabulary(each) for at, each in enumerate(rows.categories.T)
        )
        if not len(centre) and not any(vocabularies) and not texts:
            raise UserError(
                "every feature is an id or free text, whose values hardly repeat; add other columns, or name a column "
                "of text with --text"
            )
        return cls(
            centre - bound,
            centre + bound,
            centre,
            gain,
            np.flatnonzero(heavy),
            gappy,
            vocabularies,
            texts=texts,
        )

    def with_ramps(self, columns: Ints, starts: Floats, ends: Floats) -> Self:
        """With these ramps in place of its own. They start and end at encoded values."""
        slopes = (1 / (ends - starts)).astype(np.float32)
        return replace(self, ramp_columns=columns, ramp_starts=starts.astype(np.float32), ramp_slopes=slopes)

    @cached_property
    def width(self) -> int:
        return len(self.centre) + len(self.gappy) + sum(map(len, self.vocabularies)) + len(self.ramp_columns)

    @cached_property
    def flags(self) -> list[dict[str | None, int]]:
        """For each category feature, the matrix's column for each value that it learnt."""
        columns = count(len(self.centre) + len(self.gappy))
        return [{value: next(columns) for value in values} for values in self.vocabularies]

    @cached_property
    def _lookups(self) -> list[dict[str | None, int]]:
        """With other spellings too: one gap makes a data frame write the category 3 as 3.0."""
        return [
            {alias: column for value, column in flags.items() for alias in aliases(value or "")}
            | {word: flags[letter] for word, letter in truth_letters(flags).items()}
            | flags
            for flags in self.flags
        ]

    def __call__(self, rows: Rows) -> Floats:
        numbers = self.scaled(rows.numbers)
        first = numbers.shape[1]
        if first == self.width:
            return numbers
        matrix = np.zeros((len(rows), self.width), np.float32)
        matrix[:, :first] = numbers
        if len(self.gappy):
            matrix[:, first : first + len(self.gappy)] = np.isnan(rows.numbers[:, self.gappy])
        self._set_flags(matrix, rows.categories)
        if len(self.ramp_columns):
            matrix[:, -len(self.ramp_columns) :] = self.ramps(numbers)
        return matrix

    def _set_flags(self, matrix: Floats, categories: Texts) -> None:
        if any(self.flags):
            values = zip(self._lookups, categories.T.tolist(), strict=True)
            columns = np.array([[flags.get(v, -1) for v in column] for flags, column in values], np.intp)
            known = columns >= 0
            matrix[known.nonzero()[1], columns[known]] = 1

    def scaled(self, numbers: Floats) -> Floats:
        # Centred in float64, as a timestamp's differences would not survive float32.
        held = np.maximum(numbers, self.low)
        np.minimum(held, self.high, out=held)
        held -= self.centre
        held *= self.gain
        scaled = held.astype(np.float32)
        scaled[np.isnan(scaled)] = 0
        if len(self.heavy):
            scaled[:, self.heavy] = np.arcsinh(scaled[:, self.heavy])
        return scaled

    def ramps(self, scaled: Floats) -> Floats:
        ramps = scaled.take(self.ramp_columns, axis=1)
        ramps -= self.ramp_starts
        ramps *= self.ramp_slopes
        return ramps.clip(0, 1, out=ramps)

    def unseen(self, categories: Texts) -> Bools:
        unseen = np.zeros(categories.shape, bool)
        for at, (flags, column) in enumerate(zip(self._lookups, categories.T.tolist(), strict=True)):
            if at not in self.texts:
                unseen[:, at] = [v is not None and v not in flags for v in column]
        return unseen


def vocabulary(values: Texts, known: tuple[str | None, ...] = ()) -> tuple[str | None, ...]:
    """The known values, then the others that are common enough to learn from. An id has none."""
    counts = Counter(values.tolist())
    fewest = 2 if len(counts) <= 32 else 5
    common = [value for value, seen in counts.most_common(_MAX_CATEGORIES) if seen >= fewest]
    # Each repair may add values, so a column that keeps changing needs a limit of its own.
    return tuple(dict.fromkeys([*known, *common]))[: 2 * _MAX_CATEGORIES]
