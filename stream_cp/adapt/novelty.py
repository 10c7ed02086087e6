"""Novelty: a floor under the size of the sets, while the events are unlike any whose labels have come.

A model is often sure and wrong on such events, so neither its scores nor the labels so far say how large the sets must
be. The floor therefore asks for a number of classes. It acts only if all of these hold:

- The latest events' numbers are several times further from the labelled events' than is usual on this stream.
- The model's scores have changed since that began. A change in a feature that the model ignores costs nothing.
- Labels are late. When they come soon, the rest of the tracker answers in time, and with smaller sets.
"""

import numpy as np
from msgspec import Struct, field
from scipy.special import chdtri

from stream_cp.adapt.parameters import NoveltyParameters
from stream_cp.maths.arrays import Floats
from stream_cp.maths.histogram import FadingHistogram

_MOST_COLUMNS = 256
"""Of a wider table, evenly spaced columns are read. It bounds the size of the state."""
_LARGEST = 1e100
"""Numbers are held within this, so that their squares are finite."""
_MOST_SQUARED_DISTANCE = 4.0
"""One column counts for at most two standard deviations, so that it cannot outweigh all the others."""


class Moments(Struct, frozen=True):
    """Each column's fading count, mean and variance. A missing value is not counted."""

    count: np.ndarray = field(default_factory=lambda: np.zeros(0))
    mean: np.ndarray = field(default_factory=lambda: np.zeros(0))
    variance: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def after(self, rows: Floats, memory: int) -> "Moments":
        """Rows of another width, which are those of another model, start it again."""
        old = self if len(self.count) == rows.shape[1] else Moments(*np.zeros((3, rows.shape[1])))
        kept, rows = old.count * np.exp(-len(rows) / memory), rows[-5 * memory :]
        weights, missing = np.exp(-np.arange(len(rows))[::-1] / memory), np.isnan(rows)
        count = kept + weights @ ~missing
        divisor = np.maximum(count, 1e-12)
        gaps = rows.clip(-_LARGEST, _LARGEST, dtype=np.float64)
        gaps -= old.mean
        gaps[missing] = 0
        step = weights @ gaps / divisor
        gaps -= step
        gaps[missing] = 0
        mean, squares = old.mean + step, kept * (old.variance + step**2) + weights @ np.square(gaps, out=gaps)
        return Moments(count, mean, squares / divisor)

    def squared_errors(self, other: "Moments") -> Floats:
        """For each column that varies, how many standard errors apart the two means are, squared."""
        if len(self.count) != len(other.count):
            return np.zeros(0)
        spread, fewer = (self.variance + other.variance) / 2, np.minimum(self.count, other.count)
        # Rounding leaves a constant column with a trace of variance.
        varies = (spread > 1e-24 * self.mean**2) & (fewer >= 1)
        distance = np.minimum((self.mean - other.mean)[varies] ** 2 / spread[varies], _MOST_SQUARED_DISTANCE)
        # A fading count of n is as precise as a plain count of 2n.
        return np.asarray(2 * distance / (1 / self.count[varies] + 1 / other.count[varies]))


class Novelty(Struct):
    latest: Moments = field(default_factory=Moments)
    labelled: Moments = field(default_factory=Moments)
    earlier: Moments = field(default_factory=Moments)
    """It stands in for the labelled events until there are any, so that the usual distance is known by then."""
    distances: FadingHistogram = field(default_factory=FadingHistogram)
    strength: float = 0.0
    """From 0, when the latest events are no more distant than usual, to 1."""
    scores: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    """Those of the latest events."""
    scores_now: Moments = field(default_factory=Moments)
    scores_before: Moments = field(default_factory=Moments)
    """From when the strength was last 0."""

    def observe(self, numbers: Floats, scores: Floats, parameters: NoveltyParameters) -> None:
        """A large batch is cut up. Otherwise the distance at its end would stand for most of what is usual."""
        step = max(parameters.usual_events // 4, 1)
        for start in range(0, len(numbers), step):
            self._observe(numbers[start : start + step], scores[start : start + step], parameters)

    def _observe(self, numbers: Floats, scores: Floats, parameters: NoveltyParameters) -> None:
        numbers, short, long = _columns(numbers), parameters.latest_events, parameters.labelled_events
        self.latest = self.latest.after(numbers, short)
        if not (has_labels := len(self.labelled.count) == numbers.shape[1]):
            self.earlier = self.earlier.after(numbers, long)
        errors = self.latest.squared_errors(self.labelled if has_labels else self.earlier)
        # Chance alone gives a distance of about 1.
        distance = max(float(errors.mean()) if len(errors) else 0.0, 1.0)
        self.distances.add([distance], parameters.usual_events, repeats=len(numbers))
        usual = parameters.usual_multiple * (self.distances.quantile(0.5) or 1.0)
        # With few columns, chance alone often gives several times the median.
        columns = max(len(errors), 1)
        usual = max(usual, chdtri(columns, parameters.chance) / columns)
        self.strength = float(np.clip(np.log(distance / usual), 0, 1))

        kept = [self.scores] if self.scores.shape[1] == scores.shape[1] else []
        self.scores = np.concatenate([*kept, scores[-short:]], dtype=np.float32)[-short:]
        with_best = np.column_stack([scores, scores.min(axis=1)])
        self.scores_now = self.scores_now.after(with_best, 2 * short)
        if not self.strength:
            self.scores_before = self.scores_before.after(with_best, 2 * long)

    def learn(self, numbers: Floats, parameters: NoveltyParameters) -> None:
        """Takes in the numbers of events whose labels have come."""
        self.labelled = self.labelled.after(_columns(numbers), parameters.labelled_events)

    def floor(self, levels: Floats, delay: float, parameters: NoveltyParameters) -> Floats:
        """The thresholds that give the latest events sets of (1 − level) × classes to the power of the strength.

        At full strength, those would cover a class that was drawn at random.
        """
        strength = self.strength * min(delay / parameters.late_labels, 1)
        if not strength or not (self._score_errors() > parameters.score_errors**2).any():
            return np.full(len(levels), -np.inf)
        return np.asarray(np.quantile(self.scores, (1 - levels) * self.scores.shape[1] ** (strength - 1)))

    def _score_errors(self) -> Floats:
        return self.scores_now.squared_errors(self.scores_before)


def _columns(numbers: Floats) -> Floats:
    return numbers[:, :: 1 + numbers.shape[1] // (_MOST_COLUMNS + 1)]
