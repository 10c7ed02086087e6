"""The join of labels to observations, whatever order they come in.

Observations are stored in the blocks they arrived in. A block is open until it is mature, and is then released
in event order with the labels it has; labels that come later are released on their own. At the horizon its
features are dropped. Its ids stay for one horizon more, so that a label past the horizon is known as one.
"""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from stream_cp.maths.arrays import Bools, Ints, Texts
from stream_cp.messages.columns import pack, unpack
from stream_cp.messages.internal import Observations
from stream_cp.services.monitor.delays import Delays

_OPEN, _RELEASED, _LABELLED_SINCE, _EXPIRED = range(4)
_TABLES = (
    "blocks (block INTEGER PRIMARY KEY AUTOINCREMENT, phase INT, time REAL, unlabelled INT)",
    "block_keys (block INTEGER PRIMARY KEY, keys BLOB)",
    "block_rows (block INTEGER PRIMARY KEY, observations BLOB)",
    "events (key INTEGER PRIMARY KEY, block INT, row INT, time REAL, label TEXT, labelled REAL)",
    "held (block INT, changes BLOB)",
    "early (key INTEGER PRIMARY KEY, label TEXT, time REAL, awaited INT)",
)
_INDEXES = ("by_age ON blocks (phase, time)", "by_block ON held (block)", "by_time ON early (time)")
_EACH = "(SELECT value FROM json_each(?))"
_EVENTS = """
    SELECT events.*, phase FROM json_each(?) CROSS JOIN events ON events.key = value CROSS JOIN blocks USING (block)
"""
_OLDEST = "SELECT time, block, unlabelled FROM blocks WHERE phase = ? ORDER BY time, block"
_DUE = "SELECT time, block, 0 FROM blocks WHERE phase = ? AND (time <= ? OR (? AND unlabelled = 0))"

_Change = tuple[int, str, str | None]
"""A row of a block, its new label, and the label it had."""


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
        for table in _TABLES:
            sql.execute(f"CREATE TABLE IF NOT EXISTS {table}")
        for index in _INDEXES:
            sql.execute(f"CREATE INDEX IF NOT EXISTS {index}")

    @property
    def maturity(self) -> float:
        if self._maturity is not None:
            return self._maturity
        return min(1.25 * (self._delays.quantile(0.99) or self._horizon), self._horizon)

    def observe(self, observations: Observations, keys: Ints) -> Observations:
        """Stores the observations whose ids are new within the horizon, and returns those."""
        sql = self._sql
        fresh = self._fresh(keys, observations)
        if not fresh.all():
            self._counts["repeated_ids"] += int((~fresh).sum())
            observations, keys = observations[fresh], keys[fresh]
        if not len(keys):
            return observations
        row = (_OPEN, float(observations.times.max()), len(keys))
        block = sql.execute("INSERT INTO blocks VALUES (NULL, ?, ?, ?)", row).lastrowid
        listed = _listed(keys.tolist())
        sql.execute("INSERT INTO block_keys VALUES (?, ?)", (block, keys.tobytes()))
        sql.execute("INSERT INTO block_rows VALUES (?, ?)", (block, pack(observations)))
        sql.executemany(
            f"REPLACE INTO events VALUES (?, {block}, ?, ?, NULL, NULL)",
            zip(keys.tolist(), range(len(keys)), observations.times.tolist(), strict=True),
        )
        early = sql.execute(f"DELETE FROM early WHERE key IN {_EACH} RETURNING *", (listed,)).fetchall()
        if early:
            found, names, times, awaited = zip(*early, strict=True)
            self._counts["labels_waiting"] -= sum(awaited)
            self.label(found, names, times, now=-np.inf)
        return observations

    def label(
        self, keys: Sequence[int], names: Sequence[str], times: Sequence[float], now: float
    ) -> list[int]:
        """Applies labels to their events, and returns the positions of those that have no event."""
        events = {event[0]: event for event in self._sql.execute(_EVENTS, (_listed(keys),))}
        changes: dict[int, list[_Change]] = defaultdict(list)
        strays, delays, updates, counts = [], [], [], self._counts
        for position, (key, label, time) in enumerate(zip(keys, names, times, strict=True)):
            if (event := events.get(key)) is None:
                strays.append(position)
                continue
            _, block, row, happened, old, old_time, phase = event
            if phase == _EXPIRED or time - happened > self._horizon:
                counts["labels_past_horizon"] += 1
            elif old is not None and time < old_time:
                counts["labels_repeated"] += 1
            else:
                events[key] = (key, block, row, happened, label, time, phase)
                updates.append((label, time, key))
                if old is None:
                    delays.append((time if time > now else now) - happened)
                else:
                    counts["labels_repeated" if label == old else "labels_corrected"] += 1
                if label != old:
                    changes[block].append((row, label, old))
        self._sql.executemany("UPDATE events SET label = ?, labelled = ? WHERE key = ?", updates)
        self._hold(changes)
        counts["labels_joined"] += len(delays)
        self._delays.add(delays)
        return strays

    def park(self, key: int, label: str, time: float, *, awaited: bool) -> None:
        """Keeps a label for an event that may yet come. It is `awaited` if that event cannot be unsampled."""
        old = self._sql.execute("SELECT time FROM early WHERE key = ?", (key,)).fetchone()
        if old is None:
            self._sql.execute("INSERT INTO early VALUES (?, ?, ?, ?)", (key, label, time, awaited))
            self._counts["labels_waiting"] += awaited
            return
        self._counts["labels_repeated"] += 1
        if time >= old[0]:
            self._sql.execute("UPDATE early SET label = ?, time = ? WHERE key = ?", (label, time, key))

    def release(self, now: float) -> Iterator[Release]:
        """What has matured, in event order. With no set maturity, a fully labelled block need not wait."""
        cutoff, eager = now - self.maturity, self._maturity is None
        due = self._sql.execute(_DUE, (_LABELLED_SINCE, cutoff, eager)).fetchall()
        for time, block, unlabelled in self._sql.execute(_OLDEST, (_OPEN,)):
            if time > cutoff and not (eager and unlabelled == 0):
                break
            due.append((time, block, True))
        for _, block, first in sorted(due):
            yield self._released(block, bool(first))

    def expire(self, now: float) -> None:
        sql, cutoff = self._sql, now - self._horizon
        aged = "SELECT block FROM blocks WHERE phase = ? AND time < ?"
        for (block,) in sql.execute(aged, (_RELEASED, cutoff)).fetchall():
            sql.execute("DELETE FROM block_rows WHERE block = ?", (block,))
            sql.execute("UPDATE blocks SET phase = ? WHERE block = ?", (_EXPIRED, block))
        for (block,) in sql.execute(aged, (_EXPIRED, cutoff - self._horizon)).fetchall():
            (keys,) = sql.execute(
                "DELETE FROM block_keys WHERE block = ? RETURNING keys", (block,)
            ).fetchone()
            listed = _listed(np.frombuffer(keys, np.int64).tolist())
            sql.execute(f"DELETE FROM events WHERE key IN {_EACH} AND block = ?", (listed, block))
            sql.execute("DELETE FROM blocks WHERE block = ?", (block,))
        lost = sum(
            row[0] for row in sql.execute("DELETE FROM early WHERE time < ? RETURNING awaited", (cutoff,))
        )
        self._counts["labels_waiting"] -= lost
        self._counts["labels_unmatched"] += lost

    def _fresh(self, keys: Ints, observations: Observations) -> Bools:
        fresh = np.zeros(len(keys), dtype=bool)
        fresh[np.unique(keys, return_index=True)[1]] = True
        earlier = {event[0]: event[3] for event in self._sql.execute(_EVENTS, (_listed(keys.tolist()),))}
        if earlier:
            times = np.array([earlier.get(key, -np.inf) for key in keys.tolist()])
            fresh &= observations.times - times > self._horizon
        return fresh

    def _hold(self, changes: dict[int, list[_Change]]) -> None:
        for block, changed in changes.items():
            self._sql.execute("INSERT INTO held VALUES (?, ?)", (block, pack(changed)))
            new = [old for _, _, old in changed].count(None)
            self._sql.execute(
                "UPDATE blocks SET unlabelled = unlabelled - ?, phase = iif(phase = ?, ?, phase) WHERE block = ?",
                (new, _RELEASED, _LABELLED_SINCE, block),
            )

    def _released(self, block: int, first: bool) -> Release:
        sql = self._sql
        (packed,) = sql.execute("SELECT observations FROM block_rows WHERE block = ?", (block,)).fetchone()
        observations = unpack(packed, Observations)
        labels: list[str | None] = [None] * len(observations)
        previous = labels.copy()
        for (changes,) in sql.execute("SELECT changes FROM held WHERE block = ? ORDER BY rowid", (block,)):
            for row, label, old in unpack(changes, list[_Change]):
                if labels[row] is None:
                    previous[row] = old
                labels[row] = label
        sql.execute("DELETE FROM held WHERE block = ?", (block,))
        sql.execute("UPDATE blocks SET phase = ? WHERE block = ?", (_RELEASED, block))
        now, before = np.array(labels, dtype=object), np.array(previous, dtype=object)
        if first:
            return Release(observations, now, before, True)
        changed = now != before
        return Release(observations[changed], now[changed], before[changed], False)


def _listed(keys: Sequence[int]) -> str:
    return msgspec.json.encode(keys).decode()
