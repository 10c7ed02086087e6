"""Measures the traffic on a pipeline's public topics from their end offsets, without reading them."""

import time
from contextlib import closing, suppress

from stream_cp.messages.dead_letters import CAUSE
from stream_cp.services.monitor.health import Traffic
from stream_cp.settings.pipeline import Topics
from stream_cp.transports.base import AccessDenied, Admin, Interrupted, Partition, Transport, partitions_of

_CAUSE_SECONDS = 10.0
"""The least time between two readings of a dead letter, each of which opens a consumer."""
_LAST_OFFSETS = 3
"""A partition's last record may be followed by transaction markers, which have offsets too."""


class TrafficMeter:
    """The monitor needs no right to the events or the predictions topic. Without one, it sees less."""

    def __init__(self, transport: Transport, topics: Topics) -> None:
        self._transport, self._topics = transport, topics
        self._admin: Admin | None = None
        self._seen: set[str] = set()
        self._cause, self._cause_due, self._cause_at = "", 0.0, dict[Partition, int]()
        self.vanished: tuple[str, ...] = ()
        """The topics that it has seen, and that no longer exist."""

    def measure(self) -> Traffic | None:
        """None if the broker does not answer."""
        topics = self._topics
        try:
            # Answers are looked at first, or an event could be seen a look after its answer, and seem to lack one.
            ends = {
                t: self._ends(t)
                for t in (topics.predictions, topics.dead_letters, topics.events, topics.labels)
            }
            self._read_cause(ends[topics.dead_letters] or {})
        except Interrupted:
            self.close()
            return None
        self._seen |= {topic for topic, found in ends.items() if found}
        self.vanished = tuple(topic for topic, found in ends.items() if topic in self._seen and found == {})
        sums = {topic: sum(found.values()) if found else None for topic, found in ends.items()}
        return Traffic(
            sums[topics.events],
            sums[topics.predictions],
            sums[topics.labels],
            sums[topics.dead_letters],
            self._cause,
        )

    def close(self) -> None:
        if self._admin:
            self._admin.close()
        self._admin = None

    def _ends(self, topic: str) -> dict[Partition, int] | None:
        """Empty for a topic that does not exist, and None for one that may not be seen."""
        admin = self._admin = self._admin or self._transport.admin()
        try:
            partitions = partitions_of(admin.describe([topic]))
            return admin.offsets(partitions, "stable") if partitions else {}
        except AccessDenied:
            return None

    def _read_cause(self, ends: dict[Partition, int]) -> None:
        if ends == self._cause_at or not any(ends.values()) or time.monotonic() < self._cause_due:
            return
        assert self._admin is not None
        self._cause_at, self._cause_due = ends, time.monotonic() + _CAUSE_SECONDS
        earliest = self._admin.offsets(ends, "earliest")
        start = {partition: max(end - _LAST_OFFSETS, earliest[partition]) for partition, end in ends.items()}
        with (
            suppress(AccessDenied),
            closing(self._transport.reader([self._topics.dead_letters], start)) as reader,
        ):
            for record in reader.poll(_LAST_OFFSETS, 1.0):
                self._cause = (dict(record.headers).get(CAUSE) or b"").decode(errors="replace")[:300]
