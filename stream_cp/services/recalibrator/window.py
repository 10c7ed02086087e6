"""The latest labelled events, in order, within a bound on rows and on memory.

A row's position is the number of rows before it since the process began, so it outlasts trimming.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from stream_cp.messages.internal import Outcomes
from stream_cp.model.schema import MAX_CLASSES, Labelled, Rows, Schema
from stream_cp.services.monitor.detectors import NEW_CLASS_LABELS
from stream_cp.training.teachers.base import sorted_classes

_MAX_CELLS = 16_000_000


class Span(NamedTuple):
    """Some rows of the window, with what the model that served each made of it."""

    ids: np.ndarray
    times: np.ndarray
    numbers: np.ndarray
    categories: np.ndarray
    labels: np.ndarray
    score: np.ndarray
    size: np.ndarray
    seal: np.ndarray

    def labelled(self, schema: Schema) -> Labelled:
        return Labelled(schema, Rows(self.numbers, self.categories), self.labels)

    def classes(self, known: tuple[str, ...]) -> tuple[str, ...]:
        """The known classes, and any others that come often enough not to be a slip."""
        counts = Counter(self.labels.tolist()).most_common()
        new = [name for name, count in counts if count >= NEW_CLASS_LABELS and name not in known]
        return sorted_classes(known, new[: MAX_CLASSES - len(known)]) if new else known


class Window:
    def __init__(self, capacity: int) -> None:
        self._most = self.capacity = capacity
        self.start = self.end = 0
        self._buffer = Span(*[np.empty(0)] * len(Span._fields))
        self._base = 0
        """The position of the buffer's first row."""
        self._positions: dict[str, int] = {}

    def add(self, outcomes: Outcomes) -> None:
        """Appends new events, and corrects the labels of those that come again."""
        seals = np.full(len(outcomes), outcomes.source.seal, dtype=object)
        new = Span(*(getattr(outcomes, name) for name in Span._fields[:-1]), seals)  # type: ignore[call-arg]
        if _widths(new) != _widths(self._buffer):
            self.clear()
            self.capacity = min(self._most, _MAX_CELLS // max(sum(_widths(new)), 1))
            self._buffer = Span(*(column[:0] for column in new))
        if self.end + len(outcomes) > self._base + len(self._buffer.ids):
            self._make_room(len(outcomes))
        places = []
        for id, time in zip(outcomes.ids.tolist(), outcomes.times.tolist(), strict=True):
            position = self._positions.get(id)
            if position is None or self._buffer.times[position - self._base] != time:
                position = self._positions[id] = self.end
                self.end += 1
            places.append(position - self._base)
        for column, values in zip(self._buffer, new, strict=True):
            column[places] = values
        self.start = max(self.start, self.end - self.capacity)

    def span(self, start: int = 0, end: int | None = None) -> Span:
        """The rows still held between two positions, without a copy."""
        first = max(start, self.start)
        last = max(self.end if end is None else end, first)
        return Span(*(column[first - self._base : last - self._base] for column in self._buffer))

    def fits(self, schema: Schema) -> bool:
        return _widths(self._buffer) == (schema.number_width, len(schema.category_names))

    def clear(self) -> None:
        self.start, self._positions = self.end, {}
        self._base, self._buffer = self.end, Span(*(column[:0] for column in self._buffer))

    def _make_room(self, rows: int) -> None:
        # New arrays, so that spans which are still in use keep their rows.
        kept = self.span()
        room = rows + len(kept.ids) // 2 + 1000
        self._buffer = Span(*(np.concatenate([c, np.empty((room, *c.shape[1:]), c.dtype)]) for c in kept))
        self._base = self.start
        self._positions = {id: position for position, id in enumerate(kept.ids.tolist(), self.start)}


def _widths(span: Span) -> tuple[int, ...]:
    return span.numbers.shape[1:] + span.categories.shape[1:]
