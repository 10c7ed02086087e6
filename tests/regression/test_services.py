"""Regression through the services: in one thread, over HTTP, and on a real broker."""

import json
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

import stream_cp
from stream_cp.messages.dead_letters import described
from stream_cp.model.trial import Trial
from stream_cp.store.store import Store
from stream_cp.transports.base import Record
from tests import pets
from tests.deployed import Deployment, values
from tests.in_memory import Services
from tests.pets import TOPICS, decoded, on
from tests.regression.deliveries import LABEL, covered, deliveries, error, parts
from tests.serving.client import served


def records(frame, first=0, topics=TOPICS, label=LABEL):
    rows = list(enumerate(frame.to_dict("records"), first))
    labels = [Record(topics.labels, pets.label(n, row.pop(label)).value) for n, row in rows]
    return [Record(topics.events, pets.event(n, row).value) for n, row in rows] + labels


def test_a_label_that_is_no_finite_number_is_a_dead_letter_even_before_any_event(store):
    with closing(Services(Store(str(store)))) as services:
        bad = [pets.label(n, label) for n, label in enumerate(["soon", "inf", "NaN", True, "1e999"])]
        letters = on(TOPICS.dead_letters, services.step([*bad, pets.label(5, "12.5")], 0))
        assert [described(each)["cause"][:33] for each in letters] == [
            "the label must be a finite number"
        ] * 5


@pytest.mark.filterwarnings("ignore:The model is no better")
def test_a_worse_canary_is_withdrawn_and_the_monitor_counts_what_was_answered(store, tmp_path):
    features, labels = parts(deliveries(600, 3))
    stream_cp.ConformalRegressor("linear").fit(features.drop(columns="km"), labels).save(store)
    store, frame, public = Store(str(store)), deliveries(1500, 4), []
    live, worse = store.versions()
    store.promote(live, reason="better")
    store.amend(lambda old: replace(old, trial=Trial(worse, "canary", 0.3, 1.0)))
    with closing(Services(store, state=tmp_path / "state", repairs=False)) as services:
        for start in range(0, len(frame), 50):
            public += services.step(records(frame[start : start + 50], start), start)
            if start == 300:
                services.restart_monitor()
        services.step([], 10_000)
        status, answers = services.monitor.status(), decoded(TOPICS.predictions, public)

    assert {each["model"] for each in answers[:200]} == {live, worse}
    assert {each["model"] for each in answers[-200:]} == {live}
    assert status.trial.withdrawn
    assert "wide against" in status.trial.reason
    bounds = np.array([each["interval"] for each in answers])
    assert status.total.coverage.value == pytest.approx(covered(bounds, frame[LABEL]).mean())
    assert status.total.width == pytest.approx(np.diff(bounds).mean())
    assert status.total.missed_above == pytest.approx((frame[LABEL] > bounds[:, 1]).mean())
    assert status.by_class == {}


def test_serve_answers_explains_and_shows_widths(store, tmp_path, page, run):
    frame = deliveries(300, 5)
    events, labels = (
        [json.loads(each.value) for each in on(topic, records(frame))]
        for topic in (TOPICS.events, TOPICS.labels)
    )
    with served(tmp_path, "--threshold", 30) as client:
        answers = client.post("predict", events)
        client.post("labels", labels)
        status, refusal = client.request("POST", "/v1/labels", {"id": 1, "label": "late"})
        assert (status, refusal["error"]) == (422, "the label must be a finite number, not 'late'")
        assert (
            "cuts"
            in client.request("GET", "/openapi.json")[1]["components"]["schemas"]["Prediction"]["required"]
        )
        client.wait(lambda: client.count("outcomes") == len(frame))
        width = np.diff([each["interval"] for each in answers]).mean()
        assert client.metric("interval_width") == pytest.approx(width, rel=1e-5)
        missed = 1 - covered(np.array([each["interval"] for each in answers]), frame[LABEL]).mean()
        assert client.metric("missed_ratio") == pytest.approx(missed)
        assert client.metric("interval_score") > width
        assert client.metric("miss_distance") > 0
        assert client.metric("reported_total") == len(frame)
        assert (client.metric("reporting"), client.metric("unreported_total")) == (1, 0)
        assert client.metric("http_responses_total") == 3
        page.goto(f"http://127.0.0.1:{client.service.port}/")
        page.locator("#misses").get_by_text(f"{width:.4g}").first.wait_for()
        assert page.inner_text("#set-size h2") == "Width"
        assert page.locator("#classes").is_hidden()
    [explained] = json.loads(run("explain", "7", "--state", "state", "--json").out)["answers"]
    assert explained["prediction"] == answers[7]
    assert explained["covered"] == (answers[7]["interval"][0] <= frame[LABEL][7] <= answers[7]["interval"][1])
    assert "which the interval" in run("explain", "7", "--state", "state").out


@pytest.mark.kafka
def test_the_whole_loop_runs_on_bikes(kafka, tmp_path, shared_data):
    frame = pd.read_csv(shared_data / "bikes.csv.gz").drop(columns="time")
    frame[:2000].to_csv(tmp_path / "first.csv", index=False)
    frame = frame[2000:6000]
    with Deployment(kafka, tmp_path) as deployed:
        deployed.run("train", "first.csv", "--label", "target", "--task", "regression", "--ordered")
        deployed.create_topics()
        services = [deployed.start(name) for name in ("monitor", "score", "recalibrate")]
        deployed.wait(lambda: all(service.role() == "active" for service in services))
        answers, alerts = (
            deployed.follow(deployed.topics.predictions),
            deployed.follow(deployed.topics.alerts),
        )
        for start in range(0, len(frame), 100):
            deployed.send(records(frame[start : start + 100], start, deployed.topics, "target"))
            deployed.wait(lambda start=start: len(answers()) >= start + 100)
        found = sorted(values(answers()), key=lambda each: int(each["id"]))
        assert {"coverage", "promotion"} <= {alert["kind"] for alert in values(alerts())}

    assert [int(each["id"]) for each in found] == list(range(len(frame)))
    assert len({each["model"] for each in found}) > 1
    held = covered(np.array([each["interval"] for each in found]), frame.target.to_numpy())
    # Neighbouring hours miss together, which about doubles the standard error.
    assert held[2000:].mean() > 0.9 - 2 * error(2000)
