"""Whether getting a label depends on what was predicted.

If it does, labelled events are no sample of the stream, and adapting to them does harm: when only abstentions
are labelled, the tracker shrinks the sets until nothing is reviewed.
"""

import msgspec
import numpy as np
from scipy.special import chdtri, xlogy

from stream_cp.maths.arrays import Bools, Ints

_MEMORY = 2000
_ENOUGH = 100
_NEARLY_ALL = 0.9
_FALSE_ALARM = 1e-9
_RATIO = 1.5


class Selection(msgspec.Struct):
    """For each way of grouping mature events, each group's fading count of events and of labels."""

    tables: dict[str, dict[str, tuple[float, float]]] = {}
    evidence: str | None = None
    """While labels look selective, what shows it."""

    def add(self, groupings: dict[str, tuple[list[str], Ints]], labelled: Bools, *, new: bool) -> None:
        """Events that are not `new` were counted before, when they had no label."""
        fade = float(np.exp(-labelled.sum() / _MEMORY))
        for grouping, (names, groups) in groupings.items():
            table = {name: (n * fade, k * fade) for name, (n, k) in self.tables.get(grouping, {}).items()}
            events, labels = np.bincount(groups), np.bincount(groups, labelled)
            for group in events.nonzero()[0].tolist():
                n, k = table.get(names[group], (0.0, 0.0))
                k += float(labels[group])
                table[names[group]] = (max(n + new * float(events[group]), k), k)
            self.tables[grouping] = {name: counts for name, counts in table.items() if counts[0] > 1e-3}
        # Resuming takes far weaker evidence than pausing did, so that the monitor does not flap.
        level = 1e-3 if self.evidence else _FALSE_ALARM
        found = (_dependence(table, level) for table in self.tables.values() if self.share < _NEARLY_ALL)
        self.evidence = next(filter(None, found), None)

    @property
    def share(self) -> float:
        """The share of recent mature events that have a label."""
        events, labels = self._totals()
        return labels / events if events else 0.0

    @property
    def trusted(self) -> bool:
        """Few labels could hide a dependence, so they are trusted only if nearly every event has one."""
        return not self.evidence and (self.share >= _NEARLY_ALL or self._totals()[1] >= _ENOUGH)

    def _totals(self) -> tuple[float, float]:
        counts = next(iter(self.tables.values()), {}).values()
        return sum(n for n, _ in counts), sum(k for _, k in counts)


def _dependence(table: dict[str, tuple[float, float]], level: float) -> str | None:
    """A G-test of equal labelled shares, and the group that stands out, if it does so by enough to matter."""
    events, labels = np.array(list(table.values())).T
    share = labels.sum() / events.sum()
    if len(table) < 2 or share == 0:
        return None
    silent = np.maximum(events - labels, 0)
    parts = xlogy(labels, labels / (events * share)) + xlogy(silent, silent / (events * (1 - share)))
    if 2 * parts.sum() < chdtri(len(table) - 1, level):
        return None
    odd = int(parts.argmax())
    own, rest = labels[odd] / events[odd], (labels.sum() - labels[odd]) / (events.sum() - events[odd])
    if max(own, rest) < _RATIO * min(own, rest):
        return None
    return f"labels came for {own:.1%} of {list(table)[odd]}, and for {rest:.1%} of the rest"
