"""Where a store keeps its files: a folder, an fsspec URL, or memory. A file appears whole or not at all."""

import os
import posixpath
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import Protocol

import fsspec
from fsspec.implementations.local import LocalFileSystem

from stream_cp.errors import UserError

_LOCAL_POLL_SECONDS = 0.25
_REMOTE_POLL_SECONDS = 3.0
"""Each look at a remote store is a billed request, and takes milliseconds of processor time from scoring."""
_CONFLICT_PAUSES = (0.05, 0.2, 0.8, 2.0)


class Files(Protocol):
    """Paths are relative to the store, with forward slashes. Any method may raise `OSError`."""

    url: str
    poll_seconds: float
    """How long to wait between two looks for a change."""

    def names(self, folder: str) -> list[str]:
        """Of the files and folders in a folder. A folder that does not exist has none."""

    def etags(self, folder: str, after: str) -> dict[str, str | None]:
        """The names that sort after `after`, each with a tag that changes when its file does, if there is one."""

    def read(self, path: str) -> bytes: ...

    def create(self, path: str, data: bytes) -> bool:
        """Writes a new file. False if one is there already. A remote store says True if it has these bytes."""

    def replace(self, path: str, data: bytes) -> None:
        """Writes a file, in place of any that is there."""

    def remove(self, path: str) -> None:
        """Removes a file or a whole folder, if it is there."""


class MemoryFiles:
    """Files that belong to one object, and go when it does. fsspec's own `memory://` is shared by the process."""

    url = "memory"
    poll_seconds = _LOCAL_POLL_SECONDS

    def __init__(self, contents: dict[str, bytes] | None = None) -> None:
        self.contents = contents or {}

    def names(self, folder: str) -> list[str]:
        inside = (path.removeprefix(f"{folder}/") for path in self.contents if path.startswith(f"{folder}/"))
        return list(dict.fromkeys(path.partition("/")[0] for path in inside))

    def etags(self, folder: str, after: str) -> dict[str, str | None]:
        return {name: None for name in self.names(folder) if name > after}

    def read(self, path: str) -> bytes:
        if path not in self.contents:
            raise FileNotFoundError(path)
        return self.contents[path]

    def create(self, path: str, data: bytes) -> bool:
        if path in self.contents:
            return False
        self.contents[path] = data
        return True

    def replace(self, path: str, data: bytes) -> None:
        self.contents[path] = data

    def remove(self, path: str) -> None:
        for name in [name for name in self.contents if name == path or name.startswith(f"{path}/")]:
            del self.contents[name]


@contextmanager
def _as_os_error() -> Iterator[None]:
    """Each fsspec backend has errors of its own for an outage or a missing login."""
    try:
        yield
    except OSError:
        raise
    except Exception as error:
        raise OSError(f"the model store failed: {type(error).__name__}: {error}") from error


class UrlFiles:
    def __init__(self, url: str) -> None:
        try:
            self._fs, self._root = fsspec.url_to_fs(url, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise UserError(f"cannot open the store: {error}") from error
        # Rebuilt from its parts, so that credentials in the URL never reach a message.
        self.url: str = url if "://" not in url else self._fs.unstrip_protocol(self._root)
        is_local = isinstance(self._fs, LocalFileSystem)
        self.poll_seconds = _LOCAL_POLL_SECONDS if is_local else _REMOTE_POLL_SECONDS

    @_as_os_error()
    def names(self, folder: str) -> list[str]:
        try:
            return [posixpath.basename(path) for path in self._fs.ls(f"{self._root}/{folder}", detail=False)]
        except FileNotFoundError:
            return []

    @_as_os_error()
    def etags(self, folder: str, after: str) -> dict[str, str | None]:
        # fsspec can list only a whole folder, and parsing that answer is most of the cost on S3.
        if hasattr(self._fs, "call_s3") and (found := self._s3_etags(folder, after)) is not None:
            return found
        return {name: None for name in self.names(folder) if name > after}

    def _s3_etags(self, folder: str, after: str) -> dict[str, str | None] | None:
        """None if one request cannot give them all."""
        bucket, key, _ = self._fs.split_path(f"{self._root}/{folder}")
        if bucket.endswith("--x-s3"):
            return None  # A directory bucket does not take StartAfter.
        where = {"Bucket": bucket, "Prefix": f"{key}/", "StartAfter": f"{key}/{after}", "Delimiter": "/"}
        try:
            page = self._fs.call_s3("list_objects_v2", **where, **self._fs.req_kw)
        except FileNotFoundError:
            return {}
        if page.get("IsTruncated"):
            return None
        return {posixpath.basename(file["Key"]): file.get("ETag") for file in page.get("Contents", ())}

    @_as_os_error()
    def read(self, path: str) -> bytes:
        return bytes(self._fs.cat_file(f"{self._root}/{path}"))

    @_as_os_error()
    def create(self, path: str, data: bytes) -> bool:
        if not isinstance(self._fs, LocalFileSystem):
            return self._create_remote(path, data)
        try:
            # A hard link is atomic, and unlike a rename it refuses to replace.
            _put_into_place(Path(self._root, path), data, lambda draft, final: final.hardlink_to(draft))
        except FileExistsError:
            return False
        return True

    def _create_remote(self, path: str, data: bytes) -> bool:
        """After a failure, what the file holds decides who won.

        The error cannot: stores word a lost race in different ways, and a client whose answer was lost sends
        its request again, and is then refused because of its own file.
        """
        pauses = iter(_CONFLICT_PAUSES)
        while True:
            try:
                self._fs.pipe_file(f"{self._root}/{path}", data, mode="create")
                return True
            except OSError as error:
                with suppress(FileNotFoundError):
                    return self.read(path) == data
                # The other write has not finished, or its file is gone again. S3 asks for a retry.
                if not _is_conflict(error) or (pause := next(pauses, None)) is None:
                    raise
                time.sleep(pause)

    @_as_os_error()
    def replace(self, path: str, data: bytes) -> None:
        if isinstance(self._fs, LocalFileSystem):
            _put_into_place(Path(self._root, path), data, Path.replace)
        else:
            self._fs.pipe_file(f"{self._root}/{path}", data)

    @_as_os_error()
    def remove(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self._fs.rm(f"{self._root}/{path}", recursive=True)


def _is_conflict(error: OSError) -> bool:
    """s3fs raises `FileExistsError` only for Amazon's wording of 412, and keeps the answer in the cause."""
    answer = getattr(error.__cause__, "response", None)
    status = answer.get("ResponseMetadata", {}).get("HTTPStatusCode") if isinstance(answer, dict) else None
    return isinstance(error, FileExistsError) or status in (
        HTTPStatus.CONFLICT,
        HTTPStatus.PRECONDITION_FAILED,
    )


def _put_into_place(path: Path, data: bytes, move: Callable[[Path, Path], object]) -> None:
    """Writes a draft, and has `move` give it the final name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as scratch:
        draft = Path(scratch, path.name)
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        move(draft, path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
