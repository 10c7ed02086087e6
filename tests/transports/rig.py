"""What the transport tests share: private topics on some transport, and ways to wait for it."""

import time
import uuid
from contextlib import ExitStack, closing
from importlib.util import find_spec

from stream_cp.settings.connection import Connection
from stream_cp.transports.base import Record, Topic
from tests.engines.installed import engine_named

CLIENTS = ["kafka-python", "confluent"]
NATIVE_CLIENTS = [f"native-{client}" for client in CLIENTS]
INSTALLED_CLIENTS = CLIENTS + NATIVE_CLIENTS * bool(find_spec("stream_cp_native"))
"""For a test that checks them all at once, and so cannot skip some."""


def connected(address, client, **settings):
    is_native, settings = client in NATIVE_CLIENTS, {"session_timeout": 3} | settings
    connection = Connection(bootstrap_servers=address, client=client.removeprefix("native-"), **settings)
    transport = engine_named("native" if is_native else "python").connect(connection)
    if is_native:
        transport.writer, transport.member = map(
            _sending_native_batches, (transport.writer, transport.member)
        )
    return transport


def _sending_native_batches(open_writer):
    """A native scorer sends these, whereas a list would take the Python engine's path."""
    from stream_cp.engines.native.batch import as_records, packed

    def opened(*arguments, **options):
        writer = open_writer(*arguments, **options)
        send = writer.send
        writer.send = lambda records: send(as_records(packed(records)))
        return writer

    return opened


def until(condition, seconds=40):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.002)
    return result


def take(source, count):
    records = []
    until(lambda: records.extend(source.poll(count - len(records), 0.05)) or len(records) == count)
    return records


def drain(reader):
    records = []
    until(lambda: records.extend(reader.poll(1000, 0.02)) or not reader.behind())
    return records


def values(records):
    return [record.value for record in records]


def numbers(start, stop):
    return [b"%d" % number for number in range(start, stop)]


class Rig(ExitStack):
    """Two topics and a group of one test's own. It closes all that it opened."""

    def __init__(self, transport, partitions=1):
        super().__init__()
        self.transport = transport
        self.name = f"test-{uuid.uuid4().hex[:8]}"
        self.source, self.sink = f"{self.name}.source", f"{self.name}.sink"
        transport.ensure_topics([Topic(self.source, partitions), Topic(self.sink)], create=True)

    def reader(self, *topics, start=None):
        return self.enter_context(closing(self.transport.reader(topics, start or {})))

    def writer(self, *, fenced=False):
        return self.enter_context(closing(self.transport.writer(self.name if fenced else None)))

    def member(self, *, exactly_once=True):
        return self.enter_context(
            closing(self.transport.member(self.name, self.source, exactly_once=exactly_once))
        )

    def lease(self):
        return self.enter_context(closing(self.transport.lease(f"{self.name}.leader", self.source)))

    def write(self, records):
        with closing(self.transport.writer()) as writer:
            writer.send(records)
            writer.commit()

    def feed(self, values):
        self.write([Record(self.source, value, key=value) for value in values])

    def read(self, topic):
        with closing(self.transport.reader([topic], {})) as reader:
            return drain(reader)

    def copy(self, member, records):
        member.send([Record(self.sink, record.value, record.key) for record in records])
        return records
