import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from river import naive_bayes
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

import stream_cp
from stream_cp import ConformalClassifier, UserError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def exact(teacher="linear", **settings):
    return ConformalClassifier(teacher, student="exact", **settings)


def blobs(rows, seed=0, labels=(0, 1, 2)):
    rng = np.random.default_rng(seed)
    kind = rng.integers(len(labels), size=rows)
    return 2 * np.eye(3)[kind] + rng.normal(size=(rows, 3)), np.array(labels)[kind]


@parametrize_with_checks([exact()])
def test_it_passes_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_checks_column_names_as_scikit_learn_does():
    check_dataframe_column_names_consistency("ConformalClassifier", exact())


@pytest.mark.parametrize("labels", [(2, 10, -1), (1.0, 2.0), (True, False), ("b", "a", "10")])
def test_results_keep_the_users_labels_and_their_order(labels):
    X, y = blobs(400, labels=labels)
    model = exact().fit(X, y)
    assert model.classes_.tolist() == sorted(labels)
    assert model.score(X, y) > 0.8
    assert (model.classes_[model.predict_possibility(X).argmax(axis=1)] == model.predict(X)).mean() > 0.99
    assert model.predict_set(X)[y[:, None] == model.classes_].mean() > 0.8
    assert {type(act) for act in model.predict_decision(X)} - {type(None)} == {type(labels[0])}


def test_pandas_and_polars_give_one_model(orders):
    frame, y = orders
    categorical, polars = frame.astype({"shop": "category", "items": "Int64"}), pl.from_pandas(frame)
    expected = exact().fit(frame, y).predict_p_values(frame)
    assert np.array_equal(exact().fit(categorical, pd.Categorical(y)).predict_p_values(polars), expected)
    assert np.array_equal(exact().fit(polars, pl.Series(y)).predict_p_values(categorical), expected)


def test_a_categorical_column_of_numbers_is_not_read_as_numbers():
    codes = np.arange(300) % 3
    frame = pd.DataFrame({"code": pd.Categorical(codes)})
    assert exact().fit(frame, codes == 1).score(frame, codes == 1) == 1


@pytest.mark.parametrize(
    "teacher", [make_pipeline(StandardScaler(), LogisticRegression()), naive_bayes.GaussianNB()]
)
def test_an_unfitted_teacher_is_copied_and_fitted(teacher):
    assert exact(teacher).fit(*blobs(300)).score(*blobs(300, seed=1)) > 0.8
    assert not hasattr(teacher, "classes_")


def test_a_fitted_teacher_is_calibrated_only_on_rows_named_as_unseen():
    X, y = blobs(300)
    teacher, (X_unseen, y_unseen) = LogisticRegression().fit(X, y), blobs(99, seed=1)
    with pytest.raises(UserError, match=r"calibration=\(X, y\)"):
        exact(teacher).fit(X, y)
    model = clone(exact(FrozenEstimator(teacher))).fit(X, y, calibration=(X_unseen, y_unseen))
    calibration = stream_cp.scores(teacher.predict_proba(X_unseen))[np.arange(99), y_unseen]
    expected = stream_cp.p_values(calibration, stream_cp.scores(teacher.predict_proba(X)))
    assert model.predict_p_values(X) == pytest.approx(expected + 0.005, abs=0.0051)


def test_a_class_that_the_rows_lack_keeps_its_column_and_is_named():
    X, y = blobs(300)
    teacher, (X, y) = LogisticRegression().fit(X, y), (X[y < 2], y[y < 2])
    with pytest.warns(UserWarning, match='hold no "2"'):
        model = exact(teacher, mondrian=True).fit(X, y, calibration=blobs(200, seed=1, labels=(0, 1)))
    assert model.classes_.tolist() == [0, 1, 2]
    assert (model.predict_p_values(X)[:, 2] == 1).all()
    assert np.array_equal(model.predict(X), teacher.predict(X))


def test_the_policy_changes_without_another_fit_and_is_saved(tmp_path):
    X, y = blobs(400)
    model = exact().fit(X, y)
    loose = model.predict_set(X)
    model.set_params(delta=np.float64(0.02), rule="pignistic", review_cost=0.2)
    model.set_params(costs={0: {0: 0, "*": 1}, 1: {1: 0, "*": 1}})
    assert model.predict_set(X).sum() > loose.sum()
    assert set(model.predict_decision(X)) == {0, 1, "review"}
    version, loaded = model.save(tmp_path), stream_cp.load(tmp_path)
    assert loaded.version == version
    assert [loaded.predict_one(row).decision for row in X] == list(map(str, model.predict_decision(X)))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"delta": 2}, "delta"),
        ({"teacher": "liner"}, 'did you mean "linear"'),
        ({"teacher": LogisticRegression}, "a teacher is a name, a path, or an object"),
        ({"nonconformity": "apps"}, "apps"),
        ({"class_delta": {7: 0.1}}, 'class_delta: the model has no class "7"'),
    ],
)
def test_a_bad_parameter_is_named(settings, message):
    with pytest.raises(UserError, match=message):
        exact(**settings).fit(*blobs(50))


@pytest.mark.parametrize("kind", ["pipeline", "lightgbm"])
@pytest.mark.parametrize("values", [[1, 2, 3], [True, False], ["1", "2", "3"]])
def test_a_fitted_teacher_gets_categories_as_it_learnt_them(tmp_path, kind, values):
    rng = np.random.default_rng(0)
    grade, size = rng.integers(len(values), size=900), rng.integers(2, size=900)
    X = pd.DataFrame({"grade": np.array(values)[grade], "size": size}).astype("category")
    y = (grade + size + rng.normal(size=900) > 1).astype(int)
    pipeline = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
    teacher = (pipeline if kind == "pipeline" else LGBMClassifier(verbose=-1, n_jobs=1)).fit(X[:600], y[:600])
    model = exact(teacher).fit(X[:600], y[:600], calibration=(X[600:], y[600:]))
    model.save(tmp_path)
    calibration = stream_cp.scores(teacher.predict_proba(X[600:]))[np.arange(300), y[600:]]
    expected = stream_cp.p_values(calibration, stream_cp.scores(teacher.predict_proba(X)))
    stored = [list(p.p_values.values()) for p in stream_cp.load(tmp_path, p_values=True).predict_many(X)]
    assert model.predict_p_values(X) == pytest.approx(expected, abs=0.005)
    assert np.array(stored) == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize(
    ("column", "warning"),
    [
        (lambda y: [f"order {n}" for n in range(len(y))], "looks like an id"),
        (lambda y: pd.to_datetime(pd.factorize(y)[0], unit="D"), "alone gives the label away"),
        (lambda y: y, "alone gives the label away"),
        (lambda y: 1.0, "has the same value in every row"),
    ],
    ids=["id", "time", "leak", "constant"],
)
def test_fit_warns_of_a_suspect_column_without_naming_flags(column, warning):
    X, y = blobs(300)
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(odd=column(y))
    with pytest.warns(UserWarning, match=f'^column "odd" {warning}.* leave it out of X(;[^-]*)?$'):
        exact().fit(frame, y)


def test_fit_warns_of_classes_that_differ_only_in_spelling():
    with pytest.warns(UserWarning, match="differ only in case or punctuation.* respell them in y$"):
        exact().fit(*blobs(300, labels=("no", "yes", "Yes")))
