"""Class offsets: they move each class's thresholds against the others', faster than a refresh can change the model.

A model's scores say what share of some events it expects each class to have. An offset is a weighted sum of two
signals about that share:

- The *swing* is how far it is, in the latest events, from what it was in the labelled ones. It needs no new label.
- The *surprise* is how far the class's share of the last few labels was from what the model expected.

A swing may be real on one stream, and the model's error on another. So the two weights are fitted to the labels, by
online logistic regression, and each is zero unless the labels clearly call for it.

Outcomes hold the true class's score alone, so the regression works on totals. They are kept for each *period*, which
is the events that were scored under one revision of the thresholds, or under several if labels are very late.
"""

from bisect import bisect_right
from typing import Self

import numpy as np
from msgspec import Struct, field
from scipy.special import expit

from stream_cp.adapt.parameters import ClassOffsetParameters
from stream_cp.maths.arrays import Floats, Ints

_PERIODS = 128
"""They span two feedback delays or more."""
_READ_EVENTS = 256
"""Only the latest events of a batch are read, so that a large batch costs the monitor no more than a small one."""


class Period(Struct):
    revision: int
    """Its first."""
    signals: np.ndarray
    """Each class's swing in one row, and its surprise in another."""
    offsets: np.ndarray
    totals: np.ndarray
    """Over its events: each class's probability, its probability after the offsets, and the variance of that."""


class ClassOffsets(Struct):
    """Its counts fade, and have an entry for each class."""

    classes: tuple[str, ...]
    latest: np.ndarray
    """Expected in the latest events, labelled or not."""
    labelled: np.ndarray
    """Expected in the events whose labels have come."""
    last_labels: np.ndarray
    """Two rows: found in the last few labels, and expected in them."""
    periods: list[Period] = []
    curvature: np.ndarray = field(default_factory=lambda: np.zeros((2, 2)))
    evidence: np.ndarray = field(default_factory=lambda: np.zeros(2))
    """These two are the normal equations of the regression."""

    @classmethod
    def start(cls, classes: tuple[str, ...]) -> Self:
        return cls(classes, np.zeros(len(classes)), np.zeros(len(classes)), np.zeros((2, len(classes))))

    def used_by(self, revision: int) -> Floats:
        """The offsets that were part of this revision of the thresholds."""
        period = self._period(revision)
        return period.offsets if period else np.zeros(len(self.classes))

    def observe(self, revision: int, scores: Floats, parameters: ClassOffsetParameters) -> None:
        """Takes in events' scores for every class."""
        fading, scores = np.exp(-len(scores) / parameters.latest_events), scores[-_READ_EVENTS:]
        plain, weights = _probabilities(scores), np.exp(-np.arange(len(scores)) / parameters.latest_events)
        self.latest = fading * self.latest + weights[::-1] @ plain
        if period := self._period(revision):
            moved = _probabilities(scores - period.offsets)
            period.totals = period.totals + np.array([plain, moved, moved * (1 - moved)]).sum(axis=1)

    def learn(self, revision: int, truth: Ints, parameters: ClassOffsetParameters) -> None:
        """Takes in the true classes of events that were scored under this revision."""
        period, count = self._period(revision), len(truth)
        if not period or not count or not (events := period.totals[0].sum()):
            return
        found = np.bincount(truth, minlength=len(self.classes))
        plain, moved, variance = period.totals * (count / events)
        self.labelled = _faded(self.labelled, plain, count, parameters.labelled_events)
        self.last_labels = _faded(self.last_labels, np.array([found, plain]), count, parameters.latest_events)

        # One Newton step. A model that is sure and wrong has almost no variance, and would ask for a huge one.
        error = found - moved
        weight = np.maximum(variance, np.abs(error))
        signals, fading = period.signals, np.exp(-count / parameters.weight_labels)
        self.curvature = fading * self.curvature + (signals * weight) @ signals.T
        self.evidence = fading * self.evidence + signals @ (error + weight * period.offsets)

    def next_period(self, revision: int, parameters: ClassOffsetParameters) -> Period:
        """It has the offsets for a new revision. Call `begin` with it if that revision is published."""
        latest, labelled = self.latest, self.labelled
        usual = labelled * latest.sum() / labelled.sum() if labelled.any() else latest
        counts = np.log(np.array([[latest, usual], self.last_labels]) + parameters.prior_events)
        signals, most = counts[:, 0] - counts[:, 1], parameters.most_offset
        offsets = np.clip(self._weights(parameters) @ signals, -most, most)
        return Period(revision, signals, offsets, np.zeros((3, len(offsets))))

    def begin(self, period: Period, delay: float) -> None:
        """When labels are very late, the period may be counted with the one before it."""
        if not self.periods or period.revision > self.periods[-1].revision + 2 * delay / _PERIODS:
            self.periods = [*self.periods[1 - _PERIODS :], period]

    def _period(self, revision: int) -> Period | None:
        """None for the calibration table alone, and for a revision that is no longer remembered."""
        after = bisect_right(self.periods, revision, key=lambda period: period.revision)
        return self.periods[after - 1] if after else None

    def _weights(self, parameters: ClassOffsetParameters) -> Floats:
        """Each is moved towards zero by some standard errors, so that a steady stream gets no offsets at all."""
        covariance = np.linalg.inv(self.curvature + parameters.ridge * np.eye(2))
        weights = covariance @ self.evidence
        margin = parameters.weight_errors * np.sqrt(covariance.diagonal())
        return np.asarray(weights - np.clip(weights, -margin, margin))


def _probabilities(scores: Floats) -> Floats:
    """Scores are on a log-odds scale, so these are near to the model's own probabilities."""
    each = expit(-scores.astype(np.float64))
    return np.asarray(each / each.sum(axis=1, keepdims=True))


def _faded(counts: Floats, new: Floats, added: int, memory: float) -> Floats:
    """The counts after so many more, as if those had come one by one."""
    fading = np.exp(-added / memory)
    return np.asarray(fading * counts + new * (1 - fading) * memory / added)
