"""Fits a network to the labels themselves, in a few steps in which the latest labels count the most."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stream_cp.maths.arrays import Floats
from stream_cp.model.encoder import Encoder
from stream_cp.model.network import Network
from stream_cp.model.scale import Scale
from stream_cp.model.schema import Labelled, class_indices
from stream_cp.model.target import Target, as_numbers
from stream_cp.training.adam import Descent
from stream_cp.training.fit_network import with_text
from stream_cp.training.growth import with_categories, with_classes, with_words
from stream_cp.training.regression.targets import TEXT_SHARE, blank_network, label_targets


class _Schedule(NamedTuple):
    steps: int
    rate: float
    text_rate: float


class _Penalties(NamedTuple):
    decay: float
    """AdamW's weight decay."""
    noise: float
    """Gaussian noise on the scaled numbers, so that a row that is drawn many times is not learnt by heart."""


_BATCH = 128
_FINE_TUNING = _Schedule(80, 1e-3, 1.0)
"""About 40 ms. A row of the last round is drawn some ten times, and Adam's usual rate keeps what was learnt."""
_FROM_SCRATCH = _Schedule(150, 3e-3, 3.0)
"""Random weights have further to go, and nothing to lose."""
_WARM_UP_STEPS = 5
"""Adam starts afresh each time, and its first steps, which have no averages to go by, are kept small."""
_OF_CLASSES = _Penalties(decay=0.01, noise=0.05)
_OF_KNOTS = _Penalties(decay=1.0, noise=0.15)
"""Quantiles that fit the rows too well are too close together, and no threshold mends that for each event alike."""
_SMOOTHING = 0.005
"""Label smoothing, which keeps the scores of a class that has not come lately from growing without bound."""
_MEAN_AGES = np.array([2.0, 16.0])
"""In rounds. Rows are drawn from an equal mix of these memories, as nobody knows how fast a stream moves."""
_HIDDEN = 128, 64
"""The layers of a network that is trained from scratch, widened for many classes. It serves in about 1 µs an event."""


class RecentRows(NamedTuple):
    """The rows to draw from, in time order."""

    data: Labelled
    round_labels: int
    """The labels between two calls."""
    balanced: bool
    """Whether rare classes are drawn more often."""
    target: Target | None = None
    """Only for regression."""

    def chances(self, classes: tuple[str, ...]) -> Floats:
        fading = np.exp(-np.arange(len(self.data))[::-1] / (self.round_labels * _MEAN_AGES[:, None]))
        chances: Floats = (fading / fading.sum(axis=1, keepdims=True)).sum(axis=0)
        if self.balanced:
            # The square root lifts a rare class without drawing its few rows as often as all the others.
            group = class_indices(self.data.labels, classes) + 1
            chances /= np.sqrt(np.bincount(group, chances) + 1e-4)[group]
        return chances / float(chances.sum())


def fine_tuned(
    network: Network, classes: tuple[str, ...], recent: RecentRows, rng: np.random.Generator
) -> Network:
    return _fitted(network, classes, recent, _FINE_TUNING, rng)


def trained_from_scratch(
    live: Network,
    known: tuple[str, ...],
    classes: tuple[str, ...],
    recent: RecentRows,
    rng: np.random.Generator,
) -> Network:
    """A new network, which has today's classes, categories and scales. `live` has the `known` classes.

    A few rounds of labels could not teach a language again, so a text layer starts from what `live` has learnt. To add
    a class, the layers beside it do too, as they were fitted together with it.
    """
    remembered = recent.data[-int(_MEAN_AGES.max() * recent.round_labels) :]
    if live.scale:
        scale = Scale.fit(as_numbers(remembered.labels))
        blank = blank_network(Encoder.fit(remembered.rows, live.encoder.texts), _HIDDEN, scale, rng)
        # What a text layer has learnt is on the old scale, so for regression it starts blank too.
        return _fitted(
            with_text(blank, remembered.rows) if live.text else blank, classes, recent, _FROM_SCRATCH, rng
        )
    if live.text and (classes != known or not live.encoder.width):
        grown = with_categories(with_classes(live, known, classes), recent.data.rows)
        return _fitted(grown, classes, recent, _FROM_SCRATCH, rng)
    hidden = max(_HIDDEN[0], 2 * len(classes)), max(_HIDDEN[1], len(classes))
    blank = Network.random(Encoder.fit(remembered.rows, live.encoder.texts), hidden, len(classes), rng)
    return _fitted(replace(blank, text=live.text), classes, recent, _FROM_SCRATCH, rng)


def _fitted(
    network: Network,
    classes: tuple[str, ...],
    recent: RecentRows,
    schedule: _Schedule,
    rng: np.random.Generator,
) -> Network:
    data, (steps, rate, text_rate) = recent.data, schedule
    draws = rng.choice(len(data), steps * _BATCH, p=recent.chances(classes))
    drawn, batches = np.unique(draws, return_inverse=True)
    data = data[drawn]
    encoded, targets = network.encoder(data.rows), _targets(network, classes, data, recent.target, rng)
    text_rate *= TEXT_SHARE if network.scale else 1
    # Noise is slow to draw, so each batch takes a slice of one pool.
    numbers = len(network.encoder.centre)
    penalties = _OF_KNOTS if network.scale else _OF_CLASSES
    noise = penalties.noise * rng.standard_normal((4 * _BATCH, numbers), np.float32)
    descent = Descent(with_words(network, data.rows), data.rows, rng, rate, text_rate, penalties.decay)
    for step, rows in enumerate(batches.reshape(steps, _BATCH)):
        batch, offset = encoded[rows], rng.integers(3 * _BATCH)
        batch[:, :numbers] += noise[offset : offset + _BATCH]
        share = min((step + 1) / _WARM_UP_STEPS, 1 - step / steps)
        descent.step(rows, batch, targets[rows], share)
    return descent.network()


def _targets(
    network: Network,
    classes: tuple[str, ...],
    data: Labelled,
    target: Target | None,
    rng: np.random.Generator,
) -> Floats:
    if network.scale and target:
        return np.column_stack(
            [label_targets(as_numbers(data.labels), target, network.scale, rng), np.full(len(data), np.nan)]
        )
    # The last row is for a class that the network lacks, and teaches nothing.
    targets = np.eye(len(classes) + 1, len(classes), dtype=np.float32) * (1 - _SMOOTHING)
    targets[:-1] += _SMOOTHING / len(classes)
    return targets[class_indices(data.labels, classes)]
