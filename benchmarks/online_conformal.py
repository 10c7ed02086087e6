"""Published online conformal methods. Each keeps one threshold on a model's scores, and learns from late labels.

The papers assume that each label comes at once. Here a miss is judged by the threshold that its event was given, and
the steps of each method shrink in proportion when labels are more than 100 events late, or it would oscillate.
"""

import math
from bisect import bisect_left, insort
from collections import deque

import numpy as np

_WINDOW = 1000
"""The latest scores that a quantile is taken of."""


class _Window:
    def __init__(self, scores):
        self._arrivals, self.ordered = deque(scores), sorted(scores)

    def add(self, score):
        self._arrivals.append(score)
        insort(self.ordered, score)
        if len(self._arrivals) > _WINDOW:
            del self.ordered[bisect_left(self.ordered, self._arrivals.popleft())]

    def threshold(self, level):
        """The conformal threshold that misses this share of scores like these."""
        rank = math.ceil((1 - level) * (len(self.ordered) + 1))
        return math.inf if rank > len(self.ordered) else self.ordered[rank - 1] if rank > 0 else -math.inf


class QuantileTracking:
    """The threshold moves by a fixed step × (miss − δ)."""

    def __init__(self, scores, delta, slowing):
        self._threshold, self._delta, self._step = (
            float(np.quantile(scores, 1 - delta)),
            delta,
            0.02 * slowing,
        )

    def thresholds(self):
        """The threshold to use, and then any others that `learn` needs to know were in force."""
        return (self._threshold,)

    def learn(self, score, thresholds):
        self._threshold += self._step * ((score > thresholds[0]) - self._delta)


class Aci:
    """Adaptive conformal inference (Gibbs and Candès, 2021): the level moves by a fixed step × (δ − miss)."""

    def __init__(self, scores, delta, slowing):
        self._window, self._delta, self._level, self._step = _Window(scores), delta, delta, 0.005 * slowing

    def thresholds(self):
        return (self._window.threshold(self._level),)

    def learn(self, score, thresholds):
        self._level += self._step * (self._delta - (score > thresholds[0]))
        self._window.add(score)


class DtAci:
    """Dynamically tuned ACI (Gibbs and Candès, 2024): the mean level of several ACIs, weighted by pinball loss."""

    _HORIZON = 500
    """The length of the stretches over which the weights are meant to follow the best step."""

    def __init__(self, scores, delta, slowing):
        self._window, self._delta = _Window(scores), delta
        self._steps = [0.001 * 2**power * slowing for power in range(8)]
        self._levels, self._weights = [delta] * 8, [1 / 8] * 8
        self._rate = math.sqrt(3 / self._HORIZON * (math.log(8 * self._HORIZON) + 2)) / (delta * (1 - delta))

    def thresholds(self):
        level = sum(weight * level for weight, level in zip(self._weights, self._levels, strict=True))
        return self._window.threshold(level), self._levels

    def learn(self, score, thresholds):
        ordered, delta, used = self._window.ordered, self._delta, thresholds[1]
        # The largest level at which the score would have been covered.
        best = 1 - bisect_left(ordered, score) / (len(ordered) + 1)
        losses = [delta * (best - level) - min(best - level, 0) for level in used]
        weights = [w * math.exp(-self._rate * loss) for w, loss in zip(self._weights, losses, strict=True)]
        total, shared = sum(weights), 1 / (2 * self._HORIZON)
        self._weights = [(1 - shared) * weight / total + shared / 8 for weight in weights]
        self._levels = [
            level + step * (delta - (then >= best))
            for level, step, then in zip(self._levels, self._steps, used, strict=True)
        ]
        self._window.add(score)


class ConformalPid:
    """Conformal PID control (Angelopoulos, Candès and Tibshirani, 2023).

    It adds three terms: quantile tracking, with a step that follows the range of the scores; the tangent of the summed
    errors; and a forecast of the threshold, which here is the quantile of the latest scores.
    """

    def __init__(self, scores, delta, slowing):
        self._window, self._delta, self._slowing = _Window(scores), delta, slowing
        self._tracked = self._errors = self._integral = 0.0
        self._labels = 0

    def thresholds(self):
        return (self._tracked + self._integral + self._window.threshold(self._delta),)

    def learn(self, score, thresholds):
        error, ordered = (score > thresholds[0]) - self._delta, self._window.ordered
        self._labels, self._errors = self._labels + 1, self._errors + error
        scale = (ordered[-1] - ordered[0]) * self._slowing
        self._tracked += 0.002 * scale * error
        angle = self._errors * math.log(self._labels) / (5 * self._labels)
        self._integral = (
            scale * math.tan(angle) if abs(angle) < math.pi / 2 else math.copysign(math.inf, angle)
        )
        self._window.add(score)


METHODS = {"quantile tracking": QuantileTracking, "ACI": Aci, "DtACI": DtAci, "conformal PID": ConformalPid}


def sets(method, first, events, delta, delay):
    """Whether each event's set held its true class, and the set's size.

    An event is the scores of all classes and the index of the true one, or -1 if the model lacks that class.
    The method starts from the events in `first`, and then gets each label `delay` events late.
    """
    known = [scores[truth] for scores, truth in first if truth >= 0]
    tracker = method(known, delta, min(100 / max(delay, 1), 1))
    covered, sizes, late = [], [], deque()
    for scores, truth in events:
        thresholds = tracker.thresholds()
        covered.append(truth >= 0 and scores[truth] <= thresholds[0])
        sizes.append(sum(score <= thresholds[0] for score in scores))
        late.append((scores[truth], thresholds) if truth >= 0 else None)
        if len(late) > delay and (due := late.popleft()):
            tracker.learn(*due)
    return covered, sizes
