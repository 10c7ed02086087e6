"""Training and prediction as a scikit-learn estimator."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from stream_cp.adapt.predictor import Predictor
from stream_cp.api import arguments, inputs
from stream_cp.maths.arrays import Bools, Floats
from stream_cp.maths.belief import Normalisation
from stream_cp.maths.decisions import CostRule
from stream_cp.maths.scores import ScoreName
from stream_cp.model.decider import Verdicts, check_policy
from stream_cp.model.teachers.own import Own
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import Recipe, StudentKind
from stream_cp.settings.tables import Columns
from stream_cp.store import fingerprint
from stream_cp.store.store import Store
from stream_cp.tables.inference import candidates
from stream_cp.tables.suspicions import suspicions
from stream_cp.teachers.adoption import Request, adopt_for_table
from stream_cp.teachers.choice import TeacherChoice
from stream_cp.training.train import train

Ids = Iterable[str | int] | None


class ConformalClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Fits a teacher, distils it and calibrates the student, as `stream-cp train` does.

    `teacher` is a name, a path, or a scikit-learn style or river classifier. The other parameters are the flags of
    `train`; `nonconformity` is `--score` and `random_state` is `--seed`. Those from `delta` to
    `min_credibility` are read when predicting, so they can change without another fit.
    Columns of results follow `classes_`.
    """

    classes_: NDArray[Any]
    # An estimator that an earlier release pickled has neither of these.
    text: Sequence[str] | str | None = None
    encoder: str | os.PathLike[str] | None = None

    def __init__(
        self,
        teacher: Any = "auto",
        *,
        student: StudentKind = "network",
        nonconformity: ScoreName = "ratio",
        raps_penalty: float = 0.01,
        raps_free_ranks: int = 2,
        mondrian: bool = False,
        ordered: bool = False,
        random_state: int = 0,
        delta: float = 0.1,
        class_delta: Mapping[Any, float] | None = None,
        normalisation: Normalisation = "top",
        rule: Literal["belief", CostRule] = "belief",
        costs: Mapping[Any, Mapping[Any, float]] | None = None,
        review_cost: float | None = None,
        pessimism: float = 0.5,
        min_credibility: float = 0.0,
        classes: Sequence[Any] | None = None,
        trust_pickle: bool = False,
        text: Sequence[str] | str | None = None,
        encoder: str | os.PathLike[str] | None = None,
    ) -> None:
        self.teacher = teacher
        self.student = student
        self.nonconformity = nonconformity
        self.raps_penalty = raps_penalty
        self.raps_free_ranks = raps_free_ranks
        self.mondrian = mondrian
        self.ordered = ordered
        self.random_state = random_state
        self.delta = delta
        self.class_delta = class_delta
        self.normalisation = normalisation
        self.rule = rule
        self.costs = costs
        self.review_cost = review_cost
        self.pessimism = pessimism
        self.min_credibility = min_credibility
        self.classes = classes
        self.trust_pickle = trust_pickle
        self.text = text
        self.encoder = encoder

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        *,
        calibration: tuple[Any, ArrayLike] | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """`calibration` is the rows and labels to calibrate on. A fitted teacher needs them, and must not know them.

        Rows with one value in `groups`, such as a customer, stay on one side of every split.
        """
        is_name = inputs.own_teacher(self.teacher) is None and isinstance(self.teacher, str)
        given = {"score": self.nonconformity, "seed": self.random_state} | vars(self)
        given["encoder"] = self.encoder and os.fspath(self.encoder)
        recipe = arguments.settings(Recipe, given | {"teacher": self.teacher if is_name else None})
        sample, found = inputs.sample(self, X, y, groups, reset=True), list[str]()
        sample.check_classes()
        unseen = None if calibration is None else inputs.sample(self, *calibration, reset=False)
        with arguments.errors_without_flags():
            text = inputs.text_columns(X, self.text, sample.table)
            teacher = self._teacher(sample, unseen, text, not hasattr(X, "columns"), found.append)
            schema = teacher.schema if isinstance(teacher, Own) else sample.schema(text)
            data, policy = sample.labelled(schema), arguments.settings(Policy, vars(self))
            for warning in suspicions(data, flags=False):
                warnings.warn(warning, stacklevel=2)
            held_out = unseen and unseen.labelled(schema)
            trained = train(
                data,
                recipe,
                policy,
                calibration=held_out,
                teacher=teacher,
                thorough=True,
            )
        for warning in (*trained.warnings, *found):
            warnings.warn(arguments.without_flags(warning), stacklevel=2)
        labels = (unseen.own_labels if unseen else {}) | sample.own_labels
        self.classes_, self._columns = inputs.classes(trained, labels)
        recorded = {
            "data": fingerprint.of_values("X", data),
            "calibration_data": held_out and fingerprint.of_values("calibration", held_out),
        }
        self._trained = replace(trained, provenance=msgspec.structs.replace(trained.provenance, **recorded))
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's top class."""
        check_is_fitted(self)
        model = self._trained.model
        top = model.student.probabilities(inputs.rows(self, X, model.schema)).argmax(axis=1)
        return np.asarray(self.classes_[self._columns.argsort()[top]])

    def predict_p_values(self, X: Any, ids: Ids = None) -> Floats:
        """Rows × classes, before normalisation. A randomised score draws from `ids`: by default, positions."""
        return self._verdicts(X, ids).p[:, self._columns]

    def predict_possibility(self, X: Any, ids: Ids = None) -> Floats:
        """Rows × classes, 1 at the top class."""
        return self._verdicts(X, ids).possibility[:, self._columns]

    def predict_set(self, X: Any, ids: Ids = None) -> Bools:
        """A mask of rows × classes, which holds the true class in at least 1 − δ of the rows."""
        return self._verdicts(X, ids).sets[:, self._columns]

    def predict_decision(self, X: Any, ids: Ids = None) -> NDArray[np.object_]:
        """For each row a class, the name of another act, or None to abstain."""
        decider = self._predictor().decider
        labels = dict(zip(decider.classes, self.classes_[self._columns.argsort()].tolist(), strict=True))
        acts = np.array([*(labels.get(act, act) for act in decider.acts), None], dtype=object)
        return acts[self._verdicts(X, ids).decision]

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
        names = self.classes
        if names is not None and not isinstance(names, str):
            names = [arguments.name(name, "a class") for name in names]
        choice = TeacherChoice.of(self.teacher, names, self.trust_pickle)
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
            warn=warn,
        )
        return adopt_for_table(choice, request)

    def _predictor(self) -> Predictor:
        check_is_fitted(self)
        policy, model = arguments.settings(Policy, vars(self)), self._trained.model
        with arguments.errors_without_flags():
            check_policy(policy, model.classes)
            return Predictor(model, policy)

    def _verdicts(self, X: Any, ids: Ids) -> Verdicts:
        predictor = self._predictor()
        rows = inputs.rows(self, X, predictor.model.schema)
        return predictor(rows, arguments.row_ids(ids, len(rows))).verdicts
