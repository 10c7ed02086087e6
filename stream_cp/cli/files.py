"""The commands that work on a file and a store: `train`, `predict` and `evaluate`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from stream_cp.adapt.predictor import Predictor
from stream_cp.cli.options import command
from stream_cp.errors import UserError
from stream_cp.settings.commands import (
    AsJson,
    Logged,
    OutputFile,
    OwnTeacher,
    Report,
    Staging,
    StoreAt,
    Version,
)
from stream_cp.settings.given import Given
from stream_cp.settings.labels import LabelMap
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import Recipe
from stream_cp.settings.scoring import EngineChoice, Output
from stream_cp.settings.tables import Columns, Segmenting, TableFormat

if TYPE_CHECKING:
    from stream_cp.model.bundle import Bundle
    from stream_cp.model.model import Model
    from stream_cp.model.schema import Labelled, Rows
    from stream_cp.store.store import Store
    from stream_cp.tables.table import Table

log = logging.getLogger(__name__)


def print_json(value: object) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(value)))


def spare_data(data: str, flag: str, path: str | None) -> None:
    if path and Path(path).resolve() == Path(data).resolve():
        raise UserError(f"{flag} {path} would overwrite the data; name another file")


def _exact(store: "Store", bundle: "Bundle", rows: "Rows") -> "Model | None":
    """The calibrated teacher, if it is stored and can be opened."""
    try:
        return store.exact(bundle, rows[:8])
    except UserError as error:
        log.warning("the student is evaluated without its teacher: %s", error)
        return None


def _warn_of(model: "Model", rows: "Rows") -> None:
    from stream_cp.model.strangeness import strangeness

    for warning in islice(strangeness(model, rows), 10):
        log.warning("%s", warning)


def rows_to_judge(table: "Table", given: Given, model: "Model") -> tuple["Labelled", list[str]]:
    """The table's labelled rows as the model's features, with their ids."""
    from stream_cp.api.training import labelled_rows, with_read_labels
    from stream_cp.model.spelling import as_classes
    from stream_cp.tables.segments import with_segments
    from stream_cp.tables.suspicions import label_mismatch

    columns, table = given[Columns], with_read_labels(table, given, model.schema.task)
    rows = labelled_rows(table, given, with_segments(model.schema, table, given[Segmenting].segment, columns))
    if (label := table.column(str(columns.label)).name) in (f.name for f in rows.schema.features):
        raise UserError(f'"{label}" is a feature of the model; give --label the column of true labels')
    rows = replace(rows, labels=as_classes(rows.labels, model.classes))
    if not model.schema.regression and (mismatch := label_mismatch(rows.labels.tolist(), model.classes)):
        if set(rows.labels.tolist()).isdisjoint(model.classes):
            raise UserError(mismatch)
        log.warning("%s", mismatch)
    _warn_of(model, rows.rows)
    ids = zip(table.ids(columns.id), table.texts(str(columns.label)).tolist(), strict=True)
    return rows, [id for id, label in ids if label is not None]


@contextmanager
def report_draft(data: str, given: Given) -> Iterator[Path | None]:
    """Where to write the page, if one is asked for. Enter it first, so that a bad path wastes no work."""
    from stream_cp.reports.prediction_files import draft_of

    if (path := given[Report].report) is None:
        yield None
        return
    spare_data(data, "--report", path)
    with draft_of(path) as draft:
        yield draft
    click.echo(f"Wrote the report to {click.format_filename(path)}", err=True)


@command(Columns, Segmenting, StoreAt, Staging, Recipe, OwnTeacher, Policy, LabelMap, AsJson, TableFormat)
@click.argument("data")
def train(data: str, given: Given) -> None:
    """Fit, distil and calibrate a model, and make it live unless it is staged."""
    from stream_cp.api.training import Caller, train_and_promote
    from stream_cp.reports import evaluation_text as text
    from stream_cp.reports.judging import judge
    from stream_cp.reports.terminal import say
    from stream_cp.store.store import Store
    from stream_cp.tables.files import read_table

    store = Store(given[StoreAt].store)
    # The warnings wait, so that the first line can be the one that matters most.
    warnings: list[str] = []
    try:
        caller = Caller(warn=warnings.append, thorough=True, file=data)
        bundle, trained = train_and_promote(read_table(data, given[TableFormat]), store, given, (), caller)
        if trained.guessing and not given[AsJson].json:
            warnings.remove(trained.guessing)
            click.secho(trained.guessing, fg="red", bold=True)
    finally:
        for warning in warnings:
            log.warning("%s", warning)
    rows, exact = trained.held_out, None if trained.exact is trained.model else trained.exact
    judged = judge(Predictor.of(bundle, {}), exact, rows, list(map(str, range(len(rows)))))
    if given[AsJson].json:
        told = {"model": bundle.version, "warnings": trained.warnings, "manifest": bundle.manifest}
        return print_json(told | msgspec.structs.asdict(judged.result))
    say(f"Model {bundle.version} is {'staged' if given[Staging].stage else 'live'} in {store.url}", "bold")
    if given[Staging].stage:
        say(
            "It does not serve. Try it with `stream-cp models compare`, `shadow` or `canary`, and then `promote` it."
        )
    text.print_schema(bundle.model.schema)
    text.print_training(bundle.manifest)
    say()
    say(f"On {len(rows):,} {trained.measured_on} rows:", "bold")
    if trained.measured_on == "calibration":
        say(
            "The calibration was made from these, so their coverage is as promised. `evaluate` tests it on others."
        )
    return judged.print()


@command(StoreAt, Version, Columns, Policy, Output, EngineChoice, OutputFile, TableFormat, without=("group",))
@click.argument("data")
def predict(data: str, given: Given) -> None:
    """Predict each row of a file, in order, as JSON Lines."""
    from stream_cp.api.stored_model import StoredModel
    from stream_cp.engines.choice import chosen_engine
    from stream_cp.reports.prediction_files import prediction_file
    from stream_cp.store.store import Store
    from stream_cp.tables.files import stream_table

    spare_data(data, "--output", given[OutputFile].output)
    bundle = Store(given[StoreAt].store).choose(given[Version].model)
    stored, done = (
        StoredModel(bundle, given.only(Policy), given[Output], chosen_engine(given[EngineChoice])),
        0,
    )
    with prediction_file(given[OutputFile].output) as write:
        for table in stream_table(data, given[TableFormat], batch_rows=4096):
            rows = table.rows(bundle.model.schema)
            if not done:
                _warn_of(bundle.model, rows)
            write(stored.predict_rows(rows, table.ids(given[Columns].id, done)))
            done += len(table)


@command(
    Columns, Segmenting, StoreAt, Version, Policy, LabelMap, AsJson, Report, TableFormat, without=("group",)
)
@click.argument("data")
def evaluate(data: str, given: Given) -> None:
    """Measure coverage, set size or width, and decisions on labelled rows."""
    from stream_cp.reports.judging import judge
    from stream_cp.reports.terminal import say
    from stream_cp.store.store import Store
    from stream_cp.tables.files import read_table

    with report_draft(data, given) as draft:
        store = Store(given[StoreAt].store)
        bundle = store.choose(given[Version].model)
        predictor = Predictor.of(bundle, given.only(Policy))
        rows, ids = rows_to_judge(read_table(data, given[TableFormat]), given, bundle.model)
        judged = judge(predictor, _exact(store, bundle, rows.rows), rows, ids)
        if given[AsJson].json:
            print_json({"model": bundle.version} | msgspec.structs.asdict(judged.result))
        else:
            say(f"Model {bundle.version} on {len(rows):,} rows of {data}:", "bold")
            judged.print()
            say()
            judged.print_choices()
        if draft:
            judged.write_page(draft, model=bundle.version, data=Path(data).name)


@command(
    Columns,
    Logged,
    StoreAt,
    Recipe,
    Policy,
    LabelMap,
    TableFormat,
    without=("teacher", "student", "ordered", "group", "task", "threshold"),
)
@click.argument("data")
def calibrate(data: str, given: Given) -> None:
    """Calibrate your own model from the probabilities it logged on rows it was not trained on."""
    from stream_cp.api.training import calibrate_logged
    from stream_cp.reports.terminal import say
    from stream_cp.store.store import Store
    from stream_cp.tables.files import read_table

    store = Store(given[StoreAt].store)
    bundle = calibrate_logged(read_table(data, given[TableFormat]), store, given, data)
    say(
        f"Calibration {bundle.version}, from {sum(bundle.model.calibration.rows):,} rows, is live in {store.url}"
    )


COMMANDS = (calibrate, train, predict, evaluate)
