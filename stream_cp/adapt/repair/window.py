"""The latest examples, in event order, within a bound on rows and on memory.

A row's position is the number of rows that came before it, so it stays the same as older rows are dropped.
"""

from collections import Counter
from typing import NamedTuple

import msgspec
import numpy as np

from stream_cp.adapt.handover import Alarm, Examples
from stream_cp.model.observations import Outcomes
from stream_cp.model.schema import MAX_CLASSES, Labelled, Rows, Schema
from stream_cp.model.teachers.base import sorted_classes
from stream_cp.settings.policy import Policy

_MAX_CELLS = 16_000_000
"""Rows × features. At eight bytes a number, this is 128 MB."""
_KEPT_SOURCES = 100
"""The models, and the calibrations, that are remembered. Only the live one is ever asked for."""


class Span(NamedTuple):
    """Some rows of the window, with what the model that served each one made of it."""

    ids: np.ndarray
    times: np.ndarray
    numbers: np.ndarray
    categories: np.ndarray
    labels: np.ndarray
    score: np.ndarray
    size: np.ndarray
    calibration: np.ndarray
    segments: np.ndarray = np.zeros((0, 0), object)
    """It has no columns if the model has no segments, and no rows either if an earlier release saved it."""

    def labelled(self, schema: Schema) -> Labelled:
        return Labelled(schema, Rows(self.numbers, self.categories), self.labels)

    def classes(self, known: tuple[str, ...], fewest: int) -> tuple[str, ...]:
        """The known classes, and any others that have at least `fewest` rows."""
        counts = Counter(self.labels.tolist()).most_common()
        new = [name for name, count in counts if count >= fewest and name not in known]
        return sorted_classes(known, new[: MAX_CLASSES - len(known)]) if new else known


class Notes(msgspec.Struct):
    """What came with the rows."""

    policy: Policy = Policy()
    """The decision settings of the latest examples."""
    tracked: bool = True
    paused: bool = False
    first_served: dict[str, int] = {}
    """For each model, the position of the first row that it answered."""
    alarms: dict[str, tuple[int, tuple[Alarm, ...]]] = {}
    """For each calibration, the alarms that last stood against it, and the position that they count back from."""
    schema: str = ""
    """The digest of the rows' schema, if it is known."""


class SavedWindow(msgspec.Struct):
    rows: Span
    end: int
    notes: Notes


class Window:
    def __init__(self, capacity: int, saved: SavedWindow | None = None) -> None:
        self._most = self.capacity = capacity
        self.start = self.end = saved.end - len(saved.rows.ids) if saved else 0
        self.notes = saved.notes if saved else Notes()
        self._buffer = Span(*[np.empty(0)] * len(Span._fields))
        self._base = self.start
        """The position of the buffer's first row."""
        self._places: dict[str, int] = {}
        """Where in the buffer each id is."""
        self._expected = ""
        if saved and len(saved.rows.ids):
            self._append(
                saved.rows._replace(segments=_or_no_columns(saved.rows.segments, len(saved.rows.ids)))
            )

    def add(self, examples: Examples) -> None:
        """Appends new events, and corrects the labels of those that come again."""
        outcomes, source, notes = examples.outcomes, examples.outcomes.source, self.notes
        notes.paused = examples.paused
        if examples.paused or not self._admits(outcomes):
            return
        if examples.corrections:
            self._correct(outcomes)
            return
        notes.policy, notes.tracked = source.policy, examples.tracked
        notes.first_served.setdefault(source.model, self.end)
        self._append(_span_of(outcomes))
        notes.alarms.pop(source.calibration, None)
        notes.alarms[source.calibration] = self.end, examples.alarms
        for remembered in (notes.first_served, notes.alarms):
            if len(remembered) > _KEPT_SOURCES:
                del remembered[next(iter(remembered))]

    def alarms(self, calibration: str) -> list[tuple[Alarm, int]]:
        """The alarms that stand against a calibration, each with the position of its onset."""
        position, alarms = self.notes.alarms.get(calibration, (0, ()))
        return [(alarm, max(position - alarm.onset, self.start)) for alarm in alarms]

    def span(self, start: int | None = None, end: int | None = None) -> Span:
        """The rows still held between two positions, without a copy."""
        first = self.start if start is None else max(start, self.start)
        last = max(self.end if end is None else end, first)
        return Span(*(column[first - self._base : last - self._base] for column in self._buffer))

    def expect(self, schema: Schema) -> None:
        """Takes the live model's schema, and drops the rows if they are known to be of another."""
        if self._expected not in ("", schema.digest) and self.notes.schema != schema.digest:
            self.clear()
        self._expected = schema.digest

    def fits(self, schema: Schema) -> bool:
        if self.notes.schema not in ("", schema.digest):
            return False
        return _widths(self._buffer) == (
            schema.number_width,
            len(schema.category_names),
            len(schema.segments),
        )

    def clear(self) -> None:
        self.start, self._places = self.end, {}
        self._base, self._buffer = self.end, Span(*(column[:0] for column in self._buffer))

    def renumber(self, end: int) -> None:
        """Shifts all positions so that the window ends at this one, as it did before a restart."""
        shift, notes = end - self.end, self.notes
        self.start, self.end, self._base = self.start + shift, end, self._base + shift
        notes.first_served = {model: position + shift for model, position in notes.first_served.items()}
        notes.alarms = {key: (position + shift, alarms) for key, (position, alarms) in notes.alarms.items()}

    def saved(self) -> SavedWindow:
        return SavedWindow(self.span(), self.end, self.notes)

    def _admits(self, outcomes: Outcomes) -> bool:
        """Rows of another schema replace those held, unless they are late labels of a model that has been replaced."""
        schema, held = outcomes.source.schema, self.notes.schema
        if schema and held and schema != held:
            latest = self.span().times.max(initial=-np.inf)
            if schema != self._expected and outcomes.times.min() <= latest:
                return False
            self.clear()
        self.notes.schema = schema or held
        return True

    def _correct(self, outcomes: Outcomes) -> None:
        places = (self._places.get(id) for id in outcomes.ids.tolist())
        pairs = zip(places, outcomes.times.tolist(), strict=True)
        held = np.array([place is not None and self._buffer.times[place] == time for place, time in pairs])
        if held.any():
            self._append(_span_of(outcomes[held]))

    def _append(self, new: Span) -> None:
        if _widths(new) != _widths(self._buffer):
            self.clear()
            self.capacity = min(self._most, _MAX_CELLS // max(sum(_widths(new)), 1))
            # An earlier release sent float32, and its rows must not round those that come after them.
            self._buffer = Span(*(column[:0] for column in new))._replace(
                numbers=new.numbers[:0].astype(float)
            )
        if self.end + len(new.ids) > self._base + len(self._buffer.ids):
            self._make_room(len(new.ids))
        places = []
        for id, time in zip(new.ids.tolist(), new.times.tolist(), strict=True):
            place = self._places.get(id)
            if place is None or self._buffer.times[place] != time:
                place = self._places[id] = self.end - self._base
                self.end += 1
            places.append(place)
        for column, values in zip(self._buffer, new, strict=True):
            column[places] = values
        self.start = max(self.start, self.end - self.capacity)

    def _make_room(self, rows: int) -> None:
        # The arrays are new, so that spans which are still in use keep their rows.
        kept = self.span()
        room = rows + len(kept.ids) // 2 + 1000
        self._buffer = Span(*(np.concatenate([c, np.empty((room, *c.shape[1:]), c.dtype)]) for c in kept))
        self._base = self.start
        self._places = {id: place for place, id in enumerate(kept.ids.tolist())}


def _span_of(outcomes: Outcomes) -> Span:
    calibration = np.full(len(outcomes), outcomes.source.calibration, dtype=object)
    segments = _or_no_columns(outcomes.segments, len(outcomes))
    return Span._make([*(getattr(outcomes, name) for name in Span._fields[:-2]), calibration, segments])


def _or_no_columns(segments: np.ndarray | None, rows: int) -> np.ndarray:
    return segments if segments is not None and segments.size else np.zeros((rows, 0), object)


def _widths(span: Span) -> tuple[int, ...]:
    return span.numbers.shape[1:] + span.categories.shape[1:] + span.segments.shape[1:]
