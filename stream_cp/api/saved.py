"""The file that an online estimator is saved in. It is a single one, so a save replaces it whole or not at all."""

import hashlib
from typing import Any

import msgspec

from stream_cp.api.label_types import SavedLabel
from stream_cp.api.warmup import WarmupState
from stream_cp.errors import UserError
from stream_cp.model.columns import pack, unpack
from stream_cp.store.files import UrlFiles

FORMAT = 1
FILE = "estimator.msgpack"


class Saved(msgspec.Struct, kw_only=True):
    settings: dict[str, Any]
    teacher: bytes | None
    """A teacher that was given as an object, as skops writes it."""
    calibration: tuple[list[str], list[SavedLabel]] | None
    labels: list[SavedLabel]
    events: int
    clock: float | None
    alerts: list[dict[str, Any]]
    phase: WarmupState | bytes
    """The warm-up, or after it the running loop."""


class _Format(msgspec.Struct):
    format: int


class _Envelope(_Format):
    checksum: bytes
    body: bytes


def write(folder: str, saved: Saved) -> None:
    files, body = UrlFiles(folder), pack(saved)
    try:
        files.replace(FILE, pack(_Envelope(FORMAT, hashlib.sha256(body).digest(), body)))
    except OSError as error:
        raise UserError(f"cannot save the estimator in {files.url}: {error}") from error


def read(folder: str) -> Saved:
    files = UrlFiles(folder)
    refusal = f"cannot load an estimator from {files.url}"
    try:
        data = files.read(FILE)
        if (found := unpack(data, _Format).format) > FORMAT:
            raise UserError(f"{refusal}: it has format {found}, newer than {FORMAT}; upgrade stream-cp")
        envelope = unpack(data, _Envelope)
        if hashlib.sha256(envelope.body).digest() != envelope.checksum:
            raise UserError(f"{refusal}: {FILE} is corrupt: its checksum differs")
        return unpack(envelope.body, Saved)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise UserError(f"{refusal}: {FILE} is missing; name a folder that `save` wrote") from error
    except OSError as error:
        raise UserError(f"{refusal}: {error}") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UserError(f"{refusal}: {FILE} is corrupt or truncated ({error})") from error
