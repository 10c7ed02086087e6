"""Training and prediction as a scikit-learn estimator."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from stream_cp.api import inputs
from stream_cp.api.base_estimator import ConformalEstimator, Ids
from stream_cp.maths.arrays import Bools, Floats
from stream_cp.maths.belief import Normalisation
from stream_cp.maths.decisions import CostRule
from stream_cp.maths.scores import ScoreName
from stream_cp.model.decider import Verdicts
from stream_cp.settings.recipe import StudentKind


class ConformalClassifier(ClassifierMixin, ConformalEstimator):  # type: ignore[misc]
    """Fits a teacher, distils it and calibrates the student, as `stream-cp train` does.

    `teacher` is a name, a path, or a scikit-learn style or river classifier. The other parameters are the flags of
    `train`; `nonconformity` is `--score` and `random_state` is `--seed`. Those from `delta` to
    `min_credibility` are read when predicting, so they can change without another fit.
    Columns of results follow `classes_`.
    """

    classes_: NDArray[Any]
    _task = "classification"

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
        labels = self._fit(X, y, calibration, groups, score=self.nonconformity)
        self.classes_, self._columns = inputs.classes(self._trained, labels)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's top class."""
        check_is_fitted(self)
        model = self._trained.model
        top = model.student.predict(inputs.rows(self, X, model.schema)).argmax(axis=1)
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

    def _verdicts(self, X: Any, ids: Ids) -> Verdicts:
        return self._answers(X, ids).verdicts
