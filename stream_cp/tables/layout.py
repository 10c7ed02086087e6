"""The layout of a delimited file, judged from its first lines: separator, title, header and decimal mark."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median, mode
from typing import Literal, NamedTuple

from stream_cp.errors import UserError
from stream_cp.model.amounts import EITHER_MARK, SPELLING, amount
from stream_cp.model.schema import MAX_FEATURES
from stream_cp.settings.tables import TableFormat
from stream_cp.tables.column import NO_NUMBER

SEPARATORS = "\t;,|"
"""A tie goes to the earlier: commas split a file of decimal commas evenly too."""
NUMBER_OR_VECTOR = re.compile(r"[+−-]?[.,]?\d[\d.,' ]*(e[+-]?\d+)?|true|false|\[[-\d\s].*\]", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Layout:
    separator: str
    skip: int
    """Lines above the table."""
    header: list[str] | None
    width: int
    decimal: Literal["point", "comma"] | None


class _Row(NamedTuple):
    lines_above: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def find_layout(lines: Sequence[str], format: TableFormat, name: str) -> Layout:
    """`lines` are the file's first, less any that --skip-rows covers."""
    separator = _separator(lines, format)
    rows = _rows(lines, separator)
    if not rows:
        raise UserError(f"{name} has no rows")
    if format.skip_rows is None:
        rows = rows[_title_rows(rows) :]
    first = rows[0].cells
    if len(first) > 2 * MAX_FEATURES:
        raise UserError(f"{name} has {len(first):,} columns; a model takes {MAX_FEATURES:,} features at most")
    headed = format.header == "yes" if format.header else _is_header(rows)
    if headed is None:
        raise UserError(
            f'{name} starts with "{separator.join(first)[:60]}", which could be names or values; '
            "give --header yes or --header no"
        )
    cells = {cell for row in rows[headed:] for cell in row.cells}
    decimal = format.decimal or _decimal(cells, separator, name)
    return Layout(separator, rows[0].lines_above, first if headed else None, len(first), decimal)


def _rows(lines: Iterable[str], separator: str) -> list[_Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, above = [], 0
    for cells in reader:
        rows.append(_Row(above, [cell.strip() for cell in cells]))
        above = reader.line_num
    return [row for row in rows if any(row.cells)]


def _separator(lines: Sequence[str], format: TableFormat) -> str:
    if format.separator is not None:
        separator = "\t" if format.separator in ("tab", r"\t") else format.separator
        if len(separator) != 1 or separator in '"\r\n':
            raise UserError(f'--separator is "{separator}"; give the one character between cells, or tab')
        return separator

    def rows_split_evenly(separator: str) -> int:
        widths = Counter(len(row.cells) for row in _rows(lines, separator))
        return max((count for width, count in widths.items() if width > 1), default=0)

    scores = {separator: rows_split_evenly(separator) for separator in SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    return best if 2 * scores[best] >= len(_rows(lines, best)) else ","


def _title_rows(rows: list[_Row]) -> int:
    """A title has fewer cells than the table, or is padded to its width with empty ones."""
    width = mode(len(row.cells) for row in reversed(rows))
    filled = [row.filled for row in rows[len(rows) // 2 :]]
    fullest, shortest = max(filled), max(width - 1, median(filled))
    for index, row in enumerate(rows):
        # One cell short is a header above rows that end in a separator, or a fault to report.
        if row.filled > max(1, fullest / 2) and len(row.cells) >= shortest:
            if _is_header(rows[index:]):
                return index
            break
    # With no header to mark the start, a sparse or short row may be data, so only a lone text is a title.
    return next(
        index
        for index, row in enumerate(rows)
        if len(row.cells) == width or (row.filled > 1 and any(map(NUMBER_OR_VECTOR.fullmatch, row.cells)))
    )


def _is_header(rows: list[_Row]) -> bool | None:
    """Each cell of the first row votes, by whether it looks like those below. None if they disagree."""
    first = rows[0].cells
    body = [row.cells for row in rows[1:] if row.cells != first]
    numbers, names, repeats, strangers = [], 0, 0, 0
    for index, cell in enumerate(first):
        if not cell or cell.lower() in NO_NUMBER:
            continue
        below = [row[index] for row in body if index < len(row) and row[index]]
        if NUMBER_OR_VECTOR.fullmatch(cell):
            numbers.append(cell)
        elif 2 * sum(bool(NUMBER_OR_VECTOR.fullmatch(other)) for other in below[:40]) > len(below[:40]):
            names += 1
        elif cell in below:
            repeats += 1
        elif 4 * len(set(below)) <= len(below):
            strangers += 1
    # A data frame with no names of its own is saved under 0, 1, 2 and so on.
    counting = all(map(str.isdecimal, numbers)) and all(int(b) - int(a) == 1 for a, b in pairwise(numbers))
    if (
        counting
        and not repeats
        and len(numbers) > 1
        and (names or strangers or numbers[:3] == ["0", "1", "2"])
    ):
        return True
    values = len(numbers) + repeats
    if not values or names + strangers > values:
        return True
    if repeats > names + strangers or not names + strangers:
        return False
    return None


def _decimal(cells: set[str], separator: str, name: str) -> Literal["point", "comma"] | None:
    either = set(filter(re.compile(EITHER_MARK).match, cells))
    # An amount can show the mark too. One that could be read either way is left to its own column.
    amounts = {found.digits for found in map(amount, cells) if found}
    cells = cells | {digits for digits in amounts if not re.match(EITHER_MARK, digits)}
    point, comma = (
        any(sign in cell and cell[-1].isdigit() and re.match(SPELLING[mark], cell) for cell in cells - either)
        for mark, sign in (("point", "."), ("comma", ","))
    )
    if point and (not comma or separator == ","):
        return "point"
    if comma and not point:
        return "comma"
    if either and (separator == ";" or comma):
        raise UserError(
            f'{name} holds "{min(either)}", whose mark could be a decimal or a thousands one; '
            "give --decimal point or --decimal comma"
        )
    return None
