"""Conformal prediction on Kafka streams. The names in `__all__` are the whole public API."""

from importlib import import_module
from typing import TYPE_CHECKING

from stream_cp.errors import UserError

_HOMES = {
    "ConformalClassifier": "api.estimator",
    "ConformalRegressor": "api.regressor",
    "IntervalPrediction": "messages.intervals",
    "OnlineConformalClassifier": "api.online",
    "OnlineConformalRegressor": "api.online",
    "Prediction": "messages.predictions",
    "connect": "api.connected",
    "load": "api.loaded",
    "predict_spark": "api.spark",
    "replay": "api.frame_replay",
}

if TYPE_CHECKING:
    from stream_cp.api.arrays import (
        belief,
        cut,
        decide,
        expected_costs,
        masses,
        normalise,
        p_values,
        pignistic,
        plausibility,
        scores,
    )
    from stream_cp.api.connected import connect
    from stream_cp.api.estimator import ConformalClassifier
    from stream_cp.api.frame_replay import replay
    from stream_cp.api.loaded import load
    from stream_cp.api.online import OnlineConformalClassifier, OnlineConformalRegressor
    from stream_cp.api.regressor import ConformalRegressor
    from stream_cp.api.spark import predict_spark
    from stream_cp.messages.intervals import IntervalPrediction
    from stream_cp.messages.predictions import Prediction
else:
    # Each name is imported on first use, so that the command line and the scorer start without scikit-learn.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        found = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES.get(name, 'api.arrays')}"), name)
        return found

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "ConformalClassifier",
    "ConformalRegressor",
    "IntervalPrediction",
    "OnlineConformalClassifier",
    "OnlineConformalRegressor",
    "Prediction",
    "UserError",
    "belief",
    "connect",
    "cut",
    "decide",
    "expected_costs",
    "load",
    "masses",
    "normalise",
    "p_values",
    "pignistic",
    "plausibility",
    "predict_spark",
    "replay",
    "scores",
]
