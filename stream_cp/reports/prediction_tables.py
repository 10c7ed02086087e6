"""Predictions as a flat table, in CSV or Parquet, with a column such as `possibility.yes` for each class."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec
import polars as pl

from stream_cp.messages.predictions import Prediction, encode

_ALWAYS = pl.Schema(
    {
        "id": pl.String(),
        "model": pl.String(),
        "revision": pl.Int64(),
        "delta": pl.Float64(),
        "prediction": pl.String(),
        "credibility": pl.Float64(),
        "belief": pl.Float64(),
        "set": pl.List(pl.String),
        "decision": pl.String(),
    }
)
_IF_ASKED = pl.Schema({"acts": pl.List(pl.String), "sparse": pl.Float64(), "audit": pl.Boolean()})
_BY_CLASS = ("possibility", "p_values", "class_delta")


@contextmanager
def prediction_table(path: Path, *, csv: bool) -> Iterator[Callable[[Sequence[Prediction]], None]]:
    # A late batch can bring a new class, and so a new column. Batches wait on disk until all are known.
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        parts = [_batch([], csv=csv).lazy()]

        def write(predictions: Sequence[Prediction]) -> None:
            part = Path(scratch, str(len(parts)))
            _batch(predictions, csv=csv).write_ipc(part, compression="lz4")
            parts.append(pl.scan_ipc(part, glob=False))

        yield write
        table = pl.concat(parts, how="diagonal")
        with path.open("wb") as file:
            if csv:
                table.sink_csv(file, quote_style="non_numeric")
            else:
                table.sink_parquet(file)


def _batch(predictions: Sequence[Prediction], *, csv: bool) -> pl.DataFrame:
    first = msgspec.to_builtins(predictions[0]) if predictions else {}
    columns = []
    for name, kind in {
        **_ALWAYS,
        **{name: kind for name, kind in _IF_ASKED.items() if name in first},
    }.items():
        cells = [getattr(prediction, name) for prediction in predictions]
        if csv and isinstance(kind, pl.List):
            columns.append(pl.Series(name, [encode(cell).decode() for cell in cells], pl.String))
        else:
            column = pl.Series(name, cells, kind)
            columns.append(_inert(column) if csv and kind == pl.String else column)
    for name in filter(first.__contains__, _BY_CLASS):
        cells = msgspec.to_builtins([getattr(prediction, name) for prediction in predictions])
        for key in dict.fromkeys(key for cell in cells for key in cell):
            columns.append(pl.Series(f"{name}.{key}", [cell.get(key) for cell in cells], pl.Float64))
    return pl.DataFrame(columns)


def _inert(texts: pl.Series) -> pl.Series:
    """With an apostrophe before whatever a spreadsheet would run as a formula. A class such as -1 is none."""
    return texts.zip_with(
        texts.str.contains(r"^-\d+(\.\d+)?$").fill_null(True), texts.str.replace(r"^\s*[=+\-@]", "'$0")
    )
