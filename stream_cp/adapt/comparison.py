"""Two models on the same labelled events: paired differences with intervals, and a verdict.

The events come in rounds that do not overlap. The gate measures each round, and the results are summed. A file is a
single round, with ordinary intervals. A trial has ever more rounds, and its intervals are confidence sequences, which
hold at all times at once. So its verdict may be read, and acted on, after any round.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from stream_cp.adapt.gate import Gate, Scores
from stream_cp.adapt.parameters import ComparisonParameters
from stream_cp.maths.arrays import Floats
from stream_cp.maths.conformal import wilson_interval
from stream_cp.model.columns import Batch
from stream_cp.model.observations import Observations, Outcomes
from stream_cp.model.target import Target

_MEASURES = {"coverage": "covered", "set_size": "size", "review_rate": "reviewed", "cost": "cost"}
_WORST_CLASSES = 5
FIRST, SECOND = 0, 1
"""The two sides. In a trial, they are the live model and the candidate."""


class Side(Batch, frozen=True):
    """One model's scores and outcomes for some events."""

    classes: tuple[str, ...]
    scores: np.ndarray
    labels: np.ndarray
    known: np.ndarray
    """Whether the model has the label's class."""
    promised: np.ndarray
    """The coverage that the model promises for the label's class."""
    covered: np.ndarray
    size: np.ndarray
    reviewed: np.ndarray
    cost: np.ndarray
    target: Target | None = None
    """With one, the scores are knots."""

    @classmethod
    def of(cls, observations: Observations, outcomes: Outcomes) -> Self:
        classes, policy = outcomes.source.classes, outcomes.source.policy
        deltas = policy.deltas(classes, unknown=True)
        covered, size, reviewed, cost = (getattr(outcomes, name) for name in _MEASURES.values())
        truth = outcomes.truth
        scores, target = (
            (each.knots, each.target) if (each := observations.intervals) else (observations.scores, None)
        )
        return cls(
            classes,
            scores,
            outcomes.labels,
            truth >= 0,
            1 - deltas[truth],
            covered,
            size,
            reviewed,
            cost,
            target,
        )

    def __len__(self) -> int:
        return len(self.labels)


class Difference(Struct, frozen=True):
    """The means of one measure, and the interval of the second less the first."""

    first: float
    second: float
    difference: float
    low: float
    high: float
    count: int

    def of(self, side: int) -> float:
        return self.second if side == SECOND else self.first

    def as_shares(self) -> "Difference":
        """Two shares cannot differ by more than 1, however few the events."""
        return replace(self, low=max(self.low, -1.0), high=min(self.high, 1.0))

    def clearly_higher(self, margin: float) -> int | None:
        """The side that is higher by more than the margin, if the interval leaves out 0."""
        if abs(self.difference) <= margin or self.low <= 0 <= self.high:
            return None
        return SECOND if self.difference > 0 else FIRST


class Sums(Struct):
    """One measure, summed over the rounds."""

    count: int = 0
    first: float = 0.0
    second: float = 0.0
    variance: float = 0.0
    """That of the summed difference, if the events were independent."""
    rounds: int = 0
    squares: float = 0.0
    """Of each round's summed difference, divided by its count."""
    unit: float = 1.0
    """By how much one event can differ. For a cost it is the largest that has been seen, and for a width the mean."""

    def add(self, count: int, first: float, second: float, variance: float) -> None:
        self.count, self.first, self.second = self.count + count, self.first + first, self.second + second
        self.variance, self.rounds = self.variance + variance, self.rounds + 1
        self.squares += (second - first) ** 2 / count

    def add_pairs(self, first: Floats, second: Floats) -> None:
        both = np.isfinite(first) & np.isfinite(second)
        if count := int(both.sum()):
            first, second = first[both].astype(float), second[both].astype(float)
            self.add(count, float(first.sum()), float(second.sum()), count * float((second - first).var()))

    def difference(self, z: float) -> Difference:
        """Neighbouring events are often alike. The rounds then differ more than chance allows, which widens it."""
        count, total = self.count, self.second - self.first
        between = (count * self.squares - total**2) / (self.rounds - 1) if self.rounds > 1 else 0.0
        # One more event that differs is allowed for, so that a few events that all agree prove nothing.
        reach = z * math.sqrt(max(self.variance, between) + self.unit**2)
        means = (value / count for value in (self.first, self.second, total, total - reach, total + reach))
        first, second, difference, low, high = means
        return Difference(first, second, difference, low, high, count)


class Comparison(Struct, frozen=True):
    rows: int
    better: int | None
    """`FIRST`, `SECOND`, or None if the events cannot tell."""
    verdict: str
    matched_set_size: Difference
    """If both models had the thresholds that cover these very events. The verdict rests mainly on this."""
    coverage: Difference
    set_size: Difference
    review_rate: Difference
    cost: Difference | None
    """Over the events for which both models' decisions have a price."""
    worst_classes: dict[str, Difference]
    """The coverage of the classes that either model covers least."""


class _Reason(NamedTuple):
    loser: int
    text: str
    decisive: bool = False


class Evidence(Struct):
    sums: dict[str, Sums] = {}
    by_class: dict[str, Sums] = {}
    harmed: dict[str, list[int]] = {}
    """For a class, the rounds in which the gate found that the first model harmed it, and that the second did."""
    widths: bool = False
    """Whether the sizes are the widths of intervals."""

    @property
    def rows(self) -> int:
        return self.sums["coverage"].count if self.sums else 0

    @property
    def rounds(self) -> int:
        return self.sums["coverage"].rounds if self.sums else 0

    def add(self, first: Side, second: Side, gate: Gate) -> None:
        """Takes in one round."""
        for name, column in (_MEASURES | {"known": "known", "promised": "promised"}).items():
            self.sums.setdefault(name, Sums()).add_pairs(getattr(first, column), getattr(second, column))
        labels = np.where(first.known, first.labels, second.labels)
        self.widths = bool(first.target)
        for name in () if self.widths else dict.fromkeys(labels[first.known | second.known].tolist()):
            own = labels == name
            self.by_class.setdefault(name, Sums()).add_pairs(first.covered[own], second.covered[own])
        costs = np.abs(np.concatenate([first.cost, second.cost]))
        cost = self.sums["cost"]
        cost.unit = float(np.nanmax(costs, initial=cost.unit if cost.rounds > 1 else 0.0))
        measured = gate.measure(
            *(Scores(side.classes, side.scores, side.labels, side.target) for side in (first, second))
        )
        count, (size, other_size) = len(first), measured.sizes
        matched = self.sums.setdefault("matched", Sums())
        matched.add(count, count * size, count * other_size, (count * measured.error) ** 2)
        if self.widths:
            matched.unit = self.sums["set_size"].unit = matched.first / matched.count
        for side, harmed in enumerate(measured.harmed):
            if harmed is not None:
                self.harmed.setdefault(harmed, [0, 0])[side] += 1

    def comparison(
        self,
        names: tuple[str, str],
        z: float,
        parameters: ComparisonParameters,
        *,
        on_trial: bool = False,
    ) -> Comparison:
        """Each interval reaches `z` standard errors. `on_trial` means that the second model is a candidate."""
        found = {name: sums.difference(z) for name, sums in self.sums.items() if sums.count}
        reasons = _reasons(found, names, z, parameters, on_trial=on_trial, widths=self.widths)
        reasons = [reason for reason in reasons if reason.decisive] or reasons
        better = None
        if on_trial and self.rounds < parameters.fewest_rounds:
            verdict = "There are too few outcomes for a verdict yet."
        elif not reasons:
            verdict = f"Neither model is clearly better on these {self.rows:,} outcomes."
        elif len({reason.loser for reason in reasons}) > 1:
            verdict = f"Neither model is better in all respects: {'; but '.join(r.text for r in reasons)}."
        else:
            better = _other(reasons[0].loser)
            verdict = f"Model {names[better]} is better: {'; and '.join(reason.text for reason in reasons)}."
            if harmed := [name for name, rounds in self.harmed.items() if 2 * rounds[better] > self.rounds]:
                verdict += f' But it fails the class "{harmed[0]}", which the other model serves better.'
        classes = {name: sums.difference(z) for name, sums in self.by_class.items()}
        worst = sorted(classes, key=lambda name: min(classes[name].first, classes[name].second))[
            :_WORST_CLASSES
        ]
        return Comparison(
            rows=self.rows,
            better=better,
            verdict=verdict,
            matched_set_size=found["matched"],
            coverage=found["coverage"].as_shares(),
            set_size=found["set_size"],
            review_rate=found["review_rate"].as_shares(),
            cost=found.get("cost"),
            worst_classes={name: classes[name].as_shares() for name in worst},
        )


def z_at_any_time(rows: int, parameters: ComparisonParameters) -> float:
    """The standard errors that a running mean stays within for ever, but for a chance of `parameters.risk`.

    This is Robbins' normal mixture bound, with an estimated variance as in Waudby-Smith and others, "Time-uniform
    central limit theory and asymptotic confidence sequences".
    """
    scale = rows / parameters.shortest_round
    return math.sqrt((1 + 1 / scale) * math.log((1 + scale) / parameters.risk**2))


def _reasons(
    found: dict[str, Difference],
    names: tuple[str, str],
    z: float,
    parameters: ComparisonParameters,
    *,
    on_trial: bool,
    widths: bool,
) -> list[_Reason]:
    """What clearly speaks against either model."""
    reasons, matched, coverage, promised = [], found["matched"], found["coverage"], found["promised"]
    larger = matched.clearly_higher(parameters.least_gain * min(matched.first, matched.second))
    if larger is not None:
        smaller, known = _other(larger), found["known"]
        # No threshold brings a model that lacks many labels' classes to its promise, so small sets prove nothing.
        if known.of(smaller) >= min(promised.of(smaller), known.of(larger)):
            name, own, other = names[larger], matched.of(larger), matched.of(smaller)
            said = (
                f"the intervals of {name} are {own:.4g} wide against {other:.4g}"
                if widths
                else f"the sets of {name} hold {own:.3f} classes against {other:.3f}"
            )
            reasons.append(_Reason(larger, f"at matched coverage, {said}"))
    if (higher := coverage.clearly_higher(parameters.least_gain)) is not None:
        lower = _other(higher)
        said = f"{names[lower]} covers {coverage.of(lower):.1%} against {coverage.of(higher):.1%}"
        at_most = wilson_interval(coverage.of(lower), coverage.count, z)[1]
        if at_most < promised.of(lower) - parameters.coverage_margin:
            if (unknown := 1 - found["known"].of(lower)) > parameters.least_gain:
                said += f" as it lacks the class of {unknown:.0%} of the labels"
            # A candidate that breaks the promise must not answer events, however small its sets are.
            decisive = on_trial and lower == SECOND
            reasons.append(_Reason(lower, f"{said}, where {promised.of(lower):.1%} is promised", decisive))
        elif larger is None and found["set_size"].of(lower) >= found["set_size"].of(higher):
            reasons.append(
                _Reason(
                    lower,
                    f"{said}, with {'intervals that are no narrower' if widths else 'sets that are no smaller'}",
                )
            )
    return reasons


def _other(side: int) -> int:
    return FIRST if side == SECOND else SECOND
