"""Labels that are held back under `--join latest`, until every event that came before them has been observed.

A label that follows its event closely reaches the join first, since the event has to be scored on the way. If it were
matched at once, it would go to an earlier event with the same id.
"""

import sqlite3

import numpy as np

from stream_cp.maths.arrays import Floats, Ints, Texts

_TAKEN_AT_ONCE = 20_000


class HeldLabels:
    def __init__(self, sql: sqlite3.Connection) -> None:
        self._sql = sql
        sql.execute("CREATE TABLE IF NOT EXISTS held (key INT, label TEXT, time REAL, arrived REAL)")
        sql.execute("CREATE INDEX IF NOT EXISTS held_by_arrival ON held (arrived)")

    @property
    def oldest(self) -> float:
        """When the label that has been held longest arrived."""
        (arrived,) = self._sql.execute("SELECT min(arrived) FROM held").fetchone()
        return np.inf if arrived is None else float(arrived)

    def hold(self, keys: Ints, names: Texts, times: Floats, arrived: Floats) -> None:
        columns = (column.tolist() for column in (keys, names, times, arrived))
        self._sql.executemany("INSERT INTO held VALUES (?, ?, ?, ?)", zip(*columns, strict=True))

    def take(self, until: float) -> tuple[Ints, Texts, Floats, Floats] | None:
        """Some of the labels that had arrived by then, in the order that they came."""
        due = "SELECT rowid FROM held WHERE arrived <= ? ORDER BY arrived, rowid LIMIT ?"
        query = f"DELETE FROM held WHERE rowid IN ({due}) RETURNING rowid, *"
        if not (rows := sorted(self._sql.execute(query, (until, _TAKEN_AT_ONCE)))):
            return None
        _, keys, names, times, arrived = zip(*rows, strict=True)
        return np.array(keys), np.array(names, dtype=object), np.array(times), np.array(arrived)
