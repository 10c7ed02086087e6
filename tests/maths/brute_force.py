"""Beliefs and decisions straight from their definitions, over every subset of the classes."""

from itertools import permutations, product

import numpy as np


def subsets(classes):
    return np.array(list(product([False, True], repeat=classes)))


def possibilities(rng, rows, classes):
    """Half of them on a coarse grid, which makes ties and zeros."""
    values = rng.random((rows, classes))
    values[::2] = (values[::2] * 4).round() / 4
    values[np.arange(rows), values.argmax(axis=1)] = 1
    return values


def vertices(possibility):
    """Of the credal set: in each order, every class takes as much probability as those before it have left."""
    orders = np.array(list(permutations(range(len(possibility)))))
    shares = np.diff(np.maximum.accumulate(possibility[orders], axis=1), axis=1, prepend=0)
    return np.take_along_axis(shares, orders.argsort(axis=1), axis=1)


def masses(possibility):
    """For each of `subsets`, by Möbius inversion of its lower probability."""
    every = subsets(len(possibility))
    lower = (vertices(possibility) @ every.T).min(axis=0)
    inside = (every[None] <= every[:, None]).all(axis=2)
    sizes = every.sum(axis=1)
    return (inside * (-1.0) ** (sizes[:, None] - sizes)) @ lower


def pignistic(possibility):
    every = subsets(len(possibility))[1:]
    return masses(possibility)[1:] / every.sum(axis=1) @ every
