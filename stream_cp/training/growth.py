"""A network made ready for classes, categories and words that have appeared since it was fitted."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stream_cp.model.encoder import vocabulary
from stream_cp.model.network import Layer, Network
from stream_cp.model.schema import Rows


def with_classes(network: Network, old: Sequence[str], new: Sequence[str]) -> Network:
    """Over the classes `new`. One that it did not have starts less likely than its average class."""
    *hidden, (weights, bias) = network.layers
    weights, bias = np.column_stack([weights, weights.mean(axis=1)]), np.append(bias, bias.mean() - 3)
    source = [old.index(name) if name in old else -1 for name in new]
    if text := network.text:
        text = replace(
            text, weights=np.column_stack([text.weights, text.weights.mean(axis=1)]).take(source, axis=1)
        )
    return replace(network, layers=(*hidden, Layer(weights.take(source, axis=1), bias[source])), text=text)


def with_words(network: Network, rows: Rows) -> Network:
    return replace(network, text=network.text.grown(rows)) if network.text else network


def with_categories(network: Network, rows: Rows) -> Network:
    """With a flag for each new category that is common in these rows. It answers as before until it is trained."""
    old = network.encoder
    pairs = enumerate(zip(old.vocabularies, rows.categories.T, strict=True))
    vocabularies = tuple(
        () if at in old.texts else vocabulary(values, known) for at, (known, values) in pairs
    )
    encoder = replace(old, vocabularies=vocabularies)
    (weights, bias), *rest = network.layers
    kept = np.ones(encoder.width, bool)
    for before, after in zip(old.flags, encoder.flags, strict=True):
        kept[[column for value, column in after.items() if value not in before]] = False
    grown = np.zeros((encoder.width, len(bias)), np.float32)
    grown[kept] = weights
    return replace(network, encoder=encoder, layers=(Layer(grown, bias), *rest))
