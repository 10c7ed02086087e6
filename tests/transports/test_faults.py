"""What only a real broker can show: dead and frozen members, outages, retention, and other clients."""

import itertools
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest
from confluent_kafka import Producer
from kafka import KafkaAdminClient, TopicPartition
from kafka.admin import ConfigResource

from stream_cp.errors import UserError
from stream_cp.transports.base import Interrupted, Record, Topic
from tests.broker import LocalBroker
from tests.transports.rig import (
    CLIENTS,
    INSTALLED_CLIENTS,
    NATIVE_CLIENTS,
    Rig,
    connected,
    drain,
    numbers,
    take,
    until,
    values,
)

pytestmark = pytest.mark.kafka


@pytest.fixture(params=CLIENTS + NATIVE_CLIENTS)
def client(request):
    return request.param


@pytest.fixture
def rig(kafka, client):
    with Rig(connected(kafka, client)) as rig:
        yield rig


@pytest.fixture(scope="module")
def admin(kafka):
    with KafkaAdminClient(bootstrap_servers=kafka) as admin:
        yield admin


def setting(admin, topic, name):
    found = admin.describe_configs([ConfigResource("topic", topic, [name])], config_filter="all")
    return found["topic"][topic][name]["value"]


def for_each(check, cases):
    """These checks mostly wait for timeouts, so they wait together."""
    with ThreadPoolExecutor(len(cases)) as pool:
        for future in [pool.submit(check, *case) for case in cases]:
            future.result()


def test_the_work_of_a_frozen_or_killed_member_is_done_once_by_the_next(kafka):
    def check(client, fate):
        with Rig(connected(kafka, client)) as rig:
            rig.feed(numbers(0, 20))
            command = [sys.executable, "-m", "tests.transports.copier", kafka, client, rig.name, "20"]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            victim = rig.enter_context(subprocess.Popen(command, cwd=Path(__file__).parents[2], **pipes))
            rig.callback(victim.kill)
            assert victim.stdout.readline() == "sent\n"
            victim.send_signal(fate)
            lease = rig.lease()
            heir = rig.member()
            rig.copy(heir, take(heir, 20))
            heir.commit()
            until(lease.held)
            if fate == signal.SIGSTOP:
                victim.send_signal(signal.SIGCONT)
                assert victim.communicate("\n", timeout=30)[0].split() == ["follows", "interrupted"]
            assert values(rig.read(rig.sink)) == numbers(0, 20)

    for_each(check, list(itertools.product(INSTALLED_CLIENTS, [signal.SIGSTOP, signal.SIGKILL])))


def test_a_member_that_overruns_its_poll_interval_cannot_commit(kafka):
    def check(client):
        options = {"max.poll.interval.ms": "3000", "transaction.timeout.ms": "60000"}
        with Rig(connected(kafka, client, kafka_option=options)) as rig:
            rig.feed(numbers(0, 5))
            slow = rig.member()
            rig.copy(slow, take(slow, 5))
            heir = rig.member()
            rig.copy(heir, take(heir, 5))
            heir.commit()
            with pytest.raises(Interrupted):
                slow.commit()
            slow.close()
            assert values(rig.read(rig.sink)) == numbers(0, 5)

    for_each(check, [(client,) for client in INSTALLED_CLIENTS])


def test_an_outage_interrupts_commits_and_is_ridden_out_by_readers_and_leases():
    def copy_all(rig):
        with suppress(Interrupted), closing(rig.member()) as member:
            assert values(rig.copy(member, take(member, 10))) == numbers(10, 20)
            member.commit()
            return True

    def before(rig):
        rig.feed(numbers(0, 20))
        rig.watcher, rig.claim, rig.copier = rig.reader(rig.sink), rig.lease(), rig.member()
        rig.copy(rig.copier, take(rig.copier, 10))
        rig.copier.commit()
        rig.uncommitted = take(rig.copier, 10)
        until(rig.claim.held)

    def storing(member):
        with pytest.raises(Interrupted):
            member.commit()
        member.close()

    def during(rig):
        with pytest.raises(Interrupted):  # noqa: PT012
            rig.copy(rig.copier, rig.uncommitted)
            rig.copier.commit()
        rig.copier.close()
        with pytest.raises(Interrupted):
            rig.member()
        with pytest.raises(Interrupted):
            rig.reader(rig.sink)
        until(rig.watcher.behind)

    def after(rig):
        until(lambda: copy_all(rig))
        assert values(take(rig.watcher, 20)) == numbers(0, 20)
        assert drain(rig.watcher) == []
        until(rig.claim.held)

    with LocalBroker() as broker, ExitStack() as stack:
        transports = [connected(broker.address, client, connect_timeout=3) for client in INSTALLED_CLIENTS]
        rigs = [(stack.enter_context(Rig(transport)),) for transport in transports]
        for_each(before, rigs)
        bystanders = [
            rig.transport.member(f"{rig.name}.b", rig.source, exactly_once=False) for (rig,) in rigs
        ]
        for member in bystanders:
            take(stack.enter_context(closing(member)), 1)
        broker.kill()
        steps = [(during, rig) for (rig,) in rigs] + [(storing, member) for member in bystanders]
        for_each(lambda step, subject: step(subject), steps)
        broker.start()
        for_each(after, rigs)


def test_offsets_removed_by_retention_are_skipped_and_logged(rig, admin, caplog):
    rig.feed(numbers(0, 10))
    with closing(rig.member()) as member:
        take(member, 2)
        member.commit()
    admin.delete_records({TopicPartition(rig.source, 0): 7})
    assert values(drain(rig.reader(rig.source, start={(rig.source, 0): 2}))) == numbers(7, 10)
    member = rig.member()
    assert values(take(member, 3)) == numbers(7, 10)
    skipped = f"skipped offsets 2 to 6 of {rig.source} partition 0, which retention has removed"
    assert caplog.messages == [skipped, skipped]


def test_a_header_name_that_is_not_utf8_is_dropped_or_explained(kafka):
    class Latin(str):
        def encode(self, *_):
            return str.encode(self, "latin-1")

    with Rig(connected(kafka, "kafka-python")) as rig:
        rig.write([Record(rig.source, b"event", headers=[(Latin("é"), b"1")])])
        with pytest.raises(UserError, match="--client confluent"):
            rig.read(rig.source)
        for client in INSTALLED_CLIENTS[1:]:
            rig.transport = connected(kafka, client)
            assert [(record.value, record.headers) for record in rig.read(rig.source)] == [(b"event", ())]


@pytest.mark.parametrize("client", [each for each in CLIENTS + NATIVE_CLIENTS if "confluent" in each])
def test_a_librdkafka_consumer_outlives_its_topic(kafka, admin, client):
    """The lost partition is reported among the records, but as an error that is meant for a callback."""
    # By default, a topic counts as lost only once the client has known it for 30 seconds.
    options = {"topic.metadata.propagation.max.ms": "1", "topic.metadata.refresh.interval.ms": "200"}
    with Rig(connected(kafka, client, kafka_option=options)) as rig:
        rig.feed([b"before"])
        reader = rig.reader(rig.source, rig.sink)
        take(reader, 1)
        admin.delete_topics([rig.source])
        deadline = time.monotonic() + 3
        until(lambda: reader.poll(10, 0.05) or time.monotonic() > deadline)
        rig.write([Record(rig.sink, b"after")])
        assert values(take(reader, 1)) == [b"after"]


def test_a_librdkafka_call_that_never_returns_interrupts_the_member(kafka, monkeypatch):
    released, closed = threading.Event(), threading.Event()

    class Stuck(Producer):
        def send_offsets_to_transaction(self, *_):
            released.wait(60)

        def close(self):
            closed.set()
            super().close()

    with Rig(connected(kafka, "confluent", connect_timeout=5)) as rig:
        rig.feed([b"event"])
        with monkeypatch.context() as patch:
            patch.setattr("stream_cp.transports.confluent.producer.Producer", Stuck)
            stuck = rig.member()
        rig.copy(stuck, take(stuck, 1))
        with pytest.raises(Interrupted, match="offsets were not added to the transaction in 5s"):
            stuck.commit()
        stuck.close()
        assert not closed.is_set()
        released.set()
        assert closed.wait(30)
        heir = rig.member()
        rig.copy(heir, take(heir, 1))
        heir.commit()
        assert values(rig.read(rig.sink)) == [b"event"]


def test_partitions_added_later_are_read(kafka, admin):
    def check(client):
        with Rig(connected(kafka, client)) as rig:
            rig.feed([b"before"])
            reader, member = rig.reader(rig.source), rig.member()
            take(reader, 1), take(member, 1)
            member.commit()
            admin.create_partitions({rig.source: 3})
            until(lambda: len(admin.describe_topics([rig.source])[0]["partitions"]) == 3)
            rig.feed(numbers(0, 30))
            for source in (reader, member):
                assert {record.partition for record in take(source, 30)} == {0, 1, 2}

    for_each(check, [(client,) for client in INSTALLED_CLIENTS])


def test_both_clients_place_keys_as_java_does_and_read_each_others_codecs(kafka):
    # Java's murmur2 of these keys, made positive, leaves these remainders of 4.
    expected = {b"21": 0, b"foobar": 2, b"abc": 3}
    pairs = zip(INSTALLED_CLIENTS, INSTALLED_CLIENTS[::-1], strict=True)
    for (writing, reading), codec in itertools.product(pairs, ["snappy", "lz4", "zstd"]):
        with Rig(connected(kafka, writing, kafka_option={"compression.type": codec}), partitions=4) as rig:
            rig.write([Record(rig.source, bytes(1000), key) for key in expected])
            rig.transport = connected(kafka, reading)
            assert {record.key: record.partition for record in rig.read(rig.source)} == expected


def test_topics_get_their_settings_even_in_a_race_and_retention_only_grows(rig, admin):
    kept = f"{rig.name}.kept"
    topics = [Topic(kept, partitions=2, compacted=True, retention=3600)]
    for_each(lambda: rig.transport.ensure_topics(topics, create=True), [()] * 3)
    assert setting(admin, kept, "retention.ms") == "3600000"
    rig.transport.extend_retention(kept, 7200)
    until(lambda: setting(admin, kept, "retention.ms") == "7200000")
    rig.transport.extend_retention(kept, 60)
    assert setting(admin, kept, "retention.ms") == "7200000"
    assert setting(admin, kept, "cleanup.policy") == "compact"


def test_sending_more_than_the_queue_holds_waits_and_loses_nothing(rig):
    rig.write([Record(rig.source, bytes(100_000), key) for key in numbers(0, 400)])
    assert [record.key for record in rig.read(rig.source)] == numbers(0, 400)


@pytest.mark.parametrize("fenced", [True, False])
def test_a_record_that_the_topic_refuses_fails_the_commit(rig, admin, fenced):
    admin.alter_configs([ConfigResource("topic", rig.sink, {"max.message.bytes": "1000"})])
    until(lambda: setting(admin, rig.sink, "max.message.bytes") == "1000")
    writer = rig.writer(fenced=fenced)
    with pytest.raises(UserError, match="refused records for their size"):  # noqa: PT012
        writer.send([Record(rig.sink, bytes(5000))])
        writer.commit()
