"""What a real Debezium connector writes, with each converter, and the guide that starts from such a topic."""

import json
import re
import shlex
import time
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier

from stream_cp.messages.codec import JSON
from stream_cp.messages.events import EventReader
from stream_cp.messages.labels import LabelReader
from stream_cp.messages.registry import SchemaRegistry
from stream_cp.model.schema import Feature, Schema
from stream_cp.settings.connection import Connection
from stream_cp.settings.labels import LabelFormat
from stream_cp.settings.registry import Registry
from stream_cp.settings.scoring import EventFormat
from stream_cp.transports.connect import connect
from tests.broker import free_ports
from tests.connect.servers import JSON_CONVERTER, connect_worker, debezium, postgres
from tests.deployed import Deployment, values
from tests.registry.servers import apicurio
from tests.teachers.tickets import tickets, with_categories

pytestmark = pytest.mark.kafka
GUIDE = Path(__file__).parents[2] / "docs/existing-systems.md"
TABLES = """
CREATE TABLE orders (shop int, id int, amount numeric(10, 2), share numeric, day date, at timestamp, zoned timestamptz,
    hour time, vip boolean, outcome text, PRIMARY KEY (shop, id));
CREATE TABLE tickets (ticket_id int PRIMARY KEY, region text, amount numeric(10, 2), plan int, visits int, queue text);
"""
CHANGES = """
INSERT INTO orders VALUES (1, 2, -84835.25, 1.125,
    '2024-01-31', '2024-01-31 09:30', '2024-01-31 11:30+02', '09:30', true);
UPDATE orders SET outcome = 'yes';
DELETE FROM orders;
"""
NUMBERS, TIMES = ("amount", "share", "vip"), ("day", "at", "zoned", "hour")
SCHEMA = Schema((*(Feature(n, "number") for n in NUMBERS), *(Feature(n, "time", 10) for n in TIMES)))


def converters(name, **settings):
    each = {"converter": name} | {f"converter.{key}": value for key, value in settings.items()}
    return {f"{side}.{key}": value for side in ("key", "value") for key, value in each.items()}


@pytest.fixture(scope="module")
def servers(kafka, tmp_path_factory):
    folder, bare = (
        tmp_path_factory.mktemp("connect"),
        converters(JSON_CONVERTER, **{"schemas.enable": "false"}),
    )
    with postgres() as database, apicurio(folder) as registry:
        database.sql(TABLES)
        own = {
            "url": registry.replace("ccompat/v7", "registry/v2"),
            "auto-register": True,
            "as-confluent": True,
        }
        own |= {"use-id": "contentId", "headers.enabled": False}
        avro = converters(
            "io.apicurio.registry.utils.converter.AvroConverter",
            **{f"apicurio.registry.{k}": v for k, v in own.items()},
        )
        flatten = {
            "transforms": "flat",
            "transforms_flat_type": "io.debezium.transforms.ExtractNewRecordState",
        }
        of_orders = partial(debezium, database, table="orders")
        connectors = [
            of_orders("wrapped"),
            of_orders("bare") | bare,
            of_orders("advised", time_precision_mode="isostring", decimal_handling_mode="double") | bare,
            of_orders("avro", schema_name_adjustment_mode="avro") | avro,
            of_orders("flat", time_precision_mode="connect", **flatten),
            of_orders("cloud", value_converter="io.debezium.converters.CloudEventsConverter"),
            debezium(database, "helpdesk", "tickets"),
        ]
        with connect_worker(kafka, database, folder, connectors):
            database.sql(CHANGES)
            yield database, SchemaRegistry(Registry(registry), 30)


@pytest.fixture
def written(kafka, servers):
    def written(name):
        """The insert, the update, the delete and any tombstone."""
        transport, records, deadline = connect(Connection(kafka, "confluent")), [], time.monotonic() + 60
        with closing(transport.admin()) as admin:
            while not admin.describe([f"{name}.public.orders"]) and time.monotonic() < deadline:
                time.sleep(0.2)
        with closing(transport.reader([f"{name}.public.orders"], {})) as reader:
            while len(records) < 3 + (name != "flat") and time.monotonic() < deadline:
                records += reader.poll(10, 0.2)
        return records

    return written


@pytest.mark.parametrize(
    ("name", "envelope"),
    [
        ("wrapped", "debezium"),
        ("advised", "debezium"),
        ("avro", "debezium"),
        ("flat", "connect"),
        ("cloud", "cloudevents"),
    ],
)
def test_every_converter_gives_the_rows_own_values(servers, written, name, envelope):
    records, parse = written(name), servers[1].parse
    codec = JSON._replace(parse=parse, parse_connect=partial(parse, connect=True))
    moment = datetime(2024, 1, 31, 9, 30, tzinfo=UTC).timestamp()
    for id_from, id in ((("id",), "2"), (("@key",), "1|2"), (("shop", "id"), "1|2")):
        events = EventReader(SCHEMA, EventFormat(envelope, id_from=id_from), codec).read(records)
        assert (events.ids, events.rejected, events.skipped) == ([id] * 2, [], {"deleted": len(records) - 2})
        found = events.rows.numbers[0, [span.start for _, span in SCHEMA.layout()]].tolist()
        assert found == [-84835.25, 1.125, 1, moment - 34_200, moment, moment, 34_200]
    labels = LabelReader(LabelFormat(envelope, None, ("@key",), "outcome"), codec).read(records[1:], 0).labels
    assert (labels.ids, labels.names.tolist()) == (["1|2"], ["yes"])


@pytest.mark.parametrize(("feature", "setting"), [(0, "decimal.handling.mode"), (3, "time.precision.mode")])
def test_without_a_schema_the_dead_letter_names_the_setting(written, feature, setting):
    reader = EventReader(Schema((SCHEMA.features[feature],)), EventFormat("debezium"))
    assert [setting in cause for _, cause in reader.read(written("bare")).rejected] == [True, True]


def open_and_close(database, new):
    rows = (
        f"({n}, '{t.region}', {t.amount}, {t.plan}, {t.visits})"
        for n, t in zip(new.index, new.itertuples(), strict=True)
    )
    database.sql(f"INSERT INTO tickets VALUES {', '.join(rows)};")
    queues = ", ".join(f"({n}, '{queue}')" for n, queue in new.queue.items())
    database.sql(f"UPDATE tickets SET queue = q FROM (VALUES {queues}) AS closed (n, q) WHERE ticket_id = n;")


def test_the_guide_takes_a_lightgbm_model_and_one_topic_to_monitored_predictions(
    kafka, servers, tmp_path, run
):
    history, recent, live = (tickets(rows, seed) for seed, rows in enumerate((300, 1000, 1500)))
    model = LGBMClassifier(n_estimators=30, num_leaves=6, n_jobs=1, verbose=-1)
    joblib.dump(model.fit(with_categories(history), history.queue), "model.joblib")
    history.to_csv("history.csv", index_label="ticket_id")
    recent.to_csv("recent.csv", index_label="ticket_id")
    open_and_close(servers[0], live[:500])
    text = GUIDE.read_text().replace("\\\n", " ").replace("kafka:9092", kafka)
    train, first_check, start = (shlex.split(line) for line in re.findall(r"^stream-cp (.*)", text, re.M)[:3])

    assert run(*train).error is None
    findings = json.loads(run(*first_check, "--json").out)["findings"]
    suggested = [
        shlex.split(each["text"].partition("so try ")[2]) for each in findings if "so try" in each["text"]
    ]
    assert all(" ".join(flags) in " ".join(start) for flags in suggested)
    assert len(suggested) == 2
    assert run("check", *start[1:]).error is None

    with Deployment(kafka, tmp_path) as deployed:
        deployed.create_topics()
        predictions, dead_letters = map(
            deployed.follow, (deployed.topics.predictions, deployed.topics.dead_letters)
        )
        service = deployed.start(*start, port=free_ports(3, in_a_row=True)[0])
        open_and_close(servers[0], live[500:])
        servers[0].sql("DELETE FROM tickets WHERE ticket_id < 10;")
        deployed.wait(lambda: (service.status() or {"counts": {}})["counts"].get("skipped_deleted") == 20)
        deployed.wait(lambda: service.status()["counts"].get("outcomes") == len(live))
        answers = pd.DataFrame(values(predictions())).astype({"id": int}).sort_values("id")
        assert (answers.id.tolist(), dead_letters()) == (live.index.tolist(), [])
        assert (answers.prediction.to_numpy() == model.predict(with_categories(live))).mean() > 0.97
        error = np.sqrt(0.9 * 0.1 * (1 / len(recent) + 1 / len(live)))
        assert service.status()["total"]["coverage"]["value"] > 0.9 - 4 * error
        assert json.loads(service.get("/dashboard.json"))["health"]["ok"]
