"""From a user's table to a live bundle: what `train`, `replay` and `demo` share."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np
import polars as pl

from stream_cp.errors import UserError
from stream_cp.maths.arrays import Floats
from stream_cp.model.bundle import Bundle, Data
from stream_cp.model.schema import Feature, Labelled, Schema
from stream_cp.model.spelling import one_spelling, renamed
from stream_cp.model.target import VALUE
from stream_cp.model.teachers.own import Own
from stream_cp.reports.terminal import progress
from stream_cp.settings.commands import Logged, OwnTeacher, Staging
from stream_cp.settings.given import Given
from stream_cp.settings.labels import LabelMap
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import Recipe, TaskName
from stream_cp.settings.tables import Columns, Segmenting, TableFormat
from stream_cp.store import fingerprint
from stream_cp.store.store import Store
from stream_cp.tables.files import read_table
from stream_cp.tables.inference import candidates, check_classes, infer_schema, labelled, with_labels
from stream_cp.tables.numeric_labels import with_numeric_labels
from stream_cp.tables.segments import with_segments
from stream_cp.tables.suspicions import label_mismatch, suspicions
from stream_cp.tables.table import Table
from stream_cp.teachers.adoption import Request, adopt_for_table
from stream_cp.teachers.choice import TeacherChoice
from stream_cp.training.calibrate import calibrate
from stream_cp.training.quality import calibration_warnings
from stream_cp.training.steps import Trained
from stream_cp.training.train import train

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Caller:
    """What a Python program may give that flags cannot. The defaults are those of the command line."""

    teacher: object | None = None
    calibration: Table | None = None
    warn: Callable[[str], None] = log.warning
    shows_progress: bool = True
    thorough: bool = False
    """Whether to distil thoroughly. A stream's first model is soon refreshed, so a replay does not."""
    file: str | None = None
    """The file that the table is the whole of, if any."""


def with_read_labels(
    table: Table,
    given: Given,
    task: TaskName,
    warn: Callable[[str], None] = log.warning,
    *,
    keep_rows: bool = False,
) -> Table:
    """With each empty label filled in, if the user has said what silence means, and for regression, as numbers."""
    given[LabelMap].check_task(task)
    if (label := given[Columns].label) is None:
        return table
    if silence := given[LabelMap].silent_class:
        table = table.filled(label, silence)
    if task == "classification":
        return table
    if label_map := given[LabelMap].label_map:
        mapped = renamed(table.texts(label), label_map).tolist()
        table = table.replaced(pl.Series(table.column(label).name, mapped, pl.String))
    return with_numeric_labels(table, label, warn, keep_rows=keep_rows)


def labelled_rows(table: Table, given: Given, schema: Schema | None, ignore: Iterable[str] = ()) -> Labelled:
    columns = given[Columns]
    data = labelled(table, given.but(drop=(*columns.drop, *ignore))[Columns], schema, given[Recipe].task)
    if data.schema.regression:
        return data
    return replace(data, labels=one_spelling(renamed(data.labels, given[LabelMap].label_map)))


def train_and_promote(
    table: Table, store: Store, given: Given, ignore: Iterable[str] = (), caller: Caller = Caller()
) -> tuple[Bundle, Trained]:
    """Trains on a table, but for the columns to `ignore`, and makes the result live unless it is staged."""
    own, task = given[OwnTeacher], given[Recipe].task
    store.check_task(task)
    table = with_read_labels(table, given, task, caller.warn)
    logged_columns = _logged_columns(table, own.probabilities, task) if own.probabilities else {}
    unseen = read_table(own.calibration, given[TableFormat]) if own.calibration else caller.calibration
    table, unseen = (
        with_labels(table, given[Columns]),
        unseen and with_labels(with_read_labels(unseen, given, task, caller.warn), given[Columns]),
    )
    teacher = None if logged_columns else _teacher(table, unseen, given, ignore, caller)
    schema = teacher.schema if isinstance(teacher, Own) else None
    data = labelled_rows(table, given, schema, [*ignore, *logged_columns.values()])
    if names := given[Segmenting].segment:
        schema = with_segments(data.schema, table, names, given[Columns])
        data = replace(data, schema=schema, rows=table.rows(schema))
    for warning in suspicions(data):
        caller.warn(warning)
    calibration = None if unseen is None else labelled_rows(unseen, given, data.schema)
    logged = (list(logged_columns), _logged(table, logged_columns.values())) if logged_columns else None
    with _steps(caller.shows_progress) as step:
        trained = train(
            data,
            given[Recipe],
            given[Policy],
            calibration=calibration,
            teacher=teacher,
            thorough=caller.thorough,
            logged=logged,
            progress=step,
        )
        step("Storing")
        bundle = store.add(
            trained.model,
            msgspec.structs.replace(
                trained.provenance,
                data=_fingerprint(table, data, caller.file),
                calibration_data=unseen
                and calibration
                and _fingerprint(unseen, calibration, own.calibration),
                settings=_recorded(given),
            ),
            trained.teacher,
            trained.exact.calibration if trained.exact else None,
        )
    if (before := store.pointer()) and _features(store, before.version) not in (None, data.schema.features):
        log.warning(
            "model %s takes other features, so see that the events have those of the new one", before.version
        )
    if not given[Staging].stage:
        store.promote(bundle.version, reason=f"trained on {len(data):,} rows")
    for warning in trained.warnings:
        caller.warn(warning)
    return bundle, trained


def calibrate_logged(table: Table, store: Store, given: Given, file: str) -> Bundle:
    """Calibrates a model that runs elsewhere on its logged probabilities, and makes the result live."""
    table, logged = (
        with_read_labels(table, given, "classification"),
        _logged_columns(table, given[Logged].probabilities, "classification"),
    )
    inferred = infer_schema(table, given[Columns]).features
    rest = (feature for feature in inferred if feature.name not in logged.values())
    data = labelled_rows(
        table, given, Schema((*(Feature(name, "number") for name in logged.values()), *rest))
    )
    model, provenance = calibrate(data, list(logged), given[Recipe], given[Policy])
    for warning in filter(
        None, (label_mismatch(data.labels, model.classes), *calibration_warnings(model, data, given[Policy]))
    ):
        log.warning("%s", warning)
    recorded = {"data": _fingerprint(table, data, file), "settings": _recorded(given)}
    bundle = store.add(model, msgspec.structs.replace(provenance, **recorded))
    store.promote(bundle.version, reason=f"calibrated on {len(data):,} rows")
    return bundle


def _fingerprint(table: Table, rows: Labelled, file: str | None) -> Data:
    return fingerprint.of_file(file, len(rows)) if file else fingerprint.of_values(table.name, rows)


def _recorded(given: Given) -> dict[str, Any]:
    """The settings that bear on the model. The store's address is left out, as it may hold a password."""
    groups = Columns, Segmenting, TableFormat, LabelMap, Recipe, OwnTeacher, Policy
    return {name: value for group in groups for name, value in given.only(group).items()}


def _teacher(
    table: Table, unseen: Table | None, given: Given, ignore: Iterable[str], caller: Caller
) -> object | None:
    """What to train with in place of the recipe's teacher, if anything."""
    columns, own, task = given[Columns], given[OwnTeacher], given[Recipe].task
    choice = TeacherChoice.of(
        given[Recipe].teacher if caller.teacher is None else caller.teacher,
        own.classes,
        own.trust_pickle,
        task,
    )
    if choice.fitted is None or unseen is None:
        return choice.for_training
    label = str(columns.label)
    if task == "classification":
        check_classes(table.name, table.column(label))
    labels, more = (
        one_spelling(renamed(each.texts(label), given[LabelMap].label_map)) for each in (table, unseen)
    )
    request = Request(
        table=table,
        labels=labels,
        calibration=unseen,
        calibration_labels=more,
        columns=candidates(table, columns, ignore),
        categories={table.column(name).name for name in columns.category},
        texts={table.column(name).name for name in columns.text},
        task=task,
        warn=caller.warn,
    )
    return adopt_for_table(choice, request)


@contextmanager
def _steps(shown: bool) -> Iterator[Callable[[str], None]]:
    """Gives a function to call with the name of each step of the work."""
    if not shown:
        yield lambda _: None
        return
    with progress() as bar:
        task = bar.add_task("Training", total=None)
        yield lambda step: bar.update(task, description=step)


def _features(store: Store, version: str) -> tuple[Feature, ...] | None:
    """None for a damaged bundle, which training anew is the way to replace."""
    try:
        return store.manifest(version).schema.features
    except UserError:
        return None


def _logged_columns(table: Table, prefix: str, task: TaskName) -> dict[str, str]:
    """Each class, and the column of its logged probability. For regression the prefix is the whole name of one."""
    if task == "regression":
        return dict.fromkeys(VALUE, table.column(prefix).name)
    found = {name.removeprefix(prefix): name for name in table.columns if name.startswith(prefix)}
    if len(found) < 2:
        raise UserError(
            f'{table.name} needs a column "{prefix}CLASS" for each class, and has {len(found)}; '
            "with two classes, add the other as 1 minus the first"
        )
    return found


def _logged(table: Table, columns: Iterable[str]) -> Floats:
    return np.column_stack([table.column(name).numbers() for name in columns])
