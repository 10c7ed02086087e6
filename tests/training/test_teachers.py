import sys

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from stream_cp.errors import UserError
from stream_cp.model.packed import pack
from stream_cp.model.schema import Labelled, Rows
from stream_cp.model.teachers.storing import dump_teacher, load_teacher
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import Recipe
from stream_cp.store.store import Store
from stream_cp.training.fit_teacher import fit_teacher, refit_teacher
from stream_cp.training.train import train
from tests.training import factories
from tests.training.samples import blobs, customers, p_values

DATA, CALIBRATION, EVENTS = customers(400), customers(200, 1), customers(300, 2)
UNFITTED = ["pipeline", "lightgbm", "river_tree", "river_regression"]
FITTED = ["fitted", "fitted_with_a_lambda", "fitted_river_tree"]


def factory(name):
    return f"tests.training.factories:{name}"


def accuracy(model):
    return (np.array(model.classes)[model(EVENTS.rows, [""] * 300).top] == EVENTS.labels).mean()


@pytest.mark.parametrize("name", ["linear", "forest", "boosting", "online", *map(factory, UNFITTED + FITTED)])
def test_every_teacher_learns_and_comes_back_from_the_store_as_it_went_in(name, tmp_path):
    trained = train(DATA, Recipe(teacher=name, student="exact"), Policy(), calibration=CALIBRATION)
    store = Store(str(tmp_path))
    bundle = store.load(store.add(trained.model, trained.provenance, trained.teacher).version)
    teacher = store.teacher(bundle.manifest)
    assert accuracy(bundle.model) > 0.65
    assert bundle.manifest.frozen_teacher == ("fitted" in name)
    np.testing.assert_array_equal(p_values(bundle.model, EVENTS), p_values(trained.model, EVENTS))
    np.testing.assert_allclose(teacher.predict(EVENTS.rows), trained.fitted.predict(EVENTS.rows))


@pytest.mark.parametrize("name", ["lightgbm", "fitted", "with_a_lambda", "river_regression"])
def test_a_users_teacher_is_distilled(name):
    trained = train(DATA, Recipe(teacher=factory(name)), Policy(), calibration=CALIBRATION)
    assert trained.provenance.quality["r2"] > 0.85


@pytest.mark.parametrize("name", FITTED)
def test_a_fitted_teacher_needs_calibration_rows(name):
    with pytest.raises(UserError, match="--calibration FILE"):
        train(DATA, Recipe(teacher=factory(name)), Policy())


def test_a_fitted_teacher_is_not_refitted_and_gets_its_columns_in_its_own_order():
    estimator = factories.fitted()
    expected = estimator.predict_proba(factories.frame(EVENTS))
    trained = train(DATA, Recipe(student="exact"), Policy(), calibration=CALIBRATION, teacher=estimator)
    np.testing.assert_allclose(trained.model.student.predict(EVENTS.rows), expected)


def test_an_unfitted_teacher_is_copied_and_can_be_fitted_again():
    estimator = factories.pipeline()
    trained = train(DATA, Recipe(student="exact"), Policy(), teacher=estimator)
    again = refit_teacher(trained.fitted, EVENTS, trained.provenance.recipe, trained.model.classes)
    assert not hasattr(estimator, "classes_")
    assert not np.allclose(again.predict(EVENTS.rows), trained.fitted.predict(EVENTS.rows))


@pytest.mark.parametrize(
    ("own", "ours"),
    [
        ([10, 2], ["10", "2"]),
        ([1.0, 0.0], ["1", "0"]),
        ([True, False], ["true", "false"]),
        ([0, 1], ["0.0", "1.0"]),
    ],
)
def test_a_teachers_own_labels_are_matched_to_the_classes(own, ours):
    data = blobs(300, 2, apart=5)
    truth = data.labels.astype(int)
    estimator = LogisticRegression().fit(data.rows.numbers, np.array(own)[truth])
    named = Labelled(data.schema, data.rows, np.array(ours, object)[truth])
    trained = train(named, Recipe(student="exact"), Policy(), calibration=named, teacher=estimator)
    assert trained.model.classes == tuple(sorted(ours))
    assert trained.provenance.quality["accuracy"] == 1


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("os:getcwd", "no factory of yours"),
        (factory("getcwd"), "no factory of yours"),
        (factory("absent"), "cannot import"),
        ("absent_module:teacher", "cannot import"),
        (factory("frame"), "called with no arguments"),
        (factory("no_classifier"), "neither predict_proba"),
        ("sklearn.linear_model:LogisticRegression", "wrap it in a pipeline"),
        (factory("with_a_lambda"), "use --student network"),
        (factory("different_each_time"), "does not answer as it did"),
    ],
)
def test_a_teacher_that_cannot_serve_says_why(name, message):
    with pytest.raises(UserError, match=message):
        train(DATA, Recipe(teacher=name, student="exact"), Policy(), calibration=CALIBRATION)


def test_a_teacher_with_other_classes_is_refused():
    estimator = factories.pipeline().fit(factories.frame(DATA), np.where(DATA.labels == "no", "cat", "dog"))
    with pytest.raises(UserError, match="none of the data's"):
        train(DATA, Recipe(), Policy(), calibration=CALIBRATION, teacher=estimator)


def test_a_store_may_name_neither_the_standard_library_nor_an_untrusted_type():
    from skops.io import dumps

    with pytest.raises(UserError, match="no factory of yours"):
        load_teacher(
            pack(("factory", pack(((), b"")))), Recipe(teacher="os:getcwd"), DATA.schema, ("no", "yes")
        )
    with pytest.raises(UserError, match="not trusted"):
        load_teacher(pack(("own", pack(((), dumps(factories.frame))))), Recipe(), DATA.schema, ("no", "yes"))


def test_the_working_directory_is_importable(tmp_path, monkeypatch):
    (tmp_path / "teacher_here.py").write_text("from sklearn.naive_bayes import GaussianNB as make")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", [*sys.path])
    assert fit_teacher(blobs(50), Recipe(teacher="teacher_here:make")).classes == ("0", "1", "2")


def test_an_event_that_the_teacher_refuses_gets_no_opinion_and_spares_its_batch():
    student = train(DATA, Recipe(teacher=factory("strict_pipeline"), student="exact"), Policy()).model.student
    rows = Rows(EVENTS.rows.numbers[:5], EVENTS.rows.categories[:5].copy())
    expected = student.predict(rows)
    rows.categories[3], expected[3] = "astronaut", 0.5
    np.testing.assert_allclose(student.predict(rows), expected)


def test_an_online_teacher_learns_a_new_class_and_keeps_it_through_the_store():
    recipe, later = Recipe(teacher="online"), blobs(600, seed=1, apart=5)
    teacher = fit_teacher(blobs(200, shares=[0, 0.5, 0.5], apart=5), recipe).learn(later)
    loaded = load_teacher(dump_teacher(teacher), recipe, later.schema, teacher.classes)
    assert teacher.classes == ("0", "1", "2")
    assert (loaded.predict(later.rows).argmax(axis=1) == later.labels.astype(int)).mean() > 0.95


@pytest.mark.parametrize("name", ["auto", "linear", "boosting"])
def test_a_teacher_is_fitted_without_validation_rows_over_classes_it_may_not_see(name):
    teacher = fit_teacher(DATA, Recipe(teacher=name), classes=["maybe"])
    assert teacher.classes == ("maybe", "no", "yes")
    assert teacher.predict(EVENTS.rows)[:, 0].max() < 1e-9


def test_the_linear_teacher_is_the_same_once_scikit_learn_takes_alpha_in_place_of_c(monkeypatch):
    class Later:
        def __init__(self, **settings):
            self.regression = LogisticRegression(**settings)

        def __getattr__(self, name):
            return getattr(self.regression, name)

        def get_params(self):
            return {"alpha": None}

        def set_params(self, *, alpha):
            self.alpha = alpha
            return self

        def fit(self, X, y):
            self.regression.set_params(C=1 / (self.alpha * len(X))).fit(X, y)

    expected = fit_teacher(DATA, Recipe(teacher="linear")).predict(EVENTS.rows)
    monkeypatch.setattr("stream_cp.training.built_in_teachers.LogisticRegression", Later)
    found = fit_teacher(DATA, Recipe(teacher="linear")).predict(EVENTS.rows)
    np.testing.assert_allclose(found, expected, atol=1e-5)
