"""`--segment`, from a file to a scorer."""

import json

import numpy as np
import pytest

import stream_cp
from stream_cp.services.scorer.service import Scorer
from stream_cp.store.live_model import LiveModel
from stream_cp.store.store import Store
from stream_cp.transports.base import Record
from tests import pets
from tests.deployed import Deployment, values
from tests.segments.customers import customers

TRAIN = ("train", "train.csv", "--label", "outcome", "--teacher", "linear", "--store", "store")
EVALUATE = ("evaluate", "test.csv", "--label", "outcome", "--store", "store")


@pytest.fixture
def files(tmp_path):
    customers(12_000, 0).to_csv(tmp_path / "train.csv", index=False)
    customers(12_000, 1).to_csv(tmp_path / "test.csv", index=False)


def test_evaluate_finds_a_weak_segment_and_its_flag_mends_it(run, files, tmp_path):
    run(*TRAIN)
    before = json.loads(run(*EVALUATE, "--segment", "plan", "--json").out)
    assert [(each["value"], each["coverage"] < 0.85) for each in before["segments"]] == [
        ("monthly", True),
        ("trial", False),
        ("yearly", False),
    ]
    assert 'Where "plan" is "monthly", coverage is only' in run(*EVALUATE, "--report", "page.html").out
    assert "Train with --segment plan." in (tmp_path / "page.html").read_text()

    run(*TRAIN, "--segment", "plan", "--segment", "AGE")
    after = json.loads(run(*EVALUATE, "--json").out)
    assert [each["column"] for each in after["segments"]] == ["plan"] * 3 + ["age"] * 4
    for each in after["segments"]:
        # A fifth of the training rows calibrate, so that error has five times the variance of the test's own.
        assert abs(each["raw_coverage"] - 0.9) < 3 * np.sqrt(6 * 0.09 / each["rows"])
    assert [each for each in after["weak_segments"] if "usage" not in each["columns"]] == []
    assert json.loads(run("models", "show", "--store", "store").out)["format"] == 3


def test_a_column_that_is_no_feature_gives_the_same_answers_in_a_file_a_call_and_an_event(
    run, files, tmp_path
):
    run(*TRAIN, "--segment", "plan", "--segment", "age", "--drop", "plan", "--drop", "age")
    (frame := customers(200, 2)).to_csv(tmp_path / "new.csv", index=False)
    expected = [
        json.loads(line)["set"] for line in run("predict", "new.csv", "--store", "store").out.splitlines()
    ]
    model, events = stream_cp.load("store"), frame.drop(columns="outcome").to_dict("records")
    assert [model.predict_one(event).set for event in events] == expected
    scorer = Scorer(LiveModel(Store("store")), pets.TOPICS)
    assert [feature.name for feature in scorer.schema.features] == ["usage", "region"]

    def scored(events):
        outputs = scorer.handle([pets.event(n, event) for n, event in enumerate(events)], 0)
        return [each["set"] for each in pets.decoded(pets.TOPICS.predictions, outputs)]

    assert (
        scored(events) == scored([[e["usage"], e["region"], e["plan"], e["age"]] for e in events]) == expected
    )
    without = scored([{"usage": event["usage"], "region": event["region"]} for event in events])
    assert expected != without == scored([[event["usage"], event["region"]] for event in events])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--segment", "plans"), 'did you mean "plan"'),
        (("--segment", "outcome"), "--mondrian"),
        (("--segment", "usage", "--category", "usage"), "the limit is 200"),
    ],
)
def test_a_column_that_cannot_be_a_segment_is_refused(run, files, options, cause):
    assert cause in run(*TRAIN, *options).error


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_online_estimator_holds_segments_as_a_replay_does_and_resumes(tmp_path):
    frame, settings = (
        customers(4000, 3),
        {"segment": "plan", "drop": "plan", "teacher": "linear", "warmup": 1000},
    )
    replayed = stream_cp.replay(frame, "outcome", label_delay=0, train_delay=0, **settings)
    for each in replayed.summary["segments"]:
        assert each["raw_coverage"] > 0.9 - np.sqrt(0.09 / each["rows"])
    model, sets = stream_cp.OnlineConformalClassifier(**settings), []
    for number, row in enumerate(frame.to_dict("records")):
        label = row.pop("outcome")
        if answer := model.answer_one(row, id=str(number)):
            sets.append(answer.set)
        model.learn_label(str(number), label)
        if number == 2510:
            model.save(tmp_path)
            model = stream_cp.OnlineConformalClassifier.load(tmp_path)
    assert sets == replayed.predictions["set"].tolist()


@pytest.mark.kafka
def test_a_drift_in_one_segment_of_a_tenth_of_the_traffic_is_named_and_mended(kafka, tmp_path, page):
    customers(10_000, 4, even=True).to_csv(tmp_path / "train.csv", index=False)
    frame = customers(8000, 5, even=True, flipped=0.6)
    with Deployment(kafka, tmp_path) as deployment:
        deployment.run(*TRAIN[:-2], "--segment", "region", "--drop", "region")
        deployment.create_topics()
        services = [deployment.start(name) for name in ("monitor", "score", "recalibrate")]
        deployment.wait(lambda: all(service.role() == "active" for service in services))
        monitor, topics, rows = services[0], deployment.topics, frame.to_dict("records")
        answers, alerts = deployment.follow(topics.predictions), deployment.follow(topics.alerts)
        for start in range(0, len(rows), 400):
            batch = list(enumerate(rows))[start : start + 400]
            deployment.send(
                [Record(topics.events, pets.event(n, row).value) for n, row in batch]
                + [Record(topics.labels, pets.label(n, row["outcome"]).value) for n, row in batch]
            )
            deployment.wait(lambda start=start: len(answers()) == start + 400)
        deployment.wait(lambda: monitor.status()["counts"].get("outcomes") == len(rows))
        named = [alert["seen"] for alert in values(alerts()) if alert["kind"] == "segment-coverage"]
        assert 'where "region" is "north"' in named[0]
        assert all("north" in seen for seen in named)
        assert len(Store(str(deployment.store)).history()) > 1
        assert 'segment="region=north"' in monitor.get("/metrics")
        page.goto(f"http://127.0.0.1:{monitor.port}/")
        page.locator("#segments").get_by_text("region: north").wait_for()
        assert "Credibility" in page.inner_text("#before-labels")
        sets = {int(each["id"]): each["set"] for each in values(answers())}
    frame["covered"] = [row["outcome"] in sets[n] for n, row in enumerate(rows)]
    assert frame[:400].query("region == 'north'").covered.mean() < 0.75
    later = frame[4000:].groupby("region").covered
    assert (later.mean() > 0.9 - 3 * np.sqrt(0.09 / later.size())).all()
