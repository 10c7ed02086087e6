"""Carries out the repair policy's commands on the recent examples."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from msgspec import Struct, field

from stream_cp.adapt.gate import Bar
from stream_cp.adapt.handover import Alarm
from stream_cp.adapt.parameters import Parameters
from stream_cp.adapt.repair import policy
from stream_cp.adapt.repair.context import Context, Result, StoredModels
from stream_cp.adapt.repair.policy import Command, PolicyState, RepairPolicy
from stream_cp.adapt.repair.recalibration import ServedScores, recalibrate, tighten
from stream_cp.adapt.repair.refresh import RefreshTrial
from stream_cp.adapt.repair.retraining import Retraining, TimeSplit, UnreadableTeacher
from stream_cp.adapt.repair.window import SavedWindow, Window
from stream_cp.model.bundle import Bundle, Step
from stream_cp.model.network import Network
from stream_cp.settings.repair import Repair

_REMEMBERED_TEACHERS = 20


class Progress(Struct):
    """Work in hand. A service that restarts does without it, and loses only some training."""

    trial: RefreshTrial | None = None
    trial_onset: int | None = None
    """The onset that the trial was last told of."""
    looked: tuple[int, float] = (0, float("-inf"))
    """The position and the time of the last look for work."""
    tighten_at: int = 0
    refreshed: float = float("-inf")
    """The time of the last round."""
    announced: dict[str, float] = {}
    """For each kind of alert about a refresh, when the last one was raised."""


class RepairerState(Struct):
    policy: PolicyState = field(default_factory=PolicyState)
    window: SavedWindow | None = None
    progress: Progress = field(default_factory=Progress)


class Repairer:
    def __init__(
        self, state: RepairerState, models: StoredModels, settings: Repair, parameters: Parameters
    ) -> None:
        self._models, self._settings, self._parameters = models, settings, parameters
        self.window = Window(settings.repair_window, state.window)
        self.policy = RepairPolicy(state.policy, settings, parameters.repair)
        self.progress, self._retraining = state.progress, Retraining(models)

    def state(self) -> RepairerState:
        return RepairerState(self.policy.saved, self.window.saved(), self.progress)

    def look(self, now: float) -> bool:
        """Whether it is time to look for work. Each look reads the store, so they are spaced out."""
        (position, time), parameters, window = self.progress.looked, self._parameters.repair, self.window
        waited = window.end >= position + parameters.look_labels or now >= time + parameters.look_seconds
        if not waited or window.end == window.start or window.notes.paused:
            return False
        self.progress.looked = window.end, now
        return True

    def due(self, live: Bundle, now: float) -> Iterator[tuple[Command, Context]]:
        """The policy's commands, each with what to `run` it on."""
        saved = self.policy.saved
        if saved.learnt_until is None:
            saved.learnt_until = self.window.notes.first_served.get(live.version)
        if saved.learnt_until is not None and self.window.fits(live.model.schema):
            context = Context(live, saved.learnt_until, self.window, self._parameters)
            for command in self.policy.due(_Facts(context, self.progress), now):
                yield command, context

    def run(self, command: Command, context: Context, now: float) -> Result | None:
        """None if nothing came of it. Data that cannot be learnt raises `UserError`."""
        result = self._run(command, context, now)
        return (
            replace(result, model=result.model.after(context.data())) if result and result.model else result
        )

    def _run(self, command: Command, context: Context, now: float) -> Result | None:
        match command:
            case policy.CheckRollback(previous, rows):
                return self._check_rollback(context, previous, rows)
            case policy.Recalibrate(onset, reason):
                return recalibrate(context, onset, reason)
            case policy.Tighten():
                return self._tighten(context)
            case policy.Refresh(onset):
                return self._refresh(context, onset, now)
            case policy.Retrain(onset, set_size, may_refit):
                return self._retraining.run(TimeSplit(context, onset), set_size, may_refit=may_refit)

    def promoted(self, bundle: Bundle, result: Result) -> None:
        self.policy.promoted(bundle.version, result.step, result.learnt_until)
        if result.step == "refresh" and self.progress.trial:
            self.progress.trial.promoted()
        elif result.step != "seal":
            self._end_trial()

    def rolled_back(self, version: str) -> None:
        self.policy.rolled_back(version, self.window.end)
        self._end_trial()

    def replaced(self, live: Bundle, fallback: str | None) -> None:
        """Somebody else has made this model live."""
        made_here: tuple[Step, ...] = ("distil", "refresh", "refit")
        approved = live.manifest.step in made_here and live.manifest.parent == fallback
        self.policy.replaced(live.version, fallback if approved else None, self.window.end)
        self._retraining = Retraining(self._models)
        self._end_trial()

    def announces(self, kind: str, now: float) -> bool:
        """Whether to raise an alert of this kind about a routine refresh. They can come every few seconds."""
        if (
            now
            < self.progress.announced.get(kind, float("-inf")) + self._parameters.repair.refresh_alert_seconds
        ):
            return False
        self.progress.announced[kind] = now
        return True

    @property
    def unreported_teacher(self) -> UnreadableTeacher | None:
        """A stored teacher that a retraining could not open, and that no alert has named yet."""
        found = self._retraining.unreadable
        return found if found and found.version not in self.policy.saved.unreadable_teachers else None

    def reported(self, teacher: UnreadableTeacher) -> None:
        saved = self.policy.saved
        saved.unreadable_teachers = [*saved.unreadable_teachers, teacher.version][-_REMEMBERED_TEACHERS:]

    def _end_trial(self) -> None:
        """The live model is no longer the network that the trial began from."""
        self.progress.trial = None

    def _check_rollback(self, context: Context, previous: str, rows: int) -> Result | None:
        data, earlier = context.data(context.window.end - rows), self._models.load(previous).model
        live, before = context.scores(context.model, data), context.scores(earlier, data)
        if (verdict := context.gate.judge(live, before, Bar.NOT_CLEARLY_WORSE)).passed:
            return None
        reason = f"on its own {len(data):,} outcomes it gave {verdict}"
        return Result(kind="rollback", step=context.bundle.manifest.step, reason=reason, previous=previous)

    def _tighten(self, context: Context) -> Result | None:
        # The calibration of a trained or refitted model was not made in the worst of a drift.
        if context.window.end < self.progress.tighten_at or context.bundle.manifest.step not in (
            "seal",
            "refresh",
        ):
            return None
        self.progress.tighten_at = context.window.end + 2 * self._parameters.repair.round_labels
        return tighten(context)

    def _refresh(self, context: Context, onset: int | None, now: float) -> Result | None:
        progress = self.progress
        trial = progress.trial = progress.trial or RefreshTrial.start(context.model, context.learnt_until)
        if onset is not None and onset != progress.trial_onset:
            progress.trial_onset = trial.onset = onset
        if now < progress.refreshed + self._settings.refresh_interval or not trial.due(context):
            return None
        progress.refreshed = now
        return trial.round(context)


@dataclass(frozen=True)
class _Facts:
    context: Context
    progress: Progress

    @property
    def position(self) -> int:
        return self.context.window.end

    @property
    def round_labels(self) -> int:
        return self.context.round_labels

    @property
    def capacity(self) -> int:
        return self.context.window.capacity

    @property
    def calibration(self) -> str:
        return self.context.model.calibration.id

    @property
    def can_learn(self) -> bool:
        return not self.context.bundle.manifest.frozen_teacher

    @property
    def can_refresh(self) -> bool:
        """A refreshed network keeps its parent's calibration, so only tracking holds its coverage."""
        return self.context.window.notes.tracked and isinstance(self.context.model.student, Network)

    @property
    def refresh_busy(self) -> bool:
        return bool(self.progress.trial and self.progress.trial.busy)

    def alarms(self) -> list[tuple[Alarm, int]]:
        return self.context.window.alarms(self.calibration)

    def usual_size(self, onset: int) -> float:
        """The mean size of the sets before the onset. If too few are known, the size that the model was made with."""
        parameters = self.context.parameters.repair
        sizes = self.context.window.span(
            onset - parameters.usual_rounds * parameters.round_labels, onset
        ).size
        if len(sizes) >= parameters.calibration_rows:
            return float(sizes.mean())
        least = 0.0 if self.context.model.schema.regression else 1.0
        return max(float(self.context.bundle.manifest.quality.get("set_size") or least), least)

    def can_recalibrate(self, onset: int) -> bool:
        return ServedScores(self.context, onset).enough

    def can_retrain(self, onset: int) -> bool:
        return TimeSplit(self.context, onset).fair

    def restored(self, onset: int, set_size: float) -> bool:
        return TimeSplit(self.context, onset).within(set_size)
