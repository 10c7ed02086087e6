"""Labels that came before their event, or whose event never comes.

While a scorer or the monitor works through a backlog, nearly every label is one of these. So they are stored in
blocks. A block is small, because it is written again whenever some of its labels leave.
"""

import sqlite3
from collections import Counter
from collections.abc import Callable
from itertools import chain, pairwise

import numpy as np
from msgspec import json, msgpack

from stream_cp.join.index import Index
from stream_cp.maths.arrays import Bools, Floats, Ints, Texts

_ROW = np.dtype([("place", "<i8"), ("key", "<i8"), ("time", "<f8"), ("arrived", "<f8"), ("awaited", "?")])
"""A label without its name. Places number the labels in the order that they came."""
_BLOCK_PLACES = 100
_BLOCKS_LOADED_AT_ONCE = 1000


class EarlyLabels:
    def __init__(self, sql: sqlite3.Connection, counts: Counter[str]) -> None:
        self._sql, self._counts = sql, counts
        # `arrived` is the earliest of the block's.
        sql.execute(
            "CREATE TABLE IF NOT EXISTS early_blocks (block INTEGER PRIMARY KEY, arrived REAL, rows BLOB, names BLOB)"
        )
        sql.execute("CREATE INDEX IF NOT EXISTS early_blocks_by_arrival ON early_blocks (arrived)")
        self._load()

    def park(self, keys: Ints, names: Texts, times: Floats, arrived: Floats, awaited: Bools) -> None:
        """A label is `awaited` if its event cannot have been left out of the sample."""
        places = self._next_block * _BLOCK_PLACES + np.arange(len(keys))
        rows = np.empty(len(keys), _ROW)
        for name, column in zip(_ROW.names or (), (places, keys, times, arrived, awaited), strict=True):
            rows[name] = column
        self._store(rows, names)
        self._enter(rows)
        self._counts["labels_waiting"] += int(awaited.sum())

    def take(self, keys: Ints) -> tuple[Ints, Texts, Floats] | None:
        """The labels that waited for these events, in the order that they came."""
        if not len(places := self._index.find_all(keys)):
            return None
        blocks = json.encode(np.unique(places // _BLOCK_PLACES).tolist()).decode()
        rows, names = self._remove(
            "block IN (SELECT value FROM json_each(?))", blocks, lambda rows: np.isin(rows["place"], places)
        )
        return (rows["key"], names, rows["time"]) if len(rows) else None

    def expire(self, before: float) -> None:
        rows, _ = self._remove("arrived < ?", before, lambda rows: rows["arrived"] < before)
        self._counts["labels_unmatched"] += int(rows["awaited"].sum())

    def _remove(
        self, blocks: str, parameter: object, leaves: Callable[[np.ndarray], Bools]
    ) -> tuple[np.ndarray, Texts]:
        """Takes the labels that `leaves` picks out of the blocks that meet an SQL condition."""
        query = f"DELETE FROM early_blocks WHERE {blocks} RETURNING block, rows, names"
        if not (found := sorted(self._sql.execute(query, (parameter,)))):
            return np.empty(0, _ROW), np.empty(0, object)
        _, packed_rows, packed_names = zip(*found, strict=True)
        rows = np.frombuffer(b"".join(packed_rows), _ROW)
        names = np.fromiter(chain.from_iterable(map(msgpack.decode, packed_names)), object, len(rows))
        gone = leaves(rows)
        self._store(rows[~gone], names[~gone])
        self._counts["labels_waiting"] -= int(rows["awaited"][gone].sum())
        # The index keeps the places of labels that have gone, until they are most of it.
        self._gone += int(gone.sum())
        if self._gone > 0.75 * len(self._index):
            self._load()
        return rows[gone], names[gone]

    def _store(self, rows: np.ndarray, names: Texts) -> None:
        blocks, starts = np.unique(rows["place"] // _BLOCK_PLACES, return_index=True)
        parts = [slice(*ends) for ends in pairwise([*starts.tolist(), len(rows)])]
        columns = (
            blocks.tolist(),
            np.minimum.reduceat(rows["arrived"], starts).tolist(),
            (rows[part].tobytes() for part in parts),
            (msgpack.encode(names[part].tolist()) for part in parts),
        )
        self._sql.executemany("INSERT INTO early_blocks VALUES (?, ?, ?, ?)", zip(*columns, strict=True))

    def _load(self) -> None:
        self._index, self._next_block, self._gone = Index(), 0, 0
        blocks = self._sql.execute("SELECT rows FROM early_blocks ORDER BY block")
        while some := blocks.fetchmany(_BLOCKS_LOADED_AT_ONCE):
            self._enter(np.frombuffer(b"".join(rows for (rows,) in some), _ROW))

    def _enter(self, rows: np.ndarray) -> None:
        self._index.add(rows["key"], rows["place"])
        self._next_block = int(rows["place"][-1]) // _BLOCK_PLACES + 1
