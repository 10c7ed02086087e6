"""Which label each event of a block has, when labels may repeat or correct one another."""

from collections import Counter
from typing import Self

import msgspec
import numpy as np

from stream_cp.maths.arrays import Bools, Floats, Ints, Texts

_NONE = -1


class BlockLabels(msgspec.Struct):
    """The labels of one block: those that have come, and those that have been counted.

    `labels` and `counted` are positions in `names`, and `times` are those of the events.
    """

    times: np.ndarray
    names: list[str]
    labels: np.ndarray
    label_times: np.ndarray
    counted: np.ndarray

    @classmethod
    def blank(cls, times: Floats) -> Self:
        none = np.full(len(times), _NONE, np.int32)
        return cls(times, [], none, np.full(len(times), -np.inf), none)

    @property
    def complete(self) -> bool:
        return bool((self.labels != _NONE).all())

    def label(self, rows: Ints, names: Texts, times: Floats, counts: Counter[str]) -> Bools:
        """Gives each row the latest of its labels, and returns which of them is the first that its row has."""
        order = np.lexsort((times, rows))
        rows, codes, times = rows[order], self._codes(names[order].tolist()), times[order]
        # A label follows the one before it for its row, in this batch or else in the block.
        in_time = times >= self.label_times[rows]
        follows = np.append(False, (rows[1:] == rows[:-1]) & in_time[:-1])
        before = np.where(follows, np.roll(codes, 1), self.labels[rows])
        first = before == _NONE
        corrected = int((in_time & ~first & (codes != before)).sum())
        counts["labels_joined"] += int(first.sum())
        counts["labels_corrected"] += corrected
        counts["labels_repeated"] += int((~first).sum()) - corrected

        wins = in_time & np.append(rows[1:] != rows[:-1], True)
        self.labels, self.label_times = self.labels.copy(), self.label_times.copy()
        self.labels[rows[wins]], self.label_times[rows[wins]] = codes[wins], times[wins]
        is_first: Bools = np.empty_like(first)
        is_first[order] = first
        return is_first

    def count(self) -> tuple[Texts, Texts, Bools]:
        """Each row's label, the label that it was counted with before, and whether they differ."""
        names = np.array([*self.names, None], dtype=object)
        before, self.counted = self.counted, self.labels
        return names[self.labels], names[before], self.labels != before

    def _codes(self, names: list[str]) -> Ints:
        self.names = list(dict.fromkeys([*self.names, *names]))
        codes = {name: code for code, name in enumerate(self.names)}
        return np.array(list(map(codes.__getitem__, names)), dtype=np.int32)
