"""What the in-memory transport promises beyond the contract."""

from stream_cp.transports.base import Record, Topic
from tests.transports.memory import MemoryTransport
from tests.transports.rig import Rig, numbers, values


def test_records_are_read_in_the_order_of_their_commits_and_stamped_by_the_clock():
    rig = Rig(MemoryTransport(clock=lambda: 12.0), partitions=3)
    slow = rig.writer(fenced=True)
    slow.send([Record(rig.source, b"6")])
    rig.write([Record([rig.sink, rig.source][n % 2], b"%d" % n) for n in range(6)])
    slow.commit()
    reader = rig.reader(rig.source, rig.sink)
    records = reader.poll(4, 0) + reader.poll(4, 0)
    assert values(records) == numbers(0, 7)
    assert {record.time for record in records} == {12.0}


def test_trimming_keeps_what_a_reader_or_a_group_still_needs():
    rig = Rig(MemoryTransport())
    rig.feed(numbers(0, 10))
    reader, member = rig.reader(rig.source), rig.member()
    reader.poll(6, 0)
    member.poll(4, 0)
    member.commit()
    member.poll(6, 0)
    rig.transport.trim()
    assert values(rig.read(rig.source)) == numbers(4, 10)
    member.commit()
    rig.transport.trim()
    assert values(rig.read(rig.source)) == values(reader.poll(10, 0)) == numbers(6, 10)


def test_trimming_a_compacted_topic_keeps_the_last_record_of_each_key():
    rig = Rig(MemoryTransport())
    rig.transport.ensure_topics([Topic("control", compacted=True)], create=True)
    rig.write([Record("control", value, key) for key, value in [(b"a", b"1"), (b"b", b"2"), (b"a", b"3")]])
    rig.transport.trim()
    assert values(rig.read("control")) == [b"2", b"3"]
