"""`stream-cp check`, on a real broker."""

import json
from contextlib import closing

import pytest
from kafka import KafkaAdminClient
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
)

from stream_cp.transports.base import Record
from tests.broker import free_ports
from tests.health.pipeline import Pipeline, features

pytestmark = pytest.mark.kafka
both_clients = pytest.mark.parametrize("client", ["kafka-python", "confluent"])


@pytest.fixture
def check(run, monkeypatch):
    def check(pipeline, *flags):
        """The findings that are not `ok`, and all of them, by subject."""
        for name, value in pipeline.environment.items():
            monkeypatch.setenv(name, value)
        done = run("check", "--json", *flags)
        report, prefix = json.loads(done.out), f"{pipeline.pipeline.name}."
        assert report["ok"] == (done.error is None) == all(f["level"] != "error" for f in report["findings"])
        found = [(f["subject"].removeprefix(prefix), f["level"], f["text"]) for f in report["findings"]]
        return {s: text for s, level, text in found if level == "error"}, {s: text for s, _, text in found}

    return check


@both_clients
def test_a_sound_pipeline_passes_and_nothing_is_changed(open_pipeline, check, tmp_path, client):
    pipeline = open_pipeline(client)
    pipeline.create(pipeline.topics.events)
    pipeline.create(pipeline.topics.labels)
    pipeline.burst(300)
    pipeline.send([Record(pipeline.topics.events, b"{"), *pipeline.label_records(range(1000, 1020))])

    def everything():
        names = [*pipeline.admin.list_topics(), *map(str, pipeline.admin.list_groups())]
        return sorted(name for name in names if pipeline.pipeline.name in name), sorted(tmp_path.rglob("*"))

    before = everything()
    errors, said = check(pipeline)

    assert (errors, everything()) == ({}, before)
    assert said["predictions"] == "it does not exist yet, and will be created"
    assert said["events"].startswith("300 of the latest 301 would be understood")
    assert said["labels"] == "320 of the latest 320 would be understood"
    assert said["ids"] == "300 of 320 labels would join one of the 300 sampled events"


def test_each_reason_that_run_would_not_work_is_an_error(open_pipeline, check, tmp_path):
    pipeline = open_pipeline()
    pipeline.create(pipeline.topics.observations, cleanup_policy="compact")
    pipeline.create(pipeline.topics.events)
    pipeline.create(pipeline.topics.labels)
    flat = [json.dumps({"id": f"order-{n}", **features(n)}).encode() for n in range(50)]
    pipeline.send(
        [Record(pipeline.topics.events, event) for event in flat] + pipeline.label_records(range(50))
    )
    (tmp_path / "file").touch()

    errors, _ = check(pipeline, "--state", "file/state")
    assert errors.keys() == {"state", "observations", "events"}
    assert "--flat" in errors["events"]
    assert "cleanup.policy=delete" in errors["observations"]

    errors, _ = check(pipeline, "--flat", "--no-create-topics")
    assert "--no-create-topics" in errors["control"]
    assert 'an event has the id "order-0", and a label has "0"' in errors["ids"]

    assert "--mondrian" in check(pipeline, "--class-delta", "cat=0.05")[0]["store"]
    nobody = f"127.0.0.1:{free_ports(1)[0]}"
    errors, _ = check(pipeline, "--store", "empty", "--bootstrap-servers", nobody, "--connect-timeout", "1s")
    assert errors.keys() == {"store", "connection"}


@both_clients
def test_the_rights_that_a_user_lacks_are_named(secure_kafka, check, tmp_path, client):
    def grant(kind, operation):
        pattern = ResourcePattern(ResourceType[kind], pipeline.pipeline.name, ACLResourcePatternType.PREFIXED)
        with KafkaAdminClient(bootstrap_servers=secure_kafka.address) as admin:
            admin.create_acls(
                [
                    ACL(
                        f"User:{secure_kafka.GUEST}",
                        "*",
                        ACLOperation[operation],
                        ACLPermissionType.ALLOW,
                        pattern,
                    )
                ]
            )

    with Pipeline(secure_kafka.address, tmp_path, client) as pipeline:
        pipeline.create_topics()
        pipeline.environment |= secure_kafka.environment() | {"STREAM_CP_SASL_USERNAME": secure_kafka.GUEST}
        assert "denied access" in check(pipeline)[0]["events"]
        grant("TOPIC", "READ")
        errors = pipeline.wait(lambda: "events" not in (errors := check(pipeline)[0]) and errors)
        assert errors["predictions"] == "this user lacks the right Write on it"
        assert "the right Read" in errors["consumer groups"]
        assert ("transactional ids" in errors) == (client == "kafka-python")
        for right in (("TOPIC", "WRITE"), ("GROUP", "READ"), ("TRANSACTIONAL_ID", "WRITE")):
            grant(*right)
        pipeline.wait(lambda: check(pipeline)[0] == {})

        # Without the right to read a topic's limit on size, the services find it by its refusals.
        with closing(pipeline.transport.admin()) as admin:
            admin.configure(pipeline.topics.observations, "max.message.bytes", "100000")
        pipeline.burst(6000)
        pipeline.up()
        pipeline.wait(lambda: pipeline.count("outcomes") == 6000)
