"""CSV and TSV text as tables of strings.

Python's reader splits the cells, because polars pads a short row without a word and cannot see a quote that
follows a space.
"""

import csv
import logging
from collections.abc import Iterator
from itertools import chain, islice, takewhile
from typing import TextIO

import msgspec
import numpy as np
import polars as pl

from stream_cp.errors import UserError
from stream_cp.settings.tables import TableFormat
from stream_cp.tables.frames import column_names
from stream_cp.tables.layout import Layout, find_layout
from stream_cp.tables.table import Source, Table

log = logging.getLogger(__name__)

SAMPLE_LINES = 500
SAMPLE_CHARACTERS = 500_000
LONGEST_CELL = 2**24
JOINT = "\0"
"""A row crosses into polars as one string, which is far quicker than cell by cell."""
BLANK = f"{JOINT} \t\xa0-\x1a"
"""All that a row with no data holds: spaces, a rule of dashes, or the mark that ends a DOS file."""


def delimited_tables(text: TextIO, name: str, format: TableFormat, batch_rows: int) -> Iterator[Table]:
    csv.field_size_limit(LONGEST_CELL)  # The default is shorter than a long vector.
    skipped = sum(1 for _ in islice(text, format.skip_rows or 0))
    head = text.readlines(SAMPLE_CHARACTERS)
    if any(JOINT in line for line in head):
        raise UserError(f"{name} holds zero bytes; remove them, or if it is UTF-16 give --encoding utf-16-le")
    layout = find_layout(head[:SAMPLE_LINES], format, name)
    if title := "".join(head[: layout.skip]).strip(f" \r\n{layout.separator}"):
        log.warning("%s: skipped %r above the table; --skip-rows overrides this", name, title[:60])
    names = column_names(layout.header or [""] * layout.width, name)
    # pandas and R save a frame's index in the first columns, with no name above them.
    unnamed = sum(1 for _ in takewhile(lambda cell: not cell, layout.header or ()))
    found = msgspec.structs.replace(format, decimal=layout.decimal)
    source = Source(name, found, "line", index=tuple(names[:unnamed]))
    records = _records(chain(head[layout.skip :], text), layout, skipped + layout.skip, name)
    header = next(records)[1] if layout.header else None
    # Files joined end to end repeat their header.
    rows = (record for record in records if record[1] != header)
    while batch := list(islice(rows, batch_rows)):
        lines, joined = zip(*batch, strict=True)
        cells = pl.Series(joined).str.split_exact(JOINT, layout.width - 1).struct.rename_fields(names)
        yield Table(cells.struct.unnest().select(pl.all().replace("", None)), source, np.array(lines))


def _records(lines: Iterator[str], layout: Layout, above: int, name: str) -> Iterator[tuple[int, str]]:
    """Each row that is not blank, with the number of its first line."""
    reader = csv.reader(lines, delimiter=layout.separator, skipinitialspace=True, strict=True)
    width, line = layout.width, above + 1
    named = len(JOINT.join(layout.header).rstrip(JOINT).split(JOINT)) if layout.header else width
    try:
        for cells in reader:
            joined = JOINT.join(cells)
            if joined.strip(BLANK):
                if len(cells) != width and (len(cells) < named or "".join(cells[width:]).strip()):
                    raise UserError(_ragged(f"{name}, line {line}", len(cells), layout))
                if joined.count(JOINT) >= len(cells):
                    raise UserError(f"{name}, line {line} holds a zero byte; the file is damaged there")
                yield line, joined
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{name}, line {line} has a quote that does not close at the end of its cell ({error}); "
            'close it there, and write a quote inside a cell as ""'
        ) from error


def _ragged(place: str, found: int, layout: Layout) -> str:
    fix = "quote any cell that holds the separator" if found > layout.width else "complete or remove the row"
    return (
        f"{place} has {found} cell{'s' * (found > 1)} split at {layout.separator!r}, but the table has "
        f"{layout.width} columns; {fix}, or give --separator or --skip-rows if the layout was misjudged"
    )
