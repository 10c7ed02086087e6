"""What the two river estimators share: the warm-up, the adaptive loop, the clock, and saving."""

import json
import logging
import os
import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

from msgspec.structs import replace
from river.base import Estimator

from stream_cp.adapt.alert import Alert
from stream_cp.api import arguments, online_settings, records, saved
from stream_cp.api.features import named
from stream_cp.api.label_types import LabelTypes, dump_labels, load_labels
from stream_cp.api.replaying import first_model, loop_settings
from stream_cp.api.stepper import Stepper
from stream_cp.api.training import Caller
from stream_cp.api.warmup import Entry, Warmup
from stream_cp.errors import UserError
from stream_cp.model.teachers.trust import dump_estimator, load_estimator
from stream_cp.settings.commands import Replaying
from stream_cp.settings.labels import DAY, Monitoring
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import TaskName
from stream_cp.settings.repair import Repair
from stream_cp.settings.tables import Columns, Segmenting
from stream_cp.settings.tracking import Tracking
from stream_cp.simulation.loop import first_status
from stream_cp.store.files import MemoryFiles
from stream_cp.store.store import Store
from stream_cp.tables.table import Table

log = logging.getLogger(__name__)

Features = Mapping[Any, Any]
Time = float | datetime | None
P = TypeVar("P")

_KEPT_ALERTS = 1000
_LAST_SECOND = 253_402_300_800
_LONGEST_JUMP = 366 * DAY
"""The clock never goes back, so a time in milliseconds, or in a mistyped year, would make every later one too old."""
_LOST_LABELS = 100
"""It warns once this many labels have not met their events, if those are most of the labels."""
_CHANGEABLE = frozenset(name for group in (Monitoring, Tracking, Repair) for name in group.__struct_fields__)
"""The settings that can be changed in `load`. The others are part of the model."""


class OnlineEstimator(Estimator, Generic[P]):
    """`P` is the prediction message of its task."""

    _task: ClassVar[TaskName]

    def __init__(
        self, delta: float = 0.1, warmup: int = 2000, teacher: Any = "auto", **settings: Any
    ) -> None:
        pair = settings.pop("calibration", None)
        self._calibration = None if pair is None else records.labelled_records(pair)
        self._teacher = teacher
        self._configure({"delta": delta, "warmup": warmup} | settings)
        self._phase: Warmup | Stepper = Warmup(self.warmup, self._loop_settings.monitoring)
        self._types, self._events = LabelTypes(), 0
        self._clock: float | None = None
        self._warned_of_labels = False
        self.alerts: deque[dict[str, Any]] = deque(maxlen=_KEPT_ALERTS)

    def learn_one(self, x: Features, y: Any, *, time: Time = None, t: Time = None, w: float = 1.0) -> None:
        """Takes an event together with its label. `t` is river's name for `time`. Weights are not used."""
        name, moment = (
            arguments.label(y, self._task, self._loop_settings.monitoring.label_map),
            self._time(t if time is None else time, after=1),
        )
        if w != 1:
            warnings.warn(
                "w is ignored: coverage is a share of events, so each one counts once", stacklevel=2
            )
        # The ids that users give are stripped, so none of them can equal this one.
        id = f" {self._events}"
        if isinstance(phase := self._phase, Warmup):
            phase.event(id, Entry(self._events, moment, records.record(x, self._dropped), name))
        else:
            self._report(phase.event(phase.row(named(x)), id, moment))
            self._report(phase.label(id, name, moment) + phase.end_full_step())
        self._remember([y])
        self._advance(moment, events=1)

    def answer_one(self, x: Features, id: str | int | None = None, *, time: Time = None) -> P | None:
        """Answers an event, and keeps it for `learn_label`. It gives None during the warm-up.

        `id` defaults to the number of events before this one, and `time` to one second after the latest time.
        """
        id = str(self._events) if id is None else arguments.name(id, "the id")
        moment, prediction = self._time(time, after=1), None
        if isinstance(phase := self._phase, Warmup):
            phase.event(id, Entry(self._events, moment, records.record(x, self._dropped), None))
        else:
            self._report(phase.event(row := phase.row(named(x)), id, moment))
            prediction = phase.predict(row, id)
        self._advance(moment, events=1)
        return cast(P | None, prediction)

    def learn_label(self, id: str | int, y: Any, *, time: Time = None) -> None:
        """Takes the label of an event. It may come before the event does, and a later label corrects it."""
        id, name, moment = (
            arguments.name(id, "the id"),
            arguments.label(y, self._task, self._loop_settings.monitoring.label_map),
            self._time(time, after=0),
        )
        if isinstance(phase := self._phase, Warmup):
            phase.label(id, name, moment)
        else:
            self._report(phase.label(id, name, moment))
        self._remember([y])
        # Without a time of its own, a label that comes before any event must not start the clock.
        self._advance(self._clock if time is None else moment, events=0)
        self._warn_of_lost_labels()

    def status(self) -> dict[str, Any]:
        """The `status` object of `/dashboard.json`, with every event and label so far."""
        if isinstance(phase := self._phase, Stepper):
            return arguments.as_in_json(phase.status())
        status = arguments.as_in_json(first_status(self._loop_settings))
        status["counts"] |= {"warmup_labels": len(phase.rows), "warmup_unmatched": phase.unmatched}
        return status | {"delta": self.delta, "paused": phase.failure and _failure(phase.failure)}

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes all that is needed to go on, without pickle. An interrupted save leaves the one before it whole."""
        phase, calibration = self._phase, self._calibration
        state = saved.Saved(
            settings=self._given.values,
            teacher=self._dump_teacher(),
            calibration=calibration and (calibration[0], dump_labels(calibration[1])),
            labels=dump_labels(self._types.labels.values()),
            events=self._events,
            clock=self._clock,
            alerts=list(self.alerts),
            phase=phase.state() if isinstance(phase, Warmup) else phase.dump(),
        )
        saved.write(os.fspath(folder), state)

    @classmethod
    def load(cls, folder: str | os.PathLike[str], **changes: Any) -> Self:
        """An estimator that goes on exactly as the saved one would have, but for `changes` to the loop's settings."""
        if fixed := sorted(changes.keys() - _CHANGEABLE):
            raise UserError(
                f"{fixed[0]} cannot be changed; only the settings of labels, tracking and repair can"
            )
        state = saved.read(os.fspath(folder))
        settings: dict[str, Any] = (
            {"task": "classification"}
            | state.settings
            | changes
            | ({"teacher": load_estimator(state.teacher)} if state.teacher else {})
        )
        if state.calibration:
            settings["calibration"] = map(json.loads, state.calibration[0]), load_labels(state.calibration[1])
        model = cls(**settings)
        model._remember(load_labels(state.labels))
        model._events, model._clock = state.events, state.clock
        model.alerts.extend(state.alerts)
        if isinstance(state.phase, bytes):
            model._phase = Stepper.load(model._loop_settings, state.phase)
        else:
            model._phase = Warmup(model.warmup, model._loop_settings.monitoring, state.phase)
        return model

    def __setattr__(self, name: str, value: Any) -> None:
        """An attribute that only looked like a setting would have no effect."""
        if not (name.startswith("_") or name == "alerts" or name in self._mutable_attributes):
            how = f"save it, and call load(folder, {name}=...)" if name in _CHANGEABLE else "make a new one"
            raise AttributeError(f"{name} cannot be set on an estimator that exists; {how}")
        super().__setattr__(name, value)

    # To clone or print an estimator, river reads an attribute for each name in the signature of `__init__`.
    # These are read-only, because a new value would have no effect on a loop that has started.

    @property
    def delta(self) -> float:
        return self._given[Policy].delta

    @property
    def warmup(self) -> int:
        return self._given[Replaying].warmup

    @property
    def teacher(self) -> Any:
        return self._teacher

    @property
    def settings(self) -> dict[str, Any]:
        # The tuples become lists, as river's `clone` fails on an empty tuple.
        settings: dict[str, Any] = arguments.builtin(self._given.values)
        if self._calibration:
            settings["calibration"] = list(map(json.loads, self._calibration[0])), self._calibration[1]
        return {
            name: value
            for name, value in settings.items()
            if name not in ("delta", "warmup", "teacher", "task")
        }

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"warmup": 100, "teacher": "linear"}

    def _configure(self, settings: Mapping[str, Any]) -> None:
        self._given = online_settings.checked(
            settings, self._teacher, self._task, has_calibration=bool(self._calibration)
        )
        self._loop_settings = loop_settings(self._given, 0)
        self._dropped = [
            name for name in self._given[Columns].drop if name not in self._given[Segmenting].segment
        ]

    def _time(self, time: Time, *, after: float) -> float:
        """The time that was given, or else the one that is `after` seconds past the latest."""
        if time is None:
            return 0.0 if self._clock is None else self._clock + after
        moment = arguments.seconds(time)
        if moment > _LAST_SECOND:
            raise UserError(f"the time {time} is after the year 9999; give seconds, and not milliseconds")
        wait = self._loop_settings.monitoring.wait
        # An event may bring the first real time, after a warm-up in which time was only counted.
        first_real = after > 0 and (self._clock or 0) <= self._events
        if self._clock is not None and not first_real and moment - self._clock > max(_LONGEST_JUMP, wait):
            raise UserError(
                f"the time {time} is over a year after the latest one, which was {self._clock:,.0f} in seconds; "
                "give a time with every event and label, or with none"
            )
        if self._clock is not None and self._clock - moment > wait:
            raise UserError(
                f"the time {time} is {self._clock - moment:,.0f} seconds before the latest one, which is more than "
                "the horizon; give times in order, and on one clock"
            )
        return moment

    def _warn_of_lost_labels(self) -> None:
        if isinstance(phase := self._phase, Warmup):
            lost, joined = phase.unmatched, len(phase.rows)
        else:
            lost = phase.counts["labels_past_horizon"] + phase.counts["labels_unmatched"]
            joined = phase.counts["labels_joined"]
        if lost >= max(_LOST_LABELS, joined) and not self._warned_of_labels:
            self._warned_of_labels = True
            warnings.warn(
                "most labels do not meet their events; check that they have the same ids, and that `horizon` "
                "is longer than the labels' delay",
                stacklevel=3,
            )

    def _advance(self, time: float | None, *, events: int) -> None:
        self._events += events
        if time is not None and (self._clock is None or time > self._clock):
            self._clock = time
        if isinstance(self._phase, Warmup) and self._phase.due:
            # The warnings come last, so that a filter which makes them errors finds the estimator in order.
            for warning in self._end_warmup(self._phase):
                warnings.warn(arguments.without_flags(warning), stacklevel=3)

    def _end_warmup(self, warmup: Warmup) -> list[str]:
        """Trains the first model if it can, and returns the warnings."""
        files, found, earlier_failure = MemoryFiles(), list[str](), warmup.failure
        own = None if isinstance(self._teacher, str) else self._teacher

        def train(table: Table) -> None:
            found.clear()
            unseen = self._calibration and records.table("calibration", *self._calibration)
            caller = Caller(own, unseen, found.append, shows_progress=False)
            first_model(table, Store(files), self._given.but(label=records.LABEL), caller)

        if not warmup.train(train, self._task):
            return [] if warmup.failure == earlier_failure else [_failure(str(warmup.failure))]
        self._phase = stepper = Stepper.start(self._loop_settings, files, sparse=warmup.sparse)
        self._remember([*(self._calibration[1] if self._calibration else ()), *getattr(own, "classes_", ())])
        return found + self._hand_over(warmup.waiting, stepper)

    def _hand_over(self, waiting: Mapping[str, Entry], stepper: Stepper) -> list[str]:
        """Gives the loop the events whose labels are still to come. The model has not seen them, so they can count."""
        refused = []
        for id, entry in waiting.items():
            if entry.record is not None:
                try:
                    row = stepper.row(json.loads(entry.record))
                except UserError as error:
                    refused.append(f'"{id}": {error}')
                    continue
                self._report(stepper.event(row, id, entry.time))
            if entry.label is not None:
                self._report(stepper.label(id, entry.label, entry.time))
        return [
            f"{len(refused):,} unlabelled events of the warm-up were left out, such as {e}"
            for e in refused[:1]
        ]

    def _remember(self, labels: Iterable[Any]) -> None:
        for label in labels if self._task == "classification" else ():
            self._types.add(arguments.name(label, "a label"), label)

    def _report(self, alerts: list[Alert]) -> None:
        for alert in alerts:
            remedy = (
                "restarting the monitor with --confirm-labels",
                "setting confirm_labels to a list that holds",
            )
            alert = replace(alert, action=alert.action.replace(*remedy))
            self.alerts.append(arguments.as_in_json(alert))
            level = logging.WARNING if alert.severity == "warning" else logging.INFO
            log.log(level, "%s", arguments.without_flags(str(alert)))

    def _dump_teacher(self) -> bytes | None:
        if isinstance(self._teacher, str):
            return None
        try:
            return dump_estimator(self._teacher)
        except UserError as error:
            if isinstance(self._phase, Stepper):
                # The loop takes its teachers from its own store, so it goes on the same without this one.
                return None
            raise UserError(
                f'{error}; save after the warm-up, or name a factory as teacher="pkg.mod:factory"'
            ) from error


def _failure(cause: str) -> str:
    return arguments.without_flags(
        f"the warm-up cannot be trained on yet: {cause}. Its rows are kept, and training is tried again as labels come"
    )
