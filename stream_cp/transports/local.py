"""Topics in one SQLite file, so that the services can run on one machine with no broker.

Each topic has one partition. A commit survives the end of its process, however sudden. It is not flushed to the disk,
so a loss of power can take the last few seconds. The leader of a service is whoever holds a lock on a file.
"""

import fcntl
import secrets
import sqlite3
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from stream_cp.errors import UserError
from stream_cp.transports.base import (
    MAX_RECORD_BYTES,
    Description,
    Interrupted,
    Mark,
    Partition,
    Record,
    Topic,
)
from stream_cp.transports.batches import refuse_oversized

FORMAT = 1
_TABLES = """
    CREATE TABLE IF NOT EXISTS topics (name TEXT PRIMARY KEY, id TEXT, compacted INT, retention REAL, next INT);
    CREATE TABLE IF NOT EXISTS records (topic TEXT, offset INT, time REAL, key BLOB, value BLOB, headers BLOB);
    CREATE UNIQUE INDEX IF NOT EXISTS records_in_order ON records (topic, offset);
"""
_DEFAULT_RETENTION = 7 * 86_400.0
"""It is that of a Kafka broker."""
_EXPIRY_SECONDS = 60.0
_POLL_SECONDS = 0.01
_read_headers = msgspec.msgpack.Decoder(list[tuple[str, bytes | None]]).decode


class LocalTransport:
    def __init__(self, path: Path) -> None:
        self.path = path

    def admin(self) -> "_Inspector":
        return _Inspector(self.path)

    def ensure_topics(self, topics: Sequence[Topic], *, create: bool) -> None:
        """They are always created, as nobody else could."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(_File(self.path, create=True)) as file, file.using() as sql:
                sql.executescript(f"PRAGMA journal_mode = WAL; {_TABLES} PRAGMA user_version = {FORMAT};")
                rows = (
                    (t.name, secrets.token_hex(8), t.compacted, t.retention or _DEFAULT_RETENTION)
                    for t in topics
                )
                sql.executemany("INSERT OR IGNORE INTO topics VALUES (?, ?, ?, ?, 0)", rows)
        except (Interrupted, OSError) as error:
            raise UserError(f"{error}; mend or remove it, or choose another --state") from error

    def extend_retention(self, topic: str, retention: float) -> None:
        with closing(_File(self.path)) as file, file.using() as sql:
            sql.execute("UPDATE topics SET retention = max(retention, ?) WHERE name = ?", (retention, topic))

    def reader(self, topics: Sequence[str], start: Mapping[Partition, int]) -> "_Reader":
        return _Reader(self.path, topics, start)

    def writer(self, fence: str | None = None, batch_bytes: int = MAX_RECORD_BYTES) -> "_Writer":
        """It needs no fence, because a leader keeps its lock for as long as it lives."""
        return _Writer(self.path)

    def lease(self, group: str, topic: str) -> "_Lease":
        self.path.parent.mkdir(parents=True, exist_ok=True)
        return _Lease(self.path.with_name(f"{group}.lock"))


class _File:
    def __init__(self, path: Path, *, create: bool = False) -> None:
        self._path = path
        with self._faults():
            self._sql = sqlite3.connect(
                f"{path.absolute().as_uri()}?mode={'rwc' if create else 'rw'}", 10, uri=True
            )
            self._sql.executescript("PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 64000000;")
            if (found := self._sql.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
                raise UserError(f"{path} has format {found}, newer than {FORMAT}; upgrade stream-cp")

    @contextmanager
    def using(self) -> Iterator[sqlite3.Connection]:
        """Whatever is changed within is one transaction."""
        with self._faults(), self._sql:
            yield self._sql

    def close(self) -> None:
        self._sql.close()

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise Interrupted(f"cannot use {self._path}: {error}") from error

    def _ends(self) -> dict[str, int]:
        with self.using() as sql:
            return dict(sql.execute("SELECT name, next FROM topics"))

    def _start(self, topic: str) -> int:
        """The offset of the first record that is kept, or else the end."""
        with self.using() as sql:
            first = "SELECT min(offset) FROM records WHERE topic = name"
            query = f"SELECT coalesce(({first}), next) FROM topics WHERE name = ?"
            if (row := sql.execute(query, (topic,)).fetchone()) is None:
                raise Interrupted(f"{self._path} has no topic {topic}")
            return int(row[0])


class _Inspector(_File):
    def describe(self, topics: Collection[str]) -> dict[str, Description]:
        with self.using() as sql:
            return {
                n: Description(1, id, None)
                for n, id in sql.execute("SELECT name, id FROM topics")
                if n in topics
            }

    def settings(self, topic: str) -> dict[str, str]:
        return {}

    def offsets(self, partitions: Collection[Partition], mark: Mark) -> dict[Partition, int]:
        ends = self._ends()
        return {each: self._start(each[0]) if mark == "earliest" else ends[each[0]] for each in partitions}

    def committed(self, group: str, partitions: Collection[Partition]) -> dict[Partition, int]:
        """There are no consumer groups here."""
        return {}


class _Reader(_File):
    in_touch = True

    def __init__(self, path: Path, topics: Sequence[str], start: Mapping[Partition, int]) -> None:
        super().__init__(path)
        self._positions = {topic: self._start(topic) for topic in topics}
        ends = self._ends()
        for topic in topics:
            # As on a broker, reading begins again from the start if an offset lies past the end.
            if self._positions[topic] <= (wanted := start.get((topic, 0), 0)) <= ends[topic]:
                self._positions[topic] = wanted

    def poll(self, limit: int, timeout: float) -> list[Record]:
        deadline = time.monotonic() + timeout
        while not (records := self._next(limit)) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        return records

    def behind(self) -> set[Partition]:
        ends = self._ends()
        return {(topic, 0) for topic, position in self._positions.items() if position < ends[topic]}

    def _next(self, limit: int) -> list[Record]:
        records: list[Record] = []
        query = "SELECT * FROM records WHERE topic = ? AND offset >= ? ORDER BY offset LIMIT ?"
        for topic, position in self._positions.items():
            with self.using() as sql:
                rows = sql.execute(query, (topic, position, limit - len(records))).fetchall()
            records += [
                Record(topic, value, key, _read_headers(headers) if headers else (), stamp, 0, offset)
                for _, offset, stamp, key, value, headers in rows
            ]
            if rows:
                self._positions[topic] = records[-1].offset + 1
            elif len(records) < limit:
                # Whatever was unread may have expired.
                self._positions[topic] = max(position, self._start(topic))
        return records


class _Writer(_File):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._unsent: dict[str, list[Record]] = {}
        self._expiry_due = 0.0

    def send(self, records: Sequence[Record]) -> None:
        refuse_oversized(records)
        for record in records:
            self._unsent.setdefault(record.topic, []).append(record)

    def commit(self) -> None:
        unsent, self._unsent, now = self._unsent, {}, time.time()
        with self.using() as sql:
            for topic, records in unsent.items():
                claim = "UPDATE topics SET next = next + ? WHERE name = ? RETURNING next, compacted"
                [(end, compacted)] = sql.execute(claim, (len(records), topic)).fetchall()
                if compacted:
                    sql.executemany(
                        "DELETE FROM records WHERE topic = ? AND key = ?", ((topic, r.key) for r in records)
                    )
                rows = (
                    (
                        topic,
                        offset,
                        r.time or now,
                        r.key,
                        r.value,
                        msgspec.msgpack.encode(r.headers) if r.headers else None,
                    )
                    for offset, r in enumerate(records, end - len(records))
                )
                sql.executemany("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?)", rows)
            if now >= self._expiry_due:
                self._expiry_due = now + _EXPIRY_SECONDS
                _expire(sql, now)


def _expire(sql: sqlite3.Connection, now: float) -> None:
    """Removes each topic's records up to the first that is still within its retention."""
    for topic, retention, end in sql.execute(
        "SELECT name, retention, next FROM topics WHERE NOT compacted"
    ).fetchall():
        first_kept = "SELECT offset FROM records WHERE topic = ? AND time >= ? ORDER BY offset LIMIT 1"
        (kept,) = sql.execute(first_kept, (topic, now - retention)).fetchone() or (end,)
        sql.execute("DELETE FROM records WHERE topic = ? AND offset < ?", (topic, kept))


class _Lease:
    def __init__(self, path: Path) -> None:
        self._file, self._held = path.open("a"), False

    def held(self) -> bool:
        if not self._held:
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
        self._held = True
        return True

    def close(self) -> None:
        self._file.close()
