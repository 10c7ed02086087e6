"""The ways in which a network learns from a transfer set, which is rows with the teacher's probabilities."""

from dataclasses import dataclass, replace

import numpy as np

from stream_cp.maths.arrays import Floats, Ints
from stream_cp.model.encoder import Encoder
from stream_cp.model.network import Layer, Network
from stream_cp.model.schema import Rows
from stream_cp.model.text.layer import TextLayer
from stream_cp.training.adam import descend
from stream_cp.training.text_descent import TEXT_RATE

_TEMPERATURE = 1.5
_DECAY = 0.01
_TEXT_BATCH, _TEXT_PASSES, _TEXT_STEPS = 128, 10, (150, 4_000)
_RATE_BESIDE_TEXT, _TEXT_TEMPERATURE, _LABEL_SHARE = 0.003, 2.0, 0.3


@dataclass(frozen=True)
class TransferSet:
    rows: Rows
    probabilities: Floats
    truth: Ints | None = None
    """If the labels are to be learnt too, each row's class, or -1 for a row that has none."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: slice | Ints) -> "TransferSet":
        return TransferSet(
            self.rows[which], self.probabilities[which], None if self.truth is None else self.truth[which]
        )

    @property
    def rarity(self) -> Floats:
        """For each class, how many times commoner the commonest is. A class that is absent counts as common."""
        mass = self.probabilities.sum(axis=0)
        return np.asarray(np.where(mass >= 0.5, mass.max() / np.maximum(mass, 0.5), 1.0))

    def draw(self, count: int, rng: np.random.Generator) -> Ints:
        """Positions at which every class is well represented: two thirds drawn evenly, and a third by class."""
        need = self.probabilities @ self.rarity
        chance = 2 / len(need) + need / need.sum()
        return rng.choice(len(need), count, p=chance / chance.sum())


def fit_by_least_squares(encoder: Encoder, transfer: TransferSet) -> Network:
    """A network with no hidden layer, by least squares on log-probabilities. It recovers a linear teacher."""
    transfer = transfer[:: 1 + len(transfer) // max(10_000, 10 * encoder.width)]
    encoded = encoder(transfer.rows).astype(np.float64)
    logits = np.log(np.maximum(transfer.probabilities, 1e-30))
    logits -= logits.mean(axis=1, keepdims=True)
    centre = encoded.mean(axis=0)
    encoded -= centre
    weights = np.linalg.solve(encoded.T @ encoded + 1e-3 * np.eye(encoder.width), encoded.T @ logits)
    bias = logits.mean(axis=0) - centre @ weights
    return Network(encoder, (Layer(weights.astype(np.float32), bias.astype(np.float32)),))


def fit_by_descent(
    network: Network,
    transfer: TransferSet,
    rng: np.random.Generator,
    *,
    steps: int,
    rate: float,
    temperature: float = _TEMPERATURE,
) -> Network:
    """Continues from the network's weights.

    Sets are decided among small probabilities, which cross-entropy all but ignores. So the targets are softened
    and rare classes lifted. Both are linear in the logits, and are undone exactly in the last layer.
    """
    lift = np.log(transfer.rarity).astype(np.float32) / 2
    targets = (transfer.probabilities.astype(np.float32) * np.exp(lift)) ** (1 / temperature)
    targets /= targets.sum(axis=1, keepdims=True)
    targets[targets < 1e-12] = 0
    if transfer.truth is not None:
        labelled = np.flatnonzero(transfer.truth >= 0)
        targets[labelled] *= 1 - _LABEL_SHARE
        targets[labelled, transfer.truth[labelled]] += _LABEL_SHARE
    soft = _rescaled(network, 1 / temperature, lift / temperature)
    soft = descend(soft, transfer.rows, targets, rng, steps=steps, rate=rate, decay=_DECAY)
    return _rescaled(soft, temperature, -lift)


def with_text(network: Network, rows: Rows) -> Network:
    """With a text layer that knows the n-grams of these rows. It adds nothing to the logits until it is trained."""
    return replace(network, text=TextLayer.blank(rows, network.encoder.texts, network.shape[-1]))


def fit_text(
    network: Network, rows: Rows, targets: Floats, rng: np.random.Generator, rate: float = TEXT_RATE
) -> Network:
    """Trains the text layer, while the other layers, which have been fitted without it, adjust to it."""
    steps = _text_steps(len(rows))
    return descend(
        network, rows, targets, rng, steps=steps, rate=_RATE_BESIDE_TEXT, batch=_TEXT_BATCH, text_rate=rate
    )


def fit_text_to_teacher(network: Network, transfer: TransferSet, rng: np.random.Generator) -> Network:
    return fit_by_descent(
        network,
        transfer,
        rng,
        steps=_text_steps(len(transfer) // 2),
        rate=_RATE_BESIDE_TEXT,
        temperature=_TEXT_TEMPERATURE,
    )


def _text_steps(rows: int) -> int:
    return int(np.clip(_TEXT_PASSES * rows // _TEXT_BATCH, *_TEXT_STEPS))


def _rescaled(network: Network, factor: float, shift: Floats) -> Network:
    *hidden, (weights, bias) = network.layers
    text = replace(network.text, weights=network.text.weights * factor) if network.text else None
    return replace(network, layers=(*hidden, Layer(weights * factor, bias * factor + shift)), text=text)
