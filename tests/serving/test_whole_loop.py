"""`serve` with no broker: the loop, and its state on disk."""

import gzip
import json
import os
import signal
import subprocess

import numpy as np
import pytest

from stream_cp.store.store import Store
from stream_cp.tables.features import feature_records
from stream_cp.tables.files import read_table
from tests import pets
from tests.broker import free_ports
from tests.deployed import COMMAND
from tests.releases.candidates import staged
from tests.serving.client import served


def command(folder, *arguments):
    return subprocess.run([*COMMAND, *map(str, arguments)], cwd=folder, capture_output=True, text=True)


def events_and_labels(data, start=0):
    features = feature_records(data.schema, data.rows)
    events = [{"id": f"e{start + n}", "features": each} for n, each in enumerate(features)]
    return events, [
        {"id": event["id"], "label": label} for event, label in zip(events, data.labels, strict=True)
    ]


def test_an_acknowledged_label_survives_a_kill_and_explain_finds_it(tmp_path):
    version = pets.stocked(tmp_path / "store").live().version
    events, labels = events_and_labels(pets.draw(400, 1))
    with served(tmp_path) as client:
        assert (
            "another `serve`"
            in command(
                tmp_path,
                "serve",
                "--store",
                "store",
                "--state",
                "state",
                "--http-port",
                *free_ports(1),
            ).stderr
        )
        answers = client.post("predict", events)
        client.post("labels", labels[:300])
        os.kill(client.service.process.pid, signal.SIGKILL)
        client.service.process.wait()
    with served(tmp_path) as client:
        client.post("labels", labels[300:])
        client.wait(lambda: client.count("outcomes") == 400)
        covered = [label["label"] in answer["set"] for label, answer in zip(labels, answers, strict=True)]
        assert client.board()["status"]["total"]["coverage"]["value"] == pytest.approx(np.mean(covered))
        later = client.wait(
            lambda: (answer := client.post("predict", events[0] | {"id": "late"}))["revision"] and answer
        )
        assert client.board()["health"] == {"ok": True, "problems": []}
        assert client.service.stop() == 0

    def explained(id):
        return json.loads(
            command(tmp_path, "explain", id, "--state", "state", "--store", "store", "--json").stdout
        )

    missed = covered.index(False)
    [answer] = explained(f"e{missed}")["answers"]
    assert answer["prediction"] == answers[missed] | {"p_values": answer["prediction"]["p_values"]}
    assert (answer["model"], answer["label"], answer["covered"]) == (version, labels[missed]["label"], False)
    assert answer["features"] == events[missed]["features"]
    answer = explained("late")["answers"][-1]
    assert (answer["revision"], answer["label"]) == (later["revision"], None)
    within = {name for name, score in answer["scores"].items() if score <= answer["thresholds"][name]}
    assert within | {later["prediction"]} == set(later["set"])
    assert "which the set missed" in command(tmp_path, "explain", f"e{missed}", "--state", "state").stdout
    assert 'nothing of "e"' in command(tmp_path, "explain", "e", "--state", "state").stderr


def test_a_worse_canary_is_withdrawn_and_the_page_shows_the_two_side_by_side(tmp_path, page):
    store = pets.stocked(tmp_path / "store")
    worse = staged(store, "size")
    with served(tmp_path, "--max-repair", "none") as client:
        command(tmp_path, "models", "shadow", worse, "--store", "store")
        client.wait(lambda: [each for each in client.board()["scorers"] if each["trial"]])
        events, labels = events_and_labels(pets.draw(1200, 1))
        client.post("predict", events[:1000])
        client.post("labels", labels[:1000])
        page.goto(f"http://127.0.0.1:{client.service.port}/")
        page.get_by_text("The candidate is worse.").wait_for()
        assert "Set size at matched coverage" in page.inner_text("#trial table")
        assert f"{worse}, shadow" in page.inner_text("#scorers")

        command(tmp_path, "models", "canary", worse, "--store", "store")
        client.wait(lambda: client.post("predict", events[1000:]) and store.live().trial is None)
        assert store.live().by == "monitor"
        client.wait(lambda: client.board()["trial"] is None)
        client.wait(lambda: [alert for alert in client.board()["alerts"] if alert["kind"] == "withdrawal"])


def test_coverage_holds_on_a_real_drifting_stream(tmp_path, shared_data):
    """The client sends as fast as it is answered, with each label a hundred events late. New classes appear."""
    path = shared_data / "insects_gradual_balanced.csv.gz"
    with gzip.open(path, "rt") as file:
        (tmp_path / "first.csv").write_text("".join(next(file) for _ in range(2001)))
    options = "--label label --ordered --teacher linear --store store"
    trained = command(tmp_path, "train", "first.csv", *options.split())
    assert trained.returncode == 0, trained.stderr
    store, table = Store(str(tmp_path / "store")), read_table(path)[2000:]
    schema = store.choose(None).model.schema
    events, labels = events_and_labels(pets.Labelled(schema, table.rows(schema), table.texts("label")))
    with served(tmp_path, "--p-values") as client:
        answers = []
        for start in range(0, len(events), 50):
            answers += client.post("predict", events[start : start + 50])
            client.post("labels", labels[max(start - 100, 0) : max(start - 50, 0)])
    # This is raw coverage, which is what the tracker holds. The sets also hold the top class, and so cover more.
    p = [answer["p_values"].get(label["label"], 0) for label, answer in zip(labels, answers, strict=True)]
    assert abs(np.mean(np.array(p) > 0.1) - 0.9) < 0.01
