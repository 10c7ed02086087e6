"""Drives the monitor on a transport. State, offsets and outputs commit to disk first, and are then sent."""

import logging
import queue
import sqlite3
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec

from stream_cp.adapt.alert import Alert
from stream_cp.adapt.handover import Control
from stream_cp.adapt.status import Status
from stream_cp.maths.conformal import Share
from stream_cp.messages.internal import read_internal
from stream_cp.ops.leadership import Leads, lead
from stream_cp.ops.lifecycle import Lifecycle, log_alerts
from stream_cp.ops.topics import retention
from stream_cp.services.monitor.database import Database, is_corruption, is_disk_fault, set_aside
from stream_cp.services.monitor.merged_reader import MergedReader
from stream_cp.services.monitor.service import MonitorService, Skew
from stream_cp.services.record_limits import RecordLimits
from stream_cp.settings.labels import Monitoring
from stream_cp.settings.pipeline import Pipeline
from stream_cp.transports.base import Interrupted, Record, Transport, Writer
from stream_cp.transports.batches import of_topic, value_bytes

log = logging.getLogger(__name__)

_BACKLOG_COMMIT_SECONDS = 1.0
_STATUS_SECONDS = 1.0
_LOG_SECONDS = 30.0


class Cadence(NamedTuple):
    """In seconds: the time between commits, and the wait after a poll that found nothing."""

    commit: float = 0.1
    idle: float = 0.02


class Snapshot(NamedTuple):
    status: Status
    lag: float
    """The age of the oldest event that was read since the snapshot before."""
    time: float
    dip: Share | None = None
    """The lowest rolling coverage since the snapshot before, if it was clearly lower than it is now."""
    backlog: float = 0.0
    """About how long the oldest unread observation has waited, since this monitor took the lead."""
    skew: Skew | None = None


@dataclass
class MonitorRunner:
    open_monitor: Callable[[Database], MonitorService]
    settings: Monitoring
    path: Path
    transport: Transport
    pipeline: Pipeline
    lifecycle: Lifecycle
    own_scorer: bool = False
    snapshot: Snapshot | None = None
    """Replaced whole about once a second while this monitor leads, for other threads to read."""
    unrecorded: deque[Snapshot] = field(default_factory=lambda: deque(maxlen=60))
    """The latest snapshots that the dashboard's history has yet to take, so that it misses no dip."""
    disk_fault: str | None = None
    """Why the state cannot be written, while it cannot."""
    notices: queue.SimpleQueue[Alert] = field(default_factory=queue.SimpleQueue)
    """Alerts about the monitor's own state. The watchdog sends them, as a monitor that is rebuilding sends nothing."""
    answered_until: float = 0.0
    """The scorers have answered every event that reached Kafka by this time. The watchdog finds it out."""
    cadence: Cadence = Cadence()
    label_cadence: Cadence = Cadence()
    """The same, while labels are coming."""
    _labels_seen: float = float("-inf")
    learnt_until: float = 0.0
    """Whatever had reached the topics by this time has been handled, and its results sent."""
    _read_until: float = 0.0
    _lag: float = 0.0
    _limits: RecordLimits = field(init=False)
    _caught_up: float = 0.0
    _status_due: float = 0.0
    _log_due: float = 0.0

    def run(self) -> None:
        self._limits = RecordLimits(self.pipeline.topics)
        for topic in (self.pipeline.topics.observations, self.pipeline.topics.examples):
            self.transport.extend_retention(topic, retention(self.settings.wait))
        lead("monitor", self._guarded_term, self.transport, self.pipeline, self.lifecycle)

    @property
    def _scored(self) -> str:
        return self.pipeline.topics.predictions if self.own_scorer else self.pipeline.topics.observations

    def _guarded_term(self, writer: Writer, leads: Leads) -> None:
        """Turns a fault of the disk into an interruption, after which another term begins."""
        try:
            self._term(writer, leads)
        except (sqlite3.Error, OSError, msgspec.DecodeError, UnicodeDecodeError) as error:
            if is_disk_fault(error):
                self.disk_fault = (
                    f"the monitor cannot write {self.path}, as its disk is full or failing ({error})"
                )
                raise Interrupted(self.disk_fault) from error
            if not is_corruption(error):
                raise
            kept = set_aside(self.path, ".corrupt")
            action = (
                f"It is now {kept}, and the monitor rebuilds its state from the topics. Scoring goes on. The counts "
                "will cover only what the topics have kept."
            )
            self._notify("state-rebuilt", f"{self.path} is corrupt ({error})", "a whole SQLite file", action)
            raise Interrupted(f"{self.path} was corrupt") from error

    def _term(self, writer: Writer, leads: Leads) -> None:
        topics, author = self.pipeline.topics, self._last_author()
        with ExitStack() as stack:
            stack.callback(setattr, self, "snapshot", None)
            database = stack.enter_context(closing(self._database(author)))
            self._follow_replaced_topics(database)
            monitor, offsets = self.open_monitor(database), database.offsets()
            reader, labels = (
                stack.enter_context(closing(self.transport.reader([topic], offsets)))
                for topic in (self._scored, topics.labels)
            )
            poll_sizes = {reader: 1000 if self.own_scorer else 32, labels: 5000}
            merge = MergedReader(poll_sizes, offsets, database.get("time", float) or 0.0)
            # What another monitor has read, it has also answered for.
            rebuilding = author not in (None, database.name)
            if rebuilding:
                database.mark_sent()
            self.lifecycle.become("rebuilding" if rebuilding else "active", reader)
            self._send(database.unsent(), database, writer)
            while leads():
                outputs = self._work(monitor, merge, database, leads)
                if rebuilding and not merge.behind:
                    rebuilding, outputs, monitor.skew = False, [], None
                    self.lifecycle.become("active", reader)
                outputs = [] if rebuilding else [*outputs, *monitor.control()]
                monitor.save()
                database.put("time", merge.now)
                database.commit(merge.offsets, outputs)
                self.disk_fault = None
                self._send(outputs, database, writer)
                self.learnt_until = self._read_until
                self._publish_status(monitor, merge)

    def _work(
        self, monitor: MonitorService, merge: MergedReader, database: Database, leads: Leads
    ) -> list[Record]:
        """Handles records until a commit is due: soon if there is something to say, later under a backlog."""
        began, outputs, read, labels = time.monotonic(), [], 0, self.pipeline.topics.labels
        while leads():
            records = merge.poll()
            complete_until = self._complete_until(monitor, merge)
            outputs += monitor.handle(records, merge.now, time.time(), merge.observed_until, complete_until)
            self._lag = max(self._lag, time.time() - monitor.oldest_event)
            if of_topic(records, labels):
                self._labels_seen = time.monotonic()
            cadence = self.label_cadence if time.monotonic() < self._labels_seen + 1 else self.cadence
            read += value_bytes(records)
            looked, behind = time.time(), merge.behind
            self._read_until = self._read_until if behind else looked
            soon = (read or outputs) and not behind
            elapsed = time.monotonic() - began
            if (
                elapsed > (cadence.commit if soon else _BACKLOG_COMMIT_SECONDS)
                or read > database.journal_bytes / 4
            ):
                break
            if not records:
                self.lifecycle.stopping.wait(cadence.idle)
        return outputs

    def _complete_until(self, monitor: MonitorService, merge: MergedReader) -> float:
        """Every event from before this time has been both answered by a scorer and read here, as an observation."""
        if not merge.observations_unread:
            return self.answered_until
        # Observations are stamped when they are made, so the unread ones are of events that are older by the
        # scorers' lag. A batch is not in event order, which the last second allows for.
        return min(self.answered_until, merge.observed_until - monitor.scoring_lag - 1)

    def _follow_replaced_topics(self, database: Database) -> None:
        """Offsets in a topic that was deleted say nothing of the one that has taken its name."""
        read = self._scored, self.pipeline.topics.labels
        ids = {topic: id for topic, id in self.lifecycle.topics.ids.items() if topic in read}
        for topic in database.forget_offsets_of_replaced_topics(ids):
            action = "The new topic is read from its start. Whatever the old one held that was not yet read is lost."
            self._notify(
                "topic-replaced", f"the topic {topic} was deleted and made again", "the same topic", action
            )

    def _notify(self, kind: str, seen: str, expected: str, action: str) -> None:
        now = time.time()
        alert = Alert(
            id=f"{kind}-{now}", time=now, kind=kind, model=None, seen=seen, expected=expected, action=action
        )
        self.notices.put(alert)

    def _send(self, unsent: list[Record], database: Database, writer: Writer) -> None:
        """`unsent` is all that the database's outbox holds."""
        if unsent:
            unsent = self._limits.fit(unsent, self.lifecycle.topics.limit, time.time())
            writer.send(unsent)
            writer.commit()
            database.mark_sent()
            log_alerts(unsent, self.pipeline.topics.alerts)

    def _publish_status(self, monitor: MonitorService, merge: MergedReader) -> None:
        now = time.monotonic()
        if self.snapshot is None or now >= self._status_due:
            status, self._status_due = monitor.status(), now + _STATUS_SECONDS
            # On a quiet stream the last record that was read is old, which does not make the next one so.
            self._caught_up = self._caught_up if merge.behind and self.snapshot else time.time()
            backlog = time.time() - max(merge.observed_until, self._caught_up)
            self.snapshot = Snapshot(
                status, self._lag, time.time(), monitor.take_dip(), backlog, monitor.skew
            )
            self.unrecorded.append(self.snapshot)
            self._lag = 0.0
            if now >= self._log_due and status.rolling:
                log.info("%s", status)
                self._log_due = now + _LOG_SECONDS

    def _last_author(self) -> str | None:
        """Which state wrote the last control snapshot: None if there is none, and empty if it is damaged."""
        with closing(self.transport.reader([self.pipeline.topics.control], {})) as control:
            last = self.lifecycle.read_to_end(control)
        if not self.lifecycle.session_goes_on():
            raise Interrupted("the control topic was not read to its end")
        if not last:
            return None
        return snapshot.author if (snapshot := read_internal(last[-1], Control)) else ""

    def _database(self, author: str | None) -> Database:
        database = Database(self.path, self.settings.disk_budget)
        # With no snapshot, either the control topic alone is new, or the whole pipeline is.
        same = database.has_read(self._scored, self.lifecycle.topics.ids.get(self._scored, ""))
        if author is None and not same and database.offsets() and not database.unsent():
            database.close()
            kept = set_aside(self.path, f".{int(time.time())}.old")
            action = f"The monitor starts afresh, and its earlier state is now {kept}."
            self._notify(
                "topic-replaced",
                f"the topics are new, so {self.path} is not theirs",
                "the same topics",
                action,
            )
            return Database(self.path, self.settings.disk_budget)
        return database
