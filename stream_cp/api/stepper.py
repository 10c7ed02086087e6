"""Takes events and labels one at a time, and gives them to the loop in steps, as a replay does.

An event is answered at once, but the loop hears of it only at the end of its step, together with the others. The
model and its thresholds do not change within a step, so the loop records the answers that were given, up to float
rounding. It costs less than observing each event alone, and the loop goes through exactly the states of a replay.
"""

import weakref
from collections import Counter
from typing import Any, Self

import msgspec
import numpy as np

from stream_cp.adapt.alert import Alert
from stream_cp.adapt.status import Status
from stream_cp.api import arguments
from stream_cp.api.features import RowReader
from stream_cp.join.join import Labels
from stream_cp.messages.predictions import AnyPrediction, PredictionWriter
from stream_cp.model.columns import pack, unpack
from stream_cp.model.model import Model
from stream_cp.model.schema import Rows
from stream_cp.simulation.loop import STEP_EVENTS, Events, Loop, LoopSettings, LoopState
from stream_cp.store.files import MemoryFiles
from stream_cp.store.store import Store

_STEP_LABELS = 4 * STEP_EVENTS
"""This many labels end a step too, so that a burst of them is learnt even if no event follows it."""


class _Step(msgspec.Struct):
    """What has come since the loop's last turn."""

    events: list[tuple[Rows, str, float]] = []
    labels: list[tuple[str, str, float]] = []

    def columns(self) -> tuple[Events | None, Labels | None]:
        events = labels = None
        if self.events:
            rows, ids, times = zip(*self.events, strict=True)
            events = Events(Rows.concatenate(rows), ids, np.array(times))
        if self.labels:
            ids, names, times = zip(*self.labels, strict=True)
            labels = Labels(list(ids), np.array(names, dtype=object), np.array(times))
        return events, labels


class _State(msgspec.Struct):
    files: dict[str, bytes]
    sparse: bool
    loop: LoopState | None = None
    step: _Step = msgspec.field(default_factory=_Step)
    now: float = float("-inf")


class Stepper:
    """The methods that may give the loop a turn return the alerts of that turn."""

    def __init__(self, settings: LoopSettings, state: _State) -> None:
        self._settings, self._files, self._sparse = settings, MemoryFiles(state.files), state.sparse
        self._loop = Loop(Store(self._files), settings, state.loop)
        weakref.finalize(self, self._loop.close)
        self._step, self._now = state.step, state.now
        self._read = RowReader(self.model.schema)
        self._write = PredictionWriter(self._loop.predictor, settings.output)

    @classmethod
    def start(cls, settings: LoopSettings, files: MemoryFiles, *, sparse: bool) -> Self:
        """`files` hold a live model. If the stream is `sparse`, an event may well have none of its features."""
        return cls(settings, _State(files.contents, sparse))

    @classmethod
    def load(cls, settings: LoopSettings, data: bytes) -> Self:
        return cls(settings, unpack(data, _State, writable=True))

    def dump(self) -> bytes:
        return pack(_State(self._files.contents, self._sparse, self._loop.state(), self._step, self._now))

    def __reduce__(self) -> tuple[Any, ...]:
        # The loop holds a database connection, which `pickle` and `copy` cannot take.
        return self.load, (self._settings, self.dump())

    @property
    def model(self) -> Model:
        return self._loop.predictor.model

    @property
    def counts(self) -> Counter[str]:
        """The monitor's, as of its last turn."""
        return self._loop.monitor.counts

    def row(self, features: dict[str, Any]) -> Rows:
        if not features or (self._sparse and not self._read.knows_any(features)):
            return self._read.missing()
        row = self._read(features)
        for category in filter(None, row.categories[0].tolist()):
            arguments.unicode(category, "a category")
        return row

    def event(self, row: Rows, id: str, time: float) -> list[Alert]:
        # A full step ends only now, so that it includes the labels that came after its last event.
        alerts = self.end_full_step()
        self._step.events.append((row, id, time))
        self._now = max(self._now, time)
        return alerts

    def label(self, id: str, name: str, time: float) -> list[Alert]:
        self._step.labels.append((id, name, time))
        self._now = max(self._now, time)
        return self._turn() if len(self._step.labels) >= _STEP_LABELS else []

    def end_full_step(self) -> list[Alert]:
        return self._turn() if len(self._step.events) >= STEP_EVENTS else []

    def predict(self, row: Rows, id: str) -> AnyPrediction:
        return self._write(self._loop.predict(row, [id]))[0]

    def status(self) -> Status:
        if self._step.events or self._step.labels:
            return self._loop.status_after(*self._step.columns(), self._now)
        return self._loop.monitor.status()

    def _turn(self) -> list[Alert]:
        (events, labels), self._step, serving = self._step.columns(), _Step(), self._loop.predictor
        if events:
            self._loop.answer(*events)
        alerts = self._loop.turn(labels, self._now)
        if self._loop.predictor is not serving:
            self._write = PredictionWriter(self._loop.predictor, self._settings.output)
        return alerts
