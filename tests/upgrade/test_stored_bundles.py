"""Bundles that an earlier release stored, or that were stored with other versions of the libraries."""

import json
import os
import subprocess
import sys
from importlib.metadata import version

import numpy as np
import pytest
from msgspec.structs import replace
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from stream_cp.errors import UserError
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import Recipe
from stream_cp.store.live_model import LiveModel
from stream_cp.store.store import Store
from stream_cp.training.train import train
from tests import pets
from tests.commands import run  # noqa: F401
from tests.upgrade.stored import FORMAT_1, in_nodes, in_skops, released_store, rewrite, with_another_layout

ROWS = pets.draw(20, 1).rows
TREE_STUDENTS = ["exact-forest", "exact-boosting", "paper-forest"]
NAMES = ["network-linear", "network-forest", "network-online", "exact-own", *TREE_STUDENTS]


def assert_answers_as_released(store, name):
    bundle, expected = store.choose(None), json.loads((FORMAT_1 / name / "expected.json").read_text())
    # A network works in float32.
    student = 1e-5 if name.startswith("network") else 1e-12
    teacher = 1e-5 if bundle.manifest.recipe.teacher == "linear" else 1e-12
    np.testing.assert_allclose(bundle.model.student.predict(ROWS), expected["student"], atol=student)
    np.testing.assert_allclose(bundle.model(ROWS, []).calibrated, expected["p_values"], atol=1e-6)
    answers = store.teacher(bundle.manifest, ROWS).predict(ROWS)
    np.testing.assert_allclose(answers, expected["teacher"], atol=teacher)


def store_again(store):
    """As a repair does, with the present release."""
    bundle = store.choose(None)
    provenance = replace(bundle.manifest, step="seal", parent=bundle.version)
    stored = store.add(bundle.model, provenance, store.teacher(bundle.manifest).dump())
    store.promote(stored.version, reason="")
    return stored.manifest


@pytest.mark.parametrize("name", NAMES)
def test_a_released_bundle_answers_as_it_did_and_again_once_it_is_stored_anew(name, tmp_path):
    assert_answers_as_released(store := released_store(name, tmp_path), name)
    assert store_again(store).format == (1 if name.startswith("network") else 2)
    assert_answers_as_released(store, name)


@pytest.mark.parametrize("name", ["network-forest", *TREE_STUDENTS])
def test_released_trees_open_whatever_other_fields_their_nodes_have(name, tmp_path):
    store = released_store(name, tmp_path)
    for part in ("student.bin", "teacher.bin"):
        rewrite(store, part, in_nodes(with_another_layout))
    assert_answers_as_released(store, name)


def test_trees_of_either_format_are_served_without_scikit_learn(tmp_path):
    stores = [released_store(name, tmp_path) for name in TREE_STUDENTS]
    for store in stores:
        store_again(store)
    code = (
        "import sys; from stream_cp.store.store import Store;"
        "print(len([Store(url).load(v) for url in sys.argv[1:] for v in Store(url).versions()]),"
        "{'sklearn', 'scipy', 'river', 'pandas', 'skops'} & set(sys.modules))"
    )
    out = subprocess.check_output([sys.executable, "-c", code, *(store.url for store in stores)], text=True)
    assert out == "6 set()\n"


def setting(fields, value):
    def change(nodes):
        nodes[next(field for field in fields if field in nodes.dtype.names)][0] = value
        return nodes

    return in_nodes(change)


@pytest.mark.parametrize("name", TREE_STUDENTS)
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (setting(["left_child", "left"], 0), "does not come after its parent"),
        (setting(["right_child", "right"], 10**6), "out of range"),
        (setting(["feature", "feature_idx"], 99), "not among the 4"),
        (setting(["threshold", "num_threshold"], np.nan), "not a number"),
        (in_nodes(lambda nodes: nodes[list(nodes.dtype.names[4:])]), "no field of name"),
        (in_skops(lambda name, data: data[:40] if name.endswith(".npy") else data), "cannot be opened"),
        (in_skops(lambda name, data: b"[]"), "cannot be opened"),
    ],
    ids=["cycle", "child", "feature", "threshold", "fields", "arrays", "schema"],
)
def test_corrupt_released_trees_are_refused_with_the_cause(name, damage, cause, tmp_path):
    rewrite(store := released_store(name, tmp_path), "student.bin", damage)
    with pytest.raises(UserError, match=f"cannot load model 1-.*{cause}"):
        store.choose(None)


def test_pruning_goes_through_both_formats(tmp_path):
    store = released_store("exact-forest", tmp_path)
    first, made = store.live().version, [store_again(store).version for _ in range(4)]
    store.prune(keep=1)
    assert store.versions() == [first, *made[-2:]]


def test_the_earlier_release_serves_a_new_network_and_refuses_new_trees_by_their_format(tmp_path, released):
    stores = [released_store(name, tmp_path) for name in ("network-forest", *TREE_STUDENTS)]
    for store in stores:
        store_again(store)
    code = """
import sys
from stream_cp.store.store import Store
for url in sys.argv[1:]:
    try:
        print(Store(url).choose(None).model.classes)
    except ValueError as error:
        print(str(error).rpartition(": ")[2])
"""
    command = [sys.executable, "-c", code, *(store.url for store in stores)]
    out = subprocess.check_output(command, cwd=tmp_path, env=os.environ | released, text=True)
    assert out.splitlines() == [str(pets.CLASSES), *["it has format 2, newer than 1; upgrade stream-cp"] * 3]


def own_tree(folder, student, monkeypatch):
    """A store with a user's decision tree, whose manifest names an earlier scikit-learn."""
    tree = make_pipeline(
        make_column_transformer(("passthrough", ["size", "speed"])), DecisionTreeClassifier(max_depth=3)
    )
    store, made = Store(str(folder)), train(pets.draw(300), Recipe(student=student), Policy(), teacher=tree)
    monkeypatch.setattr("stream_cp.store.store.library_versions", lambda: {"scikit-learn": "1.2.2"})
    bundle = store.add(made.model, made.provenance, made.teacher, made.exact.calibration)
    store.promote(bundle.version, reason="trained")
    return store


def without(attribute):
    return in_skops(lambda _, data: data.replace(f'"{attribute}"'.encode(), b'"renamed"'))


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (in_nodes(with_another_layout), "ValueError: node array from the pickle has an incompatible dtype"),
        (without("n_outputs_"), "AttributeError"),
        (in_skops(lambda _, data: data.replace(b'"TreeNode"', b'"LaterNode"')), "TypeError"),
    ],
    ids=["layout", "attribute", "loader"],
)
def test_a_users_estimator_that_cannot_be_opened_is_refused_with_both_versions(
    damage, cause, tmp_path, monkeypatch
):
    store = own_tree(tmp_path, "exact", monkeypatch)
    for part in ("student.bin", "teacher.bin"):
        rewrite(store, part, damage)
    message = f"{cause}.*stored with scikit-learn 1.2.2, and this process has scikit-learn {version('scikit-learn')}"
    with pytest.raises(UserError, match=message):
        LiveModel(store)
    with pytest.raises(UserError, match=message):
        store.teacher(store.manifest(store.live().version), ROWS)


def test_an_estimator_that_predicts_but_cannot_be_copied_is_unreadable_only_for_a_refit(
    tmp_path, monkeypatch
):
    rewrite(store := own_tree(tmp_path, "exact", monkeypatch), "teacher.bin", without("ccp_alpha"))
    manifest = store.choose(None).manifest
    assert store.teacher(replace(manifest, frozen_teacher=True), ROWS).classes == pets.CLASSES
    with pytest.raises(UserError, match="ccp_alpha"):
        store.teacher(manifest, ROWS)


def test_a_released_estimator_has_no_versions_to_name(tmp_path):
    rewrite(store := released_store("exact-own", tmp_path), "student.bin", without("coef_"))
    with pytest.raises(UserError, match=r"coef_.*were not recorded, and this process has .*scikit-learn"):
        store.choose(None)


def test_a_manifest_records_the_libraries(tmp_path):
    libraries = store_again(released_store("network-linear", tmp_path)).libraries
    loaded = {"lightgbm", "onnxruntime"} & sys.modules.keys()
    assert libraries.keys() >= {"stream-cp", "numpy", "scikit-learn", "skops", "river", *loaded}
    assert libraries == {name: version(name) for name in libraries}


def test_evaluate_goes_on_without_a_teacher_that_cannot_be_opened(run, tmp_path, monkeypatch):  # noqa: F811
    store = own_tree(tmp_path / "store", "network", monkeypatch)
    arguments = (
        "evaluate",
        pets.write_csv(tmp_path / "pets.csv", pets.draw(300, 5)),
        "--label",
        "pet",
        "--json",
    )
    before = run(*arguments, "--store", "store")
    rewrite(store, "teacher.bin", in_nodes(with_another_layout))

    after = run(*arguments, "--store", "store")

    assert after.error is None
    assert json.loads(after.out)["coverage"] == json.loads(before.out)["coverage"]
    assert "without its teacher" in after.err
    assert "without its teacher" not in before.err
