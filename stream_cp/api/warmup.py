"""The events and labels that come before there is a model, and the training of the first one.

Events wait here for their labels for one horizon, and within the budget for bytes. When the budget is used up, it is
the new events that are left out. Dropping the oldest would join nothing if labels are slow. Unlike the join, it takes
the label that was given last, and does not wait for maturity.
"""

import json
from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from stream_cp.api import records
from stream_cp.errors import UserError
from stream_cp.settings.labels import Monitoring
from stream_cp.settings.recipe import TaskName
from stream_cp.tables.table import Table

_ENTRY_BYTES = 300
"""About what Python spends on a waiting event or label, besides its text."""
_RETRIES_PER_WARMUP = 4
"""After a failure, training is tried again this often in the time that the warm-up took."""
_MOST_WARMUPS = 10
"""While training fails, this many warm-ups of rows are kept."""


class Entry(NamedTuple):
    """An event or a label. An event may have its label too, and a label that came first has no `record`."""

    position: int
    time: float
    record: str | None
    label: str | None


class WarmupState(msgspec.Struct):
    rows: dict[str, Entry] = {}
    """The labelled events, by id."""
    waiting: dict[str, Entry] = {}
    """The events that have no label yet, and the labels that have no event yet, oldest first."""
    since_failure: int = 0
    failure: str | None = None
    unmatched: int = 0
    """The events and labels that waited for a whole horizon in vain."""


class Warmup:
    def __init__(self, size: int, settings: Monitoring, state: WarmupState | None = None) -> None:
        state, self._size, self._settings = state or WarmupState(), size, settings
        self.rows, self.waiting = OrderedDict(state.rows), OrderedDict(state.waiting)
        self.failure, self._since_failure = state.failure, state.since_failure
        self.unmatched = state.unmatched
        self._bytes = sum(map(_bytes, self.waiting.items()))

    def event(self, id: str, event: Entry) -> None:
        """Of two events with one id the first is kept, unless labels are for the latest."""
        self._start_clock(event.time)
        if self._settings.join == "latest":
            self._retire(id)
        if event.label is not None:
            self._add_row(id, event)
        elif id not in self.rows and (id not in self.waiting or self.waiting[id].record is None):
            early = self._take(id) if id in self.waiting else None
            self._place(id, event._replace(label=early.label if early else None))
        self._age(event.time)

    def label(self, id: str, name: str, time: float) -> None:
        """Of two labels for one id, the last is kept."""
        self._start_clock(time)
        if id in self.rows:
            self.rows[id] = self.rows[id]._replace(label=name)
        else:
            self._place(id, self.waiting.get(id, Entry(0, time, None, None))._replace(label=name))
        self._age(time)

    @property
    def due(self) -> bool:
        """Whether it is time to train."""
        if self.failure:
            return self._since_failure * _RETRIES_PER_WARMUP >= self._size
        return len(self.rows) >= self._size

    @property
    def sparse(self) -> bool:
        """Whether no feature is in every event, as with a bag of words."""
        names = (set(json.loads(row.record or "{}")) for row in self.rows.values())
        return not set.intersection(*names)

    def train(self, train: Callable[[Table], object], task: TaskName) -> bool:
        """Tries all the rows, and then only the latest, which may be past a bad value or a run of one class."""
        rows = sorted(self.rows.values())
        for count in dict.fromkeys((len(rows), self._size)):
            try:
                train(_table(rows[-count:], task))
            except UserError as error:
                self.failure, self._since_failure = str(error), 0
            else:
                return True
        return False

    def state(self) -> WarmupState:
        return WarmupState(
            dict(self.rows), dict(self.waiting), self._since_failure, self.failure, self.unmatched
        )

    def _retire(self, id: str) -> None:
        """Keeps an earlier event under an id that no label can have, since the ids that users give are stripped."""
        if id in self.rows:
            entry = self.rows.pop(id)
            self.rows[f" {entry.position}"] = entry
        elif id in self.waiting and (entry := self._take(id)).record and self._settings.silent_class:
            self._place(f" {entry.position}", entry)

    def _place(self, id: str, entry: Entry) -> None:
        # If silence is a class, labelled events wait for maturity like the rest, or they would be too many of the rows.
        if entry.record is not None and entry.label is not None and not self._settings.silent_class:
            if id in self.waiting:
                self._take(id)
            self._add_row(id, entry)
        elif id in self.waiting:
            self.waiting[id] = entry
        elif self._bytes < self._settings.disk_budget:
            self.waiting[id] = entry
            self._bytes += _bytes((id, entry))

    def _start_clock(self, time: float) -> None:
        """Labels that came before there was any time have the time 0. They wait from the first real one."""
        if time and not self.rows and all(e.record is None and not e.time for e in self.waiting.values()):
            self.waiting = OrderedDict((id, entry._replace(time=time)) for id, entry in self.waiting.items())

    def _age(self, now: float) -> None:
        silence = self._settings.silent_class
        wait = (self._settings.maturity or 0) if silence else self._settings.wait
        while self.waiting and now - next(iter(self.waiting.values())).time > wait:
            entry = self._take(id := next(iter(self.waiting)))
            if silence and entry.record is not None:
                self._add_row(id, entry._replace(label=entry.label or silence))
            else:
                self.unmatched += 1

    def _take(self, id: str) -> Entry:
        entry = self.waiting.pop(id)
        self._bytes -= _bytes((id, entry))
        return entry

    def _add_row(self, id: str, entry: Entry) -> None:
        self.rows[id] = entry
        self._since_failure += 1
        if len(self.rows) > _MOST_WARMUPS * self._size:
            self.rows.popitem(last=False)


def _bytes(item: tuple[str, Entry]) -> int:
    return _ENTRY_BYTES + len(item[0]) + len(item[1].record or "")


def _table(rows: list[Entry], task: TaskName) -> Table:
    labels = [row.label for row in rows]
    if task == "classification" and len(set(labels)) == 1:
        raise UserError(f'its labels are all "{labels[0]}", and training needs two classes or more')
    return records.table("the warm-up", [row.record or "{}" for row in rows], labels)
