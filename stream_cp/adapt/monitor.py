"""The monitor: observations and labels go in, and thresholds, alerts and examples to learn from come out."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from stream_cp.adapt import wording
from stream_cp.adapt.alert import Alert
from stream_cp.adapt.before_labels import BeforeLabels
from stream_cp.adapt.feedback import Feedback, FeedbackState, FindModel
from stream_cp.adapt.handover import Alarm, Control, Examples
from stream_cp.adapt.parameters import Parameters
from stream_cp.adapt.regression import task_of
from stream_cp.adapt.review_budget import ReviewBudget
from stream_cp.adapt.segment_statistics import SegmentStatistics
from stream_cp.adapt.selective_labels import SelectiveLabels
from stream_cp.adapt.statistics import SavedStatistics, Statistics
from stream_cp.adapt.status import Drift, LabelStatus, Status
from stream_cp.adapt.stuck_labels import StuckLabels
from stream_cp.adapt.task import Task
from stream_cp.adapt.trial_monitor import TrialMonitor, TrialState
from stream_cp.adapt.weak_segments import WeakSegmentSearch
from stream_cp.join.join import Join, JoinState, Labels, Matured
from stream_cp.maths.arrays import Bools
from stream_cp.maths.conformal import Share
from stream_cp.model.observations import Observations, Outcomes, Source
from stream_cp.model.schema import Schema
from stream_cp.model.trial import Trial
from stream_cp.settings.recipe import TaskName
from stream_cp.settings.tracking import Tracking

_UNKNOWN_CLASSES_CHECKED = 20
"""Only so many unknown labels are checked for a misspelling, as labels that are ids by mistake are all unknown."""
_KEPT_MODELS = 20


class MonitorState(Struct):
    """All that the monitor keeps outside the join's tables, as plain data."""

    counts: dict[str, int] = {}
    join: JoinState = field(default_factory=JoinState)
    feedback: FeedbackState = field(default_factory=FeedbackState)
    selective_labels: SelectiveLabels = field(default_factory=SelectiveLabels)
    stuck_labels: StuckLabels = field(default_factory=StuckLabels)
    review_budget: ReviewBudget = field(default_factory=ReviewBudget)
    statistics: SavedStatistics = field(default_factory=SavedStatistics)
    latest: Source | None = None
    known_until: float | None = None
    unknown_classes: list[str] = []
    drift: Drift | None = None
    trial: TrialState = field(default_factory=TrialState)
    events_by_model: dict[str, int] = {}
    segments: SegmentStatistics = field(default_factory=SegmentStatistics)
    weak_segments: WeakSegmentSearch = field(default_factory=WeakSegmentSearch)
    before_labels: BeforeLabels = field(default_factory=BeforeLabels)


class Output(NamedTuple):
    alerts: list[Alert]
    examples: list[Examples]


class Monitor:
    """`join` must have been made with the state's own `join` part. With `own_scorer`, nothing is repaired."""

    def __init__(
        self,
        state: MonitorState,
        join: Join,
        find_model: FindModel,
        tracking: Tracking = Tracking(),
        parameters: Parameters = Parameters(),
        *,
        task_of: Callable[[Source], Task] = task_of,
        own_scorer: bool = False,
    ) -> None:
        self._state, self._join, self._settings, self._tracking = state, join, join.settings, tracking
        self._task_of, self._own_scorer = task_of, own_scorer
        self.counts: Counter[str] = join.counts
        self._statistics = Statistics(join.settings.window, state.statistics)
        self._feedback = Feedback(state.feedback, find_model, tracking, parameters)
        self._trial = TrialMonitor(state.trial, find_model, parameters, track=tracking.track)
        self._tasks: dict[str, tuple[Source, Task]] = {}
        self._output, self._now = Output([], []), 0.0

    def step(
        self,
        observations: Iterable[Observations],
        labels: Labels | None,
        now: float,
        complete_until: float = np.inf,
    ) -> Output:
        """`now` is the time up to which both observations and labels have been given.

        No observation is still to come of an event from before `complete_until`.
        """
        self._output, self._now = Output([], []), now
        for stored in self._join.observe(observations):
            self._observe(stored)
        if self._state.latest:
            self._feedback.find_again(self._state.latest)
        if labels is not None:
            self._join.label(labels, now)
        self._join.match_held_labels(complete_until, now)
        for matured in self._join.release(now):
            self._count(matured)
        return self._output

    def control(self) -> Control:
        """What predictors should use from now on."""
        status = self._trial.state.status
        return Control(
            self._state.join.sampling.share,
            self._feedback.thresholds(),
            trial_thresholds=self._trial.thresholds(),
            withdrawn=Trial(status.version, status.mode, status.share, status.since)
            if status and status.withdrawn
            else None,
        )

    def state(self) -> MonitorState:
        self._state.counts, self._state.statistics = dict(self.counts), self._statistics.saved()
        self._state.trial = self._trial.state
        return self._state

    def status(self) -> Status:
        state, statistics, latest = self._state, self._statistics, self._state.latest
        return Status(
            model=latest.model if latest else None,
            task=latest.task if latest else None,
            threshold=latest.policy.threshold if latest else None,
            delta=latest.policy.delta if latest else None,
            class_delta=latest.policy.class_delta if latest else {},
            rolling=statistics.rolling(),
            rolling_period=statistics.rolling_period(),
            rolling_by_class=statistics.rolling_by_class(),
            total=statistics.total.figures(),
            by_class=statistics.by_class(),
            by_level=statistics.by_level(),
            by_model=statistics.by_model(),
            labels=LabelStatus(
                labelled_share=state.selective_labels.share,
                median_delay=state.join.delays.quantile(0.5),
                p99_delay=state.join.delays.quantile(0.99),
                maturity=self._join.maturity,
                known_until=state.known_until,
                sampled_share=state.join.sampling.share,
                disk_bytes=self._join.used_bytes,
            ),
            paused=self._selective or state.stuck_labels.evidence,
            paused_by="selective-labels"
            if self._selective
            else "stuck-labels"
            if state.stuck_labels.evidence
            else None,
            watched=self._feedback.watching,
            alarms=[alarm.kind for alarm in self._feedback.alarms(latest)] if latest else [],
            drift=state.drift,
            counts=dict(sorted(({"dead_letters": 0} | self.counts).items())),
            trial=self._trial.state.status,
            events_by_model=dict(state.events_by_model),
            segments=state.segments.rows(),
            weak_segments=state.weak_segments.found,
            before_labels=state.before_labels.figures(),
        )

    @property
    def task(self) -> TaskName | None:
        """That of the model which scored the latest events."""
        return latest.task if (latest := self._state.latest) else None

    def take_dip(self) -> Share | None:
        """The lowest rolling coverage since the last call, if it was clearly lower than it is now."""
        return self._statistics.take_dip()

    def _observe(self, observations: Observations) -> None:
        self._note_model(observations)
        with self._trial_alerts(observations):
            self._trial.observe(observations)
        alarms = self._feedback.observe(observations)
        self._alert_of(alarms, observations)
        model, task = self._feedback.model(observations.source), self._task(observations.source)
        self._state.before_labels.observe(
            observations, task, model and model.reference, self._settings.window
        )
        moved, missing = self._feedback.shifted_features
        if alarms and moved:
            self._state.drift = Drift(self._now, moved, missing)
        if (budget := self._settings.review_budget) is not None:
            reviews = sum(
                int(self._task(part.source).reviewed(part).sum()) for part, _ in _as_answered(observations)
            )
            if seen := self._state.review_budget.add(len(observations), reviews, budget):
                self._alert(wording.review_budget(seen, budget), observations)

    def _note_model(self, observations: Observations) -> None:
        state, model, trial = self._state, observations.source.model, self._trial.state
        if trial.status and trial.status.version == model and not trial.promoted:
            self._feedback.inherit(trial.tracker)
            trial.promoted = True
        if state.latest and state.latest.task != observations.source.task:
            # Set sizes and widths do not add up.
            self._statistics = Statistics(self._settings.window, SavedStatistics())
            state.stuck_labels, state.before_labels = StuckLabels(), BeforeLabels()
        state.latest = observations.source
        state.events_by_model[model] = state.events_by_model.pop(model, 0) + len(observations)
        if len(state.events_by_model) > _KEPT_MODELS:
            del state.events_by_model[next(iter(state.events_by_model))]

    @contextmanager
    def _trial_alerts(self, cause: Observations) -> Iterator[None]:
        """Raises an alert if what is done within withdraws a canary."""
        before = self._trial.state.status
        yield
        after = self._trial.state.status
        if after and after.withdrawn and not (before and before.withdrawn and before.continues(after)):
            self._alert(
                wording.withdrawal(after.version, cause.source.model, after.reason), cause.of_candidate()
            )

    def _count(self, matured: Matured) -> None:
        """Every outcome is reported. Only those that pass the guards on labels are adapted to."""
        observations, task = matured.observations, self._task(matured.observations.source)
        if matured.first:
            self.counts["matured"] += len(observations)
        # Labels are checked as they are read, but these may have come before it was known which task they are for.
        if (unusable := (matured.new | matured.corrected) & ~task.usable(matured.labels)).any():
            self.counts["labels_unusable"] += int(unusable.sum())
        # A correction of such a label is the first that counts.
        first = matured.corrected & ~task.usable(matured.previous) if matured.corrected.any() else np.False_
        matured = matured._replace(
            new=(matured.new | first) & ~unusable, corrected=matured.corrected & ~first & ~unusable
        )
        self._check_for_selective_labels(matured)
        if matured.new.any():
            new = observations[matured.new]
            outcomes = task.judge(new, matured.labels[matured.new])
            for answered in self._answered_outcomes(new, outcomes):
                if self._is_live_task(answered):
                    self._statistics.add(answered)
            self._state.known_until = max(float(outcomes.times[-1]), self._state.known_until or -np.inf)
            self.counts["outcomes"] += len(outcomes)
            self._check_for_misspellings(outcomes)
            self._count_segments(outcomes)
            reported, outcomes = outcomes, task.for_adaptation(new, outcomes)
            self._check_for_stuck_labels(new, outcomes)
            if self._may_adapt:
                self._alert_of(self._feedback.learn(outcomes, task), outcomes)
                self._hand_over(outcomes)
                self._learn_of_candidate(new, reported)
                self._search_for_weak_segments(reported)
                self._state.before_labels.learn(new, outcomes, task)
        if matured.corrected.any():
            again = observations[matured.corrected]
            outcomes = task.judge(again, matured.labels[matured.corrected])
            before = task.judge(again, matured.previous[matured.corrected])
            for old, right in zip(
                *(self._answered_outcomes(again, each) for each in (before, outcomes)), strict=True
            ):
                if self._is_live_task(right):
                    self._statistics.correct(old, right)
            if self._may_adapt:
                self._hand_over(task.for_adaptation(again, outcomes), corrections=True)

    def _is_live_task(self, outcomes: Outcomes) -> bool:
        return self._state.latest is None or self._state.latest.task == outcomes.source.task

    def _answered_outcomes(self, observations: Observations, live: Outcomes) -> list[Outcomes]:
        """The outcomes of the answers that were really given, which a canary's are among."""
        if not (observations.candidate and observations.candidate.answered.any()):
            return [live]
        parts = _as_answered(observations)
        return [self._task(part.source).judge(part, live.labels[rows]) for part, rows in parts]

    def _schema_in_use(self, outcomes: Outcomes) -> Schema | None:
        """None for the late outcomes of a model that took other features or segments than the live one does."""
        model, latest = self._feedback.model(outcomes.source), self._state.latest
        return model.schema if model and latest and latest.schema == outcomes.source.schema else None

    def _count_segments(self, outcomes: Outcomes) -> None:
        """These are the live model's figures. A canary's answers are left to its own comparison."""
        if schema := self._schema_in_use(outcomes):
            if self._state.segments.segments != schema.segments:
                self._state.segments = SegmentStatistics(schema.segments)
            if outcomes.segments is not None:
                self._state.segments.add(outcomes, self._settings.window)

    def _search_for_weak_segments(self, outcomes: Outcomes) -> None:
        if (schema := self._schema_in_use(outcomes)) and not self._own_scorer:
            search = self._state.weak_segments = self._state.weak_segments.of(schema)
            # One alert is enough for a look, as its segments often overlap. The dashboard has them all.
            for segment in search.learn(outcomes)[:1]:
                self._alert(wording.weak_segment(segment, outcomes.source.policy.delta), outcomes)

    def _learn_of_candidate(self, observations: Observations, live: Outcomes) -> None:
        if observations.candidate:
            model, task = self._feedback.model(live.source), self._task(observations.candidate.source)
            with self._trial_alerts(observations):
                self._trial.learn(
                    observations, live, task, mondrian=bool(model and model.calibration.mondrian)
                )

    @property
    def _selective(self) -> str | None:
        """Why the labels look selective. Once `--unlabelled` is set, every event has a label."""
        return self._state.selective_labels.evidence if self._settings.unlabelled == "ignore" else None

    @property
    def _representative(self) -> bool:
        return self._settings.unlabelled != "ignore" or self._state.selective_labels.trusted

    @property
    def _may_adapt(self) -> bool:
        return self._representative and not self._state.stuck_labels.evidence

    def _check_for_selective_labels(self, matured: Matured) -> None:
        if not (rows := matured.eligible if matured.first else matured.new).any():
            return
        before, observations = self._selective, matured.observations[rows]
        # Whether a label comes can depend only on the answer that was given.
        for part, own in _as_answered(observations):
            groups = self._task(part.source).prediction_groups(part)
            self._state.selective_labels.add(groups, matured.received[rows][own], new=matured.first)
        if bool(self._selective) != bool(before):
            self._alert(wording.selective_labels(self._selective), observations)

    def _check_for_stuck_labels(self, observations: Observations, outcomes: Outcomes) -> None:
        # When only one class is ever reported, the other guard names the true cause.
        # A label that is a number may rightly stay the same for a long while.
        if not self._representative or observations.source.task == "regression":
            return
        guard, classes = self._state.stuck_labels, observations.source.classes
        before, predictions = guard.evidence, observations.predictions()
        guard.add(outcomes.labels, predictions, len(classes), self._settings.confirm_labels)
        if bool(guard.evidence) != bool(before):
            self._alert(wording.stuck_labels(guard.evidence, guard.name or ""), outcomes)
            if guard.evidence and not self._own_scorer:
                self._output.examples.append(Examples(outcomes[:0], paused=True))

    def _check_for_misspellings(self, outcomes: Outcomes) -> None:
        unknown, checked = outcomes.labels[outcomes.truth < 0].tolist(), self._state.unknown_classes
        self.counts["unknown_class"] += len(unknown)
        for label in dict.fromkeys(unknown):
            if label not in checked and len(checked) < _UNKNOWN_CLASSES_CHECKED:
                checked.append(label)
                if words := wording.misspelt_class(label, outcomes.source.classes):
                    self._alert(words, outcomes)

    def _hand_over(self, outcomes: Outcomes, *, corrections: bool = False) -> None:
        if not self._own_scorer:
            alarms = self._feedback.alarms(outcomes.source)
            tracked = self._tracking.track and self._feedback.watching
            self._output.examples.append(Examples(outcomes, alarms, tracked, corrections))

    def _alert_of(self, alarms: list[Alarm], cause: Observations | Outcomes) -> None:
        for alarm in alarms:
            model = self._feedback.model(cause.source)
            words = wording.of_alarm(
                alarm,
                tracking=self._tracking.track,
                own_scorer=self._own_scorer,
                frozen_teacher=bool(model and model.frozen_teacher),
                task=cause.source.task,
            )
            self._alert(words, cause)

    def _alert(self, words: wording.Wording, cause: Observations | Outcomes) -> None:
        # It is named for the event that set it off, so the same history gives the same id.
        id = f"{words.kind}-{cause.source.calibration}-{cause.ids[-1][:100]}"
        self.counts["alerts"] += words.severity == "warning"
        self._output.alerts.append(Alert(id=id, time=self._now, model=cause.source.model, **words._asdict()))

    def _task(self, source: Source) -> Task:
        known = self._tasks.get(source.calibration)
        if known is None or (known[0].policy, known[0].classes) != (source.policy, source.classes):
            known = source, self._task_of(source)
            self._tasks = dict([*list(self._tasks.items())[-1:], (source.calibration, known)])
        return known[1]


def _as_answered(observations: Observations) -> list[tuple[Observations, Bools]]:
    """The events that the live model answered and those that a canary did, each with its rows among them all."""
    if observations.candidate is None:
        return [(observations, np.ones(len(observations), bool))]
    canary = observations.candidate.answered
    parts = (observations, ~canary), (observations.of_candidate(), canary)
    return [(part[rows], rows) for part, rows in parts if rows.any()]
