"""A folder or an fsspec URL, as a place where a file appears whole or not at all."""

import os
import posixpath
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import fsspec
from fsspec.implementations.local import LocalFileSystem

from stream_cp.errors import UserError


@contextmanager
def _as_os_error() -> Iterator[None]:
    """Each fsspec backend has errors of its own for an outage or a missing login."""
    try:
        yield
    except OSError:
        raise
    except Exception as error:
        raise OSError(f"the model store failed: {type(error).__name__}: {error}") from error


class Files:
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
        """Writes a new file. False if one is there already."""
        try:
            if isinstance(self._fs, LocalFileSystem):
                _link_into_place(Path(self._root, path), data)
            else:
                self._fs.pipe_file(f"{self._root}/{path}", data, mode="create")
        except FileExistsError:
            return False
        return True

    @_as_os_error()
    def remove(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self._fs.rm(f"{self._root}/{path}", recursive=True)


def _link_into_place(path: Path, data: bytes) -> None:
    """A hard link is atomic, and unlike a rename it refuses to replace."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as scratch:
        draft = Path(scratch, path.name)
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        path.hardlink_to(draft)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
