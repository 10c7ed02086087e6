"""The command `replay` as a function on a data frame."""

import warnings
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import msgspec
import pandas as pd
import polars as pl

from stream_cp.api import arguments, inputs, records
from stream_cp.api.replaying import replaying
from stream_cp.api.training import Caller
from stream_cp.errors import UserError
from stream_cp.messages.predictions import AnyPrediction
from stream_cp.reports.prediction_files import draft_of, prediction_file
from stream_cp.reports.replay_summary import summarise
from stream_cp.settings.commands import OptionalStore, OutputFile, OwnTeacher, Replaying, Report
from stream_cp.settings.given import Given
from stream_cp.settings.labels import Monitoring
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import Recipe
from stream_cp.settings.repair import Repair
from stream_cp.settings.scoring import Output
from stream_cp.settings.tables import Columns, Segmenting, TableFormat
from stream_cp.settings.tracking import Tracking
from stream_cp.tables.table import Table

_GROUPS = (
    *(Columns, Segmenting, Replaying, Report, OutputFile, OptionalStore, Recipe, OwnTeacher, Policy, Output),
    *(Monitoring, Tracking, Repair, TableFormat),
)
_ONLY_FOR_FILES = ("separator", "header", "skip_rows", "encoding", "sheet")
_NAME = "the data frame"


@dataclass(frozen=True, eq=False)
class ReplayResult:
    summary: dict[str, Any]
    """What `stream-cp replay --json` prints."""
    predictions: pd.DataFrame
    """A row for each event after the warm-up, and a column for each field of the prediction message."""


def replay(frame: Any, label: str | int, **settings: Any) -> ReplayResult:
    """Trains on the first rows of a pandas or polars frame, and runs the whole loop over the rest.

    `settings` are named after the flags of `stream-cp replay`, and have the same defaults. `teacher` may also be an
    estimator, and `calibration` a pair `(X, y)`.
    """
    if not isinstance(frame, pd.DataFrame | pl.DataFrame):
        raise UserError(f"replay takes a pandas or polars frame, not a {type(frame).__name__}")
    own = None if settings.get("teacher") is None else inputs.own_teacher(settings["teacher"])
    pair = settings.pop("calibration") if isinstance(settings.get("calibration"), tuple | list) else None
    named = settings | {"label": str(label)} | ({} if own is None else {"teacher": None})
    given, found = arguments.given(named, *_GROUPS, without=_ONLY_FOR_FILES), list[str]()
    with arguments.errors_without_flags():
        unseen = (
            None
            if pair is None
            else records.table("calibration", *records.labelled_records(pair), str(label))
        )
        table = Table.from_frame(frame, _NAME, given[TableFormat])
        result = _replay(table, given, Caller(own, unseen, found.append, shows_progress=False))
    for warning in found:
        warnings.warn(arguments.without_flags(warning), stacklevel=2)
    return result


def _replay(table: Table, given: Given, caller: Caller) -> ReplayResult:
    report, output, predictions = given[Report].report, given[OutputFile].output, list[AnyPrediction]()
    with ExitStack() as stack:
        # The files are opened first, so that a bad path wastes no work.
        draft = stack.enter_context(draft_of(report)) if report else None
        write = stack.enter_context(prediction_file(output)) if output else None
        _, steps = stack.enter_context(replaying(table, given, caller))
        for result in steps:
            predictions += result.predictions
            if write:
                write(result.predictions)
        if draft:
            from stream_cp.reports.replay_page import write_replay

            write_replay(draft, result, given[Replaying], data=_NAME)
    return ReplayResult(arguments.as_in_json(summarise(result)), _frame(predictions))


def _frame(predictions: list[AnyPrediction]) -> pd.DataFrame:
    """A field that the settings leave out of the message has no column."""
    columns = {}
    for field in msgspec.structs.fields(predictions[0]):
        cells = [getattr(prediction, field.name) for prediction in predictions]
        if field.name == "cuts":
            cells = msgspec.to_builtins(cells)
        if field.required or any(cell != field.default for cell in cells):
            # In a column of text, pandas would turn the None of an abstention into NaN.
            columns[field.name] = pd.Series(cells, dtype=object if field.name == "decision" else None)
    return pd.DataFrame(columns)
