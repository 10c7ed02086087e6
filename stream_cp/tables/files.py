"""Opening a data file: what kind it is, by its first bytes, and what to say when it cannot be read."""

import gzip
import io
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TextIO

import numpy as np
import polars as pl

from stream_cp.errors import UserError
from stream_cp.settings.tables import TableFormat
from stream_cp.tables.arff import arff_tables, is_arff
from stream_cp.tables.delimited import delimited_tables
from stream_cp.tables.frames import flattened
from stream_cp.tables.jsonl import json_keys, json_tables
from stream_cp.tables.table import Source, Table
from stream_cp.tables.workbook import workbook_tables

KINDS = "CSV, TSV, JSON Lines, Parquet, ARFF or .xlsx"
AS_FOUND = TableFormat()


def read_table(path: str | Path, format: TableFormat = AS_FOUND) -> Table:
    return Table.concatenate(list(stream_table(path, format)))


def stream_table(
    path: str | Path, format: TableFormat = AS_FOUND, batch_rows: int = 16_384
) -> Iterator[Table]:
    """The file's rows in order, a batch at a time. A file with no rows is an error."""
    tables = _tables(Path(path), format, batch_rows)
    if (first := next(tables, None)) is None:
        raise UserError(f"{path} has no rows")
    yield first
    yield from tables


def _tables(path: Path, format: TableFormat, batch_rows: int) -> Iterator[Table]:
    if not path.is_file():
        raise UserError(
            f"{path} {'is not a file' if path.exists() else 'does not exist'}; give a {KINDS} file"
        )
    try:
        with path.open("rb") as file:
            magic = file.read(4)
        if magic == b"PAR1":
            yield from _parquet_tables(path, format, batch_rows)
        elif magic == b"PK\x03\x04":
            yield from workbook_tables(path, format, batch_rows)
        elif magic == b"\xd0\xcf\x11\xe0":
            raise UserError(f"{path} is an .xls workbook, or has a password; save the table as {KINDS}")
        else:
            yield from _text_tables(path, format, batch_rows, gzipped=magic.startswith(b"\x1f\x8b"))
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{path} cannot be read: {error}") from error


def _text_tables(path: Path, format: TableFormat, batch_rows: int, gzipped: bool) -> Iterator[Table]:
    @cache
    def every_key() -> list[str]:
        with _text(path, format.encoding, gzipped) as again:
            return json_keys(again, str(path))

    with _text(path, format.encoding, gzipped) as text:
        opening = "".join(text.read(4096).split())
        text.seek(0)
        declares_relation = is_arff(iter(text.readline, ""))
        text.seek(0)
        if declares_relation:
            yield from arff_tables(text, Source(str(path), format, "row"), batch_rows)
        elif opening.startswith(("{", "[{")) or ".jsonl" in path.suffixes:
            yield from json_tables(text, Source(str(path), format, "line", every_key), batch_rows)
        else:
            yield from delimited_tables(text, str(path), format, batch_rows)


@contextmanager
def _text(path: Path, encoding: str, gzipped: bool) -> Iterator[TextIO]:
    with gzip.GzipFile(path) if gzipped else path.open("rb") as file:
        try:
            text = io.TextIOWrapper(file, encoding)
        except LookupError as error:
            raise UserError(f'--encoding "{encoding}" is unknown; try cp1252, latin-1 or utf-16') from error
        try:
            yield text
        except UnicodeError as error:
            raise UserError(
                f"{path} is not {encoding} text ({error}); name its encoding with --encoding, "
                "such as cp1252 or utf-16"
            ) from error


def _parquet_tables(path: Path, format: TableFormat, batch_rows: int) -> Iterator[Table]:
    try:
        saved = json.loads(pl.read_parquet_metadata(path).get("pandas", "{}")).get("index_columns", ())
        index = tuple(name for name in saved if isinstance(name, str))
        source, start = Source(str(path), format, "row", index=index), 1
        for frame in pl.scan_parquet(path, glob=False).collect_batches(chunk_size=batch_rows):
            if len(frame):
                yield Table(flattened(frame, source.name), source, np.arange(start, start + len(frame)))
                start += len(frame)
    except pl.exceptions.PolarsError as error:
        raise UserError(f"{path} cannot be read as Parquet: {error}") from error
