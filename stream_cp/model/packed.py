"""Dataclasses of plain values and numpy arrays, to bytes and back, as MessagePack."""

from typing import Any, TypeVar

import msgspec
import numpy as np

T = TypeVar("T")


def pack(value: object) -> bytes:
    return msgspec.msgpack.encode(value, enc_hook=_pack_array)


def unpack(data: bytes, kind: type[T]) -> T:
    """Raises `ValueError` if the bytes are not a whole value of this kind."""
    try:
        return msgspec.msgpack.decode(data, type=kind, dec_hook=_unpack_array)
    except msgspec.DecodeError as error:
        raise ValueError(f"a stored part is corrupt ({error})") from error


def _pack_array(array: Any) -> object:
    return array.dtype.str, array.shape, array.ravel().tolist() if array.dtype == object else array.tobytes()


def _unpack_array(_: object, packed: Any) -> object:
    dtype, shape, data = packed
    flat = np.array(data, dtype=object) if dtype == "|O" else np.frombuffer(data, dtype).copy()
    return flat.reshape(shape)
