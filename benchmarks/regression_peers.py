"""The peers of benchmarks/regression.py. Each returns the low and the high bounds, cut off at zero as ours are."""

from collections import deque

import numpy as np
import pandas as pd
from crepes import WrapRegressor
from crepes.extras import DifficultyEstimator
from mapie.regression import ConformalizedQuantileRegressor, TimeSeriesRegressor
from river.forest import ARFRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor

WARMUP, DELAY, CALIBRATION = 2000, 100, 500
_STEP = 0.02
"""A tracked margin moves by this share of the warm-up's standard deviation, times (miss − δ)."""
_ACI_STEP, _ACI_BATCH = 0.002, 25


def matrix(frame):
    return pd.get_dummies(frame.drop(columns="target")).to_numpy(float), frame["target"].to_numpy(float)


def _tracked(low, high, y, delta):
    """Widens bounds by one margin, which starts at its conformal value. They begin at the first calibration row."""
    scores = np.maximum(low - y[-len(low) :], y[-len(low) :] - high)
    margin, step = np.quantile(scores[:CALIBRATION], 1 - delta), _STEP * y[:WARMUP].std()
    margins, late = [], deque()
    for score in scores[CALIBRATION:]:
        margins.append(margin)
        late.append(score > margin)
        if len(late) > DELAY:
            margin += step * (late.popleft() - delta)
    low, high = low[CALIBRATION:] - margins, high[CALIBRATION:] + margins
    return np.maximum(np.minimum(low, high), 0), np.maximum(high, 0)


def quantile_boosting(X, y, delta):
    first = WARMUP - CALIBRATION
    models = (HistGradientBoostingRegressor(loss="quantile", quantile=q) for q in (delta / 2, 1 - delta / 2))
    return _tracked(*(model.fit(X[:first], y[:first]).predict(X[first:]) for model in models), y, delta)


def river_forest(X, y, delta):
    forest, points, late = ARFRegressor(seed=0), [], deque()
    for position, (row, label) in enumerate(zip(map(dict, map(enumerate, X.tolist())), y, strict=True)):
        points.append(forest.predict_one(row))
        late.append((row, label))
        if position < WARMUP or len(late) > DELAY:
            forest.learn_one(*late.popleft())
    points = np.array(points[WARMUP - CALIBRATION :])
    return _tracked(points, points, y, delta)


def mapie_time_series(X, y, delta):
    """Adaptive conformal inference on boosting. It takes the late labels in batches, as our loop does."""
    first = WARMUP - CALIBRATION
    boosting = HistGradientBoostingRegressor().fit(X[:first], y[:first])
    model = TimeSeriesRegressor(boosting, method="aci", cv="prefit").fit(X[first:WARMUP], y[first:WARMUP])
    level, bounds = {"confidence_level": 1 - delta}, []
    for start in range(WARMUP, len(y), _ACI_BATCH):
        bounds.append(
            model.predict(X[start : start + _ACI_BATCH], **level, allow_infinite_bounds=True)[1][..., 0]
        )
        if (due := slice(start - DELAY, start - DELAY + _ACI_BATCH)).start >= WARMUP:
            model.adapt_conformal_inference(X[due], y[due], gamma=_ACI_STEP)
            model.update(X[due], y[due])
    # It gives some infinite bounds. They count as the largest label, which favours it.
    return np.concatenate(bounds).clip(0, y.max()).T


def mapie_quantiles(X, y, fit, calibration, test, delta):
    model = ConformalizedQuantileRegressor(
        HistGradientBoostingRegressor(loss="quantile", max_iter=500), 1 - delta
    )
    model.fit(X[fit], y[fit]).conformalize(X[calibration], y[calibration])
    return np.sort(model.predict_interval(X[test])[1][..., 0].clip(0), axis=1).T


def crepes_normalised(X, y, fit, calibration, test, delta):
    """A forest, with the spread of its trees as the difficulty."""
    model = WrapRegressor(RandomForestRegressor(random_state=0))
    model.fit(X[fit], y[fit])
    difficulty = DifficultyEstimator().fit(X=X[fit], learner=model.learner, scaler=True)
    model.calibrate(X[calibration], y[calibration], de=difficulty)
    return model.predict_int(X[test], confidence=1 - delta, y_min=0).T


def crepes_by_neighbours(X, y, fit, calibration, test, delta):
    """A forest, with its out-of-bag errors on the nearest training rows as the difficulty."""
    scaled = (X - X[fit].mean(axis=0)) / X[fit].std(axis=0)
    model = WrapRegressor(RandomForestRegressor(random_state=0, oob_score=True))
    model.fit(scaled[fit], y[fit])
    errors = y[fit] - model.learner.oob_prediction_
    difficulty = DifficultyEstimator().fit(X=scaled[fit], residuals=errors, scaler=True)
    model.calibrate(scaled[calibration], y[calibration], de=difficulty)
    return model.predict_int(scaled[test], confidence=1 - delta, y_min=0).T


ON_STREAMS = {
    "Quantile boosting, with a tracked margin": quantile_boosting,
    "river's forest, with a tracked margin": river_forest,
    "MAPIE's adaptive time-series regressor": mapie_time_series,
}
ON_SPLITS = {
    "MAPIE's conformalised quantile regression": mapie_quantiles,
    "crepes, normalised by the trees' spread": crepes_normalised,
    "crepes, normalised by neighbours' errors": crepes_by_neighbours,
}
