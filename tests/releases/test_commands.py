"""Staging, comparing, trials and the history, by their commands."""

import hashlib
import json
import time

import msgspec
import pytest

from stream_cp.store import pointer
from stream_cp.store.fleet import FleetMember, ScorerState
from stream_cp.store.live_model import LiveModel
from stream_cp.store.store import Store
from tests import pets
from tests.releases.candidates import staged

AT = ("--store", "store")


@pytest.fixture
def store(pets_file, tmp_path):
    return Store(str(tmp_path / "store"))


def as_json(run, *arguments):
    done = run(*arguments, *AT, "--json")
    assert done.error is None
    return json.loads(done.out)


def test_a_staged_model_is_not_live_and_its_manifest_says_what_it_was_made_from(run, store, tmp_path):
    before = store.live()
    trained = as_json(
        run, "train", "pets.csv", "--label", "pet", "--teacher", "linear", "--drop", "coat", "--stage"
    )
    assert store.live() == before
    manifest, digest = (
        as_json(run, "models", "show", "2"),
        hashlib.sha256((tmp_path / "pets.csv").read_bytes()),
    )
    assert manifest["version"] == trained["model"]
    assert (manifest["data"]["sha256"], manifest["data"]["rows"]) == (digest.hexdigest(), 600)
    assert manifest["settings"] == {"label": "pet", "drop": ["coat"], "teacher": "linear"}
    assert "numpy" in manifest["libraries"]
    assert "this very file" in run("models", "compare", "1", "2", "pets.csv", "--label", "pet", *AT).err


def test_a_model_can_be_staged_in_a_new_store(run, pets_file):
    assert (
        "staged"
        in run("train", pets_file, "--label", "pet", "--teacher", "linear", "--stage", "--store", "new").out
    )
    assert run("models", "list", "--store", "new").error is None
    assert "models promote 1-" in run("predict", pets_file, "--store", "new").error
    assert run("models", "promote", "1", "--store", "new").error is None


def test_compare_names_the_better_model_in_either_order_and_none_of_two_equal_ones(run, store):
    live, worse, equal = store.live().version, staged(store, "size"), staged(store, "size", "speed")

    def compared(*versions):
        return as_json(
            run, "models", "compare", *versions, "pets.csv", "--label", "pet", "--review-cost", 0.2
        )

    assert [
        compared(*pair)["better"] for pair in ((live, worse), (worse, live), (live, equal), (live, live))
    ] == [live, live, None, None]
    found, alone = (
        compared(live, worse),
        as_json(run, "evaluate", "pets.csv", "--label", "pet", "--model", worse, "--review-cost", 0.2),
    )
    for name in ("coverage", "set_size", "review_rate", "cost"):
        assert found[name]["second"] == pytest.approx(alone[name])
    assert {name: each["second"] for name, each in found["worst_classes"].items()} == pytest.approx(
        {name: each["coverage"] for name, each in alone["by_class"].items()}
    )
    assert (
        f"Model {live} is better" in run("models", "compare", "1", "2", "pets.csv", "--label", "pet", *AT).out
    )


def test_a_trial_goes_from_shadow_to_canary_to_live_and_the_history_says_who_and_why(run, store):
    live, new, other = store.live().version, staged(store, "size"), staged(store, "speed")
    assert "no trial" in run("models", "withdraw", *AT).error
    assert "no trial" in run("models", "promote", *AT).error
    assert "is the live one" in run("models", "shadow", "1", *AT).error
    run("models", "shadow", new, *AT)
    shadow = store.live().trial
    assert "is on trial" in run("models", "canary", other, *AT).error
    assert "--share" in run("models", "canary", new, "--share", 5, *AT).error
    run("models", "canary", new, "--share", 0.25, *AT)
    run("models", "unpin", *AT)
    assert store.live().trial == msgspec.structs.replace(shadow, mode="canary", share=0.25)
    assert [row["role"] for row in as_json(run, "models", "list")] == ["live", "canary for 25% of events", ""]
    run("models", "promote", "--reason", "ticket 12", *AT)
    assert (store.live().version, store.live().fallback, store.live().trial) == (new, live, None)
    moves = as_json(run, "models", "history")
    assert [move["version"] for move in moves] == [live] * 4 + [new]
    assert moves[-1]["reason"] == "promoted by hand: ticket 12"
    assert all("@" in move["by"] for move in moves)


def test_pruning_loses_no_move_and_no_manifest_and_spares_a_candidate(run, store, monkeypatch):
    monkeypatch.setattr(pointer, "KEPT_MOVES", 100)
    made, versions = pets.trained(), [store.live().version]
    for number in range(230):
        provenance = msgspec.structs.replace(
            made.provenance, step="refresh" if number % 50 else "seal", parent=versions[-1]
        )
        versions.append(store.add(made.model, provenance).version)
        old = store.live()
        store.move(old, versions[-1], fallback=old.version, reason=f"{provenance.step}: x", trial=old.trial)
        if number == 5:
            run("models", "shadow", versions[-2], *AT)
        if number % 7 == 0:
            # A new store object is a recalibrator that has restarted.
            (Store(store.url) if number % 2 else store).prune(keep=2)
    assert len(store.versions()) < 15
    assert versions[5] in store.versions()
    assert len(store.history()) < 110
    moves = as_json(run, "models", "history")
    assert [move["move"] for move in moves] == list(range(1, 233))
    for version, parent in zip(versions[1:], versions, strict=False):
        if version not in store.versions():
            assert store.pruned_manifest(version)["parent"] == parent
    assert as_json(run, "models", "show", "2")["schema"]["features"]
    assert as_json(run, "models", "show", "30")["version"] == versions[29]
    assert "49 refreshes" in run("models", "history", *AT).out
    assert "no model" in run("models", "show", "999", *AT).error


def test_the_list_shows_what_each_scorer_serves_and_which_cannot_follow(run, store):
    def reports():
        return [
            [(each["kind"], bool(each["problem"])) for each in row["scorers"]]
            for row in as_json(run, "models", "list")
        ]

    def becomes(expected):
        deadline = time.monotonic() + 20
        while reports() != expected:
            assert time.monotonic() < deadline, reports()
            time.sleep(0.1)

    costs = {"costs": {"hunt": {"fox": 0, "*": 1}}}
    with LiveModel(store, costs).following("score", "pets"):
        becomes([[("score", False)]])
        store.promote(staged(store, "size", classes=("cat", "dog")), reason="")
        becomes([[("score", True)], []])
        assert "cannot follow the pointer: model 2-" in run("models", "list", *AT).out
    assert reports() == [[], []]
    FleetMember(store.fleet, "score", "pets").report(ScorerState(store.live().version))
    assert [len(store.fleet.running(time.time() + later)) for later in (0, 31)] == [1, 0]
