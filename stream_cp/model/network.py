"""The network: an encoder, any number of ReLU layers, and a softmax. Serving it takes numpy alone."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Any, Literal, NamedTuple, Self

import msgspec
import numpy as np

from stream_cp.maths.arrays import Floats, Texts
from stream_cp.model.encoder import Encoder
from stream_cp.model.schema import Rows

_BLOCK = 1024
"""Rows at a time, so that the layers stay in the processor's cache and memory stays flat."""


class Layer(NamedTuple):
    weights: Floats
    bias: Floats


@dataclass(frozen=True, eq=False)
class Network:
    encoder: Encoder
    layers: tuple[Layer, ...]
    slack: float = 2e-4

    @classmethod
    def random(cls, encoder: Encoder, hidden: Sequence[int], classes: int, rng: np.random.Generator) -> Self:
        layers = (
            Layer(rng.standard_normal((i, o), np.float32) / max(i, 1) ** 0.5, np.zeros(o, np.float32))
            for i, o in pairwise([encoder.width, *hidden, classes])
        )
        return cls(encoder, tuple(layers))

    @property
    def shape(self) -> list[int]:
        """The width of the input, of each hidden layer, and of the output."""
        return [self.encoder.width, *(len(layer.bias) for layer in self.layers)]

    def probabilities(self, rows: Rows) -> Floats:
        if len(rows) <= _BLOCK:
            return softmax(self.logits(self.encoder(rows)))
        return np.concatenate([self.probabilities(rows[i : i + _BLOCK]) for i in range(0, len(rows), _BLOCK)])

    def logits(self, encoded: Floats) -> Floats:
        values = encoded
        for depth, (weights, bias) in enumerate(self.layers):
            if depth:
                np.maximum(values, 0, out=values)
            values = values @ weights
            values += bias
        return values

    def unseen(self, categories: Texts) -> int:
        return self.encoder.unseen(categories)

    def dump(self) -> bytes:
        names = [field.name for field in fields(Encoder) if field.name != "vocabularies"]
        arrays = {name: _Array.of(getattr(self.encoder, name)) for name in names}
        layers = [(_Array.of(weights), _Array.of(bias)) for weights, bias in self.layers]
        return msgspec.msgpack.encode(_Stored(arrays, self.encoder.vocabularies, layers))

    @classmethod
    def load(cls, data: bytes) -> Self:
        """Raises `ValueError` if the bytes are not a whole network."""
        try:
            stored = msgspec.msgpack.decode(data, type=_Stored)
            arrays = {name: array.read() for name, array in stored.encoder.items()}
            encoder = Encoder(vocabularies=stored.vocabularies, **arrays)
        except (msgspec.DecodeError, TypeError) as error:
            raise ValueError(f"its network is corrupt ({error})") from error
        network = cls(encoder, tuple(Layer(weights.read(), bias.read()) for weights, bias in stored.layers))
        if not network.layers or [w.shape for w, _ in network.layers] != list(pairwise(network.shape)):
            raise ValueError("its network's layers do not fit together")
        return network


def softmax(logits: Floats) -> Floats:
    """In float64, where a probability near 1 still tells how near."""
    values = logits.astype(np.float64)
    values -= values.max(axis=1, keepdims=True)
    np.exp(values, out=values)
    values /= values.sum(axis=1, keepdims=True)
    return values


class _Array(msgspec.Struct, array_like=True):
    dtype: Literal["<f4", "<f8", "<i8"]
    shape: tuple[int, ...]
    data: bytes

    @classmethod
    def of(cls, array: Any) -> Self:
        return cls(array.dtype.str, array.shape, array.tobytes())

    def read(self) -> Any:
        array = np.frombuffer(self.data, self.dtype).reshape(self.shape).copy()
        if not np.isfinite(array).all():
            raise ValueError("its network holds a number that is not finite")
        return array


class _Stored(msgspec.Struct):
    encoder: dict[str, _Array]
    vocabularies: tuple[tuple[str | None, ...], ...]
    layers: list[tuple[_Array, _Array]]
