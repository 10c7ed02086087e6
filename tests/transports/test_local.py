"""The topics of a `serve` that has no broker."""

import time
from contextlib import closing

import pytest

from stream_cp.errors import UserError
from stream_cp.transports.base import Record, Topic
from stream_cp.transports.local import LocalTransport


@pytest.fixture
def local(tmp_path):
    transport = LocalTransport(tmp_path / "a folder?" / "name.topics")
    transport.ensure_topics([Topic("plain", retention=100), Topic("control", compacted=True)], create=False)
    return transport


def send(local, *records):
    with closing(local.writer()) as writer:
        writer.send(records)
        writer.commit()


def read(local, topic, offset=0):
    with closing(local.reader([topic], {(topic, 0): offset})) as reader:
        records = reader.poll(100, 0)
        assert not reader.behind()
        return [(record.offset, record.value) for record in records]


def test_a_record_comes_back_whole_and_only_once_it_is_committed(local):
    sent = Record("plain", b"v", b"k", [("h", b"1"), ("n", None)], time.time(), 0, 0)
    with closing(local.writer()) as writer, closing(local.reader(["plain"], {})) as reader:
        writer.send([sent])
        assert (reader.poll(10, 0), reader.behind()) == ([], set())
        writer.commit()
        assert (reader.behind(), reader.poll(10, 0)) == ({("plain", 0)}, [sent])


def test_old_records_expire_and_offsets_go_on(local):
    send(local, Record("plain", b"old", time=time.time() - 101))
    assert read(local, "plain") == []
    local.extend_retention("plain", 1000)
    send(local, Record("plain", b"kept", time=time.time() - 101), Record("plain", b"new"))
    assert read(local, "plain") == read(local, "plain", 99) == [(1, b"kept"), (2, b"new")]
    assert read(local, "plain", 2) == [(2, b"new")]


def test_a_compacted_topic_keeps_the_last_record_of_a_key_however_old(local):
    for value in (b"1", b"2"):
        send(local, Record("control", value, b"key", time=1.0))
    assert read(local, "control") == [(1, b"2")]


def test_one_instance_leads_until_it_closes(local):
    with closing(local.lease("monitor", "control")) as second:
        with closing(local.lease("monitor", "control")) as first:
            assert (first.held(), second.held()) == (True, False)
        assert second.held()


def test_a_damaged_file_is_refused_by_name(local):
    local.path.write_bytes(b"not a database" * 100)
    with pytest.raises(UserError, match=r"name\.topics: file is not a database"):
        local.ensure_topics([Topic("plain")], create=True)
