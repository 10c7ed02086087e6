"""Labels that came before their event, or whose event never comes.

While a scorer or the monitor works through a backlog, nearly every label is one of these.
"""

import sqlite3
from collections import Counter
from collections.abc import Sequence

import msgspec
import numpy as np

from stream_cp.join.index import Index
from stream_cp.maths.arrays import Bools, Floats, Ints, Texts

_LOADED_AT_ONCE = 100_000


class EarlyLabels:
    def __init__(self, sql: sqlite3.Connection, counts: Counter[str]) -> None:
        self._sql, self._counts = sql, counts
        sql.execute(
            "CREATE TABLE IF NOT EXISTS early "
            "(place INTEGER PRIMARY KEY, key INT, label TEXT, time REAL, awaited INT, arrived REAL)"
        )
        sql.execute("CREATE INDEX IF NOT EXISTS early_by_arrival ON early (arrived)")
        self._load()

    def park(self, keys: Ints, names: Texts, times: Floats, arrived: Floats, awaited: Bools) -> None:
        """A label is `awaited` if its event cannot have been left out of the sample."""
        places = self._next + np.arange(len(keys))
        columns = (column.tolist() for column in (places, keys, names, times, awaited.astype(int), arrived))
        self._sql.executemany("INSERT INTO early VALUES (?, ?, ?, ?, ?, ?)", zip(*columns, strict=True))
        self._enter(keys, places)
        self._counts["labels_waiting"] += int(awaited.sum())

    def take(self, keys: Ints) -> tuple[Ints, Texts, Floats] | None:
        """The labels that waited for these events, in the order that they came."""
        if not (places := self._index.find_all(keys).tolist()):
            return None
        query = "DELETE FROM early WHERE place IN (SELECT value FROM json_each(?)) RETURNING *"
        if not (rows := sorted(self._sql.execute(query, (msgspec.json.encode(places).decode(),)))):
            return None
        _, found, names, times, awaited, _ = zip(*rows, strict=True)
        self._leave(awaited)
        return np.array(found), np.array(names, dtype=object), np.array(times)

    def expire(self, before: float) -> None:
        gone = self._sql.execute("DELETE FROM early WHERE arrived < ? RETURNING awaited", (before,))
        awaited = [flag for (flag,) in gone]
        self._counts["labels_unmatched"] += sum(awaited)
        self._leave(awaited)

    def _load(self) -> None:
        self._index, self._next, self._gone = Index(), 0, 0
        rows = self._sql.execute("SELECT key, place FROM early ORDER BY place")
        while some := rows.fetchmany(_LOADED_AT_ONCE):
            self._enter(*np.array(some, dtype=np.int64).T)

    def _enter(self, keys: Ints, places: Ints) -> None:
        self._index.add(keys, places)
        self._next = int(places[-1]) + 1

    def _leave(self, awaited: Sequence[int]) -> None:
        """The index keeps the places of labels that have gone, until they are most of it."""
        self._counts["labels_waiting"] -= sum(awaited)
        self._gone += len(awaited)
        if self._gone > 0.75 * len(self._index):
            self._load()
