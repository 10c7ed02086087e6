"""One contract, kept by the in-memory transport and by both clients with both engines on a real broker."""

import pytest

from stream_cp.errors import UserError
from stream_cp.transports.base import MAX_RECORD_BYTES, Interrupted, Record, Topic
from tests.transports.memory import MemoryTransport
from tests.transports.rig import CLIENTS, NATIVE_CLIENTS, Rig, connected, drain, numbers, take, until, values

ON_KAFKA = pytest.mark.kafka, pytest.mark.xdist_group("kafka")


@pytest.fixture(
    params=["memory", *(pytest.param(client, marks=ON_KAFKA) for client in CLIENTS + NATIVE_CLIENTS)]
)
def transport(request):
    if request.param == "memory":
        return MemoryTransport()
    return connected(request.getfixturevalue("kafka"), request.param)


@pytest.fixture
def rig(transport):
    with Rig(transport) as rig:
        yield rig


@pytest.fixture
def wide(transport):
    with Rig(transport, partitions=4) as rig:
        yield rig


def test_missing_topics_are_named_and_existing_ones_left_alone(rig):
    rig.feed([b"kept"])
    rig.transport.ensure_topics([Topic(rig.source, partitions=3)], create=True)
    with pytest.raises(UserError, match=f'exist: "{rig.name}.absent";'):
        rig.transport.ensure_topics([Topic(rig.source), Topic(f"{rig.name}.absent")], create=False)
    assert values(rig.read(rig.source)) == [b"kept"]


def test_records_come_back_as_they_were_sent(rig):
    sent = [
        Record(rig.source, b"\xff\x00", b"key", [("trace", b"1"), ("trace", b"2")], time=1_000_000.25),
        Record(rig.source, None, b"tombstone"),
        Record(rig.source, None, None, (("null", None),)),
        Record(rig.source, b"", b""),
        Record(rig.source, bytes(MAX_RECORD_BYTES)),
    ]
    rig.write(sent)
    read = rig.read(rig.source)
    assert [(r.key, r.value, r.partition, r.offset) for r in read] == [
        (r.key, r.value, 0, offset) for offset, r in enumerate(sent)
    ]
    assert (list(read[0].headers), read[0].time) == (sent[0].headers, 1_000_000.25)
    assert [(name, value or None) for name, value in read[2].headers] == [("null", None)]
    assert read[1].time > 1.7e9


def test_an_oversized_record_is_refused_with_all_that_came_with_it(rig):
    writer = rig.writer()
    with pytest.raises(OverflowError):
        writer.send([Record(rig.source, b"small"), Record(rig.source, bytes(MAX_RECORD_BYTES), b"k")])
    writer.commit()
    assert rig.read(rig.source) == []


def test_one_key_keeps_one_partition_and_its_order(wide):
    wide.write([Record(wide.source, b"%d" % n, b"%d" % (n % 20)) for n in range(200)])
    read = wide.read(wide.source)
    assert len({(record.key, record.partition) for record in read}) == 20
    assert len({record.partition for record in read}) == 4
    assert [int(record.value) for record in read if record.key == b"7"] == list(range(7, 200, 20))


def test_a_reader_starts_where_it_is_told_and_is_behind_until_the_end(rig):
    rig.feed(numbers(0, 10))
    reader = rig.reader(rig.source, rig.sink, start={(rig.source, 0): 4})
    assert reader.behind() == {(rig.source, 0)}
    assert values(take(reader, 2)) == numbers(4, 6)
    assert reader.behind() == {(rig.source, 0)}
    assert values(drain(reader)) == numbers(6, 10)


def test_a_reader_that_never_waits_still_gets_a_lone_record(rig):
    reader, writer = rig.reader(rig.source), rig.writer()
    writer.send([Record(rig.source, b"lone")])
    assert values(until(lambda: reader.poll(500, 0))) == [b"lone"]


def test_an_offset_past_the_end_reads_from_the_earliest(rig):
    rig.feed(numbers(0, 3))
    assert values(drain(rig.reader(rig.source, start={(rig.source, 0): 99}))) == numbers(0, 3)


def test_only_committed_records_are_read_and_markers_do_not_leave_a_reader_behind(rig):
    writer = rig.writer(fenced=True)
    writer.send([Record(rig.source, b"committed")])
    writer.commit()
    writer.commit()
    writer.send([Record(rig.source, b"aborted")])
    writer.close()
    assert values(rig.read(rig.source)) == [b"committed"]


@pytest.mark.parametrize("mid_transaction", [True, False])
def test_a_later_writer_fences_an_earlier_one_for_good(rig, mid_transaction):
    earlier = rig.writer(fenced=True)
    earlier.send([Record(rig.source, b"first")])
    earlier.commit()
    if mid_transaction:
        earlier.send([Record(rig.source, b"stale")])
    later = rig.writer(fenced=True)
    for _ in range(2):
        with pytest.raises(Interrupted):  # noqa: PT012
            earlier.send([Record(rig.source, b"stale")])
            earlier.commit()
    earlier.close()
    later.send([Record(rig.source, b"fresh")])
    later.commit()
    assert values(rig.read(rig.source)) == [b"first", b"fresh"]


@pytest.mark.parametrize("exactly_once", [True, False])
def test_a_member_resumes_from_the_last_commit(rig, exactly_once):
    rig.feed(numbers(0, 9))
    first = rig.member(exactly_once=exactly_once)
    rig.copy(first, take(first, 3))
    first.commit()
    take(first, 2)
    first.commit()
    rig.copy(first, take(first, 2))
    first.close()
    second = rig.member(exactly_once=exactly_once)
    assert values(rig.copy(second, take(second, 4))) == numbers(5, 9)
    second.commit()
    copied, expected = values(rig.read(rig.sink)), numbers(0, 3) + numbers(5, 9)
    assert (copied if exactly_once else sorted(set(copied))) == expected


@pytest.mark.parametrize("exactly_once", [True, False])
def test_a_member_commits_by_itself_before_it_shares_its_partitions(wide, exactly_once):
    wide.feed(numbers(0, 40))
    first = wide.member(exactly_once=exactly_once)
    seen = wide.copy(first, take(first, 40))
    second = wide.member(exactly_once=exactly_once)
    writer, fed, shares = wide.writer(), numbers(0, 40), {first: set(), second: set()}

    def step():
        for member, share in shares.items():
            records = wide.copy(member, member.poll(100, 0.01))
            seen.extend(records)
            share.update(record.partition for record in records)

    while len(shares[second]) < 2 and len(fed) < 2000:
        fed.append(b"%d" % len(fed))
        writer.send([Record(wide.source, fed[-1], fed[-1])])
        step()
    writer.commit()
    until(lambda: step() or len(seen) >= len(fed))
    first.commit()
    second.commit()
    assert len(shares[second]) == 2
    assert sorted(values(wide.read(wide.sink))) == sorted(fed)


def test_one_lease_is_held_at_a_time_and_passes_on(rig):
    first = rig.lease()
    until(first.held)
    second = rig.lease()
    for _ in range(10):
        rig.read(rig.sink)
        assert (first.held(), second.held()) == (True, False)
    first.close()
    assert not first.held()
    until(second.held)
