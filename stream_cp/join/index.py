"""Where each waiting event or label is, by its key.

It is held in memory, at 16 bytes each, and rebuilt from the disk on start. Keys are hashes, so an index on
disk would rewrite a whole page for each.
"""

from typing import NamedTuple

import numpy as np

from stream_cp.maths.arrays import Floats, Ints

_LONGEST_RUN = 1_000_000
"""Runs are not merged past this, which bounds the pause and the memory that a merge takes."""


class _Run(NamedTuple):
    keys: Ints
    places: Ints
    last: int
    times: Floats | None


def _sorted(keys: Ints, places: Ints, last: int, times: Floats | None) -> _Run:
    order = np.argsort(keys, kind="stable") if times is None else np.lexsort((times, keys))
    return _Run(keys[order], places[order], last, None if times is None else times[order])


class Index:
    """Sorted runs, oldest first, merged as a binary counter carries. Places only ever rise.

    If every entry is given a time, which takes 8 bytes more, the entries of one key are sorted by it.
    """

    def __init__(self) -> None:
        self._runs: list[_Run] = []

    def __len__(self) -> int:
        return sum(len(run.keys) for run in self._runs)

    def add(self, keys: Ints, places: Ints, times: Floats | None = None) -> None:
        run, runs = _sorted(keys, places, int(places[-1]), times), self._runs
        while runs and len(runs[-1].keys) <= min(2 * len(run.keys), _LONGEST_RUN - len(run.keys)):
            older = runs.pop()
            keys, places = np.concatenate([older.keys, run.keys]), np.concatenate([older.places, run.places])
            times = (
                None if older.times is None or run.times is None else np.concatenate([older.times, run.times])
            )
            run = _sorted(keys, places, run.last, times)
        runs.append(run)

    def find(self, keys: Ints) -> Ints:
        """The latest place of each key, or -1."""
        # A sample holds only the lowest keys, so most labels of a sampled stream are ruled out at once.
        wanted = np.flatnonzero(keys <= max((run.keys[-1] for run in self._runs), default=-1))
        places, wanted = np.full(len(keys), -1), wanted[np.argsort(keys[wanted])]
        for run in reversed(self._runs):
            sought = keys[wanted]
            at = run.keys.searchsorted(sought, side="right") - 1
            found = run.keys[at] == sought
            places[wanted[found]] = run.places[at[found]]
            if not len(wanted := wanted[~found]):
                break
        return places

    def find_latest(self, keys: Ints, until: Floats) -> Ints:
        """For each key, the place with the latest time that is not past the key's own `until`, or -1."""
        places, latest = np.full(len(keys), -1), np.full(len(keys), -np.inf)
        for run in self._runs:
            assert run.times is not None
            start = run.keys.searchsorted(keys)
            low, high = start.copy(), run.keys.searchsorted(keys, side="right")
            # This is a binary search among the entries of each key, for all the keys at once.
            while len(open := np.flatnonzero(low < high)):
                middle = (low[open] + high[open]) // 2
                in_time = run.times[middle] <= until[open]
                low[open[in_time]], high[open[~in_time]] = middle[in_time] + 1, middle[~in_time]
            better = (low > start) & (run.times[low - 1] >= latest)
            places[better], latest[better] = run.places[low - 1][better], run.times[low - 1][better]
        return places

    def find_all(self, keys: Ints) -> Ints:
        """Every place of any of the keys."""
        sought, places = np.sort(keys), [np.empty(0, np.int64)]
        for run in self._runs:
            starts = run.keys.searchsorted(sought)
            found = run.keys.take(starts, mode="clip") == sought
            if not len(starts := starts[found]):
                continue
            counts = run.keys.searchsorted(sought[found], side="right") - starts
            rank = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
            places.append(run.places[np.repeat(starts, counts) + rank])
        return np.concatenate(places)

    def forget(self, before: int) -> None:
        """Drops the runs that hold no later place. Earlier places may still be found in the others."""
        self._runs = [run for run in self._runs if run.last >= before]
