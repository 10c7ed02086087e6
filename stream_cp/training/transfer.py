"""The transfer set: real rows, and blends of neighbouring ones, for the teacher to label.

A teacher has memorised its own rows, so only rows that are new to it show how it will treat events.
"""

import numpy as np

from stream_cp.maths.arrays import Floats, Ints
from stream_cp.model.encoder import Encoder
from stream_cp.model.schema import Rows

_NEIGHBOURS = 12
_CELL = 1024
"""Neighbours are sought only within cells of at most this many rows, which keeps the search near linear."""
_FEW_VALUES = 32
_STRANGERS = 0.15
"""The share of blends made with any row at all. These teach the space between the clusters."""


def class_weights(probabilities: Floats) -> Floats:
    """For each class, a weight that makes up for its rarity."""
    mass = probabilities.sum(axis=0)
    return np.asarray(np.where(mass >= 1, mass.max() / np.maximum(mass, 1), 1.0))


def anchors(probabilities: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Rows drawn so that every class is well represented: two thirds evenly, and a third evenly by class."""
    need = probabilities @ class_weights(probabilities)
    chance = 2 / len(need) + need / need.sum()
    return rng.choice(len(need), count, p=chance / chance.sum())


def blends(rows: Rows, around: Ints, encoder: Encoder, rng: np.random.Generator) -> Rows:
    """One new row near each of `around`. A category, or a number with few values, is always one that was seen."""
    count = len(around)
    partners = _neighbours(encoder(rows), rng)[around, rng.integers(_NEIGHBOURS, size=count)]
    partners = np.where(rng.random(count) < _STRANGERS, rng.integers(len(rows), size=count), partners)
    reach = rng.uniform(0.1, 0.6, (count, 1)).astype(np.float32)

    swapped = rng.random((count, rows.categories.shape[1])) < reach
    categories = np.where(swapped, rows.categories[partners], rows.categories[around])

    own, other = rows.numbers[around], rows.numbers[partners]
    numbers = np.where(rng.random(own.shape, np.float32) < reach, other, own)
    sample = np.sort(rows.numbers[:: 1 + len(rows) // 2_000], axis=0)
    smooth = (np.diff(sample, axis=0) > 0).sum(axis=0) >= _FEW_VALUES
    if smooth.any():
        gap = np.abs(own[:, smooth].astype(np.float64) - other[:, smooth])
        gap[np.isnan(gap)] = 0
        moved = numbers[:, smooth] + gap * reach * rng.uniform(-1, 1, gap.shape)
        seen = sample[:, smooth]
        whole = ~(seen % 1 > 0).any(axis=0)
        moved[:, whole] = moved[:, whole].round()
        numbers[:, smooth] = moved.clip(np.nanmin(seen, axis=0), np.nanmax(seen, axis=0))
    return Rows(numbers, categories)


def _neighbours(encoded: Floats, rng: np.random.Generator) -> Ints:
    """Some near rows for each row, by halving the rows along random directions."""
    found = np.empty((len(encoded), _NEIGHBOURS), np.intp)
    cells = [np.arange(len(encoded))]
    while cells:
        cell = cells.pop()
        points = encoded[cell]
        if len(cell) > _CELL:
            first, second = points[rng.integers(len(cell), size=2)]
            cells += np.array_split(cell[np.argsort(points @ (first - second), kind="stable")], 2)
            continue
        distance = np.square(points).sum(axis=1) - 2 * points @ points.T
        np.fill_diagonal(distance, np.inf)
        nearest = min(_NEIGHBOURS, max(len(cell) // 4, 1))
        closest = np.argpartition(distance, nearest - 1, axis=1)
        found[cell] = cell[closest[:, np.arange(_NEIGHBOURS) % nearest]]
    return found
