"""A user's table, and its columns as ids, labels, times or a model's rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import msgspec
import numpy as np
import polars as pl

from stream_cp.errors import UserError, suggestion
from stream_cp.maths.arrays import Bools, Floats, Ints, Texts
from stream_cp.model.schema import MAX_TEXT_LENGTH, Rows, Schema
from stream_cp.model.times import calendar
from stream_cp.settings.tables import TableFormat
from stream_cp.tables.column import Column
from stream_cp.tables.frames import flattened
from stream_cp.tables.times import epoch_seconds, feature_seconds


@dataclass(frozen=True, slots=True)
class Source:
    """What all the batches of one file share."""

    name: str
    format: TableFormat
    unit: Literal["line", "row"]
    every_column: Callable[[], list[str]] = list
    """A key of a JSON Lines file can be absent from a whole batch. Looking costs a pass over the file."""
    index: tuple[str, ...] = ()
    """The columns that the file itself shows to be a data frame's index."""
    frame: Any = None
    """The pandas frame that the table was made from, if any."""


class Table:
    """Cells as they were written. Each is interpreted, and checked, only when its column is asked for."""

    def __init__(self, frame: pl.DataFrame, source: Source, positions: Ints) -> None:
        self._frame = frame
        self._source = source
        self._positions = positions
        self.name, self.index = source.name, source.index
        self.columns = frame.columns
        self._names = set(self.columns)

    @classmethod
    def from_frame(
        cls, frame: Any, name: str = "the data frame", format: TableFormat = TableFormat()
    ) -> Self:
        """From pandas or polars. A pandas index is not a column."""
        source = Source(name, format, "row", frame=None if isinstance(frame, pl.DataFrame) else frame)
        return cls(flattened(frame, name), source, np.arange(1, len(frame) + 1))

    @classmethod
    def concatenate(cls, parts: Sequence["Table"]) -> Self:
        frame = pl.concat([part._frame for part in parts], how="diagonal")
        return cls(frame, parts[0]._source, np.concatenate([part._positions for part in parts]))

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, which: slice | Ints | Bools) -> "Table":
        kept = which if isinstance(which, slice) else np.arange(len(self))[which]
        return Table(self._frame[kept], self._source, self._positions[which])

    def place(self, row: int) -> str:
        return f"{self.name}, {self._source.unit} {self._positions[row]}"

    def column(self, name: str) -> Column:
        """The column of this name, or else the only one that differs from it in case or outer spaces."""
        if name in self._names:
            cells = self._frame.get_column(name)
        elif found := _match(name, self.columns):
            cells = self._frame.get_column(found)
        elif found := _match(name, self._source.every_column()):
            cells = pl.Series(found, [None] * len(self), dtype=pl.String)
        else:
            raise UserError(f'{self.name} has no column "{name}"; {self._hint(name)}')
        return Column(cells, self._source.format, self.place)

    def has(self, name: str) -> bool:
        return name in self._names or _match(name, self.columns) is not None

    def original(self, name: str) -> Any | None:
        """The pandas column that the user gave for these rows, if the table was made from a pandas frame."""
        if (frame := self._source.frame) is None:
            return None
        return frame.iloc[self._positions - 1, self.columns.index(name)].reset_index(drop=True)

    def texts(self, column: str) -> Texts:
        """As written, less outer spaces. Only an empty cell is None: "NA" may be a class or an id."""
        return self.column(column).texts().to_numpy()

    def filled(self, column: str, text: str) -> "Table":
        """With `text` in each empty cell of a column."""
        return self.replaced(self.column(column).texts().fill_null(text))

    def replaced(self, cells: pl.Series) -> "Table":
        """With these cells in place of the column of their name."""
        return Table(self._frame.with_columns(cells), self._source, self._positions)

    def times(self, column: str) -> Floats:
        """Seconds since the epoch, and NaN where empty."""
        return epoch_seconds(self.column(column))

    def ids(self, column: str | None, start: int = 0) -> list[str]:
        """Without a column, a row's id is its position, counted from `start`."""
        if column is None:
            return [str(position) for position in range(start, start + len(self))]
        ids = self.column(column).texts()
        if ids.has_nulls():
            place = self.place(ids.is_null().arg_true()[0])
            raise UserError(f'{place}: the id in column "{column}" is empty; fill it in, or leave out --id')
        return ids.to_list()

    def rows(self, schema: Schema) -> Rows:
        return schema.segmenter()(self._rows(schema.widened()))

    def _rows(self, schema: Schema) -> Rows:
        numbers = np.empty((len(self), schema.number_width))
        categories = np.empty((len(self), len(schema.category_names)), dtype=object)
        for feature, span in schema.layout():
            column = self.column(feature.name)
            if feature.decimal or feature.missing:
                given = column.format
                stored = {
                    "decimal": given.decimal or feature.decimal,
                    "missing": given.missing + feature.missing,
                }
                column = replace(column, format=msgspec.structs.replace(given, **stored))
            if feature.kind == "category":
                categories[:, span.start] = column.categories(feature.not_missing).to_numpy()
            elif feature.kind == "text":
                texts = column.categories(feature.not_missing)
                categories[:, span.start] = texts.str.slice(0, MAX_TEXT_LENGTH).to_numpy()
            elif feature.kind == "time":
                numbers[:, span] = calendar(feature_seconds(column, feature.date_order))
            elif feature.kind == "number":
                numbers[:, span] = column.numbers()
            else:
                numbers[:, span] = column.vectors(feature.width)
        return Rows(numbers, categories)

    def _hint(self, name: str) -> str:
        if self.columns and all(column == f"column_{n}" for n, column in enumerate(self.columns, 1)):
            return (
                f"it has no header, so its columns are column_1 to {self.columns[-1]} "
                "(give --header yes if its first row does name them)"
            )
        hint = suggestion(name, self.columns)
        if len(self.columns) == 1 and self._source.unit == "line":
            return f"{hint} (it reads as a single column: if it has more, give --separator)"
        return hint


def _match(name: str, columns: list[str]) -> str | None:
    wanted = name.strip().casefold()
    alike = [column for column in columns if column.casefold() == wanted]
    return alike[0] if len(alike) == 1 else None
