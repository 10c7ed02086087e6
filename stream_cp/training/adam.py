"""Fits a network by Adam, from whatever weights it has."""

from dataclasses import replace

import numpy as np

from stream_cp.maths.arrays import Floats, Ints
from stream_cp.model.network import Layer, Network
from stream_cp.model.schema import Rows
from stream_cp.training.losses import cross_entropy, pinball
from stream_cp.training.text_descent import TEXT_RATE, TextDescent

_MOMENTUM, _MEMORY = 0.9, 0.99
_FLUSH_EVERY = 128


class Adam:
    """Trains a copy of a network's dense layers, one batch at a time."""

    def __init__(self, network: Network) -> None:
        self._start = network
        # One flat buffer for all layers makes an update a few numpy calls, however deep the network.
        self._values = np.concatenate(
            [a.ravel() for layer in network.layers for a in layer], dtype=np.float32
        )
        self._gradient, self._mean, self._square = np.zeros((3, len(self._values)), np.float32)
        self._layers, self._gradients = self._as_layers(self._values), self._as_layers(self._gradient)
        self._steps = 0

    def network(self) -> Network:
        """The network as trained so far. Further steps leave it alone."""
        return replace(self._start, layers=self._as_layers(self._values.copy()))

    def step(
        self,
        encoded: Floats,
        targets: Floats,
        rate: float,
        *,
        decay: float = 0.0,
        added: Floats | None = None,
    ) -> Floats:
        """One update from encoded rows and their targets, which `losses` describes.

        `added` is what another part adds to the logits. It returns the gradient of the loss by the logits.
        """
        error = self._backpropagate(encoded, targets, added)
        self._steps += 1
        gradient, mean, square = self._gradient, self._mean, self._square
        mean *= _MOMENTUM
        mean += gradient
        square *= _MEMORY
        square += np.square(gradient, out=gradient)
        change = np.sqrt(square, out=gradient)
        change += 1e-7
        np.divide(mean, change, out=change)
        mean_mass = (1 - _MOMENTUM**self._steps) / (1 - _MOMENTUM)
        square_mass = (1 - _MEMORY**self._steps) / (1 - _MEMORY)
        change *= rate * square_mass**0.5 / mean_mass
        if decay:
            self._values *= 1 - rate * decay
        self._values -= change
        if self._steps % _FLUSH_EVERY == 0:
            # An idle unit's moments fade into subnormal floats, on which arithmetic is many times slower.
            mean[np.abs(mean) < 1e-20] = 0
            np.maximum(square, 1e-30, out=square)
        return error

    def _backpropagate(self, encoded: Floats, targets: Floats, added: Floats | None) -> Floats:
        inputs = [encoded]
        for weights, bias in self._layers[:-1]:
            hidden = inputs[-1] @ weights
            hidden += bias
            inputs.append(np.maximum(hidden, 0, out=hidden))
        # Classes run down the first axis here, as numpy is slow to reduce over a short last one.
        logits = np.ascontiguousarray((inputs[-1] @ self._layers[-1].weights + self._layers[-1].bias).T)
        if added is not None:
            logits += added.T
        loss = pinball if self._start.scale else cross_entropy
        by_output = loss(logits, np.ascontiguousarray(targets.T, dtype=np.float32))
        by_output /= len(encoded)
        error, ones = by_output.T, np.ones(len(encoded), np.float32)
        for depth in reversed(range(len(inputs))):
            np.matmul(inputs[depth].T, error, out=self._gradients[depth].weights)
            np.matmul(ones, error, out=self._gradients[depth].bias)
            if depth:
                error = error @ self._layers[depth].weights.T
                error *= inputs[depth] > 0
        return np.asarray(by_output.T)

    def _as_layers(self, flat: Floats) -> tuple[Layer, ...]:
        arrays = [array for layer in self._start.layers for array in layer]
        parts = np.split(flat, np.cumsum([array.size for array in arrays])[:-1])
        views = [part.reshape(array.shape) for part, array in zip(parts, arrays, strict=True)]
        return tuple(map(Layer, views[::2], views[1::2]))


class Descent:
    """Trains a copy of a whole network on batches of these rows: the dense layers, and the text layer if it has one."""

    def __init__(
        self,
        network: Network,
        rows: Rows,
        rng: np.random.Generator,
        rate: float,
        text_rate: float,
        decay: float,
    ) -> None:
        self._adam, self._rates, self._decay = Adam(network), (rate, text_rate), decay
        self._text = TextDescent(network.text, rows, rng) if network.text else None

    def network(self) -> Network:
        return replace(self._adam.network(), text=self._text.layer if self._text else None)

    def step(self, batch: Ints, encoded: Floats, targets: Floats, share: float) -> None:
        """`batch` says which rows these are, and `share` is that of the full rates."""
        added = self._text.logits(batch) if self._text else None
        error = self._adam.step(encoded, targets, self._rates[0] * share, decay=self._decay, added=added)
        if self._text:
            self._text.step(error, self._rates[1] * share)


def descend(
    network: Network,
    rows: Rows,
    targets: Floats,
    rng: np.random.Generator,
    *,
    steps: int,
    rate: float,
    batch: int = 256,
    decay: float = 0.0,
    text_rate: float = TEXT_RATE,
) -> Network:
    """Takes steps on random batches, at a rate that climbs briefly and then falls to nothing."""
    descent, encoder = Descent(network, rows, rng, rate, text_rate, decay), network.encoder
    # Ramps can be several times as many as the other inputs, so they are worked out for each batch and not kept.
    encoded = replace(encoder, ramp_columns=encoder.ramp_columns[:0])(rows)
    for step in range(steps):
        drawn = rng.integers(len(encoded), size=batch)
        inputs = encoded.take(drawn, axis=0)
        if len(encoder.ramp_columns):
            inputs = np.hstack([inputs, encoder.ramps(inputs)])
        share = min(20 * (step + 1) / steps, 1 - step / steps)
        descent.step(drawn, inputs, targets.take(drawn, axis=0), share)
    return descent.network()
