"""Training and prediction for regression, as a scikit-learn estimator."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

from stream_cp.adapt.predictor import Answers
from stream_cp.api.base_estimator import ConformalEstimator
from stream_cp.errors import UserError
from stream_cp.maths.arrays import Floats
from stream_cp.maths.decisions import CostRule
from stream_cp.model.intervals import Intervals


class ConformalRegressor(RegressorMixin, ConformalEstimator):  # type: ignore[misc]
    """Fits a teacher, distils it and calibrates the student, as `stream-cp train --task regression` does.

    `teacher` is a name, a path, or a scikit-learn style or river regressor. The other parameters are the flags of
    `train`, and `random_state` is `--seed`. Those from `delta` to `pessimism` are read when predicting, so they can
    change without another fit.
    """

    _task = "regression"

    def __init__(
        self,
        teacher: Any = "auto",
        *,
        student: Literal["network", "exact"] = "network",
        ordered: bool = False,
        random_state: int = 0,
        delta: float = 0.1,
        threshold: float | None = None,
        rule: Literal["belief", CostRule] = "belief",
        costs: Mapping[Any, Mapping[Any, float]] | None = None,
        review_cost: float | None = None,
        pessimism: float = 0.5,
        trust_pickle: bool = False,
        text: Sequence[str] | str | None = None,
        encoder: str | os.PathLike[str] | None = None,
    ) -> None:
        self.teacher = teacher
        self.student = student
        self.ordered = ordered
        self.random_state = random_state
        self.delta = delta
        self.threshold = threshold
        self.rule = rule
        self.costs = costs
        self.review_cost = review_cost
        self.pessimism = pessimism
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
        self._fit(X, y, calibration, groups)
        return self

    def predict(self, X: Any) -> Floats:
        """Each row's most possible value, which is about its median."""
        return self._intervals(X).points

    def predict_interval(self, X: Any, delta: float | None = None) -> Floats:
        """Rows × (low, high), which hold the label in at least 1 − δ of the rows. A missing bound is infinite."""
        delta = self.delta if delta is None else delta
        return self._intervals(X, delta=delta).interval(delta).T

    def predict_possibility(self, X: Any, y: ArrayLike) -> Floats:
        """The possibility of one value for each row. It is that value's conformal p-value, and 1 at the prediction."""
        intervals, values = (
            self._intervals(X),
            check_array(column_or_1d(y), ensure_2d=False, dtype=np.float64, input_name="y"),
        )
        check_consistent_length(intervals.knots, values)
        p = self._trained.model.calibration.p_values(intervals.scores(values))
        return np.where(values == intervals.points, 1.0, np.where(intervals.target.excludes(values), 0.0, p))

    def predict_belief(self, X: Any) -> Floats:
        """For each row, the belief that the value is above `threshold`."""
        return 1 - self._about_threshold(X).verdicts.possibility[:, 0]

    def predict_plausibility(self, X: Any) -> Floats:
        """For each row, the plausibility that the value is above `threshold`."""
        return self._about_threshold(X).verdicts.possibility[:, 1]

    def predict_decision(self, X: Any) -> NDArray[np.object_]:
        """For each row "above", "below", the name of another act, or None to abstain."""
        decision = self._about_threshold(X).verdicts.decision
        return np.array([*self._predictor().decider.acts, None], dtype=object)[decision]

    def _intervals(self, X: Any, **changes: Any) -> Intervals:
        intervals = self._answers(X, **changes).intervals
        assert intervals is not None
        return intervals

    def _about_threshold(self, X: Any) -> Answers:
        if self.threshold is None:
            raise UserError("this needs a threshold; set one with set_params(threshold=...)")
        return self._answers(X)
