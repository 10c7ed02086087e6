"""The live pointer: the one authority on which model serves.

It is a log of numbered files, each created only if absent, so a move is a compare-and-swap on any store that
can create a file exclusively. The highest number is in force, and the rest are the history.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import msgspec

from stream_cp.errors import UserError
from stream_cp.model.trial import Trial
from stream_cp.store.archive import BLOCK, Archive
from stream_cp.store.files import Files

KEPT_MOVES = 200
_FOLDER = "live"


class Pointer(msgspec.Struct, frozen=True, kw_only=True):
    move: int
    version: str
    fallback: str | None
    """What a rollback returns to."""
    pinned: bool
    """Set by hand: the recalibrator proposes models, but leaves the pointer alone."""
    time: float
    reason: str
    by: str = ""
    """The user who made the move, as NAME@HOST, or the service. Earlier releases did not record it."""
    trial: Trial | None = None


class _Seen(NamedTuple):
    move: int
    etag: str | None
    pointer: Pointer


class PointerLog:
    def __init__(self, files: Files, archive: Archive | None = None) -> None:
        self._files, self._archive = files, archive
        self._archived: int | None = None
        """The block of moves that was last put in the archive."""
        self._seen: _Seen | None = None

    def moves(self) -> list[int]:
        return _moves(self._files.names(_FOLDER))

    def read(self, move: int) -> Pointer:
        try:
            return msgspec.json.decode(self._files.read(_path(move)), type=Pointer)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise UserError(
                f"the live pointer {self._files.url}/{_path(move)} is corrupt ({error}); "
                "delete it to return to the move before"
            ) from error

    def latest(self) -> Pointer | None:
        """While nothing changes, this costs one listing of one file."""
        seen = self._seen
        etags = self._files.etags(_FOLDER, after=_name(seen.move - 1)) if seen else {}
        if not _moves(etags):
            # The last move seen may have been deleted, or the store replaced by one with a shorter log.
            etags = self._files.etags(_FOLDER, after="")
        if not (moves := _moves(etags)):
            return None
        move, etag = moves[-1], etags.get(_name(moves[-1]))
        if not (seen and etag and (seen.move, seen.etag) == (move, etag)):
            seen = self._seen = _Seen(move, etag, self.read(move))
        return seen.pointer

    def append(self, pointer: Pointer) -> bool:
        """False if another writer made this move first."""
        created = self._files.create(_path(pointer.move), msgspec.json.encode(pointer))
        # A writer that slept through pruning can create an old number again, but that moves nothing.
        return created and pointer.move > self.moves()[-1] - KEPT_MOVES

    def every(self) -> list[Pointer]:
        """All moves that were ever made, oldest first."""
        recent = {}
        for move in self.moves():
            # It may have been pruned since it was listed, and is then in the archive.
            with suppress(FileNotFoundError):
                recent[move] = self.read(move)
        try:
            old = [
                msgspec.json.decode(line, type=Pointer)
                for line in (self._archive.moves() if self._archive else ())
            ]
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise UserError(f"the history in {self._files.url} is corrupt ({error})") from error
        return [pointer for pointer in old if pointer.move not in recent] + list(recent.values())

    def prune(self) -> None:
        moves = self.moves()
        for move in moves[:-KEPT_MOVES]:
            # More moves are kept than a block has, so the block is complete when its first move is removed.
            if self._archive and (block := move // BLOCK) != self._archived:
                whole = [
                    self._files.read(_path(each)) for each in moves if each // BLOCK == block and each >= move
                ]
                self._archive.add_moves(block, whole)
                self._archived = block
            self._files.remove(_path(move))


def _moves(names: Iterable[str]) -> list[int]:
    stems = (name.removesuffix(".json") for name in names)
    return sorted(int(stem) for stem in stems if stem.isdecimal())


def _name(move: int) -> str:
    return f"{move:010}.json"


def _path(move: int) -> str:
    return f"{_FOLDER}/{_name(move)}"
