"""The gate: the only test of whether one model is better than another.

It compares the size of two models' sets, or the width of their intervals, on the same labelled rows. Each model gets
the thresholds that would cover those very rows, so the two have the same coverage, and neither's calibration counts
for or against it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct

from stream_cp.adapt.matched_intervals import MatchedIntervals
from stream_cp.adapt.parameters import GateParameters
from stream_cp.maths.arrays import Bools, Floats, Ints
from stream_cp.maths.intervals import Knots
from stream_cp.model.model import Model
from stream_cp.model.regression import RegressionModel
from stream_cp.model.schema import Labelled, class_indices
from stream_cp.model.target import Target, as_numbers
from stream_cp.settings.policy import Policy


class Scores(Struct, frozen=True):
    """A model's score for every class of some labelled rows. With a target, they are its knots."""

    classes: tuple[str, ...]
    scores: np.ndarray
    labels: np.ndarray
    target: Target | None = None

    @classmethod
    def of(cls, model: Model, data: Labelled, rng: np.random.Generator) -> Self:
        if isinstance(model, RegressionModel):
            return cls(model.classes, model.student.predict(data.rows), data.labels, model.target)
        draws = rng.random(len(data)) if model.score.randomised else None
        scores = model.score.of_classes(model.student.predict(data.rows), draws)
        return cls(model.classes, scores, data.labels)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        scores, labels = zip(*((part.scores, part.labels) for part in parts), strict=True)
        return cls(parts[0].classes, np.concatenate(scores), np.concatenate(labels), parts[-1].target)

    def only(self, rows: Bools) -> Self:
        return type(self)(self.classes, self.scores[rows], self.labels[rows], self.target)

    def of_truth(self) -> tuple[Ints, Floats]:
        """Each label's index and score. No threshold covers a class that the model does not know."""
        if self.target:
            values = as_numbers(self.labels)
            return np.zeros(len(values), np.intp), self.target.scores(Knots(self.scores), values)
        truth = class_indices(self.labels, self.classes)
        return truth, np.where(truth < 0, np.inf, self.scores[np.arange(len(truth)), truth])


class Bar(Enum):
    """What a candidate has to show. Under every bar, it must also harm no class."""

    BETTER = auto()
    """Its sets are smaller."""
    BETTER_REPEATED = auto()
    """The same, for a question that is asked again and again, and so needs stronger evidence."""
    NOT_CLEARLY_WORSE = auto()


class Verdict(NamedTuple):
    passed: bool
    size: float
    rival_size: float
    knows_more: bool
    """The rows hold a class that the candidate knows and its rival does not."""
    harmed: str | None
    """A class that the candidate clearly fails, and that its rival serves better."""
    widths: bool = False
    """Whether the sizes are the widths of intervals."""

    @property
    def sizes(self) -> dict[str, float]:
        """As the candidate's manifest keeps them."""
        return {"set_size": self.size, "parent_set_size": self.rival_size}

    def __str__(self) -> str:
        if self.widths:
            return f"a mean width of {self.size:.4g} against {self.rival_size:.4g}, at matched coverage"
        said = f"{self.size:.2f} classes a set against {self.rival_size:.2f}, at matched coverage"
        if self.harmed:
            return f'{said}, but it failed the class "{self.harmed}"'
        return f"{said}, and it knows a class that the other model lacks" if self.knows_more else said


class Measurement(NamedTuple):
    """What the gate finds of two models, before any bar is applied."""

    sizes: tuple[float, float]
    error: float
    """The standard error of their difference."""
    harmed: tuple[str | None, str | None]
    """For each model, a class that it clearly fails, and that the other serves better."""


@dataclass(frozen=True)
class Gate:
    policy: Policy
    mondrian: bool
    rng: np.random.Generator
    parameters: GateParameters = GateParameters()

    def judge(self, candidate: Scores, rival: Scores, bar: Bar) -> Verdict:
        """Compares two models' scores on the same rows."""
        if (pair := self._paired(candidate, rival)) is None:
            return Verdict(bar is Bar.NOT_CLEARLY_WORSE, 1.0, 1.0, knows_more=False, harmed=None)
        (new, old), parameters = pair, self.parameters
        every = np.arange(len(new.truth))
        size, rival_size = new.size(every), old.size(every)
        knows_more, harmed = bool(((new.truth >= 0) & (old.truth < 0)).any()), self._harmed(new, old)
        gain, errors = (
            rival_size - size,
            parameters.errors if bar is Bar.BETTER else parameters.repeated_errors,
        )
        # The bootstrap is most of the cost, so it is run only if the sizes alone do not settle the matter.
        if bar is Bar.NOT_CLEARLY_WORSE or knows_more:
            # To bring a new class, a model need not have smaller sets.
            not_worse = bar is Bar.NOT_CLEARLY_WORSE
            allowed = rival_size * (parameters.worse_share if not_worse else parameters.least_gain)
            errors = parameters.worse_errors if not_worse else errors
            passed = -gain <= allowed or -gain <= allowed + errors * self._error(new, old)
        else:
            passed = gain > parameters.least_gain * rival_size and gain > errors * self._error(new, old)
        return Verdict(
            passed and harmed is None, size, rival_size, knows_more, harmed, bool(candidate.target)
        )

    def measure(self, first: Scores, second: Scores) -> Measurement:
        """The same comparison as `judge` makes, for a caller that adds up the evidence of several sets of rows."""
        if (pair := self._paired(first, second)) is None:
            return Measurement((1.0, 1.0), 0.0, (None, None))
        one, other = pair
        every, harmed = np.arange(len(one.truth)), (self._harmed(one, other), self._harmed(other, one))
        return Measurement((one.size(every), other.size(every)), self._error(one, other), harmed)

    def set_size(self, scores: Scores) -> float:
        """The mean size of one model's sets at δ, if its thresholds were exact."""
        known = scores.of_truth()[0] >= 0
        scores = scores.only(known) if known.any() else scores
        matched = self._matched(scores, levels=(1,))
        return matched.size(np.arange(len(scores.labels)))

    def _paired(self, first: Scores, second: Scores) -> "tuple[_Sizes, _Sizes] | None":
        # No threshold covers a class that neither model knows, so such rows would give both of them full sets.
        known = (first.of_truth()[0] >= 0) | (second.of_truth()[0] >= 0)
        return (self._matched(first.only(known)), self._matched(second.only(known))) if known.any() else None

    def _matched(self, scores: Scores, levels: Sequence[float] = ()) -> "_Sizes":
        if scores.target:
            deltas = [self.policy.delta * level for level in levels or self.parameters.levels]
            return MatchedIntervals(scores.target, scores.scores, as_numbers(scores.labels), deltas)
        return _Matched(
            scores, self.policy.deltas(scores.classes), levels or self.parameters.levels, self.mondrian
        )

    def _error(self, new: "_Sizes", old: "_Sizes") -> float:
        """The standard error of the difference in size, by a paired bootstrap that draws the thresholds again too."""
        samples = self.rng.integers(len(new.truth), size=(self.parameters.resamples, len(new.truth)))
        return float(np.std([new.size(sample) - old.size(sample) for sample in samples], ddof=1))

    def _harmed(self, new: "_Sizes", old: "_Sizes") -> str | None:
        """A class that the candidate fails, and that its rival serves clearly better with sets of the same size.

        The sizes are made equal because a weak model covers a hard class merely by having large sets.
        """
        if isinstance(new, MatchedIntervals) or isinstance(old, MatchedIntervals):
            return None
        parameters, sets, rival_sets = self.parameters, new.sets(), old.sets()
        smaller, larger = sorted((int(sets.sum()), int(rival_sets.sum())))

        def by_class(which: Bools) -> Ints:
            return np.bincount(new.truth[(new.truth >= 0) & which], minlength=len(new.classes))

        def worse(own: Bools, rival: Bools) -> Bools:
            """McNemar's test, on the rows of each class that only one of the two models covers."""
            missed, missed_by_rival = new.missed(own), old.missed(rival)
            lost, won = by_class(missed & ~missed_by_rival), by_class(missed_by_rival & ~missed)
            allowed = parameters.worse_share * rows + parameters.worse_errors * np.sqrt(lost + won)
            return np.asarray(lost - won > allowed)

        rows, misses = by_class(new.truth >= 0), by_class(new.missed(sets))
        # A class that was covered more than was promised may give some of that up.
        failed = misses > parameters.failed_class * new.deltas * rows
        # Large sets can hold a class that the candidate has given up, so such a class is compared at small ones too.
        given_up = (misses > parameters.given_up_class * rows) & worse(sets, old.sets(smaller))
        harmed = failed & (given_up | worse(new.sets(larger), rival_sets))
        return next((new.classes[index] for index in np.flatnonzero(harmed)), None)


class _Matched:
    """One model's sets, under the thresholds that any sample of the rows gives."""

    def __init__(self, scores: Scores, deltas: Floats, levels: Sequence[float], mondrian: bool) -> None:
        self.classes, self.deltas = scores.classes, deltas
        self._scores = np.ascontiguousarray(scores.scores.T)
        self.truth, self._true_scores = scores.of_truth()
        self._group_deltas, self._levels = deltas if mondrian else deltas[:1], levels
        self._groups = self.truth if mondrian else np.zeros_like(self.truth)
        # The rows are sorted once, by group and then by score, so that a resample need only count.
        known = np.flatnonzero(self._groups >= 0)
        self._order = known[np.lexsort((self._true_scores[known], self._groups[known]))]

    def size(self, rows: Ints) -> float:
        within = self._scores <= self._thresholds(rows, self._levels)[:, :, None]
        # An emitted set always holds the top class.
        return float(np.maximum(within.sum(axis=1, dtype=np.int16).take(rows, axis=1), 1).mean())

    def sets(self, members: int = 0) -> Bools:
        """Classes × rows: the sets at δ, or those made wider or narrower to have so many members in all."""
        every = np.arange(len(self.truth))
        excess = self._scores - self._thresholds(every, (1,)).T
        excess[self._scores.argmin(axis=0), every] = -np.inf
        last = min(members, excess.size) - 1
        return np.asarray(excess <= (np.partition(excess.ravel(), last)[last] if members else 0))

    def missed(self, sets: Bools) -> Bools:
        return np.asarray(~sets[self.truth, np.arange(len(self.truth))] | (self.truth < 0))

    def _thresholds(self, rows: Ints, levels: Sequence[float]) -> Floats:
        """Levels × groups. A group too small for a level must cover all its rows, and an empty one need not."""
        sample = self._order.repeat(np.bincount(rows, minlength=len(self.truth))[self._order])
        counts = np.bincount(self._groups[sample], minlength=len(self._group_deltas))
        ordered = np.append(self._true_scores[sample], 0.0)
        misses = np.minimum(np.outer(levels, self._group_deltas) * counts, counts - 1).astype(np.intp)
        return ordered[np.where(counts > 0, counts.cumsum() - 1 - misses, -1)]


_Sizes = _Matched | MatchedIntervals
