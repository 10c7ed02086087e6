"""Scoring a Spark DataFrame, batch or streaming, with a bundle that travels to the executors as plain bytes."""

import os
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec
import polars as pl

from stream_cp.api.loaded import stored_model
from stream_cp.api.stored_model import StoredModel
from stream_cp.errors import UserError
from stream_cp.model.bundle import Bundle, Manifest
from stream_cp.model.calibration import Calibration
from stream_cp.model.columns import pack, unpack
from stream_cp.model.segments import SegmentOffsets
from stream_cp.settings.scoring import Output
from stream_cp.store.store import student_of
from stream_cp.tables.table import Table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_INTERVALS = (
    "model string, revision long, delta double, prediction double, `interval` array<double>, "
    "cuts array<struct<level: double, low: double, high: double>>, threshold double, belief double, "
    "plausibility double, decision string, audit boolean"
)
_SETS = (
    "model string, revision long, delta double, prediction string, possibility map<string, double>, "
    "credibility double, belief double, `set` array<string>, decision string, acts array<string>, "
    "p_values map<string, double>, class_delta map<string, double>, sparse double, audit boolean"
)


class _Shipment(msgspec.Struct):
    """All that an executor needs."""

    manifest: Manifest
    student: bytes
    calibration: bytes
    offsets: SegmentOffsets | None
    overrides: dict[str, Any]
    output: Output

    def stored(self) -> StoredModel:
        manifest, student = self.manifest, student_of(self.manifest, self.student)
        model = manifest.model(student, Calibration.load(self.calibration), self.offsets)
        return StoredModel(Bundle(manifest, model), self.overrides, self.output)


def predict_spark(
    frame: "DataFrame",
    store: str | os.PathLike[str],
    version: str | int | None = None,
    *,
    id: str | None = None,
    column: str = "conformal",
    **settings: Any,
) -> "DataFrame":
    """The frame with one more column, a struct that holds each row's prediction.

    The model is read now, and a later promotion does not change it. `id` names the column of ids, which a
    randomised score and an audit draw from. `settings` are those of `load`, less `engine`.
    """
    try:
        from pyspark.sql.pandas.types import to_arrow_schema, to_arrow_type
        from pyspark.sql.types import StructType
    except ImportError as error:
        raise UserError('predict_spark needs PySpark: pip install "stream-cp[spark]"') from error

    stored = stored_model(store, version, settings)
    manifest, model = stored.bundle.manifest, stored.bundle.model
    if id is None and (model.score.randomised or stored.output.audit_share):
        raise UserError("a randomised score or an audit draws from each row's id; name its column with id=")
    if column.casefold() in map(str.casefold, frame.columns):
        raise UserError(f'the frame already has a column "{column}"; name another with column=')
    # On no rows, so that a missing column is reported here and not by a failed job.
    _predict(stored, to_arrow_schema(frame.schema).empty_table(), id)
    result = StructType.fromDDL(_INTERVALS if model.schema.regression else _SETS)
    shipment = _Shipment(
        manifest,
        model.student.dump(),
        model.calibration.dump(),
        model.offsets,
        dict(stored.overrides),
        stored.output,
    )
    score = partial(_score, pack(shipment), id, column, to_arrow_type(result))
    return frame.mapInArrow(score, StructType(list(frame.schema)).add(column, result))


def _score(shipment: bytes, id: str | None, column: str, kind: Any, batches: Iterator[Any]) -> Iterator[Any]:
    import pyarrow as pa

    stored = unpack(shipment, _Shipment).stored()
    for batch in batches:
        yield batch.append_column(column, pa.array(_predict(stored, batch, id), kind))


def _predict(stored: StoredModel, batch: Any, id: str | None) -> Any:
    table = Table.from_frame(pl.DataFrame(batch), "the Spark frame")
    rows, ids = table.rows(stored.bundle.model.schema), table.ids(id)
    return msgspec.to_builtins(stored.predict_rows(rows, ids)) if ids else []
