"""Possibility distributions, and the consonant belief functions they stand for.

Classes run along the last axis; any axes before it are rows. A subset of classes is a boolean mask.
"""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from stream_cp.maths.arrays import Bools, Floats, Ints

Normalisation = Literal["top", "dempster", "yager"]


def normalise(p_values: ArrayLike, method: Normalisation = "top", *, top: Ints | None = None) -> Floats:
    """A possibility distribution that is nowhere below the p-values, and is 1 at the top class.

    `top` raises that class alone, `dempster` first divides by the largest p-value, and `yager` first adds
    what the largest lacks. The top class is the one with the largest p-value, unless it is given.
    """
    possibility: Floats = np.array(p_values, dtype=np.float64)
    highest = possibility.argmax(axis=-1) if top is None else np.asarray(top)
    if method == "dempster":
        largest = possibility.max(axis=-1, keepdims=True)
        possibility = np.divide(possibility, largest, out=np.ones_like(possibility), where=largest > 0)
    elif method == "yager":
        possibility = np.minimum(possibility + (1 - possibility.max(axis=-1, keepdims=True)), 1)
    possibility[highest[..., None] == np.arange(possibility.shape[-1])] = 1.0
    return possibility


def cut(possibility: ArrayLike, level: ArrayLike) -> Bools:
    """The strict α-cut: the classes more possible than `level`, which may be one level per class."""
    return np.asarray(np.greater(possibility, level))


def plausibility(possibility: ArrayLike, subset: ArrayLike) -> Floats:
    """The largest possibility within the subset: an upper bound on its probability."""
    return np.asarray(np.where(subset, possibility, 0.0).max(axis=-1))


def belief(possibility: ArrayLike, subset: ArrayLike) -> Floats:
    """One minus the plausibility of every other class: a lower bound on the subset's probability."""
    return 1 - plausibility(possibility, np.logical_not(subset))


def masses(possibility: ArrayLike) -> tuple[Ints, Floats]:
    """The classes from most to least possible, and the masses: `mass[i]` lies on the set `order[: i + 1]`."""
    values = np.asarray(possibility, dtype=np.float64)
    order = np.argsort(-values, axis=-1, kind="stable")
    ordered = np.take_along_axis(values, order, axis=-1)
    return order, ordered - np.concatenate([ordered[..., 1:], np.zeros_like(ordered[..., :1])], axis=-1)


def pignistic(possibility: ArrayLike) -> Floats:
    """The probabilities that share each mass equally among its classes."""
    order, mass = masses(possibility)
    shares = mass / np.arange(1, mass.shape[-1] + 1)
    probabilities = np.empty_like(mass)
    np.put_along_axis(probabilities, order, np.cumsum(shares[..., ::-1], axis=-1)[..., ::-1], axis=-1)
    return probabilities


def expected_costs(possibility: ArrayLike, costs: ArrayLike) -> tuple[Floats, Floats]:
    """The lower and upper expected cost of each act, for costs of acts × classes, as Choquet integrals."""
    order, mass = masses(possibility)
    by_class = np.asarray(costs, dtype=np.float64).T
    least = most = by_class[order[..., 0]]
    lower, upper = np.zeros_like(least), np.zeros_like(most)
    for step in range(order.shape[-1]):
        added = by_class[order[..., step]]
        least, most = np.minimum(least, added), np.maximum(most, added)
        lower += mass[..., step, None] * least
        upper += mass[..., step, None] * most
    return lower, upper
