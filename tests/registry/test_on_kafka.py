import msgspec
import numpy as np
import polars as pl
import pytest

import stream_cp
from stream_cp.messages.dead_letters import described
from stream_cp.transports.base import Record
from tests import pets
from tests.api.test_spark import spark  # noqa: F401
from tests.deployed import Deployment, values
from tests.registry.records import LABEL, PET, deserialized, framed
from tests.regression.deliveries import deliveries, parts

pytestmark = [pytest.mark.kafka, pytest.mark.xdist_group("platform")]


def test_one_bundle_answers_alike_on_every_path(kafka, url, spark, run, tmp_path):  # noqa: F811
    store = tmp_path / "store"
    pets.stocked(store)
    frame = pl.read_csv(pets.write_csv(tmp_path / "pets.csv", pets.draw(100, 5))).with_columns(
        id=pl.format("e{}", pl.int_range(100)), size=pl.when(pl.int_range(100) % 9 > 0).then("size")
    )
    frame.write_parquet(data := tmp_path / "pets.parquet")
    model, found = stream_cp.load(store, p_values=True), {}

    for format, client in {"json": "confluent", "avro": "kafka-python", "json-schema": "confluent"}.items():
        (tmp_path / format).mkdir()
        with Deployment(kafka, tmp_path / format, client, partitions=1) as deployed:
            wire = [] if format == "json" else ["--registry-url", url, "--output-format", format]
            place = ["--bootstrap-servers", kafka, "--name", deployed.pipeline.name, "--client", client]
            deployed.create_topics()
            deployed.start("score", "--store", store, "--p-values", *wire)
            assert not run(
                "send", data, "--id", "id", "--label", "pet", "--store", store, *place, *wire
            ).error
            so_far = deployed.follow(deployed.topics.predictions)
            deployed.wait(lambda so_far=so_far: len(so_far()) >= len(frame))
            found[format] = deserialized(url, format, so_far()) if wire else values(so_far())
            sent = deployed.follow(deployed.topics.events), deployed.follow(deployed.topics.labels)
            assert {deployed.wait(records)[0].value[:1] for records in sent} == {b"\0" if wire else b"{"}

    lines = run("predict", data, "--store", store, "--id", "id", "--p-values").out.splitlines()
    found["predict"] = list(map(msgspec.json.decode, lines))
    rows = stream_cp.predict_spark(spark.read.parquet(str(data)), store, id="id", p_values=True).collect()
    found["spark"] = [row.conformal.asDict() | {"id": row.id} for row in rows]

    expected = [model.predict_one(row, id=row["id"]) for row in frame.to_dicts()]
    for path, messages in found.items():
        assert msgspec.convert(messages, list[stream_cp.Prediction]) == expected, path


def test_the_scorer_and_the_monitor_wait_out_the_registry_and_lose_nothing(kafka, url, proxy, tmp_path):
    login = {"STREAM_CP_REGISTRY_URL": proxy.url, "STREAM_CP_REGISTRY_USERNAME": proxy.USER}
    with Deployment(kafka, tmp_path, environment=login, partitions=1) as deployed:
        pets.stocked(deployed.store)
        deployed.create_topics()
        topics, ids = deployed.topics, ["plain", "framed"]
        scorer, monitor = deployed.start("score", "--delivery", "exactly-once"), deployed.start("monitor")
        deployed.wait(lambda: scorer.role() == monitor.role() == "active")

        proxy.fault = 503
        events = [{"id": id, "features": pets.PLAINLY["cat"]} for id in ids]
        labels = [{"id": id, "label": "cat"} for id in ids]
        for topic, schema, (first, second) in ((topics.events, PET, events), (topics.labels, LABEL, labels)):
            messages = msgspec.json.encode(first), framed(url, schema, second), b"\0\0\1\0\0unknown"
            deployed.send([Record(topic, value) for value in messages])
        deployed.wait(lambda: all(each.log.read_text().count("HTTP 503") > 1 for each in (scorer, monitor)))
        predictions, letters = deployed.follow(topics.predictions), deployed.follow(topics.dead_letters)
        assert letters() == []

        proxy.fault = None
        deployed.wait(lambda: len(letters()) >= 2 and len(predictions()) >= 2)
        assert [message["id"] for message in values(predictions())] == ids
        assert sorted(described(letter)["topic"] for letter in letters()) == [topics.events, topics.labels]
        assert all("not in the registry" in described(letter)["cause"] for letter in letters())
        counts = deployed.wait(
            lambda: (
                (c := (monitor.status() or {}).get("counts", {})).get("observations") == 2
                and c.get("labels")
                and c
            )
        )
        assert (counts["labels"], counts["dead_letters"]) == (2, 1)
        assert proxy.PASSWORD not in deployed.logs(100_000)
        assert proxy.LOGIN not in deployed.logs(100_000)


def test_a_regression_model_answers_alike_in_avro_and_in_spark(kafka, url, spark, run, tmp_path):  # noqa: F811
    frame = deliveries(60, 1).assign(id=[f"e{n}" for n in range(60)])
    frame.to_parquet(data := tmp_path / "deliveries.parquet")
    with Deployment(kafka, tmp_path, partitions=1) as deployed:
        # With so few calibration rows, the widest cut has no upper bound.
        stream_cp.ConformalRegressor("linear", threshold=30).fit(*parts(deliveries(200, 0))).save(
            deployed.store
        )
        wire = ["--registry-url", url, "--output-format", "avro"]
        deployed.create_topics()
        deployed.start("score", *wire)
        deployed.run("send", data, "--id", "id", "--label", "minutes", *wire)
        so_far = deployed.follow(deployed.topics.predictions)
        deployed.wait(lambda: len(so_far()) >= len(frame))
        in_avro = deserialized(url, "avro", so_far())
    rows = stream_cp.predict_spark(spark.read.parquet(str(data)), deployed.store, id="id").collect()
    in_spark = [row.conformal.asDict(recursive=True) | {"id": row.id} for row in rows]

    def flat(each):
        return [
            each.prediction,
            *each.interval,
            *(bound for cut in each.cuts for bound in (cut.low, cut.high)),
        ]

    expected = stream_cp.load(deployed.store).predict_many(frame, frame.id)
    assert {each.decision for each in expected} == {"above", "below", None}
    for messages in (in_avro, in_spark):
        found = msgspec.convert(messages, list[stream_cp.IntervalPrediction])
        assert [(each.id, each.decision, each.cuts[-1].high) for each in found] == [
            (e.id, e.decision, None) for e in expected
        ]
        ours, theirs = (np.array(list(map(flat, each)), float) for each in (found, expected))
        assert ours == pytest.approx(theirs, rel=1e-4, nan_ok=True)
