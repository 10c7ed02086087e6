"""Makes a teacher of a classifier that the user has fitted, so that it answers events as it answers their own rows.

There are three steps. The classifier's columns are found in the table. Each column is given the form from which the
classifier predicts the labels best. Last, its answers to those columns are compared with its answers to the same
rows once they have been read as features, which is how events will reach it.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stream_cp.errors import UserError
from stream_cp.maths.arrays import Floats, Texts
from stream_cp.model.libraries import opening
from stream_cp.model.schema import class_indices
from stream_cp.model.spelling import as_classes
from stream_cp.model.teachers.base import least_losses, sorted_classes, widened
from stream_cp.model.teachers.inputs import Inputs
from stream_cp.model.teachers.own import Own, as_probabilities, outputs
from stream_cp.tables.column import Column
from stream_cp.tables.inference import schema_of
from stream_cp.tables.table import Table
from stream_cp.teachers.choice import TeacherChoice
from stream_cp.teachers.columns import match_columns
from stream_cp.teachers.forms import forms, spelling
from stream_cp.teachers.inputs import feature_and_input
from stream_cp.training import fitted_on
from stream_cp.training.own_teacher import adopt, gives_scores, output_names

_TRIAL_ROWS, _CHECKED_ROWS = 1_000, 20_000
_TOLERANCE = 1e-4
"""Two probabilities may differ by this much, which allows for float32."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """The user's rows, and what they have said of them."""

    table: Table
    labels: Texts
    calibration: Table
    calibration_labels: Texts
    columns: Sequence[Column]
    """The table's columns that may be features."""
    categories: Collection[str] = ()
    is_array: bool = False
    """Whether the rows were given as an array."""
    warn: Callable[[str], None]


def adopt_for_table(choice: TeacherChoice, request: Request) -> Own:
    """The teacher's schema has the features that it takes, and no others."""
    return _Adoption(choice, request).teacher()


class _Adoption:
    def __init__(self, choice: TeacherChoice, request: Request) -> None:
        opened = choice.fitted
        assert opened is not None
        classes = sorted_classes(request.labels.tolist())
        self._choice = choice
        self._classes = sorted_classes(classes, as_classes(request.calibration_labels, classes).tolist())
        # A search answers through its best estimator, and the rest of it could not be stored.
        self._estimator = estimator = getattr(opened.classifier, "best_estimator_", opened.classifier)
        self._request, table = request, request.table
        names, count = fitted_on.column_names(estimator), fitted_on.column_count(estimator)
        self._match = match_columns(table, request.columns, names or opened.columns, count, request.warn)
        slots = self._slots = self._match.slots
        is_text = {name: table.column(name).readings()[1].any() for name in {slot.column for slot in slots}}
        text = {slot.name for slot in slots if is_text[slot.column] and slot.element is None}
        self._known = fitted_on.categories(
            estimator, names or opened.columns or [s.name for s in slots], text
        )
        by_type = any(known.category_type for known in self._known.values())
        self._as_array = not names and not by_type and (request.is_array or count is not None)
        self._forms = [
            forms(table, slot, self._known.get(slot.name), as_category=slot.column in request.categories)
            for slot in slots
        ]
        trial = _spaced(len(table), _TRIAL_ROWS)
        self._trial_labels = request.labels[trial]
        self._trials = [_distinct([form(table[trial]) for form in each]) for each in self._forms]

    def teacher(self) -> Own:
        request, chosen = self._request, self._best_forms()
        found, tables = self._outputs(chosen), (request.table, request.calibration)
        own = [
            [each[form](table) for table in tables] for each, form in zip(self._forms, chosen, strict=True)
        ]
        features, inputs = {}, []
        for at, slot in enumerate(self._slots):
            columns, known = [table.column(slot.column) for table in tables], self._known.get(slot.name)
            features[slot.column], input = feature_and_input(
                slot, columns, own[at], known, as_category=slot.column in request.categories
            )
            inputs.append(input)
            self._warn_of_unknown_categories(slot.name, own[at][0], known)
        # The features keep the table's order, which is the order of an event that gives them as an array.
        ordered = [features[column.name] for column in request.columns if column.name in features]
        schema, given = schema_of(request.table, ordered, len(ordered)), Inputs(tuple(inputs), self._as_array)
        teacher = adopt(
            self._estimator,
            schema,
            given,
            found,
            self._classes,
            self._choice.output_names,
            from_factory=self._choice.from_factory,
            by_position=self._match.by_position,
        )
        for side, table in enumerate(tables):
            _check_same_answers(teacher, table, self._frame([pair[side] for pair in own]))
        return teacher

    def _best_forms(self) -> tuple[int, ...]:
        """The number of a form for each column. Among equals the likeliest form stays."""
        losses: dict[tuple[int, ...], float] = {}

        def loss(chosen: tuple[int, ...]) -> float:
            if chosen not in losses:
                losses[chosen] = self._loss(chosen)
            return losses[chosen]

        # If two columns are wrong, the classifier may fail whichever one is changed. So all change together first.
        starts = (
            tuple(max(form for form in each if form <= rank) for each in self._trials)
            for rank in range(max(map(len, self._forms)))
        )
        best = min(starts, key=loss)
        for at, each in enumerate(self._trials):
            best = min(((*best[:at], form, *best[at + 1 :]) for form in each), key=loss)
        return best

    def _loss(self, chosen: tuple[int, ...]) -> float:
        try:
            found = self._outputs(chosen)
        except UserError:
            return np.inf
        names = output_names(self._estimator, found, self._classes, self._choice.output_names)
        classes = sorted_classes(self._classes, names)
        known = as_probabilities(found, gives_scores(self._estimator, found))
        probabilities = widened(known, class_indices(np.array(names, object), classes), len(classes))
        return round(float(least_losses(probabilities, class_indices(self._trial_labels, classes)).mean()), 6)

    def _outputs(self, chosen: tuple[int, ...]) -> Floats:
        frame = self._frame([each[form] for each, form in zip(self._trials, chosen, strict=True)])
        try:
            with opening("the teacher", "failed on the columns"):
                return outputs(self._estimator, frame, self._as_array)
        except UserError as error:
            if not (lacking := self._match.lacking):
                raise
            names = ", ".join(f'"{name}"' for name in lacking[:8])
            raise UserError(
                f"the teacher was fitted on {names}, which {self._request.table.name} lacks among its features; "
                "add each of them, and do not name one with --id, --group or --drop"
            ) from error

    def _frame(self, columns: Sequence[Any]) -> Any:
        return pd.DataFrame({slot.name: column for slot, column in zip(self._slots, columns, strict=True)})

    def _warn_of_unknown_categories(self, name: str, series: Any, known: fitted_on.Categories | None) -> None:
        if known and known.values and not series.isin([v for v in known.values if spelling(v)]).any():
            self._request.warn(
                f'The teacher knows none of the values in column "{name}", so it gets nothing from that column. '
                f"It was fitted on values such as {known.values[0]!r}."
            )


def _check_same_answers(teacher: Own, table: Table, own: Any) -> None:
    checked = _spaced(len(table), _CHECKED_ROWS)
    own, rows = own.iloc[checked].reset_index(drop=True), table[checked].rows(teacher.schema)
    differs = np.abs(teacher.of_frame(own) - teacher.probabilities(rows)).max(axis=1) > _TOLERANCE
    if not differs.any():
        return
    row = int(differs.argmax())
    ours = teacher.inputs.frame(teacher.schema, rows[row : row + 1])
    pairs = {name: (own[name].tolist()[row], ours[name].tolist()[0]) for name in own}
    changed = [
        f'"{name}" has {a!r}, and it would get {b!r}' for name, (a, b) in pairs.items() if str(a) != str(b)
    ]
    cause = (
        f"{changed[0]}. Write that column so that it needs no such distinction, and fit the teacher on it again"
        if changed
        else "no value has changed. Make sure that its answer to a row is not random, and depends on no other row"
    )
    raise UserError(
        f"the teacher answers {differs.sum():,} of {len(rows):,} rows differently once they are read as events will "
        f"be. In {table.place(int(checked[row]))}, {cause}"
    )


def _distinct(trials: list[Any]) -> dict[int, Any]:
    """Each form's column by its number, less those that are the same as an earlier one."""

    def same(first: Any, second: Any) -> bool:
        is_number = pd.api.types.is_numeric_dtype
        both_numbers = is_number(first) and is_number(second)
        return bool(
            first.astype(float).equals(second.astype(float)) if both_numbers else first.equals(second)
        )

    return {at: each for at, each in enumerate(trials) if not any(same(each, other) for other in trials[:at])}


def _spaced(rows: int, most: int) -> Any:
    return np.linspace(0, rows - 1, min(rows, most)).astype(np.intp)
