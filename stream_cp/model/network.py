"""The network: an encoder, any number of ReLU layers, and a softmax. Serving it takes numpy alone.

For regression a scale takes the place of the softmax, and turns the outputs into knots, or a single one into a value.

If there is text, a text layer adds to the logits, with scipy's sparse matrices. Unfamiliar text then scales all the
logits down, so that no class stands out and the credibility is low.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct

from stream_cp.maths.arrays import Bools, Floats, Texts
from stream_cp.model.encoder import Encoder
from stream_cp.model.packed import pack, unpack
from stream_cp.model.scale import Scale
from stream_cp.model.schema import Rows
from stream_cp.model.text.layer import TextLayer

_BLOCK = 1024
"""Rows at a time, so that the layers stay in the processor's cache and memory stays flat."""


class Layer(NamedTuple):
    weights: Floats
    bias: Floats


class _Stored(Struct, array_like=True):
    encoder: Encoder
    layers: tuple[Layer, ...]
    text: TextLayer | None = None
    scale: Scale | None = None


@dataclass(frozen=True, eq=False)
class Network:
    encoder: Encoder
    layers: tuple[Layer, ...]
    text: TextLayer | None = None
    scale: Scale | None = None

    @classmethod
    def random(cls, encoder: Encoder, hidden: Sequence[int], classes: int, rng: np.random.Generator) -> Self:
        layers = (
            Layer(rng.standard_normal((i, o), np.float32) / max(i, 1) ** 0.5, np.zeros(o, np.float32))
            for i, o in pairwise([encoder.width, *hidden, classes])
        )
        return cls(encoder, tuple(layers))

    @property
    def slack(self) -> float:
        """Knots can be a thousand times closer together than they are far from zero, which magnifies rounding."""
        return 5e-3 if self.scale else 2e-4

    @property
    def shape(self) -> list[int]:
        """The width of the input with its n-grams, of each hidden layer, and of the output."""
        return [
            self.encoder.width + (len(self.text.keys) if self.text else 0),
            *(len(layer.bias) for layer in self.layers),
        ]

    def predict(self, rows: Rows) -> Floats:
        if len(rows) > _BLOCK:
            return np.concatenate([self.predict(rows[i : i + _BLOCK]) for i in range(0, len(rows), _BLOCK)])
        logits = self.logits(self.encoder(rows))
        if self.text:
            bags = self.text.bags(rows)
            logits += self.text.logits(bags)
        if self.scale:
            return self.scale.knots(logits) if logits.shape[1] > 1 else self.scale.values(logits)
        if self.text:
            logits *= self.text.trust(rows, bags, alone=not self.encoder.width)[:, None]
        return self._softmax(logits)

    def logits(self, encoded: Floats) -> Floats:
        values = encoded
        for depth, (weights, bias) in enumerate(self.layers):
            if depth:
                np.maximum(values, 0, out=values)
            values = values @ weights
            values += bias
        return values

    def _softmax(self, logits: Floats) -> Floats:
        return softmax(logits)

    def unseen(self, categories: Texts) -> Bools:
        return self.encoder.unseen(categories)

    def dump(self) -> bytes:
        # Parts that it lacks are left off the end, so that earlier releases can read it.
        parts = self.encoder, self.layers, self.text, self.scale
        return pack(parts[: 4 if self.scale else 3 if self.text else 2])

    @classmethod
    def load(cls, data: bytes) -> Self:
        """Raises `ValueError` if the bytes are not a whole network."""
        stored = unpack(data, _Stored)
        network, text = cls(stored.encoder, stored.layers, text=stored.text, scale=stored.scale), stored.text
        widths = [network.encoder.width, *network.shape[1:]]
        if not network.layers or [w.shape for w, _ in network.layers] != list(pairwise(widths)):
            raise ValueError("its network's layers do not fit together")
        if text and (text.weights.shape[1], text.columns) != (widths[-1], network.encoder.texts):
            raise ValueError("its text layer does not fit its network")
        parts = [*network.layers, (text.idf, text.weights) if text else ()]
        if not all(np.isfinite(array).all() for part in parts for array in part):
            raise ValueError("its network holds a weight that is not finite")
        return network


def softmax(logits: Floats) -> Floats:
    """In float64, where a probability near 1 still tells how near."""
    values = logits.astype(np.float64)
    values -= values.max(axis=1, keepdims=True)
    np.exp(values, out=values)
    values /= values.sum(axis=1, keepdims=True)
    return values
