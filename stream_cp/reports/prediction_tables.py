"""Predictions as a flat table, in CSV or Parquet, with a column such as `possibility.yes` for each class."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec
import polars as pl

from stream_cp.messages.intervals import IntervalPrediction
from stream_cp.messages.predictions import AnyPrediction, encode

_FIRST = pl.Schema({"id": pl.String(), "model": pl.String(), "revision": pl.Int64(), "delta": pl.Float64()})
_OF_SETS = pl.Schema(
    {
        "prediction": pl.String(),
        "credibility": pl.Float64(),
        "belief": pl.Float64(),
        "set": pl.List(pl.String),
        "decision": pl.String(),
    }
)
_IF_ASKED = pl.Schema(
    {
        "threshold": pl.Float64(),
        "belief": pl.Float64(),
        "plausibility": pl.Float64(),
        "decision": pl.String(),
        "acts": pl.List(pl.String),
        "sparse": pl.Float64(),
        "audit": pl.Boolean(),
    }
)
_BY_CLASS = ("possibility", "p_values", "class_delta")


@contextmanager
def prediction_table(path: Path, *, csv: bool) -> Iterator[Callable[[Sequence[AnyPrediction]], None]]:
    # A late batch can bring a new class, and so a new column. Batches wait on disk until all are known.
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        parts: list[pl.LazyFrame] = []

        def write(predictions: Sequence[AnyPrediction]) -> None:
            if not predictions:
                return
            part = Path(scratch, str(len(parts)))
            _batch(predictions, csv=csv).write_ipc(part, compression="lz4")
            parts.append(pl.scan_ipc(part, glob=False))

        yield write
        table = pl.concat(parts or [_batch([], csv=csv).lazy()], how="diagonal")
        with path.open("wb") as file:
            if csv:
                table.sink_csv(file, quote_style="non_numeric")
            else:
                table.sink_parquet(file)


def _batch(predictions: Sequence[AnyPrediction], *, csv: bool) -> pl.DataFrame:
    first = msgspec.to_builtins(predictions[0]) if predictions else {}
    intervals = [each for each in predictions if isinstance(each, IntervalPrediction)]
    own, columns = {"prediction": pl.Float64()} if intervals else _OF_SETS, []
    for name, kind in {
        **_FIRST,
        **own,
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
    return pl.DataFrame([*columns, *_bounds(intervals)])


def _bounds(predictions: Sequence[IntervalPrediction]) -> Iterator[pl.Series]:
    """The interval as `low` and `high`, and each cut as `low.0.5` and so on."""
    if not predictions:
        return
    for at, side in enumerate(("low", "high")):
        yield pl.Series(side, [each.interval[at] for each in predictions], pl.Float64)
    for at, cut in enumerate(predictions[0].cuts):
        for side in ("low", "high"):
            yield pl.Series(
                f"{side}.{cut.level:g}", [getattr(each.cuts[at], side) for each in predictions], pl.Float64
            )


def _inert(texts: pl.Series) -> pl.Series:
    """With an apostrophe before whatever a spreadsheet would run as a formula. A class such as -1 is none."""
    return texts.zip_with(
        texts.str.contains(r"^-\d+(\.\d+)?$").fill_null(True), texts.str.replace(r"^\s*[=+\-@]", "'$0")
    )
