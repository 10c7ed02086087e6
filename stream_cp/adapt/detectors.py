"""The detectors that read outcomes. Each holds plain arrays, and is its own saved state.

Those for coverage read the p-values of the calibration table alone, because tracking would hide a drift from them. The
first three are Shiryaev–Roberts tests, which `maths.drift` explains. A detector starts afresh after each finding.
"""

import math
from typing import ClassVar, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from msgspec import Struct, field

from stream_cp.adapt.parameters import DetectorParameters
from stream_cp.maths.arrays import Floats, Ints
from stream_cp.maths.conformal import P_UNITS
from stream_cp.maths.drift import (
    NO_EVIDENCE,
    accumulate,
    depth_returns,
    miss_returns,
    onset,
    worst_miss_rate,
    worst_rate,
)
from stream_cp.model.observations import Outcomes
from stream_cp.model.segments import SegmentOffsets

FALSE_ALARM_SHARES = {"coverage": 0.7, "class-coverage": 0.1, "set-size": 0.1, "shift": 0.1}
"""Each detector's share of `--labels-per-false-alarm`. Coverage is the promise, so its detector gets the most."""
_WITH_SEGMENTS = FALSE_ALARM_SHARES | {"coverage": 0.5, "segment-coverage": 0.2}

Batch_contra = TypeVar("Batch_contra", contravariant=True)


class Finding(NamedTuple):
    seen: str
    expected: str
    onset: int
    """How many outcomes ago the change seems to have begun."""


class Baseline:
    """What to expect of one calibration while nothing drifts, and how much evidence it takes to say otherwise."""

    def __init__(
        self,
        classes: tuple[str, ...],
        deltas: Floats,
        rows: tuple[int, ...],
        labels_per_false_alarm: int,
        parameters: DetectorParameters,
        segments: SegmentOffsets | None = None,
        segment_columns: tuple[str, ...] = (),
    ) -> None:
        """`deltas` has one δ for each class, and `rows` the calibration rows of each table."""
        self.classes, self.rows, self.parameters = classes, rows, parameters
        self.segments, self.segment_columns = segments, segment_columns
        self._labels_per_false_alarm = labels_per_false_alarm
        # There is a last row for an unknown class, so that the index -1 finds it.
        self.levels: Floats = np.outer(np.append(deltas, np.median(deltas)), parameters.level_fractions)
        self.worst_by_class = worst_miss_rate(rows, deltas, parameters.calibration_risk / len(rows))
        # Under Mondrian the tables' errors average out, so all classes together are held to the pooled rows.
        self.worst_by_level = worst_miss_rate(sum(rows), self.levels, parameters.calibration_risk)

    def depths(self, outcomes: Outcomes) -> Ints:
        """At how many of the levels each outcome is a miss. A depth of 0 means that it was covered at δ."""
        return np.asarray((outcomes.calibrated[:, None] / P_UNITS <= self.levels[outcomes.truth]).sum(axis=1))

    def labels_per_false_alarm(self, kind: str) -> float:
        return self._labels_per_false_alarm / (_WITH_SEGMENTS if self.segments else FALSE_ALARM_SHARES)[kind]

    def evidence_needed(self, kind: str, bets: int) -> float:
        """The log evidence at which a test with this many bets stays within its share of false alarms."""
        return math.log(bets * self.labels_per_false_alarm(kind))


class Detector(Protocol[Batch_contra]):
    kind: ClassVar[str]
    """The kind of the alarm that it raises."""

    def update(self, batch: Batch_contra, baseline: Baseline) -> Finding | None:
        """Takes in a batch that is not empty, in event order."""


class CoverageDetector(Struct):
    """Bets on misses at several levels at once, against the worst rates that an unlucky calibration could have."""

    kind: ClassVar[str] = "coverage"
    evidence: np.ndarray
    counts: np.ndarray
    """The calibration's outcomes at each depth."""
    delta: float = 0.0
    """The δ that those were counted at."""
    truth: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int16))
    depths: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int16))

    @classmethod
    def start(cls, parameters: DetectorParameters) -> Self:
        bets, depths = _bets(parameters).shape
        return cls(np.full(bets, NO_EVIDENCE), np.zeros(depths, np.int64))

    def update(self, batch: Outcomes, baseline: Baseline) -> Finding | None:
        if self.delta != baseline.levels[0, 0]:
            self.delta, self.counts = float(baseline.levels[0, 0]), np.zeros_like(self.counts)
        returns = depth_returns(self._worst_rates(baseline), _bets(baseline.parameters))
        depths, history = baseline.depths(batch), baseline.parameters.history
        self.truth = np.concatenate([self.truth, batch.truth], dtype=np.int16)[-history:]
        self.depths = np.concatenate([self.depths, depths], dtype=np.int16)[-history:]
        self.counts = self.counts + np.bincount(depths, minlength=len(self.counts))
        path = accumulate(self.evidence, returns[batch.truth, depths])
        self.evidence = path[-1]
        peak, bet = np.unravel_index(path.argmax(), path.shape)
        if np.logaddexp.reduce(path[peak]) < baseline.evidence_needed(self.kind, len(self.evidence)):
            return None
        self.evidence = np.full_like(self.evidence, NO_EVIDENCE)
        after_peak, past = len(batch) - 1 - int(peak), returns[self.truth, self.depths, bet]
        return self.finding(baseline, after_peak + onset(past[: len(past) - after_peak]))

    def finding(self, baseline: Baseline, count: int) -> Finding:
        """It names δ itself, unless the misses there are hardly too many, and the evidence is in how bad they are."""
        levels = baseline.levels[self.truth[-count:]].mean(axis=0)
        missed = (self.depths[-count:, None] > np.arange(len(levels))).mean(axis=0)
        depth = (
            0 if missed[0] > min(baseline.parameters.miss_odds) * levels[0] else (missed / levels).argmax()
        )
        seen = (
            f"before tracking, raw coverage at δ = {levels[depth]:.3g} was {1 - missed[depth]:.3f} "
            f"over the last {count:,} labels"
        )
        return Finding(seen, f"{1 - levels[depth]:.3f}", count)

    def _worst_rates(self, baseline: Baseline) -> Floats:
        """Classes × levels. The calibration's own outcomes so far narrow what bad luck in its rows can explain."""
        levels, rows, outcomes = baseline.levels, sum(baseline.rows), self.counts.sum()
        if outcomes < baseline.parameters.reference_labels or np.ptp(levels[:, 0]):
            return baseline.worst_by_level
        # A calibration's miss rates have a Dirichlet distribution, and this is their mean given the outcomes.
        expected = (rows * levels + outcomes - self.counts.cumsum()[:-1]) / (rows + outcomes)
        return np.asarray(np.minimum(baseline.worst_by_level, np.maximum(expected, levels)))


def _bets(parameters: DetectorParameters) -> Floats:
    """Bets × depths: the weight that each bet puts on a cover, and on a miss at each level."""
    fractions = np.array(parameters.level_fractions)
    return np.array(
        [
            [1, *(odds * fractions**-power)]
            for odds in parameters.miss_odds
            for power in parameters.miss_powers
        ]
    )


class ClassCoverageDetector(Struct):
    """Bets on each class's misses at its δ, which the total can hide.

    Only Mondrian promises a class anything. Without it, a class is compared with its own first labels.
    """

    kind: ClassVar[str] = "class-coverage"
    evidence: np.ndarray
    """Classes × bets."""
    usual: np.ndarray
    """Two rows: each class's first labels, and the misses among them."""
    run: np.ndarray
    """Three rows, counted since a class's evidence began to grow: its labels, its misses, and all classes' labels."""

    @classmethod
    def start(cls, classes: int, parameters: DetectorParameters) -> Self:
        evidence = np.full((classes, len(parameters.class_odds)), NO_EVIDENCE)
        return cls(evidence, np.zeros((2, classes)), np.zeros((3, classes)))

    def update(self, batch: Outcomes, baseline: Baseline) -> Finding | None:
        parameters, classes, known = baseline.parameters, len(baseline.classes), batch.truth >= 0
        labels = np.bincount(batch.truth[known], minlength=classes)
        misses = np.bincount(batch.truth[known & (baseline.depths(batch) > 0)], minlength=classes)
        present = np.flatnonzero(labels)
        rates = self._worst_rates(baseline, present)
        on_cover, on_miss = miss_returns(rates[present, None], parameters.class_odds)
        count, missed = labels[present, None], misses[present, None]
        self.evidence = self.evidence.copy()
        staked = np.logaddexp(self.evidence[present], np.log(count))
        self.evidence[present] = staked + (count - missed) * on_cover + missed * on_miss
        self.usual = self.usual + np.array([labels, misses]) * (self.usual[0] < parameters.reference_labels)
        run = self.run + np.array([labels, misses, np.full(classes, len(batch))])
        self.run = run * (run[1] > rates * run[0])

        worst = int(self.evidence.max(axis=1).argmax())
        needed = baseline.evidence_needed(self.kind, len(parameters.class_odds))
        if self.evidence[worst].max() < needed or not self.run[0, worst]:
            return None
        own_labels, own_misses, all_labels = self.run[:, worst].tolist()
        self.evidence[worst], self.run[:, worst] = NO_EVIDENCE, 0
        seen = (
            f'before tracking, raw coverage of the class "{baseline.classes[worst]}" was '
            f"{1 - own_misses / own_labels:.3f} over its last {own_labels:.0f} labels"
        )
        return Finding(seen, f"at least {1 - rates[worst]:.3f}", int(all_labels))

    def _worst_rates(self, baseline: Baseline, present: Ints) -> Floats:
        rates, parameters = baseline.worst_by_class.copy(), baseline.parameters
        if len(baseline.rows) == 1:
            labels, misses = self.usual[:, present]
            own = worst_rate(misses, labels, parameters.calibration_risk / len(rates))
            odds = parameters.class_tolerance
            rates[present] = np.maximum(rates[present], odds * own / (1 + (odds - 1) * own))
        return rates


class SetSizeDetector(Struct):
    """Bets that the emitted sets are larger, or the intervals wider, than over the calibration's first labels."""

    kind: ClassVar[str] = "set-size"
    evidence: np.ndarray
    sizes: np.ndarray = field(default_factory=lambda: np.zeros(0, np.float32))
    usual: float = 0.0
    limit: float = 0.0
    """The largest mean size that is no cause for alarm. It is 0 until the first labels have come."""

    @classmethod
    def start(cls, parameters: DetectorParameters) -> Self:
        return cls(np.full(len(parameters.size_stakes), NO_EVIDENCE))

    def update(self, batch: Outcomes, baseline: Baseline) -> Finding | None:
        parameters, widths = baseline.parameters, batch.source.task == "regression"
        self.sizes = np.concatenate([self.sizes, batch.raw_size], dtype=np.float32)[-parameters.history :]
        if not self.limit:
            if len(self.sizes) >= parameters.reference_labels:
                self.usual, (added, factor) = float(self.sizes.mean(dtype=float)), parameters.size_tolerance
                at_most = self.usual + 3 * float(self.sizes.std(dtype=float)) / len(self.sizes) ** 0.5
                # A set has at least one class, and an interval may have no width at all.
                self.limit = factor * at_most if widths else 1 + added + factor * max(at_most - 1, 0)
            return None
        self.evidence = accumulate(self.evidence, self._returns(batch.raw_size, parameters))[-1]
        if self.evidence.max() < baseline.evidence_needed(self.kind, len(self.evidence)):
            return None
        count = onset(self._returns(self.sizes, parameters)[:, self.evidence.argmax()])
        self.evidence = np.full_like(self.evidence, NO_EVIDENCE)
        size = self.sizes[-count:].mean()
        seen = f"intervals were {size:.4g} wide" if widths else f"sets held {size:.2f} classes"
        usual = format(self.usual, ".4g" if widths else ".2f")
        return Finding(f"{seen} on average over the last {count} labels", f"about {usual}", count)

    def _returns(self, sizes: Floats, parameters: DetectorParameters) -> Floats:
        return np.asarray(np.log1p(np.outer(sizes.astype(float) / self.limit - 1, parameters.size_stakes)))


class NewClassDetector(Struct):
    """Counts the labels that name a class which the model lacks."""

    kind: ClassVar[str] = "new-class"
    _KEPT_NAMES: ClassVar[int] = 100
    """Labels that are ids by mistake would otherwise fill the state."""
    counts: dict[str, int] = {}
    labels: int = 0
    first: dict[str, int] = {}
    """For each of those names, how many labels had come before it first did."""

    def update(self, batch: Outcomes, baseline: Baseline) -> Finding | None:
        unknown, parameters = batch.labels[batch.truth < 0].tolist(), baseline.parameters
        for row, label in zip(np.flatnonzero(batch.truth < 0).tolist(), unknown, strict=True):
            self.first.setdefault(label, self.labels + row)
            self.counts[label] = self.counts.get(label, 0) + 1
        self.labels += len(batch)
        names = [name for name in dict.fromkeys(unknown) if self.counts[name] >= parameters.new_class_labels]
        shown = ", ".join(f'"{name[:80]}" ({self.counts[name]} times)' for name in names[:5])
        began = self.labels - min((self.first[name] for name in names), default=0)
        if len(self.counts) > 2 * self._KEPT_NAMES:
            self.counts = dict(sorted(self.counts.items(), key=lambda item: -item[1])[: self._KEPT_NAMES])
            self.first = {name: first for name, first in self.first.items() if name in self.counts}
        if not names:
            return None
        return Finding(f"labels named {shown}", "only the classes that the model knows", began)
