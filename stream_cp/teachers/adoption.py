"""Makes a teacher of a classifier that the user has fitted, so that it answers events as it answers their own rows.

There are three steps. The classifier's columns are found in the table. Each column is given the form from which the
classifier predicts the labels best. Last, its answers to those columns are compared with its answers to the same
rows once they have been read as features, which is how events will reach it.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace

from stream_cp.errors import UserError
from stream_cp.maths.arrays import Floats, Texts
from stream_cp.model.libraries import opening
from stream_cp.model.schema import Schema, class_indices
from stream_cp.model.spelling import as_classes
from stream_cp.model.target import as_numbers
from stream_cp.model.teachers.base import least_losses, sorted_classes, widened
from stream_cp.model.teachers.inputs import Inputs
from stream_cp.model.teachers.own import Own, as_probabilities, outputs
from stream_cp.settings.recipe import TaskName
from stream_cp.tables.column import Column
from stream_cp.tables.inference import schema_of
from stream_cp.tables.table import Table
from stream_cp.teachers.checks import check_same_answers, output_warnings
from stream_cp.teachers.choice import TeacherChoice
from stream_cp.teachers.columns import match_columns
from stream_cp.teachers.features import feature_and_input
from stream_cp.teachers.forms import Form, forms, spelling
from stream_cp.teachers.trials import Answers, choose_forms
from stream_cp.training import fitted_on
from stream_cp.training.own_teacher import adopt, gives_scores, output_names

_TRIAL_ROWS, _CHECKED_ROWS = 1_000, 20_000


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
    texts: Collection[str] = ()
    is_array: bool = False
    """Whether the rows were given as an array."""
    task: TaskName
    warn: Callable[[str], None]


def adopt_for_table(choice: TeacherChoice, request: Request) -> Own:
    """The teacher's schema has the features that it takes, and no others."""
    return _Adoption(choice, request).teacher()


class _Adoption:
    def __init__(self, choice: TeacherChoice, request: Request) -> None:
        opened, table = choice.fitted, request.table
        assert opened is not None
        self._choice, self._request = choice, request
        classes = sorted_classes(request.labels.tolist())
        self._classes = sorted_classes(classes, as_classes(request.calibration_labels, classes).tolist())
        # A search answers through its best estimator, and the rest of it could not be stored.
        self._estimator = estimator = getattr(opened.classifier, "best_estimator_", opened.classifier)
        own_names, count = fitted_on.column_names(estimator), fitted_on.column_count(estimator)
        names = own_names or opened.columns
        self._match = match_columns(table, request.columns, names, count, request.warn)
        slots = self._slots = self._match.slots
        text = {s.name for s in slots if s.element is None and table.column(s.column).readings()[1].any()}
        self._categories = fitted_on.categories(estimator, names or [slot.name for slot in slots], text)
        needs_frame = own_names or any(each.category_type for each in self._categories.values())
        self._as_array = not needs_frame and (request.is_array or count is not None)
        self._sample = _spaced(len(table), _TRIAL_ROWS)

    def teacher(self) -> Own:
        request, tables = self._request, (self._request.table, self._request.calibration)
        chosen = self._chosen_forms()
        frames = [self._frame([form(table) for form in chosen]) for table in tables]
        sample = frames[0].iloc[self._sample].reset_index(drop=True)
        sample_outputs, (schema, inputs) = self._outputs(sample), self._features(frames)
        teacher = adopt(
            self._estimator,
            replace(schema, task=request.task),
            inputs,
            sample_outputs,
            self._classes,
            self._choice.output_names,
            from_factory=self._choice.from_factory,
            by_position=self._match.by_position,
        )
        for table, frame in zip(tables, frames, strict=True):
            checked = _spaced(len(table), _CHECKED_ROWS)
            check_same_answers(teacher, table[checked], frame.iloc[checked].reset_index(drop=True))
        labels = request.labels[self._sample]
        of_outputs = () if teacher.schema.regression else output_warnings(teacher, sample, labels)
        for warning in (*self._unknown_categories(frames[0]), *of_outputs):
            request.warn(warning)
        return teacher

    def _chosen_forms(self) -> list[Form]:
        table, forced = self._request.table, self._request.categories
        options = [
            forms(table, slot, self._categories.get(slot.name), as_category=slot.column in forced)
            for slot in self._slots
        ]
        sample = table[self._sample]
        samples = [[form(sample) for form in each] for each in options]
        return [each[number] for each, number in zip(options, choose_forms(samples, self._ask), strict=True)]

    def _features(self, frames: Sequence[Any]) -> tuple[Schema, Inputs]:
        """`frames` are the table and the calibration, as the classifier takes them."""
        request, features, inputs = self._request, {}, []
        for slot in self._slots:
            features[slot.column], input = feature_and_input(
                slot,
                [table.column(slot.column) for table in (request.table, request.calibration)],
                [frame[slot.name] for frame in frames],
                self._categories.get(slot.name),
                as_category=slot.column in request.categories,
                as_text=slot.column in request.texts,
            )
            inputs.append(input)
        # The features keep the table's order, which is the order of an event that gives them as an array.
        ordered = [features[column.name] for column in request.columns if column.name in features]
        return schema_of(request.table, ordered, len(ordered)), Inputs(tuple(inputs), self._as_array)

    def _ask(self, columns: list[Any]) -> Answers:
        scores = self._outputs(self._frame(columns))
        if self._request.task == "regression":
            return Answers(scores, np.abs(scores[:, 0] - as_numbers(self._request.labels[self._sample])))
        names = output_names(self._estimator, scores, self._classes, self._choice.output_names)
        classes = sorted_classes(self._classes, names)
        probabilities = as_probabilities(scores, gives_scores(self._estimator, scores))
        probabilities = widened(probabilities, class_indices(np.array(names, object), classes), len(classes))
        return Answers(
            scores, least_losses(probabilities, class_indices(self._request.labels[self._sample], classes))
        )

    def _outputs(self, frame: Any) -> Floats:
        try:
            with opening("the teacher", "failed on the columns"):
                return outputs(self._estimator, frame, self._as_array)
        except UserError as error:
            if not (lacking := self._match.lacking):
                text = [f'"{name}"' for name in frame if not pd.api.types.is_numeric_dtype(frame[name])]
                raise UserError(
                    f"{error}. A model that was fitted on codes or counts needs them in the data too, or the step that "
                    f"makes them. The columns that are not numbers here are: {', '.join(text[:8]) or 'none'}"
                ) from error
            names = ", ".join(f'"{name}"' for name in lacking[:8])
            raise UserError(
                f"the teacher was fitted on {names}, which {self._request.table.name} lacks among its features; "
                "add each of them, and do not name one with --id, --group or --drop"
            ) from error

    def _frame(self, columns: Sequence[Any]) -> Any:
        return pd.DataFrame({slot.name: column for slot, column in zip(self._slots, columns, strict=True)})

    def _unknown_categories(self, frame: Any) -> Iterator[str]:
        for name, categories in self._categories.items():
            learnt = [value for value in categories.values or () if spelling(value)]
            if learnt and name in frame and not frame[name].isin(learnt).any():
                yield (
                    f'The teacher knows none of the values in column "{name}", so it gets nothing from that column. '
                    f"It was fitted on values such as {learnt[0]!r}."
                )


def _spaced(rows: int, most: int) -> Any:
    return np.linspace(0, rows - 1, min(rows, most)).astype(np.intp)
