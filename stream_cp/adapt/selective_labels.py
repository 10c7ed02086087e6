"""The guard against labels whose coming depends on what was predicted.

Such labelled events are not a random sample of the stream, and adapting to them does harm: when only abstentions
are labelled, the tracker shrinks the sets until nothing is reviewed.
"""

import msgspec
import numpy as np
from scipy.special import chdtri, xlogy

from stream_cp.adapt.task import Groups
from stream_cp.maths.arrays import Bools

_MEMORY = 2000
"""The labels that are remembered, so that the loop resumes soon after labelling has been mended."""
_ENOUGH = 100
"""The labels that the test needs to see a strong dependence. Until then, partial labels are not trusted."""
_NEARLY_ALL = 0.9
"""With this share of events labelled, too few are left out to bias anything much."""
_PAUSE_LEVEL, _RESUME_LEVEL = 1e-9, 1e-3
"""The test's levels. It runs after every batch, so the first is tiny. The gap between them stops it flapping."""
_RATIO = 1.5
"""With enough labels any difference is significant, so one group's labelled share must also differ by this factor."""


class SelectiveLabels(msgspec.Struct):
    """For each way of grouping mature events, each group's fading count of events and of labels."""

    tables: dict[str, dict[str, tuple[float, float]]] = {}
    evidence: str | None = None
    """While labels look selective, what shows it."""

    def add(self, groupings: dict[str, Groups], labelled: Bools, *, new: bool) -> None:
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
        level = _RESUME_LEVEL if self.evidence else _PAUSE_LEVEL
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
