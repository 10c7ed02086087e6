"""The whole loop in one process: the core's parts, called in turn, with no broker and no wall clock."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from stream_cp.adapt.alert import Alert
from stream_cp.adapt.feedback import FindModel
from stream_cp.adapt.handover import Control
from stream_cp.adapt.lineup import LineupAnswers
from stream_cp.adapt.monitor import Monitor, MonitorState
from stream_cp.adapt.parameters import Parameters
from stream_cp.adapt.predictor import Answers, Predictor
from stream_cp.adapt.repair.context import Result
from stream_cp.adapt.repair.repairer import RepairerState
from stream_cp.adapt.status import Status
from stream_cp.adapt.task import ModelInfo
from stream_cp.join.join import Join, Labels
from stream_cp.maths.arrays import Floats
from stream_cp.model.columns import pack, unpack
from stream_cp.model.observations import Observations
from stream_cp.model.schema import Rows
from stream_cp.ops.repairs import Repairs
from stream_cp.settings.labels import Monitoring
from stream_cp.settings.repair import Repair
from stream_cp.settings.scoring import Output
from stream_cp.settings.tracking import Tracking
from stream_cp.store.live_model import LiveModel
from stream_cp.store.model_finder import ModelFinder
from stream_cp.store.store import Store

STEP_EVENTS = 25
"""The events between two turns of the monitor. It adds little to a label's delay, and spreads the cost of a turn."""


@dataclass(frozen=True)
class LoopSettings:
    output: Output = Output()
    monitoring: Monitoring = Monitoring()
    tracking: Tracking = Tracking()
    repair: Repair = Repair()
    train_delay: int = 0
    """How many events pass while a repair is made."""
    parameters: Parameters = Parameters()


class LoopState(msgspec.Struct):
    """With the store, this is all that a loop needs to go on exactly as it would have."""

    monitor: MonitorState = msgspec.field(default_factory=MonitorState)
    join: bytes = b""
    """The join's SQLite database."""
    repairer: RepairerState = msgspec.field(default_factory=RepairerState)
    control: Control = Control()
    observations: list[Observations] = []
    """Of the events that were answered since the last turn."""
    watched: dict[str, ModelInfo] = {}
    """The models whose labels may still come, by calibration. The store may have pruned them by now."""


class Events(NamedTuple):
    rows: Rows
    ids: Sequence[str]
    times: Floats


class Loop:
    """Call `answer` for each batch of events, and `turn` to let the loop learn from the labels that have come."""

    def __init__(
        self, store: Store, settings: LoopSettings = LoopSettings(), state: LoopState | None = None
    ) -> None:
        state, self._settings = state or LoopState(), settings
        self._sql, self._watched, self._now = _database(state.join), state.watched, 0.0
        self._calibrations = state.monitor.feedback.calibrations
        self._finder = ModelFinder(store, clock=lambda: self._now)
        self.monitor = _monitor(state.monitor, self._sql, self._watch, settings)
        self._repairs = Repairs(store, state.repairer, settings.repair, settings.parameters)
        self._live, self._control, self._observations = LiveModel(store), state.control, state.observations
        self._training: Result | None = None
        self._events_to_wait = 0

    @property
    def predictor(self) -> Predictor:
        return self._live.predictor

    def predict(self, rows: Rows, ids: Sequence[str]) -> Answers:
        """What `answer` would give for these events, without the loop hearing of them."""
        return self.predictor(rows, ids, self._control.thresholds)

    def answer(self, rows: Rows, ids: Sequence[str], times: Floats) -> Answers:
        answers = self.predict(rows, ids)
        self._observations += self._observed(answers, times)
        self._events_to_wait -= len(ids)
        return answers

    def turn(self, labels: Labels | None, now: float) -> list[Alert]:
        """Gives the monitor the events since the last turn and these labels, and then makes any repair that is due."""
        observations, self._observations, self._now = self._observations, [], now
        alerts, examples = self.monitor.step(observations, labels, now)
        self._control = self.monitor.control()
        self._sql.commit()
        self._watched = {id: model for id, model in self._watched.items() if id in self._calibrations}
        for batch in examples:
            self._repairs.repairer.window.add(batch)
        if self._training is None:
            self._training, self._events_to_wait = self._repairs.plan(now), self._settings.train_delay
        if self._training and self._events_to_wait <= 0:
            alerts += self._repairs.conclude(self._training, now)
            self._training = None
            self._live.follow()
        return alerts + self._live.alerts(now)

    def status_after(self, events: Events | None, labels: Labels | None, now: float) -> Status:
        """The status that these events and a turn would lead to. A copy of the monitor works it out."""
        observations = list(self._observations)
        if events:
            observations += self._observed(self.predict(events.rows, events.ids), events.times)
        state = unpack(pack(self.monitor.state()), MonitorState, writable=True)
        with closing(_database(self._sql.serialize())) as sql:
            monitor = _monitor(state, sql, self._find, self._settings)
            monitor.step(observations, labels, now)
            return monitor.status()

    def state(self) -> LoopState:
        """It shares its parts with the loop, so pack it before the loop goes on. No repair may be waiting."""
        assert self._training is None
        monitor, repairer = self.monitor.state(), self._repairs.repairer.state()
        return LoopState(
            monitor, self._sql.serialize(), repairer, self._control, self._observations, self._watched
        )

    def close(self) -> None:
        self._sql.close()

    def _observed(self, answers: Answers, times: Floats) -> list[Observations]:
        answered = LineupAnswers(self.predictor, answers, None)
        observations = answered.observations(times, self._control.share, self._settings.output.audit_share)
        return [observations] if observations else []

    def _find(self, calibration: str, versions: Sequence[str]) -> ModelInfo | None:
        return self._watched.get(calibration) or self._finder(calibration, versions)

    def _watch(self, calibration: str, versions: Sequence[str]) -> ModelInfo | None:
        if model := self._find(calibration, versions):
            self._watched[calibration] = model
        return model


def first_status(settings: LoopSettings) -> Status:
    """That of a loop that has had no events."""
    with closing(_database(b"")) as sql:
        return _monitor(MonitorState(), sql, lambda calibration, versions: None, settings).status()


def _database(contents: bytes) -> sqlite3.Connection:
    # An estimator may be made in one thread and used in another.
    sql = sqlite3.connect(":memory:", check_same_thread=False)
    if contents:
        sql.deserialize(contents)
    return sql


def _monitor(
    state: MonitorState, sql: sqlite3.Connection, find_model: FindModel, settings: LoopSettings
) -> Monitor:
    join = Join(sql, state.join, state.counts, settings.monitoring)
    return Monitor(state, join, find_model, settings.tracking, settings.parameters)
