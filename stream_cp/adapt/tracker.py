"""The tracker: it moves a score threshold for each group and level, so that coverage holds while the stream drifts.

A threshold is made in four steps:

1. `RecentScores` estimates where it lies. The estimate is the calibration table's value, moved no further than the
   latest scores demand. It does not depend on what was emitted, so late labels cannot make it oscillate.
2. `MissDebts` counts the emitted misses beyond the level's share, and reads the estimate at a stricter level until
   they are made up. This is adaptive conformal inference (Gibbs and Candès, 2021) on the log-odds of the level,
   with a step that shrinks as the feedback delay grows. A debt is counted in misses and not in scores, so it passes
   from one model to the next. A run of misses also gives a boost, which fades as soon as the run ends.
3. `ClassOffsets` moves each class's thresholds against the others', if the labels have shown that this helps.
4. Two floors need no labels. An event whose best score is past a threshold gets an empty set, which is a miss
   whatever its class, so a threshold is raised when clearly too many events would get one. `Novelty` raises it while
   the events are unlike those whose labels have come.

The class offsets are bounded, and the boost and the floors only raise a threshold, so a growing debt outweighs them.
"""

from collections.abc import Collection, Sequence
from typing import Self

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace
from scipy.optimize import isotonic_regression
from scipy.special import logit

from stream_cp.adapt.class_offsets import ClassOffsets
from stream_cp.adapt.novelty import Novelty
from stream_cp.adapt.parameters import SegmentParameters, TrackerParameters
from stream_cp.adapt.predictor import Thresholds
from stream_cp.adapt.segment_tracker import TrackedSegments
from stream_cp.adapt.task import Groups, ModelInfo
from stream_cp.maths.arrays import Floats, Ints
from stream_cp.maths.conformal import P_UNITS
from stream_cp.maths.histogram import FadingHistogram
from stream_cp.maths.scores import SCORE_LIMIT
from stream_cp.maths.tracking import LEVELS, at_levels
from stream_cp.model.calibration import student_id
from stream_cp.model.observations import Observations, Outcomes
from stream_cp.model.segments import SegmentOffsets

_SCORES_OF_PROBABILITY = ("ratio", "lac", "margin")
"""Class offsets read scores as log-odds of a class's probability. The other scores go by its rank."""
_KEPT_ORIGINS = 4
_KEPT_SCORES = 16_384
"""Over all groups together. It bounds the size of the state, which is saved up to ten times a second."""


class RecentScores(Struct):
    """The true labels' latest scores under one student, in a ring buffer for each group."""

    scores: np.ndarray
    kept: np.ndarray
    """How many scores each ring has been given."""
    seen: np.ndarray
    """How many scores each group has had. Under a long delay, only a sample of them is kept."""
    best: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))
    """The least score of each of the latest events, labelled or not."""

    @classmethod
    def start(cls, groups: int, parameters: TrackerParameters) -> Self:
        capacity = int(np.clip(_KEPT_SCORES // groups, parameters.shortest_window, parameters.longest_window))
        return cls(np.zeros((groups, capacity), np.float32), *np.zeros((2, groups), np.int64))

    def __post_init__(self) -> None:
        # An array that was read from saved state is read-only.
        self.scores = self.scores.copy()

    def learn(self, groups: Ints, scores: Floats, delays: Floats) -> None:
        """`delays` is each group's feedback delay, in its own labels."""
        order, counts = np.argsort(groups, kind="stable"), np.bincount(groups, minlength=len(self.kept))
        groups, scores = groups[order], scores[order]
        rank = np.arange(len(groups)) - (counts.cumsum() - counts)[groups]
        stride, before = self._stride(delays)[groups], self.seen[groups]
        picked = (before + rank + 1) % stride == 0
        slots = self.kept[groups] + (before + rank) // stride - before // stride
        self.scores[groups[picked], slots[picked] % self.scores.shape[1]] = scores[picked]
        self.kept = self.kept + np.bincount(groups[picked], minlength=len(counts))
        self.seen = self.seen + counts

    def observe(self, scores: Floats, parameters: TrackerParameters) -> None:
        """Takes in events' scores for every class."""
        best = scores[-parameters.floor_events :].min(axis=1)
        self.best = np.concatenate([self.best, best], dtype=np.float32)[-parameters.floor_events :]

    def floor(self, levels: Floats, parameters: TrackerParameters) -> Floats:
        """The thresholds below which clearly more than each level's share of events would get an empty set."""
        expected = len(self.best) * levels
        rank = np.ceil(expected + parameters.floor_errors * np.sqrt(expected * (1 - levels)) + 0.5)
        falling = np.append(-np.sort(-self.best), -np.inf)
        return falling[np.minimum(rank.astype(np.intp), len(self.best))]

    def estimate(
        self, levels: Floats, table: Floats, delays: Floats, parameters: TrackerParameters
    ) -> Floats:
        """Clips the table's thresholds into a confidence interval for the quantile of each window of scores.

        The windows halve in length. The shortest comes last, so the newest evidence has the final say.
        """
        groups, capacity = self.scores.shape
        ages, each = np.arange(capacity), np.arange(groups)[:, None]
        # Negated, so that sorting puts the largest scores first and the ring's empty places last.
        latest = -self.scores[each, (self.kept[:, None] - 1 - ages) % capacity]
        latest[ages >= self.kept[:, None]] = np.inf
        shortest = parameters.window_to_delay * (delays / self._stride(delays))[:, None]
        estimate, window = table, capacity
        while window >= parameters.shortest_window:
            count = np.minimum(self.kept, window)[:, None]
            misses = count * levels
            margin = parameters.window_errors * np.sqrt(misses * (1 - levels)) + 0.5
            fewest, most = np.floor([misses - margin, misses + margin]).astype(np.intp)
            ordered = np.sort(latest[:, :window], axis=1)
            high = np.where(fewest < 0, np.inf, -ordered[each, np.maximum(fewest, 0)])
            low = np.where(most >= count, -np.inf, -ordered[each, np.minimum(most, window - 1)])
            estimate = np.where(window >= shortest, np.minimum(np.maximum(estimate, low), high), estimate)
            window //= 2
        return estimate

    def _stride(self, delays: Floats) -> Ints:
        """When the delay is longer than a ring, the ring keeps one score in so many, to span the delay."""
        return np.asarray(delays // self.scores.shape[1] + 1, np.int64)


class MissDebts(Struct):
    """The misses beyond each level's share, for each group. Groups go by name, as a later model may have more."""

    levels: np.ndarray = field(default_factory=lambda: np.array(LEVELS))
    names: list[str] = []
    debts: np.ndarray = field(default_factory=lambda: np.zeros((0, len(LEVELS))))
    """Groups × levels. A negative debt is credit."""
    labels: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """How many labels each group has had."""
    lately: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    """Groups × levels: a fading mean of the misses beyond the level's share, for each label."""

    def __post_init__(self) -> None:
        # The state of an earlier release has none.
        if self.lately.shape != self.debts.shape:
            self.lately = np.zeros(self.debts.shape)

    def rows(self, names: Sequence[str]) -> Ints:
        """The row of each group. A group that has none gets one."""
        row_of = {name: row for row, name in enumerate(self.names)}
        if new := [name for name in names if name not in row_of]:
            self.names += new
            self.debts, self.lately = (np.pad(a, ((0, len(new)), (0, 0))) for a in (self.debts, self.lately))
            self.labels = np.pad(self.labels, (0, len(new)))
            return self.rows(names)
        return np.array([row_of[name] for name in names])

    def include(self, levels: Floats) -> None:
        """Adds levels to the grid, each with the debt that its neighbours suggest."""
        if len(grid := np.union1d(self.levels, levels)) > len(self.levels):
            self.debts, self.lately = (
                at_levels(table, self.levels, grid) for table in (self.debts, self.lately)
            )
            self.levels = grid

    def learn(self, rows: Ints, p: Floats, delay: float, parameters: TrackerParameters) -> None:
        """Takes in the true labels' p-values, as they were emitted. A p-value at or below a level is a miss."""
        groups, levels = self.debts.shape
        places = rows * (levels + 1) + self.levels.searchsorted(p)
        at_or_below = np.bincount(places, minlength=groups * (levels + 1)).reshape(groups, -1).cumsum(axis=1)
        misses, labels = at_or_below[:, :-1], at_or_below[:, -1]
        self.labels = self.labels + labels
        most_credit = parameters.most_credit * self._scale(np.arange(groups), delay, parameters)
        excess, fading = misses - labels[:, None] * self.levels, np.exp(-labels / parameters.run_labels)
        self.debts = np.maximum(self.debts + excess, -most_credit)
        self.lately = fading[:, None] * self.lately + ((1 - fading) / np.maximum(labels, 1))[:, None] * excess

    def delays(self, rows: Ints, delay: float) -> Floats:
        """The feedback delay in each group's own labels."""
        return np.asarray(delay * self.labels[rows] / max(self.labels.sum(), 1))

    def thresholds(self, rows: Ints, estimate: Floats, delay: float, parameters: TrackerParameters) -> Floats:
        """Groups × levels, falling in each row: the estimate, read at the levels that would repay the debts."""
        odds = logit(self.levels)
        aims = odds - self.debts[rows] / self._scale(rows, delay, parameters)
        inside = np.clip(aims, odds[0], odds[-1])
        place = np.interp(inside, odds, np.arange(len(odds)))
        below = np.minimum(place.astype(np.intp), len(odds) - 2)
        upper, lower = (np.take_along_axis(estimate, below + step, axis=1) for step in (0, 1))
        # Scores are on a log-odds scale too, so beyond the grid one unit of aim is one unit of score.
        read = upper + (place - below) * (lower - upper) + (inside - aims)
        read += self._boost(rows, delay, parameters)
        thresholds: Floats = np.clip(read, -SCORE_LIMIT, SCORE_LIMIT)
        # Only the published thresholds are put in order. If the debts were too, one level would pay for another.
        for group in np.flatnonzero((np.diff(thresholds, axis=1) > 0).any(axis=1)):
            thresholds[group] = isotonic_regression(thresholds[group], increasing=False).x
        return thresholds

    def _boost(self, rows: Ints, delay: float, parameters: TrackerParameters) -> Floats:
        """How far each threshold is raised for a run of misses. A run without misses lowers none."""
        levels, memory = self.levels, parameters.run_labels
        # A fading mean over n labels is as precise as a plain one over 2n, and one miss alone is never a run.
        margin = parameters.run_errors * np.sqrt(levels * (1 - levels) / (2 * memory)) + 1 / memory
        rate = levels + np.maximum(self.lately[rows] - margin, 0)
        gain = parameters.boost * memory / np.maximum(self.delays(rows, delay), memory)
        return np.asarray(gain[:, None] * (logit(rate) - logit(levels)))

    def _scale(self, rows: Ints, delay: float, parameters: TrackerParameters) -> Floats:
        """The debt that moves each threshold by one unit of log-odds."""
        variance = np.outer(self.delays(rows, delay), self.levels * (1 - self.levels))
        return np.asarray(np.maximum(parameters.round_trips * variance, parameters.debt_scale))


class TrackerState(Struct):
    labels: int = 0
    """The labels learnt so far, and one more for each revision that came without any.

    A revision is this count as it was when its thresholds were made.
    """
    delays: FadingHistogram = field(default_factory=FadingHistogram)
    debts: MissDebts = field(default_factory=MissDebts)
    recent: dict[str, RecentScores] = {}
    """For each student."""
    first_used: dict[str, int] = {}
    """For each calibration, the count of labels when it was first seen."""
    published: dict[str, Thresholds] = {}
    """For each calibration."""
    segments: dict[str, TrackedSegments] = {}
    """For each origin of offsets. The one that was used last comes last."""
    class_offsets: ClassOffsets | None = None
    novelty: Novelty = field(default_factory=Novelty)
    min_credibility: float = 0.0
    """That of the latest events."""


class Tracker:
    def __init__(
        self,
        state: TrackerState,
        parameters: TrackerParameters,
        segments: SegmentParameters = SegmentParameters(),
    ) -> None:
        self.state, self._parameters, self._segment_parameters = state, parameters, segments

    @property
    def feedback_delay(self) -> float:
        """How many labels are learnt between the making of a threshold and the outcomes of events that used it."""
        return self.state.delays.quantile(self._parameters.delay_quantile) or 0.0

    def observe(self, observations: Observations, model: ModelInfo) -> None:
        state, parameters, revision = self.state, self._parameters, observations.source.revision
        # After a loss of state, scorers hold a revision that is ahead of the count, and the next must outrank it.
        state.labels = max(state.labels, revision)
        state.first_used.setdefault(model.calibration.id, state.labels)
        scores, state.min_credibility = observations.scores, observations.source.policy.min_credibility
        if self._reads_events(model):
            state.novelty.observe(_without_times(observations.numbers, model), scores, parameters.novelty)
        if offsets := self._class_offsets(model, serves=True):
            offsets.observe(revision, scores, parameters.class_offsets)
            scores = scores[-parameters.floor_events :] - offsets.used_by(revision)
        # Under Mondrian an empty set is a miss too, but only its label can say of which group.
        if not model.calibration.mondrian:
            self._recent(model).observe(scores, parameters)

    def learn(self, outcomes: Outcomes, groups: Groups, model: ModelInfo) -> None:
        state, parameters, source = self.state, self._parameters_for(model), outcomes.source
        used_from = source.revision or state.first_used.setdefault(source.calibration, state.labels)
        state.labels = max(state.labels, source.revision) + len(outcomes)
        memory = max(parameters.delay_memory, 2 * self.feedback_delay)
        state.delays.add([state.labels - used_from], memory, repeats=len(outcomes))

        # Served p-values are whole millionths, so this level cuts where δ does, whatever their rounding.
        deltas = np.array([source.policy.delta, *source.policy.class_delta.values()])
        state.debts.include(np.floor(deltas * P_UNITS + 1e-6) / P_UNITS)
        rows, grouped, delay = state.debts.rows(groups.names), groups.members >= 0, self.feedback_delay
        members = groups.members[grouped].astype(np.intp)
        state.debts.learn(rows[members], outcomes.p[grouped] / P_UNITS, delay, parameters)
        scores, truth = outcomes.score[grouped], outcomes.truth[grouped]
        if self._reads_events(model):
            state.novelty.learn(_without_times(outcomes.numbers, model), parameters.novelty)
        if offsets := self._class_offsets(model):
            offsets.learn(source.revision, truth, parameters.class_offsets)
            # The estimate is of the thresholds before the offsets, or a change would be answered twice.
            scores = scores - offsets.used_by(source.revision)[truth]
        self._recent(model).learn(members, scores, state.debts.delays(rows, delay))
        if model.offsets:
            self._segments(model.offsets).learn(outcomes, delay, self._segment_parameters)

    def update(self, model: ModelInfo) -> None:
        """Makes a new revision of a model's thresholds, if a label has been learnt or the events have moved them."""
        state, parameters, calibration = self.state, self._parameters_for(model), model.calibration
        last = state.published.get(calibration.id)
        learnt = state.labels > (last.revision if last else 0)
        # Until tracking has begun, a model answers from its calibration alone, as it does outside the loop.
        if not learnt and last is None:
            return
        rows, levels = state.debts.rows(model.tracked_groups), state.debts.levels
        recent, delay = self._recent(model), self.feedback_delay
        # Thresholds are interpolated between levels. Beside an unbounded level, that would give huge intervals.
        table = (calibration.extended_thresholds if model.schema.regression else calibration.thresholds)(
            levels
        )
        estimate = recent.estimate(levels, table, state.debts.delays(rows, delay), parameters)
        scores = state.debts.thresholds(rows, estimate, delay, parameters)
        scores = np.maximum(scores, recent.floor(levels, parameters))
        revision, offsets = state.labels + (not learnt), self._class_offsets(model)
        period = offsets.next_period(revision, parameters.class_offsets) if offsets else None
        if period and period.offsets.any():
            scores = scores + period.offsets[:, None]
        if self._reads_events(model):
            scores = np.maximum(scores, state.novelty.floor(levels, delay, parameters.novelty))
        if last and not learnt and np.abs(scores - last.scores).max() < parameters.least_move:
            return
        if offsets and period:
            offsets.begin(period, delay)
        state.labels = revision
        segment_offsets = model.offsets and self._segments(model.offsets).offsets(
            model.offsets, delay, self._segment_parameters
        )
        state.published[calibration.id] = Thresholds(
            calibration.id, revision, levels, scores, segment_offsets
        )

    def keep_only(self, calibrations: Collection[str]) -> None:
        state, students = self.state, set(map(student_id, calibrations))
        state.recent = {key: value for key, value in state.recent.items() if key in students}
        state.first_used = {key: value for key, value in state.first_used.items() if key in calibrations}
        state.published = {key: value for key, value in state.published.items() if key in calibrations}

    def _parameters_for(self, model: ModelInfo) -> TrackerParameters:
        own = self._parameters
        return replace(own, debt_scale=own.regression_debt_scale) if model.schema.regression else own

    def _reads_events(self, model: ModelInfo) -> bool:
        """Whether class offsets and novelty apply.

        Under Mondrian, the thresholds hold for any mix of classes. And both raise the p-values of unusual events, so
        they would defeat `--min-credibility`, which the user has set to catch those.
        """
        few = len(model.classes) <= self._parameters.most_classes and not model.schema.regression
        return few and not model.calibration.mondrian and not self.state.min_credibility

    def _class_offsets(self, model: ModelInfo, *, serves: bool = False) -> ClassOffsets | None:
        """They pass from one model to the next, for as long as the classes stay the same.

        Only a model that `serves` may start them again, since late labels may be for one with fewer classes.
        """
        # An offset can change the top class, and a user's fitted model must keep its own predictions.
        if not self._reads_events(model) or model.frozen_teacher or model.score not in _SCORES_OF_PROBABILITY:
            return None
        # Unfamiliar text gives all classes the same score, and an offset would turn that into a decision.
        if model.schema.text_columns:
            return None
        if (offsets := self.state.class_offsets) is None or offsets.classes != model.classes:
            if not serves:
                return None
            self.state.class_offsets = ClassOffsets.start(model.classes)
        return self.state.class_offsets

    def _segments(self, offsets: SegmentOffsets) -> TrackedSegments:
        tracked = self.state.segments
        own = tracked.pop(offsets.origin, None) or TrackedSegments.start(offsets)
        self.state.segments = dict([*list(tracked.items())[-_KEPT_ORIGINS + 1 :], (offsets.origin, own)])
        return own

    def _recent(self, model: ModelInfo) -> RecentScores:
        student = student_id(model.calibration.id)
        if student not in self.state.recent:
            self.state.recent[student] = RecentScores.start(len(model.tracked_groups), self._parameters)
        return self.state.recent[student]


def _without_times(numbers: Floats, model: ModelInfo) -> Floats:
    """A time always moves, so it would make every distance look usual."""
    times = [span for feature, span in model.schema.layout() if feature.kind == "time"]
    return np.delete(numbers, np.r_[tuple(times)], axis=1) if times else numbers
