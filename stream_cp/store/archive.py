"""What pruning would otherwise lose: the manifests of removed versions, and the pointer's older moves.

Nothing here is ever removed. The services only add to it and never list it, so its size does not slow them.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from stream_cp.errors import UserError
from stream_cp.model.bundle import Manifest
from stream_cp.store.files import Files

BLOCK = 100
"""So many moves, or manifests of refreshes, share one file."""
_MOVES, _MODELS, _REFRESHES = "history/moves", "history/models", "history/refreshes"
_AS_IN_PARENT = ("schema", "recipe", "policy", "score", "settings", "reference")
"""A refresh cannot change these, so its summary leaves them out."""


class Archive:
    def __init__(self, files: Files) -> None:
        self._files = files

    def add_moves(self, block: int, moves: Sequence[bytes]) -> None:
        """A block is complete when it is written, so a second writer has nothing to add."""
        self._files.create(_block(_MOVES, block), b"".join(move.strip() + b"\n" for move in moves))

    def add_manifest(self, manifest: Manifest, number: int, written: bytes) -> None:
        """`written` is the manifest's own file. It is kept byte for byte, unless a refresh made the model."""
        if manifest.step != "refresh":
            self._files.create(f"{_MODELS}/{manifest.version}.json", written)
            return
        whole = msgspec.json.decode(written)
        summary = {name: value for name, value in whole.items() if name not in _AS_IN_PARENT}
        path = _block(_REFRESHES, number // BLOCK)
        self._files.replace(path, self._read(path) + msgspec.json.encode(summary) + b"\n")

    def moves(self) -> Iterator[bytes]:
        """Oldest first."""
        for name in sorted(self._files.names(_MOVES)):
            if name.endswith(".jsonl"):
                yield from self._read(f"{_MOVES}/{name}").splitlines()

    def manifest(self, number: int, version: str | None = None) -> dict[str, Any] | None:
        """That of the pruned model with this number, and with this whole name if one is given."""
        names = [f"{version}.json"] if version else self._files.names(_MODELS)
        whole = (self._read(f"{_MODELS}/{name}") for name in names if name.startswith(f"{number}-"))
        for data in filter(None, (*whole, *self._read(_block(_REFRESHES, number // BLOCK)).splitlines())):
            try:
                found = msgspec.json.decode(data, type=dict[str, Any])
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                raise UserError(f"the history in {self._files.url} is corrupt ({error})") from error
            if str(found.get("version")).startswith(version or f"{number}-"):
                return found
        return None

    def _read(self, path: str) -> bytes:
        with suppress(FileNotFoundError):
            return self._files.read(path)
        return b""


def _block(folder: str, block: int) -> str:
    return f"{folder}/{block * BLOCK:010}.jsonl"
