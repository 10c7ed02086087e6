"""Keeps the dashboard's history beside a monitor, in a thread of its own, so that the join never waits for it."""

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
from stream_cp.transports.base import Interrupted, Record

log = logging.getLogger(__name__)

_POINT_SECONDS, _SAVE_SECONDS, _RETRY_SECONDS, _CLOSING_SECONDS = 1.0, 10.0, 10.0, 5.0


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
        ending = threading.Event()
        thread = threading.Thread(target=self._run, args=(ending,), name="history", daemon=True)
        thread.start()
        try:
            yield
        finally:
            ending.set()
            thread.join(_CLOSING_SECONDS)

    def _run(self, ending: threading.Event) -> None:
        while not ending.is_set():
            try:
                self._session(ending)
            except (Interrupted, UserError, OSError) as error:
                log.warning("the dashboard's history is paused: %s", error)
                ending.wait(_RETRY_SECONDS)

    def _session(self, ending: threading.Event) -> None:
        runner, history, save_due, follow_due = self.runner, self.history, 0.0, 0.0
        reader = runner.transport.reader([runner.pipeline.topics.alerts], dict(history.offsets))
        with closing(reader):
            # The file may be shared with the leader, so a monitor that has never led leaves it alone.
            unsaved = False
            while not ending.wait(_POINT_SECONDS):
                while records := reader.poll(1000, 0.05):
                    self._hear(records)
                if self.store and time.monotonic() >= follow_due:
                    follow_due = time.monotonic() + self.store.poll_seconds
                    # The watchdog names a store that is away, and a full disk. The history goes on without them.
                    with suppress(UserError, OSError):
                        history.follow(self.store)
                unsaved |= self._add_points()
                if unsaved and time.monotonic() >= save_due:
                    with suppress(OSError):
                        history.save(self.path)
                    unsaved, save_due = False, time.monotonic() + _SAVE_SECONDS
            if unsaved:
                history.save(self.path)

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
