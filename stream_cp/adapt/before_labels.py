"""What the latest answers show before their labels come, and an estimate of how many of them are right.

The estimate asks how often a class with such a score has been the true one, in training and in the outcomes since, and
adds up those chances. So it follows a move towards easier or harder events. It cannot see a change in what the features
mean, because that leaves the scores as they were. As labels come, it is checked against simply assuming no change, and
it is shown only while it is the closer of the two.
"""

from collections import Counter

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace
from scipy.optimize import isotonic_regression

from stream_cp.adapt.task import Task
from stream_cp.maths.arrays import Bools, Floats, Ints
from stream_cp.maths.conformal import P_UNITS
from stream_cp.model.observations import Observations, Outcomes
from stream_cp.model.reference import SCORE_BINS, Profile, Reference, score_bins, score_counts

NOTE = (
    "Estimated from the model's own scores, with no labels for these events. "
    "It cannot see a change in what the features mean."
)
_MEMORY = 5000
"""The outcomes over which both the chances and the unchanged figures fade."""
_CHECK_OUTCOMES, _CHECK_MEMORY, _FEWEST_CHECKS = 500, 20, 3
"""The outcomes in one check of the estimate, the checks that are remembered, and those that can hide it."""
_MOST_ROWS = 256
"""Of a batch of outcomes, so many are used, to bound the cost."""


class Estimate(Struct, frozen=True):
    """A figure is None while assuming no change has been closer to the truth."""

    coverage: float | None
    accuracy: float | None
    checked: bool
    """Whether enough labels have come to compare the two."""
    note: str = NOTE


class RecentAnswers(Struct, frozen=True):
    now: Profile
    training: Profile | None
    """None for a model that an earlier release trained."""
    estimate: Estimate | None


class Estimator(Struct):
    """Each pair of figures is coverage and then accuracy."""

    counts: np.ndarray
    unchanged: np.ndarray
    """The figures over the same outcomes as the counts."""
    check: np.ndarray = field(default_factory=lambda: np.zeros((3, 2)))
    """Summed over the outcomes of the present check: 1, the estimate's error, and that of assuming no change."""
    errors: np.ndarray = field(default_factory=lambda: np.zeros((2, 2)))
    checks: int = 0

    @classmethod
    def start(cls, reference: Reference) -> "Estimator":
        counts = np.array([reference.scores, reference.true_scores], float)
        return cls(counts, np.array([reference.coverage, reference.accuracy]))

    def estimate(self, bins: Ints, sets: Bools, top: Ints) -> Floats:
        """Events × 2: the chance that the set holds the true class, and that the top class is the true one."""
        (scores, true), seen = self.counts, np.flatnonzero(self.counts[0])
        falling = isotonic_regression(true[seen] / scores[seen], weights=scores[seen], increasing=False).x
        chances = np.interp(np.arange(SCORE_BINS), seen, falling)[bins] + 1e-12
        in_set, on_top = (chances * sets).sum(axis=1), chances[np.arange(len(top)), top]
        return np.asarray(np.column_stack([in_set, on_top]) / chances.sum(axis=1)[:, None])

    def learn(self, bins: Ints, sets: Bools, top: Ints, truth: Ints) -> None:
        actual = np.column_stack([sets[np.arange(len(top)), truth] & (truth >= 0), top == truth])
        gaps = np.ones(actual.shape), self.estimate(bins, sets, top) - actual, self.unchanged - actual
        self.check = self.check + np.sum(gaps, axis=1)
        if self.check[0, 0] >= _CHECK_OUTCOMES:
            self.errors = self.errors * (1 - 1 / _CHECK_MEMORY) + np.abs(self.check[1:] / self.check[0])
            self.check, self.checks = np.zeros((3, 2)), self.checks + 1
        before = min(self.counts[1].sum(), _MEMORY)
        self.counts = self.counts * before / max(self.counts[1].sum(), 1) + score_counts(bins, truth)
        self.unchanged = (self.unchanged * before + actual.sum(axis=0)) / (before + len(actual))

    @property
    def trusted(self) -> list[bool]:
        return list((self.checks < _FEWEST_CHECKS) | (self.errors[0] < self.errors[1]))


class BeforeLabels(Struct):
    reference: Reference | None = None
    same_policy: bool = True
    estimator: Estimator | None = None
    latest: np.ndarray = field(default_factory=lambda: np.zeros((0, 6)))
    """For the latest events: size, review, credibility, point, and the estimates of coverage and accuracy."""
    top: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int16))
    classes: tuple[str, ...] = ()

    def observe(
        self, observations: Observations, task: Task, reference: Reference | None, window: int
    ) -> None:
        events, source = observations[-window:], observations.source
        if reference and reference != self.reference:
            self.reference, self.estimator = (
                reference,
                Estimator.start(reference) if reference.scores else None,
            )
        if source.classes != self.classes:
            self.classes, self.latest, self.top = source.classes, self.latest[:0], self.top[:0]
        self.same_policy = self.reference is None or self.reference.policy == source.policy
        # Tracking raises the p-values when the model does badly, so credibility is read from the calibration alone.
        credibility = events.calibrated.max(axis=1) / P_UNITS
        estimates = np.full((len(events), 2), np.nan)
        if self.estimator:
            estimates = self.estimator.estimate(score_bins(events.scores), task.sets(events), events.top)
        points = events.intervals.points if events.intervals else np.full(len(events), np.nan)
        new = np.column_stack([task.sizes(events), task.reviewed(events), credibility, points, estimates])
        self.latest = np.concatenate([self.latest, new])[-window:]
        self.top = np.concatenate([self.top, events.top], dtype=np.int16)[-window:]

    def learn(self, observations: Observations, outcomes: Outcomes, task: Task) -> None:
        if self.estimator:
            some = slice(None, None, -(-len(outcomes) // _MOST_ROWS))
            events = observations[some]
            self.estimator.learn(
                score_bins(events.scores), task.sets(events), events.top, outcomes.truth[some]
            )

    def figures(self) -> RecentAnswers | None:
        if not (count := len(self.latest)):
            return None
        size, reviewed, credibility, point, *estimates = self.latest.mean(axis=0, dtype=float).tolist()
        predicted = {
            self.classes[top]: seen / count for top, seen in Counter(self.top.tolist()).most_common()
        }
        training, estimate = self.reference.profile if self.reference else None, None
        if training and not self.same_policy:
            training = replace(training, set_size=None, review_rate=None)
        if self.estimator and not np.isnan(estimates).any():
            shown = zip(estimates, self.estimator.trusted, strict=True)
            coverage, accuracy = (value if trusted else None for value, trusted in shown)
            estimate = Estimate(coverage, accuracy, self.estimator.checks >= _FEWEST_CHECKS)
        now = Profile(count, size, reviewed, credibility, predicted)
        if not np.isnan(point):
            now = replace(now, predicted={}, prediction=point)
        return RecentAnswers(now, training, estimate)
