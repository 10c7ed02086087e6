"""Labels that came before their event, or whose event never comes."""

import sqlite3
from collections import Counter

import msgspec
import numpy as np

from stream_cp.maths.arrays import Bools, Floats, Ints, Texts


class Early:
    def __init__(self, sql: sqlite3.Connection, counts: Counter[str]) -> None:
        self._sql, self._counts = sql, counts
        sql.execute("CREATE TABLE IF NOT EXISTS early (key INT, label TEXT, time REAL, awaited INT)")
        sql.execute("CREATE INDEX IF NOT EXISTS early_by_key ON early (key)")
        sql.execute("CREATE INDEX IF NOT EXISTS early_by_time ON early (time)")

    def park(self, keys: Ints, names: Texts, times: Floats, awaited: Bools) -> None:
        """A label is `awaited` if its event cannot have been left out of the sample."""
        rows = zip(keys.tolist(), names.tolist(), times.tolist(), awaited.tolist(), strict=True)
        self._sql.executemany("INSERT INTO early VALUES (?, ?, ?, ?)", rows)
        self._counts["labels_waiting"] += int(awaited.sum())

    def take(self, keys: Ints) -> tuple[Ints, Texts, Floats] | None:
        """The labels that waited for these events, in the order that they came."""
        if not self._sql.execute("SELECT 1 FROM early LIMIT 1").fetchone():
            return None
        query = "DELETE FROM early WHERE key IN (SELECT value FROM json_each(?)) RETURNING rowid, *"
        if not (rows := sorted(self._sql.execute(query, (msgspec.json.encode(keys.tolist()).decode(),)))):
            return None
        _, found, names, times, awaited = zip(*rows, strict=True)
        self._counts["labels_waiting"] -= sum(awaited)
        return np.array(found), np.array(names, dtype=object), np.array(times)

    def expire(self, before: float) -> None:
        gone = self._sql.execute("DELETE FROM early WHERE time < ? RETURNING awaited", (before,))
        lost = sum(awaited for (awaited,) in gone)
        self._counts["labels_waiting"] -= lost
        self._counts["labels_unmatched"] += lost
