"""The monitor's disk: its state, its read positions and its unsent outputs, which commit together."""

import errno
import secrets
import shutil
import sqlite3
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

from stream_cp.errors import UserError
from stream_cp.model.columns import pack, unpack
from stream_cp.services.monitor.migration import migrate_from_format_1, migrate_from_format_2
from stream_cp.transports.base import Partition, Record

T = TypeVar("T")

FORMAT = 3
_PAGE = 16384
"""Of a new file. Larger pages take fewer system calls under a backlog, but more is rewritten for a small change."""
_TABLES = """
    CREATE TABLE IF NOT EXISTS state (name TEXT PRIMARY KEY, value BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS outbox (records BLOB NOT NULL);
"""


def is_corruption(error: Exception) -> bool:
    """Whether an error from the database, or from unpacking what it holds, shows that the file is damaged."""
    if isinstance(error, sqlite3.Error):
        return _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
    return isinstance(error, msgspec.DecodeError | UnicodeDecodeError)


def is_disk_fault(error: Exception) -> bool:
    """Whether the disk is full, failing or read-only. The file stays as it was at the last commit."""
    faults = sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY
    return _code(error) in faults or (
        isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
    )


def _code(error: Exception) -> int:
    """SQLite's primary result code, which is the low byte of the extended one."""
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def set_aside(path: Path, suffix: str) -> Path:
    """Renames a closed database with its journal, in place of any that was set aside under that name before."""
    kept = path.with_suffix(suffix)
    if (journal := Path(f"{path}-wal")).exists():
        journal.replace(f"{kept}-wal")
    return path.replace(kept)


class Database:
    """Without a path it is a temporary file. Every change waits in one transaction for `commit`."""

    def __init__(self, path: Path | None, budget: int) -> None:
        try:
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
            self.sql = sqlite3.connect(path or "", timeout=1)
        except (OSError, sqlite3.Error) as error:
            # A full disk may pass. A path that cannot be used on a disk with room will not.
            if is_disk_fault(error) and (
                isinstance(error, OSError) or (path and not shutil.disk_usage(path.parent).free)
            ):
                raise
            raise UserError(f"cannot create {path}: {error}; choose another --state") from error
        journal = self.journal_bytes = min(budget // 20, 64_000_000)
        try:
            # An exclusive lock spares the shared-memory file, and turns away a second monitor.
            self.sql.executescript(f"""
                PRAGMA locking_mode = EXCLUSIVE; PRAGMA page_size = {_PAGE}; PRAGMA cache_size = -64000;
                PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = OFF;
                PRAGMA journal_size_limit = {journal};
            """)
            self.sql.execute(f"PRAGMA wal_autocheckpoint = {journal // self._pragma('page_size')}")
            if (found := self._pragma("user_version")) > FORMAT:
                raise UserError(f"{path} has format {found}, newer than {FORMAT}; upgrade stream-cp")
            self.sql.executescript(f"BEGIN; {_TABLES}")
            if found == 1:
                migrate_from_format_1(self.sql)
            if found in (1, 2):
                migrate_from_format_2(self.sql)
            self.sql.execute(f"PRAGMA user_version = {FORMAT}")
            self.name = self.get("name", str) or secrets.token_hex(8)
            self.put("name", self.name)
            self.sql.commit()
        except Exception as error:
            self.sql.close()
            if _code(error) == sqlite3.SQLITE_BUSY:
                raise BlockingIOError(f"another monitor holds {path}; give each its own --state") from error
            raise

    def get(self, name: str, kind: type[T]) -> T | None:
        row = self.sql.execute("SELECT value FROM state WHERE name = ?", (name,)).fetchone()
        return None if row is None else unpack(row[0], kind)

    def put(self, name: str, value: object) -> None:
        self.sql.execute("REPLACE INTO state VALUES (?, ?)", (name, pack(value)))

    def offsets(self) -> dict[Partition, int]:
        """The next offset to read from each partition."""
        return dict(self.get("offsets", list[tuple[Partition, int]]) or [])

    def has_read(self, topic: str, id: str) -> bool:
        """Whether the stored offsets are known to be in the topic with this id."""
        return bool(id) and (self.get("topic ids", dict[str, str]) or {}).get(topic) == id

    def forget_offsets_of_replaced_topics(self, ids: Mapping[str, str]) -> list[str]:
        """Takes the topics' present ids, and returns the topics that had another when their offsets were stored."""
        stored = self.get("topic ids", dict[str, str]) or {}
        replaced = [topic for topic, id in ids.items() if id and stored.get(topic, id) not in (id, "")]
        self.put("offsets", [entry for entry in self.offsets().items() if entry[0][0] not in replaced])
        self.put("topic ids", stored | dict(ids))
        return replaced

    def commit(self, offsets: Mapping[Partition, int], outputs: Sequence[Record]) -> None:
        self.put("offsets", list(offsets.items()))
        if outputs:
            self.sql.execute("INSERT INTO outbox VALUES (?)", (pack(outputs),))
        self.sql.commit()

    def unsent(self) -> list[Record]:
        rows = self.sql.execute("SELECT records FROM outbox ORDER BY rowid")
        return [record for (records,) in rows for record in unpack(records, list[Record])]

    def mark_sent(self) -> None:
        self.sql.execute("DELETE FROM outbox")
        self.sql.commit()

    def close(self) -> None:
        """Drops whatever was not committed."""
        self.sql.close()

    def _pragma(self, name: str) -> int:
        return int(self.sql.execute(f"PRAGMA {name}").fetchone()[0])
