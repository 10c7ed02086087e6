"""The tracker: it moves a score threshold for each group and level, so that coverage holds while the stream drifts.

A threshold is made in three steps:

1. `RecentScores` estimates where it lies. The estimate is the calibration table's value, moved no further than the
   latest scores demand. It does not depend on what was emitted, so late labels cannot make it oscillate.
2. `MissDebts` counts the emitted misses beyond the level's share, and reads the estimate at a stricter level until
   they are made up. This is adaptive conformal inference (Gibbs and Candès, 2021) on the log-odds of the level,
   with a step that shrinks as the feedback delay grows. A debt is counted in misses and not in scores, so it passes
   from one model to the next.
3. A floor needs no labels. An event whose best score is past a threshold gets an empty set, which is a miss whatever
   its class, so a threshold is raised when clearly too many events would get one.
"""

from collections.abc import Collection, Sequence
from typing import Self

import numpy as np
from msgspec import Struct, field
from scipy.optimize import isotonic_regression
from scipy.special import logit

from stream_cp.adapt.parameters import SegmentParameters, TrackerParameters
from stream_cp.adapt.predictor import Thresholds
from stream_cp.adapt.segment_tracker import TrackedSegments
from stream_cp.adapt.task import Groups, ModelInfo
from stream_cp.maths.arrays import Floats, Ints
from stream_cp.maths.conformal import P_UNITS
from stream_cp.maths.histogram import FadingHistogram
from stream_cp.maths.scores import SCORE_LIMIT
from stream_cp.model.calibration import student_id
from stream_cp.model.observations import Observations, Outcomes
from stream_cp.model.segments import SegmentOffsets

LEVELS = (0.001, 0.0025, 0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
"""The levels that are tracked, besides each δ in use. P-values between them are interpolated."""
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

    def rows(self, names: Sequence[str]) -> Ints:
        """The row of each group. A group that has none gets one."""
        row_of = {name: row for row, name in enumerate(self.names)}
        if new := [name for name in names if name not in row_of]:
            self.names += new
            self.debts = np.pad(self.debts, ((0, len(new)), (0, 0)))
            self.labels = np.pad(self.labels, (0, len(new)))
            return self.rows(names)
        return np.array([row_of[name] for name in names])

    def include(self, levels: Floats) -> None:
        """Adds levels to the grid, each with the debt that its neighbours suggest."""
        if len(grid := np.union1d(self.levels, levels)) > len(self.levels):
            debts = [np.interp(grid, self.levels, row) for row in self.debts]
            self.levels, self.debts = grid, np.reshape(debts, (-1, len(grid)))

    def learn(self, rows: Ints, p: Floats, delay: float, parameters: TrackerParameters) -> None:
        """Takes in the true labels' p-values, as they were emitted. A p-value at or below a level is a miss."""
        groups, levels = self.debts.shape
        places = rows * (levels + 1) + self.levels.searchsorted(p)
        at_or_below = np.bincount(places, minlength=groups * (levels + 1)).reshape(groups, -1).cumsum(axis=1)
        misses, labels = at_or_below[:, :-1], at_or_below[:, -1]
        self.labels = self.labels + labels
        most_credit = parameters.most_credit * self._scale(np.arange(groups), delay, parameters)
        self.debts = np.maximum(self.debts + misses - labels[:, None] * self.levels, -most_credit)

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
        thresholds: Floats = np.clip(read, -SCORE_LIMIT, SCORE_LIMIT)
        # Only the published thresholds are put in order. If the debts were too, one level would pay for another.
        for group in np.flatnonzero((np.diff(thresholds, axis=1) > 0).any(axis=1)):
            thresholds[group] = isotonic_regression(thresholds[group], increasing=False).x
        return thresholds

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
        # After a loss of state, scorers hold a revision that is ahead of the count, and the next must outrank it.
        self.state.labels = max(self.state.labels, observations.source.revision)
        self.state.first_used.setdefault(model.calibration.id, self.state.labels)
        # Under Mondrian an empty set is a miss too, but only its label can say of which group.
        if not model.calibration.mondrian:
            self._recent(model).observe(observations.scores, self._parameters)

    def learn(self, outcomes: Outcomes, groups: Groups, model: ModelInfo) -> None:
        state, parameters, source = self.state, self._parameters, outcomes.source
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
        self._recent(model).learn(members, outcomes.score[grouped], state.debts.delays(rows, delay))
        if model.offsets:
            self._segments(model.offsets).learn(outcomes, delay, self._segment_parameters)

    def update(self, model: ModelInfo) -> None:
        """Makes a new revision of a model's thresholds, if a label has been learnt or the floor has moved."""
        state, parameters, calibration = self.state, self._parameters, model.calibration
        last = state.published.get(calibration.id)
        learnt = state.labels > (last.revision if last else 0)
        # Until tracking has begun, a model answers from its calibration alone, as it does outside the loop.
        if not learnt and last is None:
            return
        rows, levels = state.debts.rows(model.tracked_groups), state.debts.levels
        recent, delay = self._recent(model), self.feedback_delay
        table = calibration.thresholds(levels)
        estimate = recent.estimate(levels, table, state.debts.delays(rows, delay), parameters)
        scores = state.debts.thresholds(rows, estimate, delay, parameters)
        floored = np.maximum(scores, recent.floor(levels, parameters))
        if last and not learnt:
            if np.array_equal(floored, last.scores):
                return
            state.labels += 1
        offsets = model.offsets and self._segments(model.offsets).offsets(
            model.offsets, delay, self._segment_parameters
        )
        state.published[calibration.id] = Thresholds(calibration.id, state.labels, levels, floored, offsets)

    def keep_only(self, calibrations: Collection[str]) -> None:
        state, students = self.state, set(map(student_id, calibrations))
        state.recent = {key: value for key, value in state.recent.items() if key in students}
        state.first_used = {key: value for key, value in state.first_used.items() if key in calibrations}
        state.published = {key: value for key, value in state.published.items() if key in calibrations}

    def _segments(self, offsets: SegmentOffsets) -> TrackedSegments:
        tracked = self.state.segments
        own = tracked.pop(offsets.origin, None) or TrackedSegments.start(offsets, self._segment_parameters)
        self.state.segments = dict([*list(tracked.items())[-_KEPT_ORIGINS + 1 :], (offsets.origin, own)])
        return own

    def _recent(self, model: ModelInfo) -> RecentScores:
        student = student_id(model.calibration.id)
        if student not in self.state.recent:
            self.state.recent[student] = RecentScores.start(len(model.tracked_groups), self._parameters)
        return self.state.recent[student]
