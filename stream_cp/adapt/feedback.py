"""What outcomes feed back into serving: the tracker's thresholds and the detectors' alarms, for each model in use."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import NamedTuple

import msgspec

from stream_cp.adapt.alarms import CalibrationMonitor
from stream_cp.adapt.detectors import Baseline
from stream_cp.adapt.handover import Alarm
from stream_cp.adapt.parameters import Parameters
from stream_cp.adapt.predictor import Thresholds
from stream_cp.adapt.shift import ShiftDetector
from stream_cp.adapt.task import ModelInfo, Task
from stream_cp.adapt.tracker import Tracker, TrackerState
from stream_cp.model.observations import Observations, Outcomes, Source
from stream_cp.settings.policy import Policy
from stream_cp.settings.tracking import Tracking

FindModel = Callable[[str, Sequence[str]], ModelInfo | None]
"""Takes the id of a calibration, and versions that use it. Gives None if none of them can be read just now."""

_KEPT_CALIBRATIONS = 4
"""Those of the live model, of the one before it, and of earlier ones whose labels are still coming."""


class FeedbackState(msgspec.Struct):
    tracker: TrackerState = msgspec.field(default_factory=TrackerState)
    calibrations: dict[str, CalibrationMonitor] = {}
    """The one that was used last comes last."""
    serving: str = ""
    """The calibration of the latest observations."""
    shift: ShiftDetector | None = None


class _Known(NamedTuple):
    model: ModelInfo
    policy: Policy
    baseline: Baseline


class Feedback:
    """A model that cannot be found is asked for again with each batch, and what was learnt of it is kept."""

    def __init__(
        self, state: FeedbackState, find_model: FindModel, settings: Tracking, parameters: Parameters
    ) -> None:
        self._state, self._find_model, self._settings = state, find_model, settings
        self._parameters = parameters.detectors
        self.tracker = Tracker(state.tracker, parameters.tracker, parameters.segments)
        self._known: dict[str, _Known] = {}
        self.watching = True
        """Whether the model of the latest observations was found."""
        self._in_use: set[str] = set()
        """The calibrations that have had events or outcomes since their thresholds were last made."""

    @property
    def shifted_features(self) -> tuple[dict[str, float], tuple[str, ...]]:
        """Those of the latest shift alarm: the share of events that moved in each, and which of them went missing."""
        return (shift.moved, shift.missing) if (shift := self._state.shift) else ({}, ())

    def model(self, source: Source) -> ModelInfo | None:
        return known.model if (known := self._known.get(source.calibration)) else None

    def alarms(self, source: Source) -> tuple[Alarm, ...]:
        """Those that stand against the source's calibration."""
        return monitor.alarms if (monitor := self._state.calibrations.get(source.calibration)) else ()

    def observe(self, observations: Observations) -> list[Alarm]:
        """Takes in events as they are scored, and returns a shift alarm if they complete one."""
        state, source = self._state, observations.source
        state.serving = source.calibration
        known = self._open(source)
        self.watching = known is not None
        if known is None:
            return []
        state.calibrations[source.calibration].model = source.model
        if self._settings.track:
            self.tracker.observe(observations, known.model)
        if state.shift is None or not state.shift.watches(known.model.schema):
            state.shift = ShiftDetector.start(known.model.schema)
        finding = state.shift.update(observations, known.baseline)
        return [Alarm(state.shift.kind, source.calibration, *finding)] if finding else []

    def inherit(self, trial: TrackerState) -> None:
        """A candidate has gone live, and keeps what was learnt of its scores and segments on trial."""
        self._state.tracker.recent |= deepcopy(trial.recent)
        self._state.tracker.segments |= deepcopy(trial.segments)

    def find_again(self, source: Source) -> None:
        """Looks for the model that serves, if it was not found. On a quiet stream no batch would ask for it."""
        self.watching = self.watching or self._open(source) is not None

    def learn(self, outcomes: Outcomes, task: Task) -> list[Alarm]:
        """Takes in outcomes, and returns the alarms that they newly raise."""
        if (known := self._open(outcomes.source)) is None:
            return []
        if self._settings.track:
            self.tracker.learn(outcomes, task.tracked_groups(outcomes, known.model), known.model)
        monitor = self._state.calibrations[outcomes.source.calibration]
        return monitor.learn(task.with_calibrated(outcomes, known.model), known.baseline)

    def thresholds(self) -> tuple[Thresholds, ...]:
        """The thresholds that predictors should use now."""
        if not self._settings.track:
            return ()
        for calibration in sorted(self._in_use & self._known.keys()):
            self.tracker.update(self._known[calibration].model)
        self._in_use.clear()
        return tuple(self.tracker.state.published.values())

    def _open(self, source: Source) -> _Known | None:
        """Makes sure that the source's calibration has a monitor and a baseline, if its model can be found."""
        id, calibrations = source.calibration, self._state.calibrations
        if (known := self._known.get(id)) is None or known.policy != source.policy:
            # The version that scored old events may have been pruned, while a later one shares its calibration.
            versions = [source.model, *([calibrations[id].model] if id in calibrations else [])]
            if (model := known.model if known else self._find_model(id, versions)) is None:
                return None
            known = self._known[id] = _Known(model, source.policy, self._baseline(model, source.policy))
        monitor = calibrations.pop(id, None)
        calibrations[id] = monitor or CalibrationMonitor.start(
            source.model, len(known.model.classes), self._parameters
        )
        self._in_use.add(id)
        if len(calibrations) > _KEPT_CALIBRATIONS:
            oldest = next(other for other in calibrations if other != self._state.serving)
            del calibrations[oldest]
            self._known.pop(oldest, None)
            self.tracker.keep_only(calibrations)
        return known

    def _baseline(self, model: ModelInfo, policy: Policy) -> Baseline:
        budget = self._settings.labels_per_false_alarm
        return Baseline(
            model.classes,
            policy.deltas(model.classes),
            model.calibration.rows,
            budget,
            self._parameters,
            model.offsets,
            model.schema.segment_names,
        )
