"""The alarms that need labels. Each detector holds plain arrays, and is its own saved state.

They read the p-values of the seal alone: tracking would hide a drift from them. Each is given `bar`, the log
evidence at which it speaks, and starts afresh once it has.
"""

from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from stream_cp.maths.arrays import Bools, Floats, Ints
from stream_cp.maths.drift import (
    NO_EVIDENCE,
    accumulate,
    depth_returns,
    miss_returns,
    onset,
    worst_miss_rate,
    worst_rate,
)

HISTORY = 4096
"""The outcomes remembered, to say when a trouble began."""
NEW_CLASS_LABELS = 10
"""A label that comes this often names a class, and is no slip."""
_SEAL_RISK = 0.01
_FRACTIONS = np.array([1, 1 / 2, 1 / 4, 1 / 10, 1 / 30])
_BETS = np.array(
    [
        [1, 1.5, 1.5, 1.5, 1.5, 1.5],
        [1, 2.5, 2.5, 2.5, 2.5, 2.5],
        [1, 1.2, 1.4, 1.8, 2.5, 4],
        [1, 1.4, 1.8, 2.6, 4.8, 16],
        [1, 1.1, 1.2, 1.5, 3, 22],
        [1, 3, 5, 8, 15, 30],
    ]
)
"""How much each bet favours a cover, and a miss at each depth: from a slight fall to confident errors."""
_ODDS = np.array([1.6, 3.0, 10.0])


class Finding(NamedTuple):
    seen: str
    expected: str
    onset: int


class Promise:
    """What a seal promises each class at δ and at fractions of it, and the returns of bets against it."""

    def __init__(self, deltas: Floats, rows: tuple[int, ...], tally: Ints) -> None:
        """`tally` counts the seal's earlier outcomes at each depth, which narrow what its luck can explain."""
        # Each array ends with an entry for an unknown class, so that the index -1 finds it.
        self.deltas = np.append(deltas, np.median(deltas))
        self.mondrian = len(rows) > 1
        self.worst_by_class = worst_miss_rate(rows, deltas, _SEAL_RISK / len(rows))
        self._levels = self.deltas[:, None] * _FRACTIONS
        # Under Mondrian the tables' luck averages out, so all classes together are held to the pooled rows.
        worst = worst_miss_rate(sum(rows), self._levels, _SEAL_RISK)
        if tally.any() and not np.ptp(deltas):
            # A seal's miss rates are Dirichlet, so over its draws these are the next outcome's very chances.
            misses = sum(rows) * self._levels + tally.sum() - tally.cumsum()[:-1]
            worst = np.minimum(worst, np.maximum(misses / (sum(rows) + tally.sum()), self._levels))
        self.returns = depth_returns(worst, _BETS)
        """Classes × depths × bets."""

    def depths(self, truth: Ints, sealed: Floats) -> Ints:
        """At how many of the levels each outcome is a miss."""
        return np.asarray((sealed[:, None] <= self._levels[truth]).sum(axis=1))


class Misses(Struct):
    """Misses at several levels at once, against the worst rates that the seal's luck can explain."""

    evidence: np.ndarray = field(default_factory=lambda: np.full(len(_BETS), NO_EVIDENCE))
    truth: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int16))
    depths: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int16))
    tally: np.ndarray = field(default_factory=lambda: np.zeros(len(_FRACTIONS) + 1, np.int64))
    settled: np.ndarray = field(default_factory=lambda: np.zeros(len(_FRACTIONS) + 1, np.int64))
    """The tally as the promise in force took it."""
    delta: float = 0.0
    """What the tally was counted at."""

    def learn(self, promise: Promise, truth: Ints, depths: Ints, bar: float) -> Finding | None:
        self.truth = np.concatenate([self.truth, truth], dtype=np.int16)[-HISTORY:]
        self.depths = np.concatenate([self.depths, depths], dtype=np.int16)[-HISTORY:]
        self.tally = self.tally + np.bincount(depths, minlength=len(self.tally))
        path = accumulate(self.evidence, promise.returns[truth, depths])
        self.evidence = path[-1]
        peak, bet = np.unravel_index(path.argmax(), path.shape)
        if np.logaddexp.reduce(path[peak]) < bar + np.log(len(_BETS)):
            return None
        self.evidence = np.full_like(self.evidence, NO_EVIDENCE)
        since = len(truth) - 1 - int(peak)
        returns = promise.returns[self.truth, self.depths, bet]
        return self.finding(promise, since + onset(returns[: len(returns) - since]))

    def finding(self, promise: Promise, count: int) -> Finding:
        """Names δ itself, unless the misses are mostly too bad, and hardly too many."""
        levels = promise.deltas[self.truth[-count:]].mean() * _FRACTIONS
        missed = (self.depths[-count:, None] > np.arange(len(levels))).mean(axis=0)
        depth = 0 if missed[0] > 1.3 * levels[0] else (missed / levels).argmax()
        seen = (
            f"before tracking, raw coverage at δ = {levels[depth]:.3g} was {1 - missed[depth]:.3f} "
            f"over the last {count:,} labels"
        )
        return Finding(seen, f"{1 - levels[depth]:.3f}", count)


class ClassMisses(Struct):
    """Each class's misses at its δ, which the total can hide.

    Only Mondrian promises a class anything. Without it, a class is held to its own first labels.
    """

    evidence: np.ndarray
    """Classes × bets."""
    usual: np.ndarray
    """Each class's labels and misses, until there are enough to know its rate."""
    run: np.ndarray
    """Each class's labels and misses, and all classes' labels, since its evidence began to grow."""

    @classmethod
    def start(cls, classes: int) -> "ClassMisses":
        return cls(
            np.full((classes, len(_ODDS)), NO_EVIDENCE), np.zeros((2, classes)), np.zeros((3, classes))
        )

    def learn(
        self, promise: Promise, classes: tuple[str, ...], truth: Ints, missed: Bools, bar: float
    ) -> Finding | None:
        known = truth >= 0
        labels = np.bincount(truth[known], minlength=len(classes))
        misses = np.bincount(truth[known & missed], minlength=len(classes))
        present, rate = np.flatnonzero(labels), promise.worst_by_class.copy()
        if not promise.mondrian:
            own = worst_rate(self.usual[1, present], self.usual[0, present], _SEAL_RISK / len(classes))
            # A refresh trades a little of one class for another, which is no drift.
            rate[present] = np.maximum(rate[present], 2 * own / (1 + own))
        cover, miss = miss_returns(rate[present, None], _ODDS)
        count, lost = labels[present, None], misses[present, None]
        self.evidence = self.evidence.copy()
        self.evidence[present] = (
            np.logaddexp(self.evidence[present], np.log(count)) + (count - lost) * cover + lost * miss
        )
        self.usual = self.usual + np.array([labels, misses]) * (self.usual[0] < 500)
        run = self.run + np.array([labels, misses, np.full(len(classes), len(truth))])
        self.run = run * (run[1] > rate * run[0])
        worst = int(self.evidence.max(axis=1).argmax())
        if self.evidence[worst].max() < bar + np.log(len(_ODDS)) or not self.run[0, worst]:
            return None
        self.evidence[worst] = NO_EVIDENCE
        count, lost, span = self.run[:, worst].tolist()
        self.run[:, worst] = 0
        seen = (
            f'before tracking, raw coverage of the class "{classes[worst]}" was {1 - lost / count:.3f} '
            f"over its last {count:.0f} labels"
        )
        return Finding(seen, f"at least {1 - rate[worst]:.3f}", int(span))


class Sizes(Struct):
    """The size of the emitted sets, against what it was over the seal's first labels."""

    evidence: np.ndarray = field(default_factory=lambda: np.full(2, NO_EVIDENCE))
    sizes: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int16))
    usual: float = 0.0
    limit: float = 0.0
    """The largest mean size that is no cause for alarm; 0 until it is known."""

    def learn(self, sizes: Ints, bar: float) -> Finding | None:
        self.sizes = np.concatenate([self.sizes, sizes], dtype=np.int16)[-HISTORY:]
        if not self.limit:
            if len(self.sizes) >= 500:
                self.usual = float(self.sizes.mean())
                doubt = 3 * float(self.sizes.std()) / len(self.sizes) ** 0.5
                # Sizes follow the tracked threshold, whose wandering weighs the more the larger sets are.
                self.limit = 0.2 + 1.75 * max(self.usual + doubt - 1, 0) + 1
            return None
        path = accumulate(self.evidence, self._returns(sizes))
        self.evidence = path[-1]
        if path[-1].max() < bar + np.log(len(self.evidence)):
            return None
        count = onset(self._returns(self.sizes)[:, path[-1].argmax()])
        self.evidence = np.full_like(self.evidence, NO_EVIDENCE)
        seen = f"sets held {self.sizes[-count:].mean():.2f} classes on average over the last {count} labels"
        return Finding(seen, f"about {self.usual:.2f}", count)

    def _returns(self, sizes: Ints) -> Floats:
        return np.asarray(np.log1p(np.outer(sizes / self.limit - 1, [0.05, 0.2])))


class NewClasses(Struct):
    """Labels that name a class which the model lacks, often enough not to be a slip."""

    counts: dict[str, int] = {}

    def learn(self, labels: list[str], seen: int) -> Finding | None:
        for label in labels:
            self.counts[label] = self.counts.get(label, 0) + 1
        if len(self.counts) > 200:
            self.counts = dict(sorted(self.counts.items(), key=lambda item: -item[1])[:100])
        if not (
            names := [name for name in dict.fromkeys(labels) if self.counts.get(name, 0) >= NEW_CLASS_LABELS]
        ):
            return None
        shown = ", ".join(f'"{name[:80]}" ({self.counts[name]} times)' for name in names[:5])
        return Finding(f"labels named {shown}", "only the classes that the model knows", min(seen, HISTORY))
