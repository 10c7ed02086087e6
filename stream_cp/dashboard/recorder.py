"""Keeps the dashboard's history beside a monitor, in threads of its own, so that the join never waits for it."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from stream_cp.dashboard import site
from stream_cp.dashboard.history import History, Point
from stream_cp.errors import UserError
from stream_cp.messages.alerts import read_alert
from stream_cp.messages.values import UNREADABLE
from stream_cp.ops.web import JSON, Response, Routes
from stream_cp.services.monitor.runner import MonitorRunner
from stream_cp.store.store import Store
from stream_cp.transports.background import Background
from stream_cp.transports.base import Interrupted, Record

log = logging.getLogger(__name__)

_POINT_SECONDS, _SAVE_SECONDS, _RETRY_SECONDS = 1.0, 10.0, 10.0


def dashboard_routes(name: str, present: Callable[[], site.Present], history: History) -> Routes:
    return {
        **{path: partial(Response, *content) for path, content in site.page().items()},
        "/dashboard.json": lambda: Response(site.document(name, present(), history, time.time()), JSON),
    }


@dataclass
class HistoryRecorder:
    history: History
    path: Path
    runner: MonitorRunner
    store: Store | None

    @contextmanager
    def kept(self) -> Iterator[None]:
        """The alerts have a thread to themselves, so that the charts go on while their topic cannot be read."""
        threads = Background("history", self._record), Background("alerts", self._read_alerts)
        self.runner.lifecycle.depends_on(*threads)
        try:
            yield
        finally:
            for thread in threads:
                thread.stop()

    def _record(self, ending: threading.Event) -> None:
        # The file may be shared with the leader, so a monitor that has never led leaves it alone.
        history, unsaved, save_due, follow_due = self.history, False, 0.0, 0.0
        while not ending.is_set():
            ending.wait(_POINT_SECONDS)
            unsaved |= self._add_points()
            # The watchdog names a full disk, and a store that is away. The history goes on without them.
            if unsaved and (time.monotonic() >= save_due or ending.is_set()):
                with suppress(OSError):
                    history.save(self.path)
                unsaved, save_due = False, time.monotonic() + _SAVE_SECONDS
            if self.store and time.monotonic() >= follow_due:
                follow_due = time.monotonic() + self.store.poll_seconds
                with suppress(UserError, OSError):
                    history.follow(self.store)

    def _read_alerts(self, ending: threading.Event) -> None:
        topic = self.runner.pipeline.topics.alerts
        while not ending.is_set():
            ids = self.runner.lifecycle.topics.ids
            try:
                with closing(self.runner.transport.reader([topic], dict(self.history.offsets))) as reader:
                    while not ending.is_set() and self.runner.lifecycle.topics.ids.get(topic) == ids.get(
                        topic
                    ):
                        if records := reader.poll(1000, 0.5):
                            self._hear(records)
                if ids and not ending.is_set():
                    # The topic was made again, so the old offsets mean nothing.
                    self.history.offsets = []
            except (Interrupted, UserError) as error:
                log.warning("the dashboard cannot read the alerts just now: %s", error)
                ending.wait(_RETRY_SECONDS)

    def _add_points(self) -> bool:
        snapshots, added = self.runner.unrecorded, False
        while snapshots:
            snapshot, added = snapshots.popleft(), True
            point = Point.of(snapshot.status, snapshot.lag, snapshot.time)
            if snapshot.dip:
                self.history.add_point(point.dipped(snapshot.dip))
            self.history.add_point(point)
        return added

    def _hear(self, records: Sequence[Record]) -> None:
        alerts = []
        for record in records:
            # The topic is public, and others may write their own kinds of message to it.
            with suppress(*UNREADABLE):
                alerts.append(read_alert(record.value or b""))
        self.history.add_alerts(alerts)
        read = {(record.topic, record.partition): record.offset + 1 for record in records}
        self.history.offsets = list((dict(self.history.offsets) | read).items())
