"""Drives the monitor on a transport. State, offsets and outputs commit to disk first, and are then sent."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from stream_cp.adapt.handover import Control
from stream_cp.adapt.status import Status
from stream_cp.messages.internal import read_internal
from stream_cp.ops.leadership import Leads, lead
from stream_cp.ops.lifecycle import Lifecycle, log_alerts
from stream_cp.ops.topics import retention
from stream_cp.services.monitor.database import Database
from stream_cp.services.monitor.merged_reader import MergedReader
from stream_cp.services.monitor.service import MonitorService
from stream_cp.settings.labels import Monitoring
from stream_cp.settings.pipeline import Pipeline
from stream_cp.transports.base import Record, Transport, Writer

log = logging.getLogger(__name__)

_COMMIT_SECONDS = 0.1
_BACKLOG_COMMIT_SECONDS = 1.0
_STATUS_SECONDS = 1.0
_LOG_SECONDS = 30.0


class Snapshot(NamedTuple):
    status: Status
    lag: float
    """The age of the oldest event that was read since the snapshot before."""
    time: float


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
    _lag: float = 0.0
    _status_due: float = 0.0
    _log_due: float = 0.0

    def run(self) -> None:
        for topic in (self.pipeline.topics.observations, self.pipeline.topics.examples):
            self.transport.extend_retention(topic, retention(self.settings.wait))
        lead("monitor", self._term, self.transport, self.pipeline, self.lifecycle)

    @property
    def _scored(self) -> str:
        return self.pipeline.topics.predictions if self.own_scorer else self.pipeline.topics.observations

    def _term(self, writer: Writer, leads: Leads) -> None:
        topics, author = self.pipeline.topics, self._last_author()
        with ExitStack() as stack:
            stack.callback(setattr, self, "snapshot", None)
            database = stack.enter_context(closing(self._database(author)))
            monitor, offsets = self.open_monitor(database), database.offsets()
            limits = {
                stack.enter_context(closing(self.transport.reader([topic], offsets))): limit
                for topic, limit in ((self._scored, 1000 if self.own_scorer else 32), (topics.labels, 5000))
            }
            reader = next(iter(limits))
            merge = MergedReader(limits, offsets, database.get("time", float) or 0.0)
            # What another monitor has read, it has also answered for.
            rebuilding = author not in (None, database.name)
            if rebuilding:
                database.mark_sent()
            self.lifecycle.become("rebuilding" if rebuilding else "active", reader)
            self._send(database, writer)
            while leads():
                outputs = self._work(monitor, merge, database, leads)
                if rebuilding and not merge.behind:
                    rebuilding, outputs = False, []
                    self.lifecycle.become("active", reader)
                outputs = [] if rebuilding else [*outputs, *monitor.control()]
                monitor.save()
                database.put("time", merge.now)
                database.commit(merge.offsets, outputs)
                self._send(database, writer)
                self._publish_status(monitor)

    def _work(
        self, monitor: MonitorService, merge: MergedReader, database: Database, leads: Leads
    ) -> list[Record]:
        """Handles records until a commit is due: soon if there is something to say, later under a backlog."""
        began, outputs, read = time.monotonic(), [], 0
        while leads():
            records = merge.poll()
            outputs += monitor.handle(records, merge.now, time.time())
            self._note_lag(records)
            read += sum(len(record.value or b"") for record in records)
            soon = (read or outputs) and not merge.behind
            elapsed = time.monotonic() - began
            if (
                elapsed > (_COMMIT_SECONDS if soon else _BACKLOG_COMMIT_SECONDS)
                or read > database.journal_bytes / 4
            ):
                break
            if not records:
                self.lifecycle.stopping.wait(0.02)
        return outputs

    def _note_lag(self, records: list[Record]) -> None:
        topic = self._scored
        if first := next((record.time for record in records if record.topic == topic), None):
            self._lag = max(self._lag, time.time() - first)

    def _send(self, database: Database, writer: Writer) -> None:
        if unsent := database.unsent():
            writer.send(unsent)
            writer.commit()
            database.mark_sent()
            log_alerts(unsent, self.pipeline.topics.alerts)

    def _publish_status(self, monitor: MonitorService) -> None:
        now = time.monotonic()
        if self.snapshot is None or now >= self._status_due:
            status, self._status_due = monitor.status(), now + _STATUS_SECONDS
            self.snapshot, self._lag = Snapshot(status, self._lag, time.time()), 0.0
            if now >= self._log_due and status.rolling:
                log.info("%s", status)
                self._log_due = now + _LOG_SECONDS

    def _last_author(self) -> str | None:
        with closing(self.transport.reader([self.pipeline.topics.control], {})) as control:
            last = self.lifecycle.read_to_end(control)
        if not last:
            return None
        return snapshot.author if (snapshot := read_internal(last[-1], Control)) else ""

    def _database(self, author: str | None) -> Database:
        database = Database(self.path, self.settings.disk_budget)
        if author is None and database.offsets() and not database.unsent() and self.lifecycle.goes_on():
            database.close()
            kept = self.path.rename(self.path.with_suffix(f".{int(time.time())}.old"))
            log.warning("the topics are new, so the state in %s is not theirs; it is now %s", self.path, kept)
            return Database(self.path, self.settings.disk_budget)
        return database
