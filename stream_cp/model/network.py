"""The network: an encoder, any number of ReLU layers, and a softmax. Serving it takes numpy alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from stream_cp.maths.arrays import Bools, Floats, Texts
from stream_cp.model.encoder import Encoder
from stream_cp.model.packed import pack, unpack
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

    def unseen(self, categories: Texts) -> Bools:
        return self.encoder.unseen(categories)

    def dump(self) -> bytes:
        return pack((self.encoder, self.layers))

    @classmethod
    def load(cls, data: bytes) -> Self:
        """Raises `ValueError` if the bytes are not a whole network."""
        network = cls(*unpack(data, tuple[Encoder, tuple[Layer, ...]]))
        if not network.layers or [w.shape for w, _ in network.layers] != list(pairwise(network.shape)):
            raise ValueError("its network's layers do not fit together")
        if not all(np.isfinite(array).all() for layer in network.layers for array in layer):
            raise ValueError("its network holds a weight that is not finite")
        return network


def softmax(logits: Floats) -> Floats:
    """In float64, where a probability near 1 still tells how near."""
    values = logits.astype(np.float64)
    values -= values.max(axis=1, keepdims=True)
    np.exp(values, out=values)
    values /= values.sum(axis=1, keepdims=True)
    return values
