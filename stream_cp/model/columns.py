"""Batches held column by column, and their packing as MessagePack. Only plain values are ever unpacked."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from typing import Any, Self, TypeVar, cast

import msgspec
import numpy as np

from stream_cp.maths.arrays import Bools, Ints

T = TypeVar("T")

_PLAIN_TYPES = frozenset({"|b1", "<i2", "<i4", "<i8", "<u4", "<f4", "<f8"})


class Batch(msgspec.Struct, frozen=True):
    """A struct whose arrays, and inner batches, all have one row an event. Its other fields hold for every row."""

    def __getitem__(self, which: slice | Ints | Bools) -> Self:
        if isinstance(which, np.ndarray) and which.dtype == bool and which.all():
            return self
        fields = msgspec.structs.astuple(self)
        return type(self)(*(field[which] if isinstance(field, _BY_ROW) else field for field in fields))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """The rows of all parts, under the last part's other fields."""
        if len(parts) == 1:
            return parts[0]
        return cls(*map(_joined, zip(*map(msgspec.structs.astuple, parts), strict=True)))


class Columns(Batch, frozen=True):
    """A batch of events that have ids."""

    ids: np.ndarray

    def __len__(self) -> int:
        return len(self.ids)


_BY_ROW = np.ndarray, Batch


def _joined(values: Sequence[Any]) -> Any:
    if isinstance(last := values[-1], Batch):
        return last.concatenate(values)
    return np.concatenate(values) if isinstance(last, np.ndarray) else last


def _flatten(array: np.ndarray) -> tuple[str, tuple[int, ...], Any]:
    if array.dtype == object:
        return "text", array.shape, array.ravel().tolist()
    return array.dtype.str, array.shape, np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def _restore(_: type, packed: Any, *, writable: bool) -> np.ndarray:
    kind, shape, values = packed
    if kind == "text":
        return np.array(msgspec.convert(values, list[str | None]), dtype=object).reshape(shape)
    if kind not in _PLAIN_TYPES:
        raise ValueError(f"an array of {kind!r}")
    array = np.frombuffer(values, dtype=kind).reshape(shape)
    return array.copy() if writable else array


pack: Callable[[object], bytes] = msgspec.msgpack.Encoder(enc_hook=_flatten).encode


@cache
def _decoder(kind: Hashable, writable: bool) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(kind, dec_hook=partial(_restore, writable=writable))


def unpack(data: bytes, kind: type[T], *, writable: bool = False) -> T:
    """Raises `msgspec.DecodeError` for anything else. The arrays are read-only, unless `writable` is set."""
    decoded: T = _decoder(cast(Hashable, kind), writable).decode(data)
    return decoded
