"""The adaptive loop as a river classifier, and as a river regressor."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from river.base import Classifier, Regressor

from stream_cp.api.base_online import Features, OnlineEstimator
from stream_cp.api.features import named
from stream_cp.api.stepper import Stepper
from stream_cp.api.warmup import Warmup
from stream_cp.messages.intervals import IntervalPrediction
from stream_cp.messages.predictions import Prediction
from stream_cp.model.target import as_numbers


class OnlineConformalClassifier(OnlineEstimator[Prediction], Classifier):
    """Trains on the first `warmup` labels, and then tracks coverage and repairs itself, as `stream-cp replay` does.

    `teacher` is a name, a scikit-learn style classifier or a river one. A fitted one needs `calibration=(X, y)`,
    which are labelled rows that it never saw. The other settings are named after the flags of `replay`.

    `alerts` holds the latest alerts as dicts, oldest first. Those that are warnings are also logged.
    """

    _task = "classification"

    def predict_proba_one(self, x: Features, **kwargs: Any) -> dict[Any, float]:
        """The student's probabilities, or `{}` during the warm-up. A class that it has yet to learn has 0."""
        features = named(x)
        if isinstance(phase := self._phase, Warmup):
            return {}
        values = phase.model.student.predict(phase.row(features))[0].astype(np.float64)
        # The paper's forest gives p-values, which do not sum to 1 by themselves.
        shares = dict(zip(phase.model.classes, (values / values.sum()).tolist(), strict=True))
        renamed = self._loop_settings.monitoring.label_map
        probabilities: dict[Hashable, float] = {}
        unlearnt = (name for name in self._types.labels if name not in shares and name not in renamed)
        for name in (*shares, *unlearnt):
            # True and 1 are two classes, but a single key.
            label = self._types[name]
            probabilities[label] = probabilities.get(label, 0.0) + shares.get(name, 0.0)
        return probabilities

    @property
    def confirm_labels(self) -> list[Any]:
        """The classes that nearly all labels may really be. Setting it ends the pause that such labels cause."""
        return [self._types[name] for name in self._loop_settings.monitoring.confirm_labels]

    @confirm_labels.setter
    def confirm_labels(self, classes: Any) -> None:
        settings = {name: value for name, value in self._given.values.items() if name != "teacher"}
        self._configure(settings | {"confirm_labels": classes})
        if isinstance(self._phase, Stepper):
            self._phase = Stepper.load(self._loop_settings, self._phase.dump())

    @property
    def _multiclass(self) -> bool:
        return True

    @property
    def _mutable_attributes(self) -> set[str]:
        return {"confirm_labels"}

    def _unit_test_skips(self) -> set[str]:
        return {
            # It wants probabilities that sum to 1 from the first label on, and the warm-up has none.
            "check_predict_proba_one",
            # The warm-up's order of features is the order of the network's inputs, as a table's order of columns is.
            # That keeps the answers equal to those of `replay`. After the warm-up, the order has no effect.
            "check_shuffle_features_no_impact",
        }


class OnlineConformalRegressor(OnlineEstimator[IntervalPrediction], Regressor):
    """The same loop for a label that is a number. `teacher` is a name, or a scikit-learn style or river regressor."""

    _task = "regression"

    def predict_one(self, x: Features, **kwargs: Any) -> float:
        """The point prediction. During the warm-up it is the latest label, or 0 before the first."""
        features = named(x)
        if isinstance(phase := self._phase, Warmup):
            latest = next(reversed(phase.rows.values())).label if phase.rows else None
            return float(np.nan_to_num(as_numbers(np.array([latest], dtype=object)))[0])
        return float(phase.predict(phase.row(features), "").prediction)

    def _unit_test_skips(self) -> set[str]:
        # As for the classifier, the warm-up's order of features is the order of the network's inputs.
        return {"check_shuffle_features_no_impact"}
