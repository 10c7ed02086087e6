"""The gate: which of two models has the smaller sets, at matched coverage, on rows that neither has learnt.

Each model gets the thresholds that would cover these very rows, so that neither's seal or luck counts.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from stream_cp.maths.arrays import Bools, Floats, Ints, Texts
from stream_cp.maths.scores import Score
from stream_cp.model.model import Student
from stream_cp.model.schema import Labelled, class_indices
from stream_cp.settings.policy import Policy

_AROUND_DELTA = np.array([0.5, 1.0, 1.5])
"""One level alone is noisy, and cannot tell apart two models that both err less often than δ."""
_RESAMPLES = 24
_LEAST_GAIN = 0.01


@dataclass(frozen=True, eq=False)
class Answers:
    """A model's score for every class of some labelled rows."""

    classes: tuple[str, ...]
    scores: Floats
    labels: Texts

    @classmethod
    def of(
        cls,
        student: Student,
        classes: tuple[str, ...],
        score: Score,
        data: Labelled,
        rng: np.random.Generator,
    ) -> Self:
        draws = rng.random(len(data)) if score.randomised else None
        return cls(classes, score.of_classes(student.probabilities(data.rows), draws), data.labels)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        scores, labels = zip(*((part.scores, part.labels) for part in parts), strict=True)
        return cls(parts[0].classes, np.concatenate(scores), np.concatenate(labels))

    def of_truth(self) -> tuple[Ints, Floats]:
        """Each label's index and score. No threshold covers a class that the model does not know."""
        truth = class_indices(self.labels, self.classes)
        return truth, np.where(truth < 0, np.inf, self.scores[np.arange(len(truth)), truth])


class Verdict(NamedTuple):
    size: float
    champion_size: float
    error: float
    """The standard error of their difference."""
    knows_more: bool
    """The rows hold a class that the challenger knows and the champion does not."""
    harmed: str | None
    """A class that the challenger clearly fails, and the champion serves better."""

    def better(self, errors: float) -> bool:
        """Whether the sets are smaller by so many standard errors. To bring a new class, no larger will do."""
        gain = self.champion_size - self.size
        if self.knows_more:
            return gain > -errors * self.error - _LEAST_GAIN * self.champion_size
        return gain > max(errors * self.error, _LEAST_GAIN * self.champion_size)

    @property
    def clearly_worse(self) -> bool:
        return self.size - self.champion_size > 3 * self.error + 0.1 * self.champion_size

    def __str__(self) -> str:
        sizes = f"{self.size:.2f} classes a set against {self.champion_size:.2f}, at matched coverage"
        return f"{sizes}, and it knows a class that the champion lacks" if self.knows_more else sizes


@dataclass(frozen=True)
class Gate:
    policy: Policy
    mondrian: bool
    rng: np.random.Generator

    def __call__(self, challenger: Answers, champion: Answers) -> Verdict:
        """Compares two models' answers to the same rows."""
        new, old = self._match(challenger), self._match(champion)
        rows = len(challenger.labels)
        samples = self.rng.integers(rows, size=(_RESAMPLES, rows))
        error = np.std([new.size(sample) - old.size(sample) for sample in samples], ddof=1)
        every = np.arange(rows)
        knows_more = bool(((new.truth >= 0) & (old.truth < 0)).any())
        return Verdict(new.size(every), old.size(every), float(error), knows_more, _harmed(new, old))

    def size(self, answers: Answers) -> float:
        """The mean size of one model's sets at δ, were its thresholds exact."""
        matched = self._match(answers)
        return float(np.maximum(matched.sizes(np.arange(len(answers.labels)))[1], 1).mean())

    def _match(self, answers: Answers) -> "_Matched":
        deltas = np.array([self.policy.class_delta.get(name, self.policy.delta) for name in answers.classes])
        return _Matched(answers, deltas, self.mondrian)


class _Matched:
    """One model's sets, under the thresholds that any sample of the rows gives."""

    def __init__(self, answers: Answers, deltas: Floats, mondrian: bool) -> None:
        self.classes, self.deltas = answers.classes, deltas
        self._scores = np.ascontiguousarray(answers.scores.T)
        self.truth, self._true_scores = answers.of_truth()
        self._levels = np.outer(_AROUND_DELTA, deltas if mondrian else deltas[:1])
        self._groups = self.truth if mondrian else np.zeros_like(self.truth)
        # Sorted once, by group and then by score, so that a resample need only count.
        known = np.flatnonzero(self._groups >= 0)
        self._order = known[np.lexsort((self._true_scores[known], self._groups[known]))]

    def size(self, rows: Ints) -> float:
        # An emitted set always holds the top class.
        return float(np.maximum(self.sizes(rows), 1).mean())

    def sizes(self, rows: Ints) -> Ints:
        """Levels × rows."""
        within = self._scores <= self._thresholds(rows)[:, :, None]
        return np.asarray(within.sum(axis=1, dtype=np.int16).take(rows, axis=1))

    def missed(self) -> Bools:
        thresholds = self._thresholds(np.arange(len(self.truth)))[1]
        return np.asarray((self._true_scores > thresholds[self._groups]) | (self.truth < 0))

    def _thresholds(self, rows: Ints) -> Floats:
        """Levels × groups. A group too small for a level must cover all its rows, and an empty one need not."""
        sample = self._order.repeat(np.bincount(rows, minlength=len(self.truth))[self._order])
        counts = np.bincount(self._groups[sample], minlength=self._levels.shape[1])
        ordered = np.append(self._true_scores[sample], 0.0)
        misses = np.minimum(self._levels * counts, counts - 1).astype(np.intp)
        return ordered[np.where(counts > 0, counts.cumsum() - 1 - misses, -1)]


def _harmed(new: _Matched, old: _Matched) -> str | None:
    known, missed, missed_before = new.truth >= 0, new.missed(), old.missed()
    rows, misses, lost, won = (
        np.bincount(new.truth[known & which], minlength=len(new.classes))
        for which in (known, missed, missed & ~missed_before, missed_before & ~missed)
    )
    # A class that was covered more than was promised may give some of that up.
    failed = misses > 3 * new.deltas * rows
    worse = lost - won > 0.1 * rows + 3 * np.sqrt(lost + won)
    return next((new.classes[index] for index in np.flatnonzero(failed & worse)), None)
