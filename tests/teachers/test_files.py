"""`--teacher PATH`: whatever the kind of file, the stored model answers as the user's own does."""

import json
import pickle
import re
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import pytest
import skops.io
from onnx import TensorProto, helper, numpy_helper
from skl2onnx import to_onnx
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

import stream_cp
from stream_cp.store.store import Store
from stream_cp.tables.table import Table
from tests.teachers.tickets import CLASSES, FEATURES, NUMBERS, pipeline, tickets, with_categories

KNOWN, UNSEEN, FRESH = tickets(600), tickets(400, 1), tickets(200, 2)
X, Y, CODES = KNOWN[FEATURES], KNOWN.queue, KNOWN.queue.map(CLASSES.index)
NAMED = ("--classes", ",".join(CLASSES))
ONLY_NUMBERS = ("--drop", "region", "--drop", "plan")


def boosted():
    return lightgbm.LGBMClassifier(n_estimators=10, n_jobs=1, verbose=-1)


def in_skops():
    skops.io.dump(model := pipeline().fit(X, Y), "model")
    return model.predict_proba(FRESH), ()


def in_joblib():
    search = GridSearchCV(boosted(), {"num_leaves": [4]}, cv=2).fit(with_categories(KNOWN), Y)
    joblib.dump(search, "model", compress=3)
    return search.predict_proba(with_categories(FRESH)), ("--trust-pickle",)


def with_only_a_decision_function():
    Path("model").write_bytes(pickle.dumps(model := pipeline(LinearSVC()).fit(X, Y)))
    odds = np.exp(model.decision_function(FRESH))
    return odds / odds.sum(axis=1, keepdims=True), ("--trust-pickle",)


def in_lightgbms_text():
    (model := boosted().fit(with_categories(KNOWN), Y)).booster_.save_model("model")
    return model.predict_proba(with_categories(FRESH)), NAMED


def in_xgboosts_json():
    model = XGBClassifier(n_estimators=5, n_jobs=1, enable_categorical=True).fit(
        with_categories(KNOWN), CODES
    )
    model.save_model("model.json")
    Path("model.json").rename("model")
    return model.predict_proba(with_categories(FRESH)), NAMED


def in_onnx_with_named_inputs():
    model = pipeline().fit(X, Y)
    example = X[:1].astype({"amount": "float32", "visits": "float32", "region": object})
    Path("model").write_bytes(to_onnx(model, example).SerializeToString())
    return model.predict_proba(FRESH), ()


def in_onnx_with_logits_for_one_row():
    model = LogisticRegression(max_iter=1000).fit(KNOWN[NUMBERS].to_numpy(), Y)
    weights = [
        numpy_helper.from_array(each, name) for name, each in (("w", model.coef_.T), ("b", model.intercept_))
    ]
    ends = (
        helper.make_tensor_value_info(n, TensorProto.DOUBLE, [1, width]) for n, width in (("x", 2), ("y", 3))
    )
    node = helper.make_node("Gemm", ["x", "w", "b"], ["y"])
    graph = helper.make_graph([node], "linear", [next(ends)], [next(ends)], weights)
    saved = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    Path("model").write_bytes(saved.SerializeToString())
    return model.predict_proba(FRESH[NUMBERS].to_numpy()), (*NAMED, *ONLY_NUMBERS)


def in_mlflow_as_a_pickle():
    import mlflow.sklearn

    model = pipeline().fit(X, Y)
    mlflow.sklearn.save_model(model, "model", serialization_format="cloudpickle", pip_requirements=[])
    return model.predict_proba(FRESH), ("--trust-pickle",)


def in_mlflow_as_onnx_with_a_signature():
    import mlflow.onnx

    order = NUMBERS[::-1]
    model = LogisticRegression(max_iter=1000).fit(KNOWN[order].to_numpy(), Y)
    graph = to_onnx(model, KNOWN[order].to_numpy("float32"), options={"zipmap": False})
    signature = mlflow.models.infer_signature(KNOWN[order].astype(float))
    mlflow.onnx.save_model(graph, "model", signature=signature, pip_requirements=[])
    return model.predict_proba(FRESH[order].to_numpy()), ()


@pytest.fixture
def train(run, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    KNOWN.to_csv("known.csv")
    UNSEEN.to_csv("unseen.csv")
    command = "train known.csv --label queue --calibration unseen.csv --store store --teacher model"
    return lambda *flags: run(*command.split(), *flags)


@pytest.mark.parametrize(
    "save",
    [
        *(in_skops, in_joblib, with_only_a_decision_function, in_lightgbms_text, in_xgboosts_json),
        *(in_onnx_with_named_inputs, in_onnx_with_logits_for_one_row),
        *(in_mlflow_as_a_pickle, in_mlflow_as_onnx_with_a_signature),
    ],
)
def test_the_stored_teacher_answers_as_the_users_model_does(train, save):
    expected, flags = save()
    assert train("--student", "exact", *flags).error is None
    Path("model").rename("gone")
    model = Store("store").choose(None).model
    found = model.student.predict(Table.from_frame(FRESH).rows(model.schema))
    np.testing.assert_allclose(found, expected, atol=1e-4)
    one = stream_cp.load("store").predict_one(FRESH.iloc[0].to_dict())
    assert one.prediction == CLASSES[expected[0].argmax()]


def test_a_network_reports_how_often_it_differs_and_only_on_rows_that_the_teacher_never_saw(train):
    in_skops()
    told, teacher = json.loads(train("--json").out), skops.io.load("model")
    served = [each.prediction for each in stream_cp.load("store").predict_many(UNSEEN)]
    quality = told["manifest"]["quality"]
    assert (told["rows"], quality["measured_on"]) == (len(UNSEEN), "calibration")
    assert told["accuracy"] == np.mean(served == UNSEEN.queue)
    assert quality["top_class_differs"] == np.mean(served != teacher.predict(UNSEEN)) < 0.02
    assert "differs from the teacher's on" in train().out


class Marker:
    def __reduce__(self):
        return Path("opened").touch, ()


def test_a_pickle_is_not_opened_unless_it_is_trusted(train):
    Path("model").write_bytes(pickle.dumps(Marker()))
    assert "give --trust-pickle" in train().error
    assert not Path("opened").exists()
    assert "neither predict_proba" in train("--trust-pickle").error
    assert Path("opened").exists()


def test_neither_a_pickle_nor_its_path_enters_the_store(train):
    Path("model").write_bytes(saved := pickle.dumps(pipeline().fit(X, Y)))
    told = json.loads(train("--trust-pickle", "--json").out)
    assert told["manifest"]["recipe"]["teacher"] == "own"
    assert not any(saved[:60] in path.read_bytes() for path in Path("store").rglob("*.*"))


@pytest.mark.parametrize(
    ("save", "flags", "cause"),
    [
        (in_lightgbms_text, (), "as in --classes billing,fault,sales"),
        (in_lightgbms_text, ("--classes", "billing,fault"), "has 3 outputs"),
        (in_skops, ("--classes", "sales,fault,billing"), "names its outputs itself"),
        (in_skops, ("--drop", "visits"), 'fitted on "visits"'),
        (in_onnx_with_logits_for_one_row, NAMED, "2 columns without names.* 4 features"),
        (lambda: Path("model").write_text("a,b\n"), (), "is not a model that can be read"),
        (lambda: Path("model").write_bytes(b"\x08\xff"), (), "cannot be opened"),
        (lambda: Path("model").mkdir(), (), "no file named MLmodel"),
        (lambda: skops.io.dump(Marker, "model"), (), "Marker.*--trust-pickle"),
        (lambda: None, ("--teacher", "absent.onnx"), "does not exist"),
    ],
)
def test_a_teacher_that_cannot_be_used_says_why(train, save, flags, cause):
    save()
    assert re.search(cause, train(*flags).error)


def test_replay_takes_a_path_and_a_list_of_classes(train):
    in_lightgbms_text()
    settings = {"teacher": Path("model"), "classes": CLASSES, "calibration": "unseen.csv", "student": "exact"}
    assert stream_cp.replay(FRESH, "queue", warmup=100, **settings).summary["events"] == 100
