"""Which of a table's columns a fitted classifier takes, under which names, and in which order."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from stream_cp.errors import UserError
from stream_cp.model.teachers.raw import element_names
from stream_cp.tables.column import Column
from stream_cp.tables.inference import is_saved_index, vector_of
from stream_cp.tables.table import Table


class Slot(NamedTuple):
    """One column of the classifier's input."""

    name: str
    column: str
    """The table's column that fills it."""
    element: int | None = None
    """Which element it takes, if that column is a vector that is spread over several."""


class Match(NamedTuple):
    slots: list[Slot]
    by_position: bool
    lacking: list[str]
    """The columns that it was fitted on, and that the table cannot give."""


def match_columns(
    table: Table,
    columns: Sequence[Column],
    names: list[str] | None,
    count: int | None,
    warn: Callable[[str], None],
) -> Match:
    """`names` and `count` are those of the classifier's columns, as far as they are known."""
    whole = [Slot(column.name, column.name) for column in columns]
    spread = [slot for column in columns for slot in _spread(column)]
    if names:
        offered = {spell(slot.name): slot for spell in (_as_identifier, str) for slot in spread + whole}
        found = {name: offered.get(name) or offered.get(_as_identifier(name)) for name in names}
        if slots := [slot._replace(name=name) for name, slot in found.items() if slot]:
            return Match(slots, False, [name for name, slot in found.items() if slot is None])
    count = len(names) if names else count
    if count != len(spread):
        index = {column.name for column in columns if is_saved_index(table, column)}
        spread = [slot for slot in spread if slot.column not in index]
    if count not in (None, len(spread)):
        fitted = f"the columns {_some(names)}" if names else f"{count} columns without names"
        raise UserError(
            f"the teacher was fitted on {fitted}, and {table.name} has {len(spread)} features "
            f"({_some([slot.name for slot in spread])}); add those that it lacks, or --drop the others"
        )
    if (
        len(spread) > 1
        and (names or count)
        and not all(re.fullmatch(r"(x|column_)\d+", s.name) for s in spread)
    ):
        own = f"has other column names ({_some(names)})" if names else "was fitted without column names"
        warn(
            f"The teacher {own}, so it gets the columns in the data's order: {_some([s.name for s in spread])}."
        )
    if names:
        spread = [slot._replace(name=name) for slot, name in zip(spread, names, strict=True)]
    return Match(spread, True, [])


def _spread(column: Column) -> list[Slot]:
    if (vector := vector_of(column)) is None:
        return [Slot(column.name, column.name)]
    return [Slot(name, column.name, element) for element, name in enumerate(element_names(vector))]


def _as_identifier(name: str) -> str:
    """LightGBM and the ONNX converters replace spaces and punctuation in a name."""
    return re.sub(r"\W", "_", name.strip().casefold()).lstrip("_")


def _some(names: Sequence[str]) -> str:
    return ", ".join(f'"{name}"' for name in names[:8]) + ", ..." * (len(names) > 8)
