"""Where each waiting event or label is, by its key.

It is held in memory, at 16 bytes each, and rebuilt from the disk on start. Keys are hashes, so an index on
disk would rewrite a whole page for each.
"""

from typing import NamedTuple

import numpy as np

from stream_cp.maths.arrays import Ints

_LONGEST_RUN = 1_000_000
"""Runs are not merged past this, which bounds the pause and the memory that a merge takes."""


class _Run(NamedTuple):
    keys: Ints
    places: Ints
    last: int


class Index:
    """Sorted runs, oldest first, merged as a binary counter carries. Places only ever rise."""

    def __init__(self) -> None:
        self._runs: list[_Run] = []

    def __len__(self) -> int:
        return sum(len(run.keys) for run in self._runs)

    def add(self, keys: Ints, places: Ints) -> None:
        last, runs, order = int(places[-1]), self._runs, np.argsort(keys)
        keys, places = keys[order], places[order]
        while runs and len(runs[-1].keys) <= min(2 * len(keys), _LONGEST_RUN - len(keys)):
            older = runs.pop()
            keys, places = np.concatenate([older.keys, keys]), np.concatenate([older.places, places])
            order = np.argsort(keys, kind="stable")
            keys, places = keys[order], places[order]
        runs.append(_Run(keys, places, last))

    def find(self, keys: Ints) -> Ints:
        """The latest place of each key, or -1."""
        places, wanted = np.full(len(keys), -1), np.argsort(keys)
        for run in reversed(self._runs):
            sought = keys[wanted]
            at = run.keys.searchsorted(sought, side="right") - 1
            found = run.keys[at] == sought
            places[wanted[found]] = run.places[at[found]]
            if not len(wanted := wanted[~found]):
                break
        return places

    def find_all(self, keys: Ints) -> Ints:
        """Every place of any of the keys."""
        sought, places = np.sort(keys), [np.empty(0, np.int64)]
        for run in self._runs:
            starts = run.keys.searchsorted(sought)
            counts = run.keys.searchsorted(sought, side="right") - starts
            rank = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
            places.append(run.places[np.repeat(starts, counts) + rank])
        return np.concatenate(places)

    def forget(self, before: int) -> None:
        """Drops the runs that hold no later place. Earlier places may still be found in the others."""
        self._runs = [run for run in self._runs if run.last >= before]
