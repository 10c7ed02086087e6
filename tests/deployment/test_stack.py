"""One run of the compose file's commands on a real broker, and what can be seen of it afterwards."""

import json
from collections import Counter
from contextlib import closing

import pytest

from stream_cp.runner.demo import EVENTS
from stream_cp.settings.connection import Connection
from stream_cp.transports.connect import connect
from tests.deployment.compose import SERVICES, Stack, until

pytestmark = [pytest.mark.kafka, pytest.mark.xdist_group("stack")]


def read(kafka, topic):
    transport, records = connect(Connection(kafka, "confluent")), []
    with closing(transport.reader([f"stream-cp.{topic}"], {})) as reader:
        while reader.behind():
            records += reader.poll(10_000, 0.1)
    return [json.loads(record.value) for record in records]


@pytest.fixture(scope="module")
def stack(kafka, tmp_path_factory):
    with Stack(kafka, tmp_path_factory.mktemp("data")) as stack:
        stack.up()
        stack.wait("feed")
        until(lambda: len(read(kafka, "predictions")) >= EVENTS, "the last prediction")
        until(lambda: any(alert["kind"] == "promotion" for alert in read(kafka, "alerts")), "a new model")
        yield stack


def test_every_event_gets_one_prediction(stack, kafka):
    events, predictions = (Counter(each["id"] for each in read(kafka, t)) for t in ("events", "predictions"))
    assert len(events) == EVENTS
    assert predictions == events


def test_an_alert_fires_and_a_new_model_goes_live(stack, kafka):
    alerts = read(kafka, "alerts")
    assert {"coverage", "class-coverage"} & {alert["kind"] for alert in alerts}
    promoted = next(alert["model"] for alert in alerts if alert["kind"] == "promotion")
    until(lambda: f"model {promoted} is live" in stack.log("scorer"), "the scorer to swap")


def test_the_services_stop_cleanly(stack):
    for name in SERVICES:
        assert stack.healthy(name)
        stack.stop(name)
