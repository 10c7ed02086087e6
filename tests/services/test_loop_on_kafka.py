"""The three services as processes, on a real broker."""

import json
import re
import shutil
import subprocess

import pytest

from benchmarks.loop import run_loop
from stream_cp.transports.base import Record
from tests import pets
from tests.broker import LocalBroker
from tests.deployed import COMMAND, Deployment, values

pytestmark = pytest.mark.kafka
CLIENTS = ("kafka-python", "confluent")


@pytest.mark.parametrize("client", CLIENTS)
def test_the_loop_repairs_drift_over_sasl_ssl_and_logs_no_secret(secure_kafka, tmp_path, client):
    lines = (
        pets.write_csv(tmp_path / "pets.csv", pets.draw(10_000, 3, drift_at=2500)).read_text().splitlines()
    )
    with Deployment(
        secure_kafka.address, tmp_path, client, secure_kafka.environment("SCRAM-SHA-256")
    ) as deployment:
        coverage, events = run_loop(deployment, lines, "pet", 500, "--teacher", "linear")
    assert events > 2000
    assert coverage >= 0.8
    assert secure_kafka.PASSWORD not in deployment.logs(tail=10**9)


def test_a_wrong_password_stops_a_service_with_its_cause(secure_kafka, tmp_path):
    wrong = secure_kafka.environment() | {"STREAM_CP_SASL_PASSWORD": "not-the-password"}
    with Deployment(secure_kafka.address, tmp_path, "kafka-python", wrong) as deployment:
        pets.stocked(deployment.store)
        done = subprocess.run([*COMMAND, "score"], env=deployment.environment, capture_output=True, text=True)
    assert done.returncode == 1
    assert "password" in done.stderr.lower()
    assert "not-the-password" not in done.stderr
    assert "Traceback" not in done.stderr


def stream(deployment, start, count):
    data, topics = pets.draw(count, start), deployment.topics
    features = [{"size": x, "speed": y} for x, y in data.rows.numbers.tolist()]
    deployment.send(
        [Record(topics.events, pets.event(start + n, features[n]).value) for n in range(count)]
        + [Record(topics.labels, pets.label(start + n, data.labels[n]).value) for n in range(count)]
    )


def outcomes(monitor):
    return (monitor.status() or {"counts": {}})["counts"].get("outcomes")


def test_a_standby_monitor_rebuilds_in_silence_and_a_late_scorer_serves_its_thresholds(kafka, tmp_path):
    with Deployment(kafka, tmp_path) as deployment:
        pets.stocked(deployment.store)
        scorer, leader = deployment.start("score"), deployment.start("monitor", "--state", "a")
        deployment.wait(lambda: scorer.role() == leader.role() == "active")
        standby = deployment.start("monitor", "--state", "b")
        deployment.wait(lambda: standby.role() == "standby")
        examples, predictions = map(
            deployment.follow, (deployment.topics.examples, deployment.topics.predictions)
        )
        stream(deployment, 0, 500)
        deployment.wait(lambda: outcomes(leader) == 500)
        total = leader.status()["total"]
        assert (leader.stop(), scorer.stop()) == (0, 0)
        shutil.rmtree(tmp_path / "a")
        taught = len(examples())

        deployment.wait(lambda: standby.role() == "active" and outcomes(standby) == 500)
        assert standby.status()["total"] == total
        assert len(examples()) == taught > 0

        stream(deployment, 500, 10)
        deployment.start("score")
        deployment.wait(lambda: len(predictions()) == 510 and outcomes(standby) == 510)
        assert all(prediction["revision"] > 0 for prediction in values(predictions()[500:]))


def test_two_pipelines_share_an_events_topic_and_dead_letters_can_be_sent_again(kafka, tmp_path):
    with (
        Deployment(kafka, tmp_path, "kafka-python") as nested,
        Deployment(kafka, tmp_path, events_topic=nested.topics.events) as flat,
    ):
        pets.stocked(nested.store)
        nested.create_topics()
        flat.create_topics()
        events = [json.dumps({"id": n, "size": 1}).encode() for n in range(3)]
        nested.send([Record(nested.topics.events, event) for event in events])
        everything = nested.start("run")
        flat.services = nested.services
        flat.start("score", "--flat")
        letters, scored = nested.follow(nested.topics.dead_letters), flat.follow(flat.topics.predictions)
        nested.wait(lambda: len(letters()) == len(scored()) == 3)
        assert everything.stop() == 0
        listed = [json.loads(line) for line in nested.run("dead-letters", "list").splitlines()]
        assert all("--flat" in letter["cause"] for letter in listed)

        nested.start("score", "--flat")
        assert "Sent 3 " in nested.run("dead-letters", "resend")
        assert "Sent 0 " in nested.run("dead-letters", "resend")
        again = [json.loads(line) for line in nested.run("dead-letters", "list").splitlines()]
        assert [letter["resent"] for letter in (*listed, *again)] == [False] * 3 + [True] * 3
        mended = nested.follow(nested.topics.predictions)
        nested.wait(lambda: len(mended()) == 3)
        assert sorted(prediction["id"] for prediction in values(mended())) == ["0", "1", "2"]


def test_idle_services_are_not_ready_while_the_broker_is_away(tmp_path):
    patience = {"STREAM_CP_CONNECT_TIMEOUT": "5s"}
    with LocalBroker() as broker, Deployment(broker.address, tmp_path, environment=patience) as deployment:
        pets.stocked(deployment.store)
        deployment.create_topics()
        services = [deployment.start(name) for name in ("score", "monitor", "monitor")]
        deployment.wait(lambda: sorted(s.role() for s in services) == ["active"] * 2 + ["standby"])
        broker.kill()
        deployment.wait(lambda: not any(service.role() for service in services), seconds=30)
        for service in services:
            assert service.get("/healthz")
            assert re.search(r"stream_cp_active\{.*\} 0", service.get("/metrics"))
