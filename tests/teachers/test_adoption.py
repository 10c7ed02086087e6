"""A teacher gets the columns, order, types and category values that it was fitted on."""

import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from xgboost import XGBClassifier

import stream_cp
from stream_cp.store.store import Store
from stream_cp.tables.files import read_table
from tests.teachers.tickets import CLASSES, FEATURES, NUMBERS, pipeline, tickets, with_categories

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
DATA, FIT, CALIBRATE, FRESH = tickets(1200), slice(500), slice(500, 900), slice(900, None)
Y = DATA.queue


def fit(teacher, X, y=Y, **settings):
    classifier = stream_cp.ConformalClassifier(teacher, **({"student": "exact"} | settings))
    return classifier.fit(X[FIT], y[FIT], calibration=(X[CALIBRATE], y[CALIBRATE]))


def regions(*values):
    return DATA[FEATURES].assign(
        region=pd.Series(values, dtype=object)[pd.factorize(DATA.region)[0]].tolist()
    )


@pytest.mark.parametrize(
    "X",
    [
        regions(" north", "east ", "west"),
        regions("NA", "null", None),
        regions("", "?", "x"),
        regions(True, False, None),
        regions(1.5, 2.0, np.nan),
        DATA[FEATURES].assign(region=pd.cut(DATA.amount, 4)),
        DATA[FEATURES].assign(plan=DATA.plan.astype(str).str.zfill(4)),
    ],
    ids=["spaces", "words for missing", "empty text", "truth values", "floats", "intervals", "codes"],
)
def test_an_encoder_gets_its_own_categories(X):
    teacher = pipeline().fit(X[FIT], Y[FIT])
    assert (fit(teacher, X).predict(X[FRESH]) == teacher.predict(X[FRESH])).all()


@pytest.mark.parametrize(
    "teacher",
    [
        LGBMClassifier(n_estimators=10, n_jobs=1, verbose=-1),
        XGBClassifier(n_estimators=10, n_jobs=1, enable_categorical=True),
        HistGradientBoostingClassifier(max_iter=10),
    ],
    ids=lambda teacher: type(teacher).__name__,
)
def test_a_category_has_the_same_code_in_every_batch_and_after_storing(teacher, tmp_path):
    X, codes = with_categories(DATA).rename(columns={"amount": "net amount"}), Y.map(CLASSES.index)
    X["region"] = X.region.cat.reorder_categories(["NA", "EU", "APAC"], ordered=True)
    teacher.fit(X[FIT], codes[FIT])
    fit(teacher, X[X.columns[::-1]].assign(extra=1.0), classes=CLASSES).save(tmp_path)
    served = stream_cp.load(tmp_path)
    found = [served.predict_one(row).prediction for row in X[FRESH][:60].to_dict("records")]
    assert found == [CLASSES[code] for code in teacher.predict(X[FRESH][:60])]


def by_hand(frame):
    """Features that depend on the very types of the columns."""
    hours = pd.to_datetime(frame["opened"], format="%d/%m/%Y %H:%M").dt.hour
    parts = [
        hours,
        frame["closed"].dt.day_of_week,
        frame["plan"].astype(str) == "200",
        frame["region"] == " NA",
    ]
    return np.column_stack([*parts, frame["rate"] > 12, frame["zip"] == "02134"]).astype(float)


def test_the_form_of_each_column_in_a_file_is_found_for_a_teacher_that_does_not_show_it(run):
    rng, codes = np.random.default_rng(0), Y.map(CLASSES.index).to_numpy()

    def hint():
        return np.where(rng.random(len(Y)) < 0.5, codes, rng.integers(3, size=len(Y)))

    start = pd.Timestamp("2024-01-15") + pd.to_timedelta(rng.integers(30, size=len(Y)), unit="W")
    X = DATA[["plan"]].assign(
        region=" " + DATA.region,
        opened=(start + pd.to_timedelta(6 * hint(), unit="h")).strftime("%d/%m/%Y %H:%M"),
        closed=start + pd.to_timedelta(hint(), unit="D"),
        rate=10.0 + 2 * hint(),
        zip=np.array(["02134", "75011", "00100"])[hint()],
    )
    teacher = make_pipeline(FunctionTransformer(by_hand), LogisticRegression(max_iter=500)).fit(
        X[FIT], Y[FIT]
    )
    joblib.dump(teacher, "model.joblib")
    Path("mine.py").write_text("import joblib\ndef model():\n    return joblib.load('model.joblib')\n")
    for name, rows in (("known", FIT), ("unseen", CALIBRATE), ("fresh", FRESH)):
        X[rows].assign(rate=X.rate.astype(str) + "%", queue=Y).to_csv(f"{name}.csv", index=False)
    command = "train known.csv --label queue --calibration unseen.csv --store s --teacher mine:model --student exact"
    assert run(*command.split()).error is None
    sys.modules.pop("mine")
    model = Store("s").choose(None).model
    rows = read_table("fresh.csv").rows(model.schema)
    assert [feature.kind for feature in model.schema.features].count("time") == 2
    # A gap in one row must not turn the integers of the others into floats.
    rows.numbers[0, 0] = np.nan
    np.testing.assert_allclose(model.student.predict(rows)[1:], teacher.predict_proba(X[FRESH])[1:])


def test_training_stops_if_the_teacher_would_get_other_values():
    X = regions("north", "north ", "west")
    with pytest.raises(stream_cp.UserError, match=r"answers .* rows differently.*\"region\" has 'north"):
        fit(pipeline().fit(X[FIT], Y[FIT]), X)


def test_codes_in_place_of_labels_are_refused_until_they_are_named():
    X, y = DATA[NUMBERS], Y.map(CLASSES.index) + 1
    teacher = XGBClassifier(n_estimators=5, n_jobs=1).fit(X[FIT], y[FIT] - 1)
    with pytest.raises(stream_cp.UserError, match="teacher's classes are the codes 0 to 2"):
        fit(teacher, X, y)
    assert (fit(teacher, X, y, classes=[1, 2, 3]).predict(X[FRESH]) == teacher.predict(X[FRESH]) + 1).all()


@pytest.mark.parametrize("y", [Y, Y.map(CLASSES.index) * 5 + 1], ids=["words", "numbers with gaps"])
def test_xgboost_is_fitted_whatever_the_labels_and_columns_are(y):
    X = DATA[FEATURES].assign(at=pd.date_range("2024-01-01", periods=len(Y), freq="h"))
    teacher = XGBClassifier(n_estimators=10, max_depth=2, n_jobs=1)
    fitted = stream_cp.ConformalClassifier(teacher, student="exact").fit(X[:900], y[:900])
    assert (fitted.predict(X[FRESH]) == y[FRESH]).mean() > 0.75
    assert [fitted.predict(X[n : n + 1])[0] for n in range(900, 920)] == fitted.predict(X[900:920]).tolist()


def test_an_unfitted_pipeline_that_cannot_take_times_as_text_gets_their_parts():
    at = pd.Timestamp("2024-01-01") + pd.to_timedelta(
        np.arange(len(Y)) * 24 + 6 * Y.map(CLASSES.index), unit="h"
    )
    X, teacher = pd.DataFrame({"at": at}), make_pipeline(StandardScaler(), LogisticRegression())
    assert (stream_cp.ConformalClassifier(teacher, student="exact").fit(X, Y).predict(X) == Y).all()


def test_a_teacher_that_holds_a_native_object_is_not_stored_and_does_not_abort(tmp_path):
    import onnxruntime
    from skl2onnx import to_onnx

    X = DATA[NUMBERS].to_numpy()
    model = LogisticRegression(max_iter=500).fit(X[FIT], Y[FIT])
    graph = to_onnx(model, X[:1], options={"zipmap": False}).SerializeToString()

    class Wrapper:
        def __init__(self):
            self.session, self.classes_ = onnxruntime.InferenceSession(graph), model.classes_

        def predict_proba(self, X):
            return self.session.run(["probabilities"], {"X": X})[0]

    fit(Wrapper(), X, student="network").save(tmp_path)
    assert Store(str(tmp_path)).choose(None).manifest.teacher_in is None


@pytest.mark.parametrize("seed", range(6))
def test_a_column_that_does_not_help_is_still_given_as_it_was_fitted(seed):
    X = DATA[FEATURES].assign(region=np.random.default_rng(seed).choice(list("abcdefgh"), len(Y)))
    # The first step hides the encoder, and the teacher has seen none of the rows that it is given.
    teacher = make_pipeline(FunctionTransformer(), pipeline()).fit(X[-100:], Y[-100:])
    assert (fit(teacher, X).predict(X[FRESH]) == teacher.predict(X[FRESH])).all()


def test_a_threshold_of_its_own_and_outputs_in_a_wrong_order_are_warned_of():
    X, is_fault = DATA[FEATURES], Y == "fault"
    with pytest.warns(UserWarning, match=r"own predict\(\) differs"):
        fit(FixedThresholdClassifier(pipeline(), threshold=0.2).fit(X[FIT], is_fault[FIT]), X, is_fault)
    teacher = pipeline().fit(X[FIT], Y[FIT].map(CLASSES.index))
    with pytest.warns(UserWarning, match="with classes billing,fault,sales"):
        fit(teacher, X, classes=["fault", "billing", "sales"])


def test_a_time_that_the_teacher_cannot_hold_spares_its_batch():
    X = pd.DataFrame({"at": pd.date_range("2024-01-01", periods=len(Y), freq="h", unit="ns")})
    teacher = make_pipeline(
        FunctionTransformer(lambda frame: frame[["at"]].astype("int64") % 7), LogisticRegression()
    )
    model = fit(teacher.fit(X[FIT], Y[FIT]), X)
    assert len(model.predict(pd.DataFrame({"at": ["9999-12-31", "2024-01-01"]}))) == 2


def test_words_that_pandas_reads_as_missing_are_missing_to_a_teacher_that_it_fitted(run):
    regions("NA", "None", "EU").assign(queue=Y)[FIT].to_csv("known.csv", index=False)
    regions("NA", "None", "EU").assign(queue=Y)[CALIBRATE].to_csv("unseen.csv", index=False)
    known, unseen = pd.read_csv("known.csv"), pd.read_csv("unseen.csv")
    joblib.dump(teacher := pipeline().fit(known[FEATURES], known.queue), "model")
    command = (
        "train known.csv --label queue --calibration unseen.csv --store s --teacher model --trust-pickle"
    )
    run(*command.split(), "--student", "exact")
    model = Store("s").choose(None).model
    found = model.student.predict(read_table("unseen.csv").rows(model.schema))
    np.testing.assert_allclose(found, teacher.predict_proba(unseen))
