"""Gives each segment a row in a table, as its events come. Values that were not in training get theirs too."""

from collections import Counter

import numpy as np
from msgspec import Struct

from stream_cp.maths.arrays import Ints, Texts
from stream_cp.model.segments import MAX_SEGMENTS, Key, places_of, tables_of

_FEWEST = 10
"""A value gets a row once it has come so often, so that typing errors and ids do not fill the table."""
_MOST_WAITING = 2000


class SegmentIndex(Struct):
    keys: list[Key] = []
    waiting: list[tuple[Key, int]] = []

    def members(self, segments: Texts) -> Ints:
        """Events × columns: the row of each event's segment, or -1 if that has none."""
        width = segments.shape[1]
        members = places_of(segments, tables_of(self.keys, width), [-1] * width)
        if len(self.keys) >= MAX_SEGMENTS or not (unknown := members < 0).any():
            return members
        counts = Counter(dict(self.waiting))
        counts.update(zip(unknown.nonzero()[1].tolist(), segments[unknown].tolist(), strict=True))
        ranked = counts.most_common(_MOST_WAITING)
        self.keys += [key for key, count in ranked if count >= _FEWEST][: MAX_SEGMENTS - len(self.keys)]
        self.waiting = [(key, count) for key, count in ranked if count < _FEWEST]
        return places_of(segments, tables_of(self.keys, width), [-1] * width)

    def sums(self, members: Ints, values: np.ndarray) -> np.ndarray:
        """Segments × measures: the sum of `values`, which is events × measures, over each segment's events."""
        belongs = np.zeros((len(self.keys) + 1, len(members)))
        belongs[members, np.arange(len(members))[:, None]] = 1
        return np.asarray(belongs[:-1] @ values)

    def grown(self, table: np.ndarray, value: float = 0.0) -> np.ndarray:
        """The table, with a row of this value for each segment that has come since it was made."""
        return np.concatenate([table, np.full((len(self.keys) - len(table), *table.shape[1:]), value)])
