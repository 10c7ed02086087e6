"""Measures the traffic on a pipeline's public topics from their offsets, and hardly reads them."""

import time
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import NamedTuple

from stream_cp.messages.dead_letters import CAUSE
from stream_cp.services.monitor.backlog import Backlog, BacklogMeter
from stream_cp.settings.pipeline import Pipeline
from stream_cp.transports.base import (
    AccessDenied,
    Inspector,
    Interrupted,
    Partition,
    Transport,
    partitions_of,
)

_CAUSE_SECONDS = 10.0
"""The least time between two readings of a dead letter, each of which opens a consumer."""
_LAST_OFFSETS = 3
"""A partition's last record may be followed by transaction markers, which have offsets too."""
_PEEK_SECONDS = 3.0


class Traffic(NamedTuple):
    """The first three are the sums of each topic's end offsets, or None for a topic that the monitor cannot see."""

    events: int | None
    predictions: int | None
    dead_letters: int | None
    backlog: Backlog = Backlog()
    latest_cause: str = ""
    """That of a recent dead letter."""


class TrafficMeter:
    """The monitor needs no right to the events, the predictions or the scorers' group. Without one, it sees less.

    With `own_scorer`, the scorers are not ours, and have no group that it knows.
    """

    def __init__(self, transport: Transport, pipeline: Pipeline, *, own_scorer: bool) -> None:
        self._transport, self._topics = transport, pipeline.topics
        self._group = None if own_scorer else f"{pipeline.name}.scorer"
        self._admin: Inspector | None = None
        self._backlog, self._seen = BacklogMeter(self._has_event), set[str]()
        self._cause, self._cause_due, self._cause_at = "", 0.0, dict[Partition, int]()
        self.vanished: tuple[str, ...] = ()
        """The topics that it has seen, and that no longer exist."""
        self.answered_until = 0.0
        """Every event that had come by this time has been answered, as far as the monitor has the right to see."""

    def measure(self) -> Traffic | None:
        """None if the broker does not answer."""
        topics = self._topics
        try:
            admin = self._admin = self._admin or self._transport.admin()
            ends = {t: _ends(admin, t) for t in (topics.events, topics.predictions, topics.dead_letters)}
        except Interrupted:
            self.close()
            return None
        backlog = Backlog()
        with suppress(Interrupted):
            try:
                backlog = self._measure_backlog(admin, ends[topics.events] or {})
            except AccessDenied:
                self.answered_until = time.time()
        with suppress(Interrupted, AccessDenied):
            self._read_cause(admin, ends[topics.dead_letters] or {})
        self._seen |= {topic for topic, found in ends.items() if found}
        self.vanished = tuple(topic for topic, found in ends.items() if topic in self._seen and found == {})
        events, predictions, dead_letters = (
            sum(found.values()) if found else None for found in ends.values()
        )
        return Traffic(events, predictions, dead_letters, backlog, self._cause)

    def close(self) -> None:
        if self._admin:
            self._admin.close()
        self._admin = None

    def _measure_backlog(self, admin: Inspector, ends: dict[Partition, int]) -> Backlog:
        if not (self._group and any(ends.values())):
            self.answered_until = time.time()
            return Backlog()
        committed, earliest = (
            admin.committed(self._group, ends),
            admin.offsets(ends, "earliest"),
        )
        positions = {partition: max(committed.get(partition, 0), earliest[partition]) for partition in ends}
        backlog = self._backlog.measure(positions, ends, time.time())
        self.answered_until = self._backlog.answered_until
        return backlog

    def _has_event(self, positions: Mapping[Partition, int]) -> set[Partition]:
        assert self._admin is not None
        topic = self._topics.events
        start = self._admin.offsets(partitions_of(self._admin.describe([topic])), "stable") | dict(positions)
        deadline = time.monotonic() + _PEEK_SECONDS
        with closing(self._transport.reader([topic], start)) as reader:
            while reader.behind() & positions.keys():
                if found := positions.keys() & {
                    (topic, record.partition) for record in reader.poll(1000, 0.1)
                }:
                    return found
                if time.monotonic() > deadline:
                    raise Interrupted(f"{topic} could not be read in time")
        return set()

    def _read_cause(self, admin: Inspector, ends: dict[Partition, int]) -> None:
        if ends == self._cause_at or not any(ends.values()) or time.monotonic() < self._cause_due:
            return
        self._cause_at, self._cause_due = ends, time.monotonic() + _CAUSE_SECONDS
        earliest = admin.offsets(ends, "earliest")
        start = {partition: max(end - _LAST_OFFSETS, earliest[partition]) for partition, end in ends.items()}
        with closing(self._transport.reader([self._topics.dead_letters], start)) as reader:
            for record in reader.poll(_LAST_OFFSETS, 1.0):
                self._cause = (dict(record.headers).get(CAUSE) or b"").decode(errors="replace")[:300]


def _ends(admin: Inspector, topic: str) -> dict[Partition, int] | None:
    """Empty for a topic that does not exist, and None for one that may not be seen."""
    try:
        partitions = partitions_of(admin.describe([topic]))
        return admin.offsets(partitions, "stable") if partitions else {}
    except AccessDenied:
        return None
