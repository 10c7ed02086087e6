"""Shows a replay on the dashboard as if it were live: its simulated seconds, one a row, become real ones."""

import time

import numpy as np
from msgspec.structs import replace

from stream_cp.adapt.status import Status
from stream_cp.dashboard.history import History, Point
from stream_cp.dashboard.site import Present
from stream_cp.services.monitor.health import of_figures
from stream_cp.services.monitor.problems import Health
from stream_cp.simulation.replay import Replay
from stream_cp.store.store import Store


class ReplayDashboard:
    def __init__(self, store: Store, warmup: int) -> None:
        self._store, self._warmup = store, warmup
        self.history = History()
        self.role = "starting"
        self._status: Status | None = None
        self._shown: Status | None = None
        self._alerts = 0
        self._rows: list[float] = []
        self._times: list[float] = []
        """When each of those rows was shown. A moment of the replay keeps its real time, however the pace changes."""

    def present(self) -> Present:
        problems = list(of_figures(self._status, time.time())) if self._status else []
        return Present(self.role, self._status, Health.of(problems))

    def show(self, replay: Replay, elapsed: float, lag: float) -> None:
        """`elapsed` is how long the replay has run, and `lag` how far it is behind its pace."""
        now = time.time()
        self._rows.append(self._warmup + replay.done)
        self._times.append(now)
        if alerts := replay.alerts[self._alerts :]:
            self.history.add_alerts([replace(alert, time=now) for _, alert in alerts])
            self._alerts = len(replay.alerts)
        if replay.status is not self._shown:
            self._shown, self.role = replay.status, "active"
            self._status = self._in_real_time(replay.status, elapsed / replay.done)
            self.history.add_point(Point.of(self._status, lag, now))
            self.history.follow(self._store)

    def _in_real_time(self, status: Status, pace: float) -> Status:
        def when(row: float) -> float:
            return float(np.interp(row, self._rows, self._times))

        labels, drift, period = status.labels, status.drift, status.rolling_period
        labels = replace(
            labels,
            median_delay=labels.median_delay and labels.median_delay * pace,
            p99_delay=labels.p99_delay and labels.p99_delay * pace,
            maturity=labels.maturity * pace,
            known_until=labels.known_until and when(labels.known_until),
        )
        drift, period = (
            drift and replace(drift, time=when(drift.time)),
            period and (when(period[0]), when(period[1])),
        )
        return replace(status, labels=labels, drift=drift, rolling_period=period)
