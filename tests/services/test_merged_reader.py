from stream_cp.services.monitor.merged_reader import MergedReader
from stream_cp.transports.base import Record, Topic
from tests.transports.memory import MemoryTransport


def merge_of(observed, labelled, clock):
    transport = MemoryTransport()
    transport.ensure_topics([Topic("observations"), Topic("labels")], create=True)
    transport.writer().send([Record("observations", b"", time=time) for time in observed])
    transport.writer().send([Record("labels", b"", time=time) for time in labelled])
    return MergedReader(
        {transport.reader(["observations"], {}): 10, transport.reader(["labels"], {}): 2}, {}, 0, clock
    )


def test_under_a_backlog_time_never_passes_an_unread_record_and_neither_topic_runs_far_ahead():
    merge, read = merge_of(range(1, 101), range(1, 101), lambda: 10_000), {"observations": 0, "labels": 0}
    while merge.behind:
        read |= {record.topic: record.time for record in merge.poll()}
        assert merge.now <= min(read.values())
        assert abs(read["observations"] - read["labels"]) <= 10
    assert (merge.now, merge.offsets) == (100, {("observations", 0): 100, ("labels", 0): 100})


def test_time_passes_on_an_idle_stream_and_a_record_from_the_future_does_not_hurry_it():
    wall = [1000]
    merge = merge_of([990], [10**9], lambda: wall[0])
    merge.poll()
    assert merge.now == 1000
    wall[0] += 7
    merge.poll()
    assert merge.now == 1007


def test_one_timestamp_that_is_days_ahead_of_an_old_stream_moves_the_time_only_until_the_next():
    transport = MemoryTransport()
    transport.ensure_topics([Topic("labels")], create=True)
    reader, times = MergedReader({transport.reader(["labels"], {}): 10}, {}, 0, lambda: 1e9), []
    for time in (100, 500_000, 102):
        transport.writer().send([Record("labels", b"", time=time)])
        reader.poll()
        times.append(reader.now)
    assert times == [100, 500_000, 102]
