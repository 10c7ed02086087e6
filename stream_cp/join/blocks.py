"""The observations that wait for labels, stored in SQLite in blocks of neighbouring events.

A block is open until it is mature, and is then released with the labels that it has. Labels that come later are
released on their own. At the horizon the block's features are dropped. Its ids stay for one horizon more, so that
a label past the horizon is known as one. An id is known here by its key, a hash of 63 bits.
"""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from stream_cp.join.block_labels import BlockLabels
from stream_cp.join.index import Index
from stream_cp.maths.arrays import Bools, Floats, Ints, Texts
from stream_cp.model.columns import pack, unpack
from stream_cp.model.observations import Observations

_OPEN, _RELEASED, _LABELLED_SINCE, _EXPIRED = range(4)
_ROW_BITS = 20
"""An event's place is its block's number, followed by this many bits for its row."""
_KEPT_BYTES = 2 * 32
"""What an event's key and label take, over the two horizons that they are kept for."""
_SCHEMA = (
    # `time` is the latest of its events' timestamps, and `arrived` is when the join was given it.
    "TABLE IF NOT EXISTS blocks "
    "(block INTEGER PRIMARY KEY AUTOINCREMENT, phase INT, time REAL, complete INT, arrived REAL)",
    "INDEX IF NOT EXISTS blocks_by_age ON blocks (phase, time)",
    "INDEX IF NOT EXISTS blocks_by_arrival ON blocks (phase, arrived)",
    # These are kept apart, so that changing one does not rewrite the others.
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


class Matches(NamedTuple):
    """What became of a batch of labels."""

    no_event: Bools
    """Which of the labels have no event here."""
    delays: Floats
    """For each label that is its event's first, the time between their two timestamps."""
    arrivals: Floats
    """For each of those labels, when its event arrived."""


class _Found(NamedTuple):
    block: int
    phase: int
    arrived: float
    labels: BlockLabels
    which: Ints
    """Which of the keys that were sought are in this block."""
    rows: Ints
    """The row of each of those."""


class Blocks:
    """With `latest`, many events may have one id, and a label is for the latest that is not after it."""

    def __init__(
        self, sql: sqlite3.Connection, counts: Counter[str], horizon: float, *, latest: bool
    ) -> None:
        self._sql, self._counts, self._horizon, self._latest = sql, counts, horizon, latest
        self._index = Index()
        for part in _SCHEMA:
            sql.execute(f"CREATE {part}")
        stored = "SELECT block, keys, iif(?, marks, NULL) FROM block_keys JOIN block_marks USING (block) ORDER BY block"
        for block, keys, labels in sql.execute(stored, (latest,)):
            self._enter(block, np.frombuffer(keys, np.int64), labels and unpack(labels, BlockLabels).times)

    def is_new(self, keys: Ints, times: Floats) -> Bools:
        """Which of these events have an id that no other event within the horizon has."""
        if self._latest:
            return np.ones(len(keys), dtype=bool)
        new = np.zeros(len(keys), dtype=bool)
        new[np.unique(keys, return_index=True)[1]] = True
        for found in self._find(self._index.find(keys)):
            new[found.which] &= times[found.which] - found.labels.times[found.rows] > self._horizon
        return new

    def add(self, observations: Observations, keys: Ints, arrived: float) -> int:
        """Stores a block, and returns the bytes that it takes."""
        sql, row = self._sql, (_OPEN, float(observations.times.max()), arrived)
        (block,) = sql.execute("INSERT INTO blocks VALUES (NULL, ?, ?, 0, ?) RETURNING block", row).fetchone()
        sql.execute("INSERT INTO block_keys VALUES (?, ?)", (block, keys.tobytes()))
        sql.execute("INSERT INTO block_rows VALUES (?, ?)", (block, packed := pack(observations)))
        self._save(block, BlockLabels.blank(observations.times))
        self._enter(block, keys, observations.times if self._latest else None)
        return len(packed) + _KEPT_BYTES * len(keys)

    def label(self, keys: Ints, names: Texts, times: Floats) -> Matches:
        no_event, delays, arrivals = np.ones(len(keys), dtype=bool), [np.empty(0)], [np.empty(0)]
        places = self._index.find_latest(keys, times) if self._latest else self._index.find(keys)
        for block, phase, arrived, labels, which, rows in self._find(places):
            no_event[which] = False
            delay = times[which] - labels.times[rows]
            # An event that was sent long after its timestamp gets its whole horizon from when it arrived.
            within = (times[which] - arrived <= self._horizon) & (phase != _EXPIRED)
            self._counts["labels_past_horizon"] += int((~within).sum())
            if within.any():
                which = which[within]
                first = labels.label(rows[within], names[which], times[which], self._counts)
                delays.append(delay[within][first])
                arrivals.append(np.full(first.sum(), arrived))
                self._save(block, labels)
                change = (_OPEN if phase == _OPEN else _LABELLED_SINCE, labels.complete, block)
                self._sql.execute("UPDATE blocks SET phase = ?, complete = ? WHERE block = ?", change)
        return Matches(no_event, np.concatenate(delays), np.concatenate(arrivals))

    def release(self, age: Literal["time", "arrived"], cutoff: float, *, eager: bool) -> Iterator[Release]:
        """The blocks whose `age` column is not past the cutoff, in event order.

        With `eager`, a block that has all its labels is released as soon as those before it are.
        """
        oldest = f"SELECT {age}, complete, time, block FROM blocks WHERE phase = ? ORDER BY {age}, block"
        due = []
        for phase in (_OPEN, _LABELLED_SINCE):
            for since, complete, time, block in self._sql.execute(oldest, (phase,)):
                if since > cutoff and not (eager and complete):
                    break
                due.append((time, block, phase == _OPEN))
        for _, block, first in sorted(due):
            yield self._released(block, first)

    def expire(self, now: float) -> None:
        sql, cutoff = self._sql, now - self._horizon
        ageing = "UPDATE blocks SET phase = ? WHERE phase = ? AND arrived < ? RETURNING block"
        expired = sql.execute(ageing, (_EXPIRED, _RELEASED, cutoff)).fetchall()
        sql.executemany("DELETE FROM block_rows WHERE block = ?", expired)
        ending = "DELETE FROM blocks WHERE phase = ? AND arrived < ? RETURNING block"
        if gone := sql.execute(ending, (_EXPIRED, cutoff - self._horizon)).fetchall():
            sql.executemany("DELETE FROM block_keys WHERE block = ?", gone)
            sql.executemany("DELETE FROM block_marks WHERE block = ?", gone)
            (oldest,) = sql.execute("SELECT min(block) FROM blocks").fetchone()
            self._index.forget((oldest or max(gone)[0] + 1) << _ROW_BITS)

    def _find(self, places: Ints) -> Iterator[_Found]:
        """Each block that holds some of the places."""
        found = np.flatnonzero(places >= 0)
        found = found[np.argsort(places[found] >> _ROW_BITS, kind="stable")]
        blocks, starts = np.unique(places[found] >> _ROW_BITS, return_index=True)
        query = "SELECT phase, arrived, marks FROM blocks JOIN block_marks USING (block) WHERE block = ?"
        for block, which in zip(blocks.tolist(), np.split(found, starts[1:]), strict=False):
            if row := self._sql.execute(query, (block,)).fetchone():
                phase, arrived, labels = row
                rows = places[which] - (block << _ROW_BITS)
                yield _Found(block, phase, arrived, unpack(labels, BlockLabels), which, rows)

    def _released(self, block: int, first: bool) -> Release:
        query = "SELECT observations, marks FROM block_rows JOIN block_marks USING (block) WHERE block = ?"
        row = self._sql.execute(query, (block,)).fetchone()
        observations, labels = unpack(row[0], Observations), unpack(row[1], BlockLabels)
        names, previous, changed = labels.count()
        self._save(block, labels)
        self._sql.execute("UPDATE blocks SET phase = ? WHERE block = ?", (_RELEASED, block))
        if first:
            return Release(observations, names, previous, True)
        return Release(observations[changed], names[changed], previous[changed], False)

    def _enter(self, block: int, keys: Ints, times: Floats | None) -> None:
        self._index.add(keys, (block << _ROW_BITS) + np.arange(len(keys)), times)

    def _save(self, block: int, labels: BlockLabels) -> None:
        self._sql.execute("REPLACE INTO block_marks VALUES (?, ?)", (block, pack(labels)))
