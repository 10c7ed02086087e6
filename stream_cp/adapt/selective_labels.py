"""The guard against labels whose coming depends on what was predicted.

Such labelled events are not a random sample of the stream, and adapting to them does harm: when only abstentions
are labelled, the tracker shrinks the sets until nothing is reviewed.
"""

import msgspec
import numpy as np
from scipy.special import chdtri, xlogy

from stream_cp.adapt.task import Groups
from stream_cp.maths.arrays import Bools, Ints

_MEMORY = 2000
"""The labels that are remembered, so that the loop resumes soon after labelling has been mended."""
_ENOUGH = 100
"""The labels that the test needs to see a strong dependence. Until then, partial labels are not trusted."""
_NEARLY_ALL = 0.9
"""With this share of events labelled, the labels are trusted before the test has had enough of them."""
_ALL = 0.99
"""With this share labelled, the rest could not move coverage by more than a point, so there is no test."""
_PAUSE_LEVEL, _RESUME_LEVEL = 1e-9, 1e-3
"""The test's levels. It runs after every batch, so the first is tiny. The gap between them stops it flapping."""
_RATIO = 1.5
"""With enough labels any difference is significant, so one group's labelled share must also differ by this factor."""
_OVERDUE = 50
"""A stretch of events that lacks this many of its usual labels, and has none, is an outage."""
_STRETCH, _JUMP = 500, 2
"""The test starts afresh if the labelled share changes by this factor from one stretch of events to the next."""

_Tables = dict[str, dict[str, tuple[float, float]]]


class SelectiveLabels(msgspec.Struct):
    """For each way of grouping mature events, each group's fading count of events and of labels.

    An outage of all labels depends on no prediction. Yet if the mix of predictions changed during it, it would seem to.
    So the events since the last label are held apart, and are left out of the test if they prove to be an outage.
    """

    tables: _Tables = {}
    since_label: _Tables = {}
    """The events that have matured since the last labelled one."""
    stretch: tuple[int, int] = (0, 0)
    last_stretch: tuple[int, int] = (0, 0)
    """The events and the labels of the present stretch of the stream, and of the one before."""
    evidence: str | None = None
    """While labels look selective, what shows it."""

    def add(self, groupings: dict[str, Groups], labelled: Bools, *, new: bool) -> None:
        """Events that are not `new` were counted before, when they had no label."""
        rows = np.arange(len(labelled))
        if not labelled.any():
            _count(self.since_label, groupings, rows, labelled, new=new)
            return
        first, last = np.flatnonzero(labelled)[[0, -1]] if new else (0, len(rows) - 1)
        _count(self.since_label, groupings, rows[:first], labelled, new=True)
        before = _totals(self.tables)[0]
        self._end_silence(int(labelled.sum()), new=new)
        held = round(_totals(self.tables)[0] - before)
        fade = float(np.exp(-labelled.sum() / _MEMORY))
        self.tables = _scaled(self.tables, fade)
        _count(self.tables, groupings, rows[first : last + 1], labelled, new=new)
        _count(self.since_label, groupings, rows[last + 1 :], labelled, new=True)
        if new:
            self._restart_if_the_share_jumped(int(last - first) + 1 + held, int(labelled.sum()))
        if self.evidence and _totals(self.tables)[1] < _ENOUGH:
            return
        level = _RESUME_LEVEL if self.evidence else _PAUSE_LEVEL
        found = (_dependence(table, level) for table in self.tables.values() if self._tested_share < _ALL)
        self.evidence = next(filter(None, found), None)

    @property
    def share(self) -> float:
        """The share of recent mature events that have a label."""
        (events, labels), (silent, _) = _totals(self.tables), _totals(self.since_label)
        return labels / (events + silent) if events else 0.0

    @property
    def trusted(self) -> bool:
        """Few labels could hide a dependence, so they are trusted only if nearly every event has one."""
        return not self.evidence and (self.share >= _NEARLY_ALL or _totals(self.tables)[1] >= _ENOUGH)

    @property
    def _tested_share(self) -> float:
        events, labels = _totals(self.tables)
        return labels / events if events else 0.0

    def _restart_if_the_share_jumped(self, events: int, labels: int) -> None:
        """Times with other labelled shares and other predictions would, taken together, show a false dependence."""
        self.stretch = self.stretch[0] + events, self.stretch[1] + labels
        if self.stretch[0] < _STRETCH:
            return
        (n, k), (last_n, last_k) = self.stretch, self.last_stretch
        fewer, more = sorted((k, last_k * n / last_n if last_n else k))
        if more > max(_JUMP * fewer, fewer + _OVERDUE):
            self.tables = {}
        self.stretch, self.last_stretch = (0, 0), self.stretch

    def _end_silence(self, labels: int, *, new: bool) -> None:
        """Moves the events that were held apart into the test, as far as these labels show that they belong there."""
        expected = _totals(self.since_label)[0] * self._tested_share
        # Late labels are for events that were held apart, so each brings its usual number of those with it.
        part = 1.0 if expected < _OVERDUE else 0.0 if new else min(labels / expected, 1.0)
        for grouping, held in _scaled(self.since_label, part).items():
            table = self.tables.setdefault(grouping, {})
            for name, (events, _) in held.items():
                n, k = table.get(name, (0.0, 0.0))
                table[name] = n + events, k
        self.since_label = {} if new else _scaled(self.since_label, 1 - part)


def _count(tables: _Tables, groupings: dict[str, Groups], rows: Ints, labelled: Bools, *, new: bool) -> None:
    for grouping, (names, groups) in groupings.items():
        table = tables.setdefault(grouping, {})
        events, labels = np.bincount(groups[rows]), np.bincount(groups[rows], labelled[rows])
        for group in events.nonzero()[0].tolist():
            n, k = table.get(names[group], (0.0, 0.0))
            k += float(labels[group])
            table[names[group]] = (max(n + new * float(events[group]), k), k)


def _scaled(tables: _Tables, factor: float) -> _Tables:
    """A group that has faded to nothing is dropped."""
    return {
        grouping: {name: (n * factor, k * factor) for name, (n, k) in table.items() if n * factor > 1e-3}
        for grouping, table in tables.items()
    }


def _totals(tables: _Tables) -> tuple[float, float]:
    """The events and the labels. Every way of grouping has the same."""
    counts = next(iter(tables.values()), {}).values()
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
