"""Keeps the pipeline's health up to date, and raises an alert when a problem begins or ends.

It runs in threads of its own, so that it goes on when the monitor itself cannot.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import msgspec

from stream_cp.adapt.alert import Alert
from stream_cp.errors import UserError
from stream_cp.messages.alerts import alert_record
from stream_cp.ops.lifecycle import log_alerts
from stream_cp.services.monitor.health import Facts, HealthCheck, HealthState
from stream_cp.services.monitor.problems import Health, Problem
from stream_cp.services.monitor.runner import MonitorRunner
from stream_cp.services.monitor.store_watch import StoreWatch
from stream_cp.services.monitor.traffic import Traffic, TrafficMeter
from stream_cp.settings.pipeline import Topics
from stream_cp.store.store import Store
from stream_cp.transports.background import Background
from stream_cp.transports.base import Interrupted, Record

log = logging.getLogger(__name__)

_LOOK_SECONDS, _SAVE_SECONDS = 1.0, 10.0
_GRACE_SECONDS = 10.0
"""How long the broker or the store may be away before it is a problem, unless --stale-after is less."""
_STOPPED_SECONDS = 30.0
"""The monitor reports about once a second. It may take this long to open a large state, or to ride out a fault."""
_ANSWER_MARGIN = 2.0
"""A look takes a moment, and so does the observation of an answered event on its way to the monitor."""
_KEPT_ALERTS = 100
"""The alerts that wait while they cannot be sent."""


class Watchdog:
    """`inputs` names where events and labels come from, for the remedies, if that is not the pipeline's topics."""

    def __init__(
        self,
        runner: MonitorRunner,
        store: Store | None,
        stale_after: float | None,
        inputs: Topics | None = None,
    ) -> None:
        self._runner, self._topics = runner, runner.pipeline.topics
        self._grace = min(stale_after or _GRACE_SECONDS, _GRACE_SECONDS)
        self._path = runner.path.with_suffix(".health")
        self._check = HealthCheck(
            self._load() or HealthState.start(time.time()),
            inputs or self._topics,
            runner.settings,
            stale_after,
        )
        self._unsent: list[Record] = []
        self._health = Health.of(self._check.state.problems)
        self._broker_seen = self._monitor_seen = time.monotonic()
        self.store = StoreWatch(store, runner) if store else None
        self._vanished: tuple[str, ...] = ()

    @contextmanager
    def running(self) -> Iterator[None]:
        threads = [
            Background("watchdog", self._run),
            *([Background("store-watch", self.store.run)] if self.store else []),
        ]
        self._runner.lifecycle.depends_on(*threads)
        try:
            yield
        finally:
            for thread in threads:
                thread.stop()

    def health(self) -> Health:
        return self._health

    def _run(self, stopping: threading.Event) -> None:
        runner, save_due, responsible = self._runner, 0.0, False
        with closing(TrafficMeter(runner.transport, runner.pipeline, own_scorer=runner.own_scorer)) as meter:
            while not stopping.wait(_LOOK_SECONDS):
                was, responsible = responsible, self._is_responsible()
                if not responsible:
                    self._health, self._monitor_seen = Health(), time.monotonic()
                    continue
                if not was:
                    # The leader before may have shared this folder, and knows more than this process did at its start.
                    self._check.state = self._load() or self._check.state
                before, traffic = self._check.state.problems, self._measure(meter)
                if traffic is None and time.monotonic() < self._broker_seen + self._grace:
                    continue
                problems = self._check.look(self._facts(traffic, meter), time.time())
                self._health = Health.of(problems)
                alerts = [*self._notices(), *_changes(before, problems)]
                if alerts or time.monotonic() >= save_due:
                    self._save()
                    save_due = time.monotonic() + _SAVE_SECONDS
                self._send(alerts, reachable=traffic is not None)
        if responsible:
            self._save()
        self._send(list(self._notices()), reachable=runner.lifecycle.role != "disconnected")

    def _is_responsible(self) -> bool:
        """A standby leaves the judging to the leader, unless it cannot reach the broker to see that there is one."""
        lifecycle = self._runner.lifecycle
        cut_off = lifecycle.role == "disconnected" or lifecycle.obstacle is not None
        return lifecycle.leads or (cut_off and not lifecycle.missing_topics)

    def _measure(self, meter: TrafficMeter) -> Traffic | None:
        # The monitor's own requests meet a refused login too, and stop it with the cause.
        with suppress(UserError):
            if traffic := meter.measure():
                self._broker_seen = time.monotonic()
                self._runner.answered_until = meter.answered_until - _ANSWER_MARGIN
                return traffic
        return None

    def _facts(self, traffic: Traffic | None, meter: TrafficMeter) -> Facts:
        runner, now = self._runner, time.monotonic()
        # As in the monitor's own watch, a topic is missing only when two looks agree.
        vanished, self._vanished = (
            [topic for topic in meter.vanished if topic in self._vanished],
            meter.vanished,
        )
        missing = tuple(dict.fromkeys((*runner.lifecycle.missing_topics, *vanished)))
        if (snapshot := runner.snapshot) and time.time() > snapshot.time + _STOPPED_SECONDS:
            snapshot = None
        if missing or traffic is None:
            self._monitor_seen = now
        elif snapshot:
            self._monitor_seen = now - (time.time() - snapshot.time)
        stopped = runner.disk_fault
        if not stopped and now > self._monitor_seen + _STOPPED_SECONDS:
            stopped = (
                f"the monitor is not at work: {runner.lifecycle.obstacle or 'it is stuck, or slow to start'}"
            )
        # A monitor that rebuilds goes through the past, whose problems are over.
        snapshot = None if runner.lifecycle.role == "rebuilding" else snapshot
        if (store := self.store) is None:
            return Facts(traffic, snapshot, missing, stopped)
        return Facts(traffic, snapshot, missing, stopped, store.fault(self._grace), store.live, store.scorers)

    def _notices(self) -> Iterator[Alert]:
        while not self._runner.notices.empty():
            yield self._runner.notices.get()

    def _send(self, alerts: list[Alert], *, reachable: bool) -> None:
        """The log, and so the webhook, get each alert at once. The topic gets it when it can."""
        records = [alert_record(alert, self._topics.alerts) for alert in alerts]
        log_alerts(records, self._topics.alerts)
        self._unsent = [*self._unsent, *records][-_KEPT_ALERTS:]
        if self._unsent and reachable and self._topics.alerts not in self._runner.lifecycle.missing_topics:
            batch_bytes = self._runner.lifecycle.topics.batch_bytes(self._topics.alerts)
            with (
                suppress(Interrupted, UserError),
                closing(self._runner.transport.writer(None, batch_bytes)) as writer,
            ):
                writer.send(self._unsent)
                writer.commit()
                self._unsent = []

    def _load(self) -> HealthState | None:
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=HealthState)
        except (OSError, msgspec.DecodeError, UnicodeDecodeError):
            return None

    def _save(self) -> None:
        # On a full disk the checks go on from memory.
        with suppress(OSError):
            draft = self._path.with_suffix(".health-draft")
            draft.write_bytes(msgspec.json.encode(self._check.state))
            draft.replace(self._path)


def _changes(before: list[Problem], problems: list[Problem]) -> Iterator[Alert]:
    now, (old, new) = time.time(), ({problem.kind for problem in each} for each in (before, problems))
    yield from filter(None, (problem.alert(now) for problem in problems if problem.kind not in old))
    yield from filter(None, (problem.alert(now, ended=True) for problem in before if problem.kind not in new))
