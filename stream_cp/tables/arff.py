"""ARFF, the format of Weka and MOA, read by the liac-arff library. A nominal attribute is a category."""

import re
from collections.abc import Iterable, Iterator
from itertools import count, islice

import arff
import numpy as np
import polars as pl

from stream_cp.errors import UserError
from stream_cp.tables.frames import column_names
from stream_cp.tables.table import Source, Table

_OPENING = re.compile(r"@relation\s", re.IGNORECASE)
_AS_TEXT = re.compile(r"""^(\s*@attribute\s+(?:"[^"]*"|'[^']*'|\S+))\s+date\b.*""", re.IGNORECASE)
_INTEGER = re.compile(r"^(\s*@attribute\s.*\s)integer\s*$", re.IGNORECASE)


def is_arff(lines: Iterable[str]) -> bool:
    stripped = (line.strip() for line in lines)
    return bool(_OPENING.match(next((line for line in stripped if line and line[0] != "%"), "")))


def arff_tables(lines: Iterable[str], source: Source, batch_rows: int) -> Iterator[Table]:
    start, line_numbers = 1, count(1)
    try:
        counted = (_readable(line) for line, _ in zip(lines, line_numbers, strict=False))
        read = arff.load(counted, return_type=arff.DENSE_GEN)
        names = column_names([name for name, _ in read["attributes"]], source.name)
        types = [
            pl.Categorical if isinstance(kind, list) else pl.String if kind == "STRING" else pl.Float64
            for _, kind in read["attributes"]
        ]
        while rows := list(islice(read["data"], batch_rows)):
            frame = pl.DataFrame(rows, dict(zip(names, types, strict=True)), orient="row")
            yield Table(frame, source, np.arange(start, start + len(rows)))
            start += len(rows)
    except arff.ArffException as error:
        # The library does not know the number of a line of data.
        cause = error.message.replace("%d", str(next(line_numbers) - 1))
        raise UserError(f"{source.name} is not valid ARFF: {cause}") from error


def _readable(line: str) -> str:
    """The library has no dates, rounds down what is declared an integer, and refuses the comma that ends MOA's rows."""
    line = line.strip()
    if not line.startswith("@"):
        return line.removesuffix(",")
    return _INTEGER.sub(r"\1numeric", _AS_TEXT.sub(r"\1 string", line)).replace("\t", " ")
