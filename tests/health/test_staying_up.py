"""Ordinary faults around the services, on a real broker. Scoring goes on whenever it can, and each fault is named."""

import os
import resource
import signal
import time
import urllib.error
import urllib.request
from contextlib import closing
from pathlib import Path

import pytest

from stream_cp.ops.topics import needed_topics
from stream_cp.store.store import Store
from stream_cp.transports.base import Record
from tests import pets
from tests.broker import LocalBroker, free_ports
from tests.deployed import values
from tests.health.pipeline import Pipeline, features

pytestmark = [pytest.mark.kafka, pytest.mark.xdist_group("staying up")]
both_clients = pytest.mark.parametrize("client", ["kafka-python", "confluent"])
DAY = 86_400


def children(service):
    """The services that `run` has started. Python's own helper process is left out."""
    pid = service.process.pid
    pids = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return {int(child) for child in pids if b"spawn_main" in Path(f"/proc/{child}/cmdline").read_bytes()}


def scoring_goes_on(pipeline):
    predictions = pipeline.follow(pipeline.topics.predictions)
    before = len(predictions())
    pipeline.wait(lambda: len(predictions()) > before + 200, seconds=60)


def readiness(service):
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{service.port}/readyz") as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()


def test_under_run_neither_a_store_that_is_away_nor_a_killed_child_stops_the_rest(open_pipeline, tmp_path):
    pipeline = open_pipeline()
    pipeline.create_topics()
    pipeline.monitor = run = pipeline.start("run", port=free_ports(3, in_a_row=True)[0])
    pipeline.feed()
    pipeline.wait(lambda: pipeline.count("outcomes") > 500)
    first = children(run)

    pipeline.store.rename(tmp_path / "away")
    assert "is away" in pipeline.named("store-unreachable")["text"]
    scoring_goes_on(pipeline)
    assert children(run) == first
    # These are the monitor and the recalibrator, which now have to start without a store.
    for child in (min(first), max(first)):
        os.kill(child, signal.SIGKILL)
    pipeline.wait(lambda: len(children(run) - first) == 2 and pipeline.board().get("status"))
    pipeline.named("unwatched-model")
    assert not pipeline.store.exists()

    (tmp_path / "away").rename(pipeline.store)
    pipeline.healthy()
    assert len(children(run) & first) == 1
    assert pipeline.alerts("repair-failed") == []
    assert run.stop() == 0
    assert pipeline.logs(10**9).count("was ended by SIGKILL, and will be started again") == 2
    assert "Traceback" not in pipeline.logs(10**9)


@pytest.mark.parametrize("damage", ["not a database", "damaged pages"])
def test_a_corrupt_state_is_set_aside_and_rebuilt(open_pipeline, tmp_path, damage):
    pipeline = open_pipeline().up()
    pipeline.burst(3000)
    pipeline.wait(lambda: pipeline.count("outcomes") == 3000)
    total = pipeline.board()["status"]["total"]
    assert pipeline.monitor.stop() == 0
    [path] = (tmp_path / ".stream-cp").glob("*.sqlite")
    whole = path.read_bytes()
    path.write_bytes(damaged := whole[: 4096 * (damage == "damaged pages")].ljust(len(whole), b"\xa5"))

    pipeline.monitor = pipeline.start("monitor")

    pipeline.wait(lambda: pipeline.count("outcomes") == 3000 and pipeline.alerts("state-rebuilt"))
    assert pipeline.board()["status"]["total"] == total
    assert path.with_suffix(".corrupt").read_bytes() == damaged
    assert "Traceback" not in pipeline.logs(10**9)


def test_a_full_disk_is_named_and_nothing_is_lost_once_there_is_room(open_pipeline):
    pipeline = open_pipeline().up()
    pipeline.feed()
    pipeline.wait(lambda: pipeline.count("outcomes") > 500)
    # Past this size every write fails, as on a full disk. The log is smaller.
    resource.prlimit(pipeline.monitor.process.pid, resource.RLIMIT_FSIZE, (30_000, resource.RLIM_INFINITY))

    assert "disk is full" in pipeline.named("monitor-stopped")["text"]
    status, said = readiness(pipeline.monitor)
    assert (status, "disk is full" in said) == (503, True)
    scoring_goes_on(pipeline)

    resource.prlimit(pipeline.monitor.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    pipeline.healthy()
    pipeline.events = False
    pipeline.wait(lambda: pipeline.count("outcomes") == pipeline.sent)


@pytest.mark.parametrize("labels", ["old and first", "new and last"])
def test_a_backfill_of_old_events_is_answered_and_joined(open_pipeline, labels):
    pipeline, then = open_pipeline(), time.time() - 10 * DAY
    for job in ("observations", "examples", "predictions"):
        pipeline.create(getattr(pipeline.topics, job), message_timestamp_before_max_ms=3_600_000)
    for topic in (pipeline.topics.events, pipeline.topics.labels):
        pipeline.create(topic, retention_ms=-1)
    pipeline.up()
    numbers = pipeline.take(2000)
    if labels == "old and first":
        pipeline.send(pipeline.label_records(numbers, then + 60))
        pipeline.wait(lambda: pipeline.count("labels") == 2000)
    pipeline.send(pipeline.event_records(numbers, then))
    pipeline.wait(lambda: pipeline.count("observations") == 2000)
    pipeline.burst(100)
    if labels == "new and last":
        pipeline.wait(lambda: pipeline.count("observations") == 2100)
        pipeline.send(pipeline.label_records(numbers))

    pipeline.wait(lambda: pipeline.count("outcomes") == 2100)

    assert pipeline.count("labels_unmatched") == pipeline.count("labels_past_horizon") == 0
    assert (
        min(record.time for record in pipeline.read_whole(pipeline.topics.observations)) > time.time() - 600
    )
    assert "clock-skew" not in pipeline.problems()


@both_clients
def test_packing_fits_a_small_limit_on_messages(open_pipeline, client):
    pipeline = open_pipeline(client, stale_after="1h")
    for topic in needed_topics(pipeline.pipeline, "scorer", "monitor"):
        if topic.name not in (pipeline.topics.events, pipeline.topics.labels):
            pipeline.create(topic.name, max_message_bytes=100_000)
    pipeline.create_topics()
    pipeline.burst(12_000)
    pipeline.send([Record(pipeline.topics.events, b"x" * 300_000)])

    pipeline.up()

    pipeline.wait(lambda: pipeline.count("outcomes") == 12_000)
    predictions = pipeline.follow(pipeline.topics.predictions)
    pipeline.wait(lambda: len(predictions()) >= 12_000)
    assert len(predictions()) == 12_000
    [letter] = pipeline.wait(pipeline.follow(pipeline.topics.dead_letters))
    assert dict(letter.headers)["stream-cp-truncated"] == b"300000"
    assert "interrupted" not in pipeline.logs(10**9)

    # A limit that is lowered later is only found by a refusal.
    for topic, limit in ((pipeline.topics.predictions, "30000"), (pipeline.topics.examples, "20000")):
        with closing(pipeline.transport.admin()) as admin:
            admin.configure(topic, "max.message.bytes", limit)
        pipeline.burst(4000)
        pipeline.wait(lambda: pipeline.count("outcomes") == pipeline.sent)
    pipeline.wait(lambda: len({each["id"] for each in values(predictions())}) == pipeline.sent)


@both_clients
def test_a_deleted_topic_is_not_created_again_and_is_named(open_pipeline, client):
    pipeline = open_pipeline(client, create_topics=False, session_timeout="3s", connect_timeout="4s").up()
    pipeline.feed()
    pipeline.wait(lambda: pipeline.count("outcomes") > 100)
    for job in ("observations", "predictions"):
        pipeline.delete(topic := getattr(pipeline.topics, job))
        pipeline.wait(lambda topic=topic: topic in readiness(pipeline.scorer)[1])
        assert readiness(pipeline.scorer)[0] == 503
        pipeline.wait(lambda topic=topic: topic in pipeline.named("missing-topic")["text"])
        if job == "observations":
            scoring_goes_on(pipeline)
        assert topic not in pipeline.admin.list_topics()
        pipeline.create(topic)
        pipeline.wait(lambda: pipeline.scorer.role() == "active")
        pipeline.healthy()
    scoring_goes_on(pipeline)


@both_clients
def test_the_labels_of_a_topic_that_was_made_again_are_read(open_pipeline, client):
    pipeline = open_pipeline(client)
    pipeline.create(pipeline.topics.labels)
    pipeline.up().burst(300)
    pipeline.wait(lambda: pipeline.count("outcomes") == 300)
    # Each new topic has more labels than the one before by the time that the monitor looks.
    for away, count in ((signal.SIGSTOP, 400), (signal.SIGTERM, 500)):
        pipeline.monitor.process.send_signal(away)
        pipeline.delete(pipeline.topics.labels)
        pipeline.create(pipeline.topics.labels)
        pipeline.burst(count)
        if away == signal.SIGSTOP:
            pipeline.monitor.process.send_signal(signal.SIGCONT)
        else:
            assert pipeline.monitor.process.wait(60) == 0
            pipeline.monitor = pipeline.start("monitor")
        pipeline.wait(lambda: pipeline.count("outcomes") == pipeline.sent)
    pipeline.wait(lambda: len(pipeline.alerts("topic-replaced")) == 2)


def test_integer_keys_are_dead_letters_until_the_flag_says_what_they_are(open_pipeline):
    pipeline, numbers = open_pipeline(), [0, 7, 97, 2**40 + 5, -3]
    pipeline.create_topics()
    value = pets.event("unused", features(0)).value
    pipeline.send([Record(pipeline.topics.events, value, n.to_bytes(8, signed=True)) for n in numbers])
    scorer, letters = (
        pipeline.start("score", "--id-from", "@key"),
        pipeline.follow(pipeline.topics.dead_letters),
    )
    pipeline.wait(lambda: len(letters()) == len(numbers))
    assert all(b"--id-from @key:integer" in dict(letter.headers)["stream-cp-cause"] for letter in letters())
    assert scorer.stop() == 0

    pipeline.start("score", "--id-from", "@key:integer")
    pipeline.run("dead-letters", "resend")

    predictions = pipeline.follow(pipeline.topics.predictions)
    pipeline.wait(lambda: len(predictions()) == len(numbers))
    assert sorted(int(prediction["id"]) for prediction in values(predictions())) == sorted(numbers)


@both_clients
def test_the_first_alert_after_the_transactional_id_has_expired_is_not_lost(
    forgetful_kafka, tmp_path, client
):
    with Pipeline(forgetful_kafka, tmp_path, client, max_repair="seal", stale_after="1h") as pipeline:
        pipeline.up("recalibrate")
        name = f"{pipeline.pipeline.name}.recalibrator"

        def known():
            return any(
                t.transactional_id == name for ts in pipeline.admin.list_transactions().values() for t in ts
            )

        pipeline.wait(lambda: not known())
        numbers = pipeline.take(1000)
        pipeline.send(pipeline.event_records(numbers, size=3.0) + pipeline.label_records(numbers))

        [alert, *_] = pipeline.wait(lambda: pipeline.alerts("promotion", "info"))
        assert alert["model"] == Store(str(pipeline.store)).history()[1].version


@pytest.fixture(scope="module")
def forgetful_kafka():
    expiry = (
        "transactional.id.expiration.ms=3000",
        "transaction.remove.expired.transaction.cleanup.interval.ms=500",
    )
    with LocalBroker(*expiry) as broker:
        yield broker.address
