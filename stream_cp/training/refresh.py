"""Refresh: a few steps of training on recent labels, the latest of which count the most."""

from dataclasses import replace

import numpy as np

from stream_cp.maths.arrays import Floats
from stream_cp.model.encoder import Encoder
from stream_cp.model.network import Network
from stream_cp.model.schema import Labelled, Rows, class_indices
from stream_cp.training.adam import Adam

_BATCH, _STEPS, _FIRST_STEPS = 128, 60, 150
_RATE, _FIRST_RATE = 1e-3, 3e-3
_NOISE, _SMOOTHING = 0.05, 0.005
_MEMORIES = np.array([1.5, 4.0, 16.0])
"""The mean ages of the rows that are drawn, in refreshes: a mix, as no one knows how fast a stream moves."""


def refreshed(
    network: Network,
    classes: tuple[str, ...],
    data: Labelled,
    rng: np.random.Generator,
    *,
    pace: int,
    balanced: bool,
) -> Network:
    """`data` is in time order, and `pace` is the labels between refreshes. `balanced` favours rare classes."""
    return _fitted(network, classes, data, _chances(data, classes, pace, balanced), _STEPS, _RATE, rng)


def newborn(
    classes: tuple[str, ...], data: Labelled, rng: np.random.Generator, *, pace: int, balanced: bool
) -> Network:
    """A network that owes nothing to the champion, so it has today's classes, categories and scales."""
    hidden = max(128, 2 * len(classes)), max(64, len(classes))
    blank = Network.random(_encoder(data[-20 * pace :].rows), hidden, len(classes), rng)
    return _fitted(
        blank, classes, data, _chances(data, classes, pace, balanced), _FIRST_STEPS, _FIRST_RATE, rng
    )


def _encoder(rows: Rows) -> Encoder:
    """It is blind to a number that only ever rises: a clock or a counter, whose future is out of range."""
    encoder, steps = Encoder.fit(rows), np.diff(rows.numbers, axis=0)
    rises, falls = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    # A number that wraps round, like the hour, falls as far as it rises.
    climbs = np.nansum(steps, axis=0) > 0.5 * np.nansum(np.abs(steps), axis=0)
    return replace(encoder, gain=np.where(climbs & (rises > 5 + 10 * falls), 0, encoder.gain))


def _chances(data: Labelled, classes: tuple[str, ...], pace: int, balanced: bool) -> Floats:
    fading = np.exp(-np.arange(len(data))[::-1] / (pace * _MEMORIES[:, None]))
    chances: Floats = (fading / fading.sum(axis=1, keepdims=True)).sum(axis=0)
    if balanced:
        group = class_indices(data.labels, classes) + 1
        chances /= np.sqrt(np.bincount(group, chances) + 1e-4)[group]
    return chances / float(chances.sum())


def _fitted(
    network: Network,
    classes: tuple[str, ...],
    data: Labelled,
    chances: Floats,
    steps: int,
    rate: float,
    rng: np.random.Generator,
) -> Network:
    drawn, batches = np.unique(rng.choice(len(data), steps * _BATCH, p=chances), return_inverse=True)
    encoded, truth = network.encoder(data.rows[drawn]), class_indices(data.labels[drawn], classes)
    # The last row is for a class that the network lacks, and teaches nothing.
    targets = np.eye(len(classes) + 1, len(classes), dtype=np.float32) * (1 - _SMOOTHING)
    targets[:-1] += _SMOOTHING / len(classes)
    numbers = len(network.encoder.centre)
    noise = _NOISE * rng.standard_normal((4 * _BATCH, numbers), np.float32)
    adam = Adam(network)
    for step, rows in enumerate(batches.reshape(steps, _BATCH)):
        batch, offset = encoded[rows], rng.integers(3 * _BATCH)
        batch[:, :numbers] += noise[offset : offset + _BATCH]
        adam.step(batch, targets[truth[rows]], rate * min((step + 1) / 5, 1 - step / steps), decay=0.01)
    return adam.network()
