"""The join of labels to observations, whatever order they come in.

Observations are stored in blocks. A block is open until it is mature, and is then released in event order with
the labels it has; labels that come later are released on their own. At the horizon its features are dropped.
Its ids stay for one horizon more, so that a label past the horizon is known as one.
"""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_cp.maths.arrays import Bools, Floats, Ints, Texts
from stream_cp.messages.columns import pack, unpack
from stream_cp.messages.internal import Observations
from stream_cp.services.monitor.delays import Delays
from stream_cp.services.monitor.early import Early
from stream_cp.services.monitor.index import Index
from stream_cp.services.monitor.marks import Marks

_OPEN, _RELEASED, _LABELLED_SINCE, _EXPIRED = range(4)
_ROW_BITS = 20
"""An event's place is its block's number, followed by this many bits for its row."""
_KEPT_BYTES = 2 * 32
"""What an event's key and marks take, over the two horizons that they are kept for."""
_SCHEMA = (
    "TABLE IF NOT EXISTS blocks (block INTEGER PRIMARY KEY AUTOINCREMENT, phase INT, time REAL, complete INT)",
    "INDEX IF NOT EXISTS blocks_by_age ON blocks (phase, time)",
    # Apart, so that changing one does not rewrite the others.
    "TABLE IF NOT EXISTS block_keys (block INTEGER PRIMARY KEY, keys BLOB)",
    "TABLE IF NOT EXISTS block_marks (block INTEGER PRIMARY KEY, marks BLOB)",
    "TABLE IF NOT EXISTS block_rows (block INTEGER PRIMARY KEY, observations BLOB)",
)


class Release(NamedTuple):
    observations: Observations
    labels: Texts
    """None where there is no label."""
    previous: Texts
    """The label that an earlier release gave the row, if any."""
    first: bool
    """True for a whole block as it matures, and false for rows that were labelled after that."""


class Join:
    """Ids are known by their 63-bit keys. `maturity` None means: a little over nearly every delay seen."""

    def __init__(
        self,
        sql: sqlite3.Connection,
        counts: Counter[str],
        delays: Delays,
        horizon: float,
        maturity: float | None,
    ) -> None:
        self._sql, self._counts, self._delays = sql, counts, delays
        self._horizon, self._maturity = horizon, maturity
        self._index, self.early = Index(), Early(sql, counts)
        self.last_block_bytes = 0
        for part in _SCHEMA:
            sql.execute(f"CREATE {part}")
        for block, keys in sql.execute("SELECT * FROM block_keys ORDER BY block"):
            self._enter(block, np.frombuffer(keys, np.int64))

    @property
    def maturity(self) -> float:
        if self._maturity is not None:
            return self._maturity
        return min(1.25 * (self._delays.quantile(0.99) or self._horizon), self._horizon)

    def observe(self, observations: Observations, keys: Ints) -> Observations:
        """Stores the observations whose ids are new within the horizon, and returns those."""
        sql, fresh = self._sql, self._fresh(keys, observations.times)
        if not fresh.all():
            self._counts["repeated_ids"] += int((~fresh).sum())
            observations, keys = observations[fresh], keys[fresh]
        if len(keys):
            row = (_OPEN, float(observations.times.max()))
            (block,) = sql.execute(
                "INSERT INTO blocks VALUES (NULL, ?, ?, 0) RETURNING block", row
            ).fetchone()
            sql.execute("INSERT INTO block_keys VALUES (?, ?)", (block, keys.tobytes()))
            sql.execute("INSERT INTO block_rows VALUES (?, ?)", (block, packed := pack(observations)))
            self.last_block_bytes = len(packed) + _KEPT_BYTES * len(keys)
            self._save(block, Marks.blank(observations.times))
            self._enter(block, keys)
            if early := self.early.take(keys):
                self.label(*early, now=-np.inf)
        return observations

    def label(self, keys: Ints, names: Texts, times: Floats, now: float) -> Bools:
        """Applies labels to their events, and returns which of them have no event."""
        strays, delays = np.ones(len(keys), dtype=bool), [np.empty(0)]
        for block, phase, marks, which, rows in self._lookup(keys):
            strays[which] = False
            within = (times[which] - marks.times[rows] <= self._horizon) & (phase != _EXPIRED)
            self._counts["labels_past_horizon"] += int((~within).sum())
            if within.any():
                which, rows = which[within], rows[within]
                first = marks.label(rows, names[which], times[which], self._counts)
                delays.append((np.maximum(times[which], now) - marks.times[rows])[first])
                self._save(block, marks)
                change = (_OPEN if phase == _OPEN else _LABELLED_SINCE, marks.complete, block)
                self._sql.execute("UPDATE blocks SET phase = ?, complete = ? WHERE block = ?", change)
        self._delays.add(np.concatenate(delays))
        return strays

    def release(self, now: float) -> Iterator[Release]:
        """What has matured, in event order. With no set maturity, a fully labelled block need not wait."""
        cutoff, eager = now - self.maturity, self._maturity is None
        oldest = "SELECT time, block, complete FROM blocks WHERE phase = ? ORDER BY time, block"
        due = []
        for phase in (_OPEN, _LABELLED_SINCE):
            for time, block, complete in self._sql.execute(oldest, (phase,)):
                if time > cutoff and not (eager and complete):
                    break
                due.append((time, block, phase == _OPEN))
        for _, block, first in sorted(due):
            yield self._released(block, first)

    def expire(self, now: float) -> None:
        sql, cutoff = self._sql, now - self._horizon
        ageing = "UPDATE blocks SET phase = ? WHERE phase = ? AND time < ? RETURNING block"
        expired = sql.execute(ageing, (_EXPIRED, _RELEASED, cutoff)).fetchall()
        sql.executemany("DELETE FROM block_rows WHERE block = ?", expired)
        ending = "DELETE FROM blocks WHERE phase = ? AND time < ? RETURNING block"
        if gone := sql.execute(ending, (_EXPIRED, cutoff - self._horizon)).fetchall():
            sql.executemany("DELETE FROM block_keys WHERE block = ?", gone)
            sql.executemany("DELETE FROM block_marks WHERE block = ?", gone)
            (oldest,) = sql.execute("SELECT min(block) FROM blocks").fetchone()
            self._index.forget((oldest or max(gone)[0] + 1) << _ROW_BITS)
        self.early.expire(cutoff)

    def _fresh(self, keys: Ints, times: Floats) -> Bools:
        fresh = np.zeros(len(keys), dtype=bool)
        fresh[np.unique(keys, return_index=True)[1]] = True
        for _, _, marks, which, rows in self._lookup(keys):
            fresh[which] &= times[which] - marks.times[rows] > self._horizon
        return fresh

    def _lookup(self, keys: Ints) -> Iterator[tuple[int, int, Marks, Ints, Ints]]:
        """Each block that holds some of the keys: its number, phase and marks, which keys, and their rows."""
        places = self._index.find(keys)
        found = np.flatnonzero(places >= 0)
        found = found[np.argsort(places[found] >> _ROW_BITS, kind="stable")]
        blocks, starts = np.unique(places[found] >> _ROW_BITS, return_index=True)
        query = "SELECT phase, marks FROM blocks JOIN block_marks USING (block) WHERE block = ?"
        for block, which in zip(blocks.tolist(), np.split(found, starts[1:]), strict=False):
            if row := self._sql.execute(query, (block,)).fetchone():
                yield block, row[0], unpack(row[1], Marks), which, places[which] - (block << _ROW_BITS)

    def _released(self, block: int, first: bool) -> Release:
        query = "SELECT observations, marks FROM block_rows JOIN block_marks USING (block) WHERE block = ?"
        row = self._sql.execute(query, (block,)).fetchone()
        observations, marks = unpack(row[0], Observations), unpack(row[1], Marks)
        labels, previous, changed = marks.count()
        self._save(block, marks)
        self._sql.execute("UPDATE blocks SET phase = ? WHERE block = ?", (_RELEASED, block))
        if first:
            return Release(observations, labels, previous, True)
        return Release(observations[changed], labels[changed], previous[changed], False)

    def _enter(self, block: int, keys: Ints) -> None:
        self._index.add(keys, (block << _ROW_BITS) + np.arange(len(keys)))

    def _save(self, block: int, marks: Marks) -> None:
        self._sql.execute("REPLACE INTO block_marks VALUES (?, ?)", (block, pack(marks)))
