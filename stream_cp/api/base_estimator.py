"""What the two scikit-learn estimators share: fitting, the decision settings, and saving."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import msgspec
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from stream_cp.adapt.predictor import Answers, Predictor
from stream_cp.api import arguments, inputs
from stream_cp.model.decider import check_policy
from stream_cp.model.teachers.own import Own
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import Recipe, TaskName
from stream_cp.settings.tables import Columns
from stream_cp.store import fingerprint
from stream_cp.store.store import Store
from stream_cp.tables.inference import candidates
from stream_cp.tables.suspicions import suspicions
from stream_cp.teachers.adoption import Request, adopt_for_table
from stream_cp.teachers.choice import TeacherChoice
from stream_cp.training.train import train

Ids = Iterable[str | int] | None


class ConformalEstimator(BaseEstimator):  # type: ignore[misc]
    """A subclass keeps its parameters as attributes, under the names of their settings."""

    _task: ClassVar[TaskName]
    teacher: Any
    random_state: int
    trust_pickle: bool
    # An estimator that an earlier release pickled has neither of these.
    text: Sequence[str] | str | None = None
    encoder: str | os.PathLike[str] | None = None

    def _fit(
        self,
        X: Any,
        y: ArrayLike,
        calibration: tuple[Any, ArrayLike] | None,
        groups: ArrayLike | None,
        **recipe: Any,
    ) -> dict[str, Any]:
        """It returns the user's label for each class name."""
        is_name = inputs.own_teacher(self.teacher) is None and isinstance(self.teacher, str)
        given = recipe | {"seed": self.random_state} | vars(self)
        given |= {
            "encoder": self.encoder and os.fspath(self.encoder),
            "teacher": self.teacher if is_name else None,
        }
        settings, task, found = arguments.settings(Recipe, given), self._task, list[str]()
        sample = inputs.sample(self, X, y, groups, task=task, reset=True)
        if task == "classification":
            sample.check_classes()
        unseen = None if calibration is None else inputs.sample(self, *calibration, task=task, reset=False)
        with arguments.errors_without_flags():
            text = inputs.text_columns(X, self.text, sample.table)
            teacher = self._teacher(sample, unseen, text, not hasattr(X, "columns"), found.append)
            schema = teacher.schema if isinstance(teacher, Own) else sample.schema(text, task)
            data, policy = sample.labelled(schema), arguments.settings(Policy, vars(self))
            for warning in suspicions(data, flags=False):
                warnings.warn(warning, stacklevel=3)
            held_out = unseen and unseen.labelled(schema)
            trained = train(data, settings, policy, calibration=held_out, teacher=teacher, thorough=True)
        for warning in (*trained.warnings, *found):
            warnings.warn(arguments.without_flags(warning), stacklevel=3)
        recorded = {
            "data": fingerprint.of_values("X", data),
            "calibration_data": held_out and fingerprint.of_values("calibration", held_out),
        }
        self._trained = replace(trained, provenance=msgspec.structs.replace(trained.provenance, **recorded))
        return (unseen.own_labels if unseen else {}) | sample.own_labels

    def save(self, store: str | os.PathLike[str]) -> str:
        """Adds the model to a store, with the settings it has now, and makes it live. Returns its version."""
        policy, trained, target = self._predictor().decider.policy, self._trained, Store(os.fspath(store))
        provenance = msgspec.structs.replace(trained.provenance, policy=policy)
        exact_calibration = trained.exact.calibration if trained.exact else None
        version = target.add(trained.model, provenance, trained.teacher, exact_calibration).version
        target.promote(version, reason="saved from Python")
        return version

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_trained")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _teacher(
        self,
        sample: inputs.Sample,
        unseen: inputs.Sample | None,
        text: Sequence[str],
        is_array: bool,
        warn: Callable[[str], None],
    ) -> Any | None:
        names = getattr(self, "classes", None)
        if names is not None and not isinstance(names, str):
            names = [arguments.name(name, "a class") for name in names]
        choice = TeacherChoice.of(self.teacher, names, self.trust_pickle, self._task)
        if choice.fitted is None or unseen is None:
            return choice.for_training
        request = Request(
            table=sample.table,
            labels=sample.labels,
            calibration=unseen.table,
            calibration_labels=unseen.labels,
            columns=candidates(sample.table, Columns()),
            texts=text,
            is_array=is_array,
            task=self._task,
            warn=warn,
        )
        return adopt_for_table(choice, request)

    def _predictor(self, changes: Mapping[str, Any] = {}) -> Predictor:
        check_is_fitted(self)
        policy, model = arguments.settings(Policy, {**vars(self), **changes}), self._trained.model
        with arguments.errors_without_flags():
            check_policy(policy, model.classes)
            return Predictor(model, policy)

    def _answers(self, X: Any, ids: Ids = None, **changes: Any) -> Answers:
        predictor = self._predictor(changes)
        rows = inputs.rows(self, X, predictor.model.schema)
        return predictor(rows, arguments.row_ids(ids, len(rows)))
