"""One column of a table, read as texts, categories, numbers or vectors. Every spelling of a value is here."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import get_args

import numpy as np
import polars as pl

from stream_cp.errors import UserError
from stream_cp.maths.arrays import Floats
from stream_cp.model.amounts import EITHER_MARK, SPELLING, Amount, DecimalMark, amount
from stream_cp.model.schema import MAX_MAGNITUDE, MISSING
from stream_cp.settings.tables import TableFormat

NO_NUMBER = (*(marker.lower() for marker in MISSING), "none", "-", "--", "–", "—", ".")
"""In lower case. Among categories "None" and "-" mean something; among numbers they cannot."""


@dataclass(frozen=True, slots=True)
class Column:
    """Cells as the file holds them. `place` says where a row is, for messages."""

    cells: pl.Series
    format: TableFormat
    place: Callable[[int], str]

    @property
    def name(self) -> str:
        return self.cells.name

    def error(self, row: int, problem: str) -> UserError:
        """An error that quotes the row's cell; `problem` continues the sentence."""
        text = self.texts()[row] or ""
        shown = text if len(text) <= 60 else text[:57] + "..."
        return UserError(f'{self.place(row)}, column "{self.name}": "{shown}" {problem}')

    def refuse(self, bad: pl.Series, problem: str) -> None:
        if bad.any():
            raise self.error(bad.arg_true()[0], problem)

    def texts(self) -> pl.Series:
        """As written, less outer spaces, and null if empty."""
        cells = self.cells
        if cells.dtype.is_float():
            # One gap turns a data frame's integers into floats, and class 1 must not become "1.0".
            return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
        if isinstance(cells.dtype, pl.List):
            cells = (
                "["
                + cells.cast(pl.List(pl.String)).list.eval(pl.element().fill_null("null")).list.join(",")
                + "]"
            )
        return cells.cast(pl.String).str.strip_chars().replace("", None).alias(self.name)

    def categories(self, not_missing: Collection[str] = ()) -> pl.Series:
        texts, markers = self.texts(), [marker for marker in MISSING if marker not in not_missing]
        return texts.set(texts.is_in([*markers, *self.format.missing]).fill_null(False), None)

    def amounts(self) -> dict[str, Amount]:
        """The distinct cells that are sums of money or percentages."""
        return {} if self.cells.dtype.is_numeric() else _amounts(self.texts().drop_nulls().unique())

    def readings(self) -> tuple[pl.Series, pl.Series]:
        """The cells as numbers, null where missing or unreadable, and which are the unreadable ones."""
        numbers, strays = _readings(self.cells, self.format)
        markers = pl.Series(self.format.missing, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls()
        if len(markers):
            numbers = numbers.set(numbers.is_in(markers.to_list()).fill_null(False), None)
        return numbers, strays

    def numbers(self) -> Floats:
        numbers, strays = self.readings()
        if strays.any():
            row = strays.arg_true()[0]
            raise self.error(row, f"is not a number; {self.remedy(row)}")
        return self._bounded(numbers.to_numpy()[:, None])

    def remedy(self, row: int) -> str:
        """What would make the row's unreadable cell a number."""
        cell = self.texts()[row : row + 1]
        marks = [f"--decimal {mark}" for mark in get_args(DecimalMark) if not _spelt(cell, mark).has_nulls()]
        if marks:
            return f"say which mark is the decimal one with {' or '.join(marks)}"
        return "correct it or remove its row, or name it with --missing if it marks a missing value"

    def lists(self) -> pl.Series:
        """Each cell's elements; null where it is missing or is no list."""
        if isinstance(self.cells.dtype, pl.List):
            return self.cells
        return self.categories().str.extract(r"(?s)^\[\s*(\S.*)\]$").str.split(",")

    def vectors(self, width: int) -> Floats:
        """A missing or empty vector is NaN throughout."""
        lists = self.lists()
        problem = f"is not a JSON array of numbers, of length {width}; correct it, or leave it empty"
        if not isinstance(self.cells.dtype, pl.List):
            self.refuse(lists.is_null() & (self.categories() != "[]"), problem)
        lengths = lists.list.len().fill_null(0)
        self.refuse((lengths != 0) & (lengths != width), problem)
        filled = (lengths != 0).arg_true()
        vectors = np.full((len(lists), width), np.nan)
        if len(filled):
            elements, strays = _readings(lists.gather(filled).explode(), TableFormat(decimal="point"))
            if strays.any():
                raise self.error(filled[strays.arg_true()[0] // width], problem)
            vectors[filled.to_numpy()] = elements.to_numpy().reshape(-1, width)
        return self._bounded(vectors)

    def _bounded(self, values: Floats) -> Floats:
        beyond = np.abs(values) > MAX_MAGNITUDE
        if beyond.any():
            problem = f"is beyond ±{MAX_MAGNITUDE:.1e}, the range of a feature; rescale it, or leave it empty"
            raise self.error(int(beyond.any(axis=1).argmax()), problem)
        return values


def _readings(cells: pl.Series, format: TableFormat) -> tuple[pl.Series, pl.Series]:
    no_strays = pl.Series(np.zeros(len(cells), dtype=bool))
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        return cells.cast(pl.Float64), no_strays
    if cells.dtype == pl.String and format.decimal != "comma":
        plain = cells.cast(pl.Float64, strict=False)
        if plain.null_count() == cells.null_count():
            return plain, no_strays
    # Each distinct spelling is worked out once: a column of categories has few.
    texts = Column(cells, format, str).texts()
    distinct = texts.drop_nulls().unique()
    lower = distinct.str.to_lowercase()
    absent = lower.is_in(NO_NUMBER) | distinct.is_in(format.missing)
    words = {
        "true": 1.0,
        "false": 0.0,
        "inf": np.inf,
        "-inf": -np.inf,
        "infinity": np.inf,
        "-infinity": -np.inf,
    }
    values = _spelt(distinct, format.decimal).fill_null(
        lower.replace_strict(words, default=None, return_dtype=pl.Float64)
    )
    numbers = texts.replace_strict(distinct, values.set(absent, None), default=None, return_dtype=pl.Float64)
    strays = texts.is_in(distinct.filter(values.is_null() & ~absent).implode()).fill_null(False)
    return numbers, strays


def _amounts(texts: pl.Series) -> dict[str, Amount]:
    likely = texts.filter(texts.str.contains(r"[%\p{Sc}]|\b[A-Z]{3}\b") & texts.str.contains(r"[\d-]"))
    return {text: found for text in likely if (found := amount(text))}


def _spelt(texts: pl.Series, mark: DecimalMark | None) -> pl.Series:
    """Numbers and amounts that are written with this decimal mark."""
    values = {text: found.value(mark) for text, found in _amounts(texts).items()}
    numbers = _plain_numbers(texts, mark)
    return (
        numbers.fill_null(pl.Series([values.get(t) for t in texts], dtype=pl.Float64)) if values else numbers
    )


def _plain_numbers(texts: pl.Series, mark: DecimalMark | None) -> pl.Series:
    """With no mark known, 1,5 can be read but 1,500 cannot."""
    if mark is None:
        doubtful = texts.str.contains(EITHER_MARK) & texts.str.contains(",")
        return _plain_numbers(texts, "point").fill_null(_plain_numbers(texts, "comma")).set(doubtful, None)
    texts = texts.str.replace("−", "-")
    grouping = r"[,'’\s]" if mark == "point" else r"[.'’\s]"
    plain = texts.str.replace_all(grouping, "").str.replace(",", ".")
    return plain.cast(pl.Float64, strict=False).set(~texts.str.contains(SPELLING[mark]), None)
