import pickle

import joblib
import lightgbm
import numpy as np
import pytest
import skops.io
import xgboost
from river import checks, linear_model, preprocessing
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import check_estimator

import stream_cp
from stream_cp import ConformalRegressor, OnlineConformalClassifier, OnlineConformalRegressor, UserError
from stream_cp.training.regression import student
from tests.regression.deliveries import LABEL, covered, deliveries, error, parts

X, Y = parts(deliveries(4000, 1))
NUMBERS = ["km", "rain"]


@pytest.fixture
def quickly(monkeypatch):
    monkeypatch.setattr(student, "_STEPS", (60, 60))


@pytest.mark.filterwarnings("ignore")
def test_it_passes_scikit_learns_checks(quickly):
    check_estimator(ConformalRegressor("linear", student="exact"))


def test_intervals_cover_adapt_to_the_event_and_lean_to_the_side_of_the_noise(regressor):
    bounds, points = regressor.predict_interval(X), regressor.predict(X)
    widths, bicycle = np.diff(bounds)[:, 0], (X.vehicle == "bicycle").to_numpy()
    true_widths = np.log(19) * (0.5 + 0.4 * X.km) * np.where(bicycle, 2.5, 1)

    assert abs(covered(bounds, Y).mean() - 0.9) < error(800, len(Y))
    assert np.corrcoef(widths, true_widths)[0, 1] > 0.85
    assert widths.mean() < 1.15 * true_widths.mean()
    # The noise is exponential, so the true interval reaches 3.6 times as far above the median as below it.
    assert (bounds[:, 1] - points).mean() > 2 * (points - bounds[:, 0]).mean()
    assert np.array_equal(regressor.predict_possibility(X, Y) > 0.1, covered(bounds, Y))


def test_decisions_follow_the_interval_and_are_wrong_no_more_often_than_it_misses(regressor):
    model = pickle.loads(pickle.dumps(regressor)).set_params(threshold=30)
    (low, high), decisions = model.predict_interval(X).T, model.predict_decision(X)

    assert decisions.tolist() == np.select([high <= 30, low > 30], ["below", "above"], None).tolist()
    assert set(decisions) == {"below", "above", None}
    assert (model.predict_belief(X) <= model.predict_plausibility(X)).all()
    assert np.mean(decisions == np.where(Y > 30, "below", "above")) < 0.1
    with pytest.raises(UserError, match="needs a threshold"):
        regressor.predict_belief(X)


def pipeline():
    encode = make_column_transformer((OneHotEncoder(), ["vehicle"]), remainder="passthrough")
    return make_pipeline(encode, LinearRegression())


@pytest.mark.parametrize(
    "teacher", ["auto", "linear", "forest", "online", pipeline(), lightgbm.LGBMRegressor(verbose=-1)], ids=str
)
def test_every_teacher_gives_a_model_that_covers_and_is_stored(teacher, tmp_path):
    model = ConformalRegressor(teacher).fit(*parts(deliveries(800, 2)))
    model.save(tmp_path)
    stored = stream_cp.load(tmp_path).predict_many(X[:50])

    assert covered(model.predict_interval(X), Y).mean() > 0.9 - error(200, len(Y))
    assert np.abs(model.predict(X) - Y).mean() < 0.5 * np.abs(Y - np.median(Y)).mean()
    assert np.array([each.interval for each in stored]) == pytest.approx(model.predict_interval(X[:50]))


def test_a_river_regressor_is_a_teacher(quickly):
    teacher, (few, labels) = (
        preprocessing.StandardScaler() | linear_model.LinearRegression(),
        parts(deliveries(800, 2)),
    )
    model = ConformalRegressor(teacher).fit(few[NUMBERS], labels)
    assert model.score(X[NUMBERS], Y) > 0.5


def _onnx(model, path):
    from skl2onnx import to_onnx

    path.write_bytes(to_onnx(model, X[NUMBERS][:1].to_numpy(np.float32)).SerializeToString())


FILES = {
    "skops": (LinearRegression(), skops.io.dump),
    "joblib": (LinearRegression(), joblib.dump),
    "onnx": (LinearRegression(), _onnx),
    "json": (xgboost.XGBRegressor(n_estimators=10), lambda model, path: model.save_model(path)),
    "txt": (lightgbm.LGBMRegressor(verbose=-1), lambda model, path: model.booster_.save_model(path)),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_fitted_teacher_in_a_file_keeps_its_own_predictions(kind, tmp_path, quickly):
    (first, labels), (unseen, more), (teacher, write) = (
        parts(deliveries(500, 3)),
        parts(deliveries(500, 4)),
        FILES[kind],
    )
    write(teacher.fit(first[NUMBERS], labels), path := tmp_path / f"model.{kind}")
    model = ConformalRegressor(path, student="exact", trust_pickle=True)
    model.fit(first[NUMBERS], labels, calibration=(unseen[NUMBERS], more)).save(tmp_path / "store")

    stored = stream_cp.load(tmp_path / "store").predict_many(X)
    assert [each.prediction for each in stored] == pytest.approx(teacher.predict(X[NUMBERS]), rel=1e-5)
    assert covered(np.array([each.interval for each in stored]), Y).mean() > 0.9 - error(500, len(Y))


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (ConformalRegressor(LogisticRegression()), "is a classifier"),
        (ConformalRegressor(pipeline().fit(X, Y)), "already fitted"),
        (ConformalRegressor(rule="maximin"), "need threshold"),
        (ConformalRegressor(threshold=float("nan")), "threshold must be a finite number"),
    ],
)
def test_what_cannot_work_is_refused(model, cause):
    with pytest.raises(UserError, match=cause):
        model.fit(X[:100], Y[:100])


def test_text_is_a_feature():
    rng = np.random.default_rng(0)
    size = rng.choice(["tiny", "middling", "enormous"], 1200)
    words = "please send the parcel to my home soon by road and ring twice"
    filler = rng.choice(words.split(), (1200, 6))
    texts = [" ".join([word, *others]) for word, others in zip(size, filler, strict=True)]
    values = np.select([size == "tiny", size == "middling"], [5, 20], 60) + rng.normal(size=1200)
    bounds = ConformalRegressor().fit(texts[:800], values[:800]).predict_interval(texts[800:])

    assert covered(bounds, values[800:]).mean() > 0.9 - error(200, 400)
    assert np.diff(bounds).mean() < 0.3 * np.ptp(values)


@pytest.mark.filterwarnings("ignore")
def test_the_online_regressor_passes_rivers_checks(quickly):
    checks.check_estimator(OnlineConformalRegressor(warmup=100, teacher="linear"))


def test_the_online_regressor_answers_as_a_replay_does_and_resumes(tmp_path):
    frame, settings = deliveries(1500, 5), {"warmup": 600, "teacher": "linear", "threshold": 30}
    frame.loc[900:, LABEL] *= 2
    (features, labels), model, answers = parts(frame), OnlineConformalRegressor(**settings), []
    for n, x in enumerate(features.to_dict("records")):
        if n < 600:
            model.learn_one(x, labels[n])
            continue
        answers.append(model.answer_one(x, id=n))
        if n >= 700:
            model.learn_label(n - 100, labels[n - 100])
        if n == 1234:
            model.save(tmp_path)
            model = OnlineConformalRegressor.load(tmp_path)
    result = stream_cp.replay(frame, LABEL, task="regression", label_delay=100, train_delay=0, **settings)

    assert result.summary["promotions"] > 0
    assert np.array([a.interval for a in answers]) == pytest.approx(
        np.array([*result.predictions.interval]), rel=1e-3
    )
    assert model.status()["total"]["width"] > 0
    with pytest.raises(UserError, match="must be a finite number"):
        model.learn_one(x, float("inf"))
    with pytest.raises(UserError, match="use OnlineConformalRegressor"):
        OnlineConformalClassifier.load(tmp_path)


def test_the_point_is_zero_where_nearly_all_labels_are():
    zeros = np.random.default_rng(0).random(1200) < 0.9
    assert (ConformalRegressor("linear").fit(X[:1200], Y[:1200] * ~zeros).predict(X) == 0).mean() > 0.95


def test_a_few_sentinel_labels_do_not_move_a_linear_teacher():
    model = ConformalRegressor("linear").fit(X[:1200], np.where(np.arange(1200) < 24, -9999, Y[:1200]))
    assert model.score(X, Y) > 0.7
