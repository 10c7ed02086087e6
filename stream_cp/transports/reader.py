"""Reads whole topics outside any group, and knows how far it has to go."""

import logging
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing

from stream_cp.transports.background import Background
from stream_cp.transports.base import Admin, Interrupted, Partition, Record, partitions_of
from stream_cp.transports.batches import last_records
from stream_cp.transports.client import Client

log = logging.getLogger(__name__)

_WATCH_SECONDS = 0.5


class KafkaReader:
    """A thread watches the partitions and their ends, so that neither `poll` nor `behind` asks a broker."""

    def __init__(self, client: Client, topics: Sequence[str], start: Mapping[Partition, int]) -> None:
        self._client = client
        self._topics = topics
        with closing(client.admin()) as admin:
            partitions = self._partitions(admin)
            earliest = admin.offsets(partitions, "earliest")
            # Committed records can lie behind an open transaction, and those from before now must be read.
            self._backlog = admin.offsets(partitions, "latest")
        self._ends = dict(self._backlog)
        self.in_touch = True
        self._positions = {p: _resume(p, start.get(p), earliest[p], self._backlog[p]) for p in partitions}
        with ExitStack() as undo:
            self._consumer = undo.enter_context(closing(client.consumer(None)))
            self._consumer.assign(self._positions)
            undo.pop_all()
        self._watcher = Background(f"ends-{topics[0]}", self._watch)

    def poll(self, limit: int, timeout: float) -> Sequence[Record]:
        self._watcher.check()
        if added := dict.fromkeys(self._ends.keys() - self._positions.keys(), 0):
            self._consumer.assign(added)
            self._positions |= added
        records = self._consumer.poll(limit, timeout)
        for last in last_records(records):
            self._positions[last.topic, last.partition] = last.offset + 1
        return records

    def behind(self) -> set[Partition]:
        if not self.in_touch:
            return set(self._ends)
        self._backlog = {p: end for p, end in self._backlog.items() if not self._has_reached(p, end)}
        return self._backlog.keys() | {p for p, end in self._ends.items() if not self._has_reached(p, end)}

    def close(self) -> None:
        self._watcher.stop()
        self._consumer.close()

    def _has_reached(self, partition: Partition, end: int) -> bool:
        if partition not in self._positions:
            return False
        # A partition may end in transaction markers or aborted records, which only the client sees.
        return self._positions[partition] >= end or self._consumer.position(partition) >= end

    def _partitions(self, admin: Admin) -> list[Partition]:
        found = admin.describe(self._topics)
        if absent := [topic for topic in self._topics if topic not in found]:
            raise Interrupted(f"the broker knows no topic {absent[0]}")
        return partitions_of(found)

    def _watch(self, stopping: threading.Event) -> None:
        while not stopping.wait(_WATCH_SECONDS):
            try:
                with closing(self._client.admin()) as admin:
                    while not stopping.is_set():
                        self._ends = admin.offsets(self._partitions(admin), "stable")
                        if not self.in_touch:
                            log.info("%s can be reached again", ", ".join(self._topics))
                        self.in_touch = True
                        stopping.wait(_WATCH_SECONDS)
            except Interrupted as error:
                if self.in_touch and not stopping.is_set():
                    log.warning("cannot reach %s, and will keep trying: %s", ", ".join(self._topics), error)
                self.in_touch = False


def _resume(partition: Partition, stored: int | None, earliest: int, end: int) -> int:
    if stored is None:
        return earliest
    if not earliest <= stored <= end:
        report_reset(partition, stored, earliest)
        return earliest
    return stored


def report_reset(partition: Partition, wanted: int, earliest: int) -> None:
    where = f"{partition[0]} partition {partition[1]}"
    if wanted < earliest:
        log.warning(
            "skipped offsets %d to %d of %s, which retention has removed", wanted, earliest - 1, where
        )
    else:
        log.warning("offset %d is past the end of %s; reading again from %d", wanted, where, earliest)
