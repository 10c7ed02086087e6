"""Where predictions are written: stdout, or a file that appears only once it is whole."""

import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from stream_cp.errors import UserError
from stream_cp.messages.predictions import AnyPrediction, encode_lines

Write = Callable[[Sequence[AnyPrediction]], object]

_NOT_WRITTEN = (
    ".xlsx",
    ".xls",
    ".ods",
    ".tsv",
    ".gz",
    ".zip",
    ".zst",
    ".avro",
    ".feather",
    ".arrow",
    ".html",
)
"""Names that promise another format than JSON Lines."""


@contextmanager
def prediction_file(path: str | None) -> Iterator[Write]:
    """JSON Lines, unless the name ends in .csv or .parquet."""
    if path is None or path == "-":
        yield lambda predictions: sys.stdout.buffer.write(encode_lines(predictions))
        sys.stdout.flush()
    elif Path(path).suffix.lower() in (".csv", ".parquet"):
        from stream_cp.reports.prediction_tables import prediction_table

        with draft_of(path) as draft, prediction_table(draft, csv=path.lower().endswith(".csv")) as write:
            yield write
    elif (suffix := Path(path).suffix.lower()) in _NOT_WRITTEN:
        raise UserError(f"cannot write a {suffix} file; end the name in .jsonl, .csv or .parquet")
    else:
        with draft_of(path) as draft, draft.open("wb") as file:
            yield lambda predictions: file.write(encode_lines(predictions))


@contextmanager
def draft_of(path: str) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` if nothing goes wrong."""
    target = Path(path).resolve()
    if not target.parent.is_dir() or target.is_dir():
        raise UserError(f"cannot write {path}: name a file in a folder that exists")
    if target.exists() and not target.is_file():
        yield Path(path)
        return
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as scratch:
        yield Path(scratch, target.name)
        Path(scratch, target.name).replace(target)
