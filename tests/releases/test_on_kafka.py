"""Trials, and the scorers that answer callers, on a real broker."""

import json
import multiprocessing
from collections import Counter
from contextlib import closing

import pandas as pd
import pytest

import stream_cp
from stream_cp.services.scorer import link
from stream_cp.store.store import Store
from tests import pets
from tests.broker import LocalBroker
from tests.deployed import Deployment, values
from tests.health.pipeline import DATA, Pipeline, features
from tests.releases.candidates import staged
from tests.serving.client import Client

pytestmark = pytest.mark.kafka


def test_a_worse_model_is_withdrawn_and_a_better_one_promoted_and_each_event_has_one_answer(kafka, tmp_path):
    with Pipeline(kafka, tmp_path, "kafka-python", stale_after=600, max_repair="none") as pipeline:
        store, file = Store(str(pipeline.store)), pets.write_csv(tmp_path / "pets.csv", pets.draw(2000, 8))

        def train(*options):
            return json.loads(
                pipeline.run("train", file, "--label", "pet", "--teacher", "linear", "--json", *options)
            )["model"]

        live, worse, better = train("--drop", "speed"), train("--drop", "size", "--stage"), train("--stage")
        pipeline.up("recalibrate")
        answers = pipeline.follow(pipeline.topics.predictions)

        def follows(model, mode):
            return [
                (each["model"], (each["trial"] or {}).get("mode")) for each in pipeline.board()["scorers"]
            ] == [(model, mode)]

        def answered(count):
            """How many of so many more events each model answers."""
            pipeline.burst(count)
            pipeline.wait(lambda: len(answers()) >= pipeline.sent == pipeline.count("outcomes"))
            return Counter(
                each["model"] for each in values(answers()) if int(each["id"]) >= pipeline.sent - count
            )

        def begin(mode, version, *options):
            pipeline.run("models", mode, version, *options)
            pipeline.wait(lambda: follows(live, mode))

        begin("shadow", worse)
        assert answered(300) == {live: 300}
        assert pipeline.board()["trial"]["verdict"] == "undecided"
        begin("canary", worse, "--share", 0.3)
        assert answered(2000).keys() == {live, worse}
        [alert] = pipeline.wait(lambda: pipeline.alerts("withdrawal"))
        assert alert["model"] == worse
        pipeline.wait(lambda: follows(live, None) and pipeline.board()["trial"] is None)
        assert answered(300) == {live: 300}

        begin("shadow", better)
        assert answered(1500) == {live: 1500}
        assert pipeline.board()["trial"]["verdict"] == "better"
        begin("canary", better, "--share", 0.3)
        assert answered(1000).keys() == {live, better}
        by_canary = next(each for each in values(answers()) if each["model"] == better)
        pipeline.run("models", "promote")
        pipeline.wait(lambda: follows(better, None))
        assert answered(300) == {better: 300}

        assert sorted(int(each["id"]) for each in values(answers())) == list(range(pipeline.sent))
        assert pipeline.board()["health"]["ok"]
        assert [move.by for move in store.whole_history()].count("monitor") == 1
        given, other = json.loads(pipeline.run("explain", by_canary["id"], "--json"))["answers"]
        assert (given["role"], given["given"], other["model"], other["given"]) == (
            "canary",
            True,
            live,
            False,
        )
        assert by_canary.items() <= given["prediction"].items()
        assert given["label"] == DATA.labels[int(by_canary["id"])]


def test_a_scorer_that_cannot_follow_the_pointer_is_a_problem_even_with_no_events(kafka, tmp_path):
    with Pipeline(kafka, tmp_path, stale_after=600, costs='{"hunt":{"fox":0,"*":1}}') as pipeline:
        store = Store(str(pipeline.up().store))
        store.promote(staged(store, "size", classes=("cat", "dog")), reason="")
        assert 'no class "fox"' in pipeline.named("old-model")["text"]
        pipeline.run("models", "rollback")
        pipeline.healthy()


def predict_in_a_child(model):
    with pytest.raises(stream_cp.UserError, match="forked"):
        model.predict_one(features(0))


def test_a_connected_model_is_monitored_and_follows_thresholds_trials_and_promotions(kafka, tmp_path):
    with Pipeline(kafka, tmp_path, stale_after=600) as pipeline:
        store, pipeline.monitor = Store(str(pipeline.store)), pipeline.start("monitor")
        frame = pd.DataFrame(map(features, range(300)))
        with stream_cp.connect(pipeline.store, bootstrap_servers=kafka, name=pipeline.pipeline.name) as model:
            answers = [*model.predict_many(frame), model.predict_one(features(300))]
            for answer, label in zip(answers, DATA.labels, strict=False):
                model.learn_label(answer.id, label)
            pipeline.wait(lambda: pipeline.count("outcomes") == 301)
            covered = sum(label in answer.set for answer, label in zip(answers, DATA.labels, strict=False))
            assert pipeline.board()["status"]["total"]["coverage"]["value"] == pytest.approx(covered / 301)
            pipeline.wait(lambda: model.predict_one(features(0)).revision)

            pipeline.run("models", "canary", other := staged(store, "speed", "size"), "--share", 0.5)
            pipeline.wait(
                lambda: {each.model for each in model.predict_many(frame)} == {model.version, other}
            )
            pipeline.run("models", "promote")
            pipeline.wait(lambda: model.predict_one(features(0)).model == model.version == other)
            with pytest.raises(stream_cp.UserError, match="must be a number"):
                model.predict_one({"size": "big"})
            child = multiprocessing.get_context("fork").Process(target=predict_in_a_child, args=(model,))
            child.start()
            child.join()
            assert child.exitcode == 0
            model.predict_one(features(1), id="the last")
        assert model.unreported == 0
        assert "the last" in pipeline.run("explain", "the last")
        with pytest.raises(stream_cp.UserError, match="closed"):
            model.predict_one(features(0))


def test_callers_are_answered_while_kafka_is_away_and_what_is_lost_is_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(link, "_HELD_BYTES", 50_000)
    patience = {"STREAM_CP_CONNECT_TIMEOUT": "5s"}
    with LocalBroker() as broker, Deployment(broker.address, tmp_path, environment=patience) as deployment:
        pets.stocked(deployment.store)
        deployment.create_topics()
        first, monitor = deployment.start("serve"), deployment.start("monitor")
        deployment.wait(lambda: first.role() == monitor.role() == "active")
        settings = {
            "bootstrap_servers": broker.address,
            "name": deployment.pipeline.name,
            "connect_timeout": 5,
        }
        model = deployment.enter_context(stream_cp.connect(deployment.store, **settings))
        broker.kill()

        late = deployment.start("serve")
        for _ in range(100):
            model.predict_one(features(0))
        for service in (first, late):
            deployment.wait(lambda service=service: "not monitored" in service.role())
            with closing(Client(service)) as client:
                events = [{"id": f"{service.port}-{n}", "features": features(n)} for n in range(50)]
                assert len(client.post("predict", events)) == 50
                assert client.request("POST", "/v1/labels", {"id": "a", "label": "cat"})[0] == 503
                assert client.metric("reporting") == 0
        assert 0 < model.unreported < 100

        broker.start()
        deployment.wait(lambda: first.role() == late.role() == "active")
        with closing(Client(late)) as client:
            client.post("labels", [{"id": event["id"], "label": "cat"} for event in events])

        def counted():
            counts = Counter((monitor.status() or {"counts": {}})["counts"])
            return counts["observations"] - counts["repeated_ids"], counts["labels_joined"]

        deployment.wait(lambda: counted() == (200 - model.unreported, 50))
