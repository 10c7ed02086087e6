"""Finds events that wait for a scorer, from the offsets that the scorers' group has committed."""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from stream_cp.transports.base import Partition

_STILL_SECONDS = 1.5
"""Scorers commit ten times a second, so an offset that stands still this long is worth looking into."""
_MOST_LOOKS = 1000
"""Past this many, every second one is forgotten, which only makes `answered_until` move in longer steps."""


class Backlog(NamedTuple):
    stuck_since: float | None = None
    """Since when some partition has had an event, and no scorer has moved on in it."""
    behind_since: float | None = None
    """Since when the oldest event that has no answer has been seen to wait."""


@dataclass
class _Wait:
    since: float
    end: int
    """The partition's end at that time."""
    position: int
    moved: float
    has_event: bool = False


class BacklogMeter:
    """An offset short of the end proves nothing, since transaction markers and aborted records have offsets too.

    So it gives `has_event` some partitions with offsets, and gets back at least one that really holds an event from
    there on, or else none.
    """

    def __init__(self, has_event: Callable[[Mapping[Partition, int]], set[Partition]]) -> None:
        self._has_event = has_event
        self._waits: dict[Partition, _Wait] = {}
        self._empty: dict[Partition, tuple[int, int]] = {}
        """For a partition, a position and an end between which it was found to hold no event."""
        self._looks: deque[tuple[float, Mapping[Partition, int]]] = deque()
        """The time and the ends of each look at which there were events that have not all been answered since."""
        self.answered_until = 0.0
        """Every event that had reached the topic by this time has been answered."""

    def measure(
        self, positions: Mapping[Partition, int], ends: Mapping[Partition, int], now: float
    ) -> Backlog:
        waits = {}
        for partition, end in ends.items():
            if (position := positions[partition]) >= end or self._empty.get(partition) == (position, end):
                continue
            wait = self._waits.get(partition)
            if wait is None or position >= wait.end:
                wait = _Wait(now, end, position, now)
            elif position != wait.position:
                wait = _Wait(wait.since, wait.end, position, now)
            waits[partition] = wait
        self._waits = waits
        doubtful = {p: wait.position for p, wait in waits.items() if now > wait.moved + _STILL_SECONDS}
        # One partition that is stuck is enough to name the problem.
        if doubtful and not any(wait.has_event for wait in waits.values()):
            found = self._has_event(doubtful)
            for partition, position in doubtful.items():
                waits[partition].has_event = partition in found
                if not found:
                    self._empty[partition] = position, ends[partition]
                    del waits[partition]
        self._note_answered(positions, ends, now)
        stuck = (wait.moved for wait in waits.values() if wait.has_event)
        return Backlog(min(stuck, default=None), min((wait.since for wait in waits.values()), default=None))

    def _note_answered(
        self, positions: Mapping[Partition, int], ends: Mapping[Partition, int], now: float
    ) -> None:
        looks = self._looks
        looks.append((now, ends))
        while looks and all(positions[each] >= looks[0][1].get(each, 0) for each in self._waits):
            self.answered_until = looks.popleft()[0]
        if len(looks) > _MOST_LOOKS:
            self._looks = deque(list(looks)[::2])
