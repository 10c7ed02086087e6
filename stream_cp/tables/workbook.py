"""A sheet of an Excel workbook, as the CSV that saving it would give. Its layout is then found as a CSV's is."""

import csv
import io
import warnings
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import msgspec

from stream_cp.errors import UserError, suggestion
from stream_cp.settings.tables import TableFormat
from stream_cp.tables.delimited import delimited_tables
from stream_cp.tables.table import Table


def workbook_tables(path: Path, format: TableFormat, batch_rows: int) -> Iterator[Table]:
    try:
        from openpyxl import load_workbook
    except ImportError as error:
        raise UserError(f"{path} is a workbook; install openpyxl to read it, or save it as CSV") from error
    text = io.StringIO()
    # openpyxl warns of styles and extensions that it leaves out, none of which is data.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            sheet = _sheet(load_workbook(file, read_only=True, data_only=True), format.sheet, path)
            rows = [[_text(cell, format.decimal) for cell in row] for row in sheet.iter_rows()]
        except (BadZipFile, KeyError, ParseError) as error:
            raise UserError(
                f"{path} is a zip archive, and not a whole .xlsx workbook; unpack it, or save it again"
            ) from error
    width = max(map(len, rows), default=0)
    csv.writer(text).writerows(row + [""] * (width - len(row)) for row in rows)
    text.seek(0)
    # The cells that are numbers have been written with a point, so text must not suggest another mark.
    format = msgspec.structs.replace(format, separator=",", decimal=format.decimal or "point")
    yield from delimited_tables(text, str(path), format, batch_rows)


def _sheet(workbook: Any, name: str | None, path: Path) -> Any:
    sheets = {sheet.title: sheet for sheet in workbook.worksheets}
    for sheet in sheets.values():
        # Some programs state a wrong size for a sheet, and openpyxl would read no further.
        sheet.reset_dimensions()
    if name is not None:
        if name not in sheets:
            raise UserError(f'{path} has no sheet "{name}"; {suggestion(name, sheets)}')
        return sheets[name]
    filled = [
        title for title, sheet in sheets.items() if sheet.sheet_state == "visible" and _is_filled(sheet)
    ]
    if len(filled) > 1:
        names = ", ".join(f'"{title}"' for title in filled)
        raise UserError(f"{path} has data in the sheets {names}; choose one with --sheet")
    if not filled:
        raise UserError(f"{path} has no rows")
    return sheets[filled[0]]


def _is_filled(sheet: Any) -> bool:
    return any(value is not None for row in sheet.iter_rows(values_only=True) for value in row)


def _text(cell: Any, mark: str | None) -> str:
    value = cell.value
    if type(value) is int and set(cell.number_format) == {"0"}:
        return str(value).zfill(len(cell.number_format))
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float) and mark == "comma":
        return str(value).replace(".", ",")
    return "" if value is None else str(value)
