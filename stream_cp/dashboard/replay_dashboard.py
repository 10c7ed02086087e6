"""Shows a replay on the dashboard as if it were live: its simulated seconds, one a row, become real ones."""

import time

from msgspec.structs import replace

from stream_cp.adapt.status import Status
from stream_cp.dashboard.history import History, Point
from stream_cp.simulation.replay import Replay
from stream_cp.store.store import Store


class ReplayDashboard:
    def __init__(self, store: Store, warmup: int) -> None:
        self._store, self._warmup = store, warmup
        self.history = History()
        self.role = "starting"
        self.status: Status | None = None
        self._shown: Status | None = None
        self._alerts = 0

    def show(self, replay: Replay, elapsed: float, lag: float) -> None:
        """`elapsed` is how long the replay has run, and `lag` how far it is behind its pace."""
        now = time.time()
        if alerts := replay.alerts[self._alerts :]:
            self.history.add_alerts([replace(alert, time=now) for _, alert in alerts])
            self._alerts = len(replay.alerts)
        if replay.status is not self._shown:
            self._shown, self.role = replay.status, "active"
            self.status = _in_real_time(replay.status, self._warmup + replay.done, elapsed / replay.done, now)
            self.history.add_point(Point.of(self.status, lag, now))
            self.history.follow(self._store)


def _in_real_time(status: Status, row: int, pace: float, now: float) -> Status:
    def when(time: float) -> float:
        return now - (row - time) * pace

    labels, drift = status.labels, status.drift
    labels = replace(
        labels,
        median_delay=labels.median_delay and labels.median_delay * pace,
        p99_delay=labels.p99_delay and labels.p99_delay * pace,
        maturity=labels.maturity * pace,
        known_until=labels.known_until and when(labels.known_until),
    )
    return replace(status, labels=labels, drift=drift and replace(drift, time=when(drift.time)))
