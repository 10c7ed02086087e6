"""A broker in this process, for replays, the demo and tests: one thread, and no call ever waits.

Records enter their partition when they are committed, or when they are sent if there is no transaction.
"""

import itertools
import time
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence

from stream_cp.transports.base import Interrupted, Partition, Record, Topic, missing_topics
from stream_cp.transports.batches import refuse_oversized


class _Log:
    """One partition. Each record has a rank, its place in the order of all commits."""

    def __init__(self) -> None:
        self.start = 0
        self.entries: list[tuple[int, Record]] = []

    @property
    def end(self) -> int:
        return self.start + len(self.entries)


class _Group:
    def __init__(self) -> None:
        self.members: list[_Member] = []
        self.committed: dict[Partition, int] = {}


class MemoryTransport:
    """Topics, groups, transactions and leases, as a Kafka broker has them."""

    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._topics: dict[str, Topic] = {}
        self._logs: dict[str, list[_Log]] = {}
        self._ranks = itertools.count()
        self._turns = itertools.count()
        self._readers: list[_Reader] = []
        self._groups: dict[tuple[str, str], _Group] = {}
        self._fences: dict[str, _Writer] = {}
        self._claims: dict[tuple[str, str], list[_Lease]] = {}

    def ensure_topics(self, topics: Sequence[Topic], *, create: bool) -> None:
        missing = [topic for topic in topics if topic.name not in self._topics]
        if missing and not create:
            raise missing_topics(missing)
        for topic in missing:
            self._topics[topic.name] = topic
            self._logs[topic.name] = [_Log() for _ in range(topic.partitions)]

    def extend_retention(self, topic: str, retention: float) -> None:
        """Nothing expires here, so every retention is already met."""

    def reader(self, topics: Sequence[str], start: Mapping[Partition, int]) -> "_Reader":
        return _Reader(self, {partition: start.get(partition, 0) for partition in self._partitions(topics)})

    def writer(self, fence: str | None = None, batch_bytes: int = 0) -> "_Writer":
        writer = _Writer(self, transactional=fence is not None)
        if fence is not None:
            if fence in self._fences:
                self._fences[fence].close()
            self._fences[fence] = writer
        return writer

    def member(self, group: str, topic: str, *, exactly_once: bool, batch_bytes: int = 0) -> "_Member":
        return _Member(self, self._groups.setdefault((group, topic), _Group()), topic, exactly_once)

    def lease(self, group: str, topic: str) -> "_Lease":
        return _Lease(self._claims.setdefault((group, topic), []))

    def trim(self) -> None:
        """Drops the records that every open reader and every group has passed.

        A compacted topic keeps the last record of each key. Any other topic that nobody reads is emptied.
        """
        for name, logs in self._logs.items():
            for number, log in enumerate(logs):
                partition = (name, number)
                needed = [reader.positions.get(partition, log.end) for reader in self._readers]
                needed += [g.committed.get(partition, 0) for (_, t), g in self._groups.items() if t == name]
                if self._topics[name].compacted:
                    needed += {record.key: record.offset for _, record in log.entries}.values()
                start = max(log.start, min([log.end, *needed]))
                del log.entries[: start - log.start]
                log.start = start

    def _partitions(self, topics: Iterable[str]) -> list[Partition]:
        return [(topic, number) for topic in topics for number in range(len(self._logs[topic]))]

    def _append(self, records: Iterable[Record]) -> None:
        now = self._clock()
        for record in records:
            logs = self._logs[record.topic]
            number = (next(self._turns) if record.key is None else zlib.crc32(record.key)) % len(logs)
            log = logs[number]
            stamp = now if record.time is None else record.time
            stored = Record(record.topic, record.value, record.key, record.headers, stamp, number, log.end)
            log.entries.append((next(self._ranks), stored))

    def _take(self, positions: dict[Partition, int], limit: int) -> list[Record]:
        """The next records in the order of their commits. Moves `positions` past them."""
        unread: list[tuple[int, Record]] = []
        for (topic, number), position in positions.items():
            log = self._logs[topic][number]
            # Kafka, too, goes back to the earliest record from an offset that is past the end.
            first = position - log.start if log.start <= position <= log.end else 0
            positions[topic, number] = log.start + first
            unread += log.entries[first : first + limit]
        records = [record for _, record in sorted(unread)[:limit]]
        for record in records:
            positions[record.topic, record.partition] = record.offset + 1
        return records


class _Reader:
    in_touch = True

    def __init__(self, broker: MemoryTransport, positions: dict[Partition, int]) -> None:
        self._broker = broker
        self.positions = positions
        broker._readers.append(self)

    def poll(self, limit: int, timeout: float) -> list[Record]:
        return self._broker._take(self.positions, limit)

    def behind(self) -> set[Partition]:
        logs = self._broker._logs
        return {
            (t, number) for (t, number), offset in self.positions.items() if offset != logs[t][number].end
        }

    def close(self) -> None:
        if self in self._broker._readers:
            self._broker._readers.remove(self)


class _Writer:
    def __init__(self, broker: MemoryTransport, transactional: bool) -> None:
        self._broker = broker
        self._transactional = transactional
        self._pending: list[Record] = []
        self._open = True

    def send(self, records: Sequence[Record]) -> None:
        self._require_open()
        refuse_oversized(records)
        if self._transactional:
            self._pending += records
        else:
            self._broker._append(records)

    def commit(self) -> None:
        self._require_open()
        self._broker._append(self._pending)
        self._pending = []

    def close(self) -> None:
        self._open = False

    def _require_open(self) -> None:
        if not self._open:
            raise Interrupted("this writer was closed, or fenced by a later one of the same name")


class _Member(_Writer):
    def __init__(self, broker: MemoryTransport, group: _Group, topic: str, exactly_once: bool) -> None:
        super().__init__(broker, exactly_once)
        self._group = group
        self._topic = topic
        self._positions: dict[Partition, int] = {}
        group.members.append(self)

    def poll(self, limit: int, timeout: float) -> list[Record]:
        self._require_open()
        self._rebalance()
        return self._broker._take(self._positions, limit)

    def commit(self) -> None:
        super().commit()
        self._group.committed.update(self._positions)

    def close(self) -> None:
        if self._open:
            self._group.members.remove(self)
        super().close()

    def _rebalance(self) -> None:
        """Cooperative: a partition reaches its new owner only once the old one has polled and let it go."""
        members = self._group.members
        due = self._broker._partitions([self._topic])[members.index(self) :: len(members)]
        if surplus := self._positions.keys() - due:
            self.commit()
            for partition in surplus:
                del self._positions[partition]
        for partition in due:
            if not any(partition in member._positions for member in members):
                self._positions[partition] = self._group.committed.get(partition, 0)


class _Lease:
    """The oldest open claim leads."""

    def __init__(self, claims: list["_Lease"]) -> None:
        self._claims = claims
        claims.append(self)

    def held(self) -> bool:
        return self._claims[:1] == [self]

    def close(self) -> None:
        if self in self._claims:
            self._claims.remove(self)
