"""Where a store keeps its files: a folder, an fsspec URL, or memory. A file appears whole or not at all."""

import os
import posixpath
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

import fsspec
from fsspec.implementations.local import LocalFileSystem

from stream_cp.errors import UserError


class Files(Protocol):
    """Paths are relative to the store, with forward slashes. Any method may raise `OSError`."""

    url: str

    def names(self, folder: str) -> list[str]:
        """Of the files and folders in a folder. A folder that does not exist has none."""

    def read(self, path: str) -> bytes: ...

    def create(self, path: str, data: bytes) -> bool:
        """Writes a new file. False if one is there already."""

    def replace(self, path: str, data: bytes) -> None:
        """Writes a file, in place of any that is there."""

    def remove(self, path: str) -> None:
        """Removes a file or a whole folder, if it is there."""


class MemoryFiles:
    """Files that belong to one object, and go when it does. fsspec's own `memory://` is shared by the process."""

    url = "memory"

    def __init__(self, contents: dict[str, bytes] | None = None) -> None:
        self.contents = contents or {}

    def names(self, folder: str) -> list[str]:
        inside = (path.removeprefix(f"{folder}/") for path in self.contents if path.startswith(f"{folder}/"))
        return list(dict.fromkeys(path.partition("/")[0] for path in inside))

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

    @_as_os_error()
    def names(self, folder: str) -> list[str]:
        try:
            return [posixpath.basename(path) for path in self._fs.ls(f"{self._root}/{folder}", detail=False)]
        except FileNotFoundError:
            return []

    @_as_os_error()
    def read(self, path: str) -> bytes:
        return bytes(self._fs.cat_file(f"{self._root}/{path}"))

    @_as_os_error()
    def create(self, path: str, data: bytes) -> bool:
        try:
            if isinstance(self._fs, LocalFileSystem):
                # A hard link is atomic, and unlike a rename it refuses to replace.
                _put_into_place(Path(self._root, path), data, lambda draft, final: final.hardlink_to(draft))
            else:
                self._fs.pipe_file(f"{self._root}/{path}", data, mode="create")
        except FileExistsError:
            return False
        return True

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
