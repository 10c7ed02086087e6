"""Monitoring alone: a team's own scorer writes sets or probabilities, and only the monitor runs."""

import json
from pathlib import Path

import numpy as np
import pytest

from stream_cp.messages.codec import JSON
from stream_cp.services.monitor.database import Database
from stream_cp.services.monitor.own_scorer import OwnScorer
from stream_cp.services.monitor.service import MonitorService
from stream_cp.settings.labels import OwnScoring
from stream_cp.store.store import Store
from stream_cp.transports.base import Record
from tests import pets
from tests.deployed import Deployment, values
from tests.pets import TOPICS, decoded, label, on


def monitor_of(store=None, database=None):
    own = OwnScorer(store, OwnScoring(own_scorer=True), JSON)
    return MonitorService(database or Database(None, 10**9), store, TOPICS, own=own)


def sets(coverage, count, start=0):
    """Messages and their true classes. A fox is never in a set."""
    rng = np.random.default_rng(start)
    for number in range(start, start + count):
        members = [["cat"], ["dog", "cat"]][rng.integers(2)]
        yield {"id": number, "set": members}, members[0] if rng.random() < coverage else "fox"


def probabilities(data):
    odds = np.exp(-0.5 * np.square(data.rows.numbers[:, None] - pets.CENTRES).sum(axis=2))
    return odds / odds.sum(axis=1, keepdims=True)


def watch(monitor, pairs):
    pairs, outputs = list(pairs), []
    for start in range(0, len(pairs), 200):
        batch = pairs[start : start + 200]
        records = [Record(TOPICS.predictions, json.dumps(message).encode(), time=1.0) for message, _ in batch]
        outputs += monitor.handle(
            records + [label(message["id"], truth, 1.0) for message, truth in batch], 1.0
        )
    return outputs


def test_sets_that_keep_their_promise_raise_nothing_and_a_drop_alerts_across_a_restart():
    database, kept = Database(None, 10**9), list(sets(0.9, 20_000))
    monitor = monitor_of(database=database)
    assert watch(monitor, kept) == []
    total = monitor.status().total
    assert total.coverage.value == np.mean([truth in message["set"] for message, truth in kept])
    assert total.set_size == np.mean([len(message["set"]) for message, _ in kept])
    monitor.save()
    [alert] = decoded(TOPICS.alerts, watch(monitor_of(database=database), sets(0.7, 1000, start=20_000)))
    assert alert["kind"] == "coverage"
    assert "your own" in alert["action"]


def test_calibrate_makes_the_calibration_that_logged_probabilities_are_watched_with(run):
    data = pets.draw(2000, 1)
    rows = zip(probabilities(data).tolist(), data.rows.numbers[:, 0], data.labels, strict=True)
    lines = [f"{size},{cat},{dog},{fox},{pet}" for (cat, dog, fox), size, pet in rows]
    Path("logged.csv").write_text("\n".join(["size,p_cat,p_dog,p_fox,pet", *lines]))
    assert (
        run("calibrate", "logged.csv", "--label", "pet", "--probabilities", "p_", "--store", "s").error
        is None
    )

    stream, monitor = pets.draw(12_000, 2, drift_at=10_000), monitor_of(Store("s"))
    pairs = [
        (
            {"id": n, "probabilities": dict(zip(pets.CLASSES, row, strict=True)), "features": {"size": size}},
            pet,
        )
        for n, (row, size, pet) in enumerate(
            zip(
                probabilities(stream).tolist(), stream.rows.numbers[:, 0].tolist(), stream.labels, strict=True
            )
        )
    ]
    assert watch(monitor, pairs[:10_000]) == []
    assert monitor.status().total.raw_coverage.value == pytest.approx(
        0.9, abs=3 * np.sqrt(0.09 / 2000 + 0.09 / 10_000)
    )
    assert [alert["kind"] for alert in decoded(TOPICS.alerts, watch(monitor, pairs[10_000:]))] == ["coverage"]


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ({}, 'needs a "set"'),
        ({"set": [[]]}, "string or a number"),
        ({"probabilities": {"cat": 1}}, "stream-cp calibrate"),
    ],
)
def test_a_message_that_cannot_be_watched_is_a_dead_letter(message, cause):
    monitor = monitor_of()
    [letter] = on(
        TOPICS.dead_letters, watch(monitor, [({"id": 1, **message}, "cat"), ({"id": 2, "set": []}, "cat")])
    )
    assert cause in dict(letter.headers)["stream-cp-cause"].decode()
    assert (monitor.status().total.coverage.count, monitor.status().total.coverage.value) == (1, 0)


@pytest.mark.kafka
def test_a_plain_producer_of_sets_gets_an_alert_from_the_monitor_alone(kafka, tmp_path):
    with Deployment(kafka, tmp_path, "kafka-python") as deployment:
        del deployment.environment["STREAM_CP_STORE"]
        monitor, topics = deployment.start("monitor", "--own-scorer"), deployment.topics
        deployment.wait(lambda: monitor.role() == "active")
        pairs = [*sets(0.9, 1000), *sets(0.6, 500, start=1000)]
        deployment.send([Record(topics.predictions, json.dumps(message).encode()) for message, _ in pairs])
        deployment.send(
            [Record(topics.labels, label(message["id"], truth).value) for message, truth in pairs]
        )
        assert values(deployment.wait(deployment.follow(topics.alerts)))[0]["kind"] == "coverage"
        deployment.wait(lambda: monitor.status()["counts"].get("outcomes") == 1500)
