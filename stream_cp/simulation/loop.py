"""The whole loop in one process: the core's parts, called in turn, with no broker and no wall clock."""

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from stream_cp.adapt.alert import Alert
from stream_cp.adapt.handover import Control
from stream_cp.adapt.monitor import Monitor, MonitorState
from stream_cp.adapt.parameters import Parameters
from stream_cp.adapt.predictor import Answers, Predictor
from stream_cp.adapt.repair.context import Result
from stream_cp.adapt.repair.repairer import RepairerState
from stream_cp.join.join import Join, Labels
from stream_cp.maths.arrays import Floats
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


class Loop:
    """Call `answer` for each batch of events, and `turn` to let the loop learn from the labels that have come."""

    def __init__(
        self, store: Store, settings: LoopSettings = LoopSettings(), state: LoopState | None = None
    ) -> None:
        state, self._settings = state or LoopState(), settings
        # An estimator may be made in one thread and used in another.
        self._sql = sqlite3.connect(":memory:", check_same_thread=False)
        if state.join:
            self._sql.deserialize(state.join)
        join = Join(self._sql, state.monitor.join, state.monitor.counts, settings.monitoring)
        self.monitor = Monitor(
            state.monitor, join, ModelFinder(store), settings.tracking, settings.parameters
        )
        self._repairs = Repairs(store, state.repairer, settings.repair, settings.parameters)
        self._live, self._control, self._observations = LiveModel(store), state.control, state.observations
        self._training: Result | None = None
        self._events_to_wait = 0

    @property
    def predictor(self) -> Predictor:
        return self._live.predictor

    def answer(self, rows: Rows, ids: Sequence[str], times: Floats) -> Answers:
        answers = self.predictor(rows, ids, self._control.thresholds)
        source = self.predictor.source(answers.revision, self._settings.output.audit_share)
        if observations := answers.observations(source, times, self._control.share):
            self._observations.append(observations)
        self._events_to_wait -= len(ids)
        return answers

    def turn(self, labels: Labels | None, now: float) -> list[Alert]:
        """Gives the monitor the events since the last turn and these labels, and then makes any repair that is due."""
        observations, self._observations = self._observations, []
        alerts, examples = self.monitor.step(observations, labels, now)
        self._control = self.monitor.control()
        self._sql.commit()
        for batch in examples:
            self._repairs.repairer.window.add(batch)
        if self._training is None:
            self._training, self._events_to_wait = self._repairs.plan(now), self._settings.train_delay
        if self._training and self._events_to_wait <= 0:
            alerts += self._repairs.conclude(self._training, now)
            self._training = None
            self._live.follow()
        return alerts + self._live.alerts(now)

    def state(self) -> LoopState:
        """It shares its parts with the loop, so pack it before the loop goes on. No repair may be waiting."""
        assert self._training is None
        monitor, repairer = self.monitor.state(), self._repairs.repairer.state()
        return LoopState(monitor, self._sql.serialize(), repairer, self._control, self._observations)

    def close(self) -> None:
        self._sql.close()
