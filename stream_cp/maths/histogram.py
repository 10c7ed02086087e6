"""Quantiles of a stream of delays, for estimates that no single outlier may decide."""

import msgspec
import numpy as np
from numpy.typing import ArrayLike

_EDGES = np.geomspace(1e-3, 1e9, 600)
"""From a millisecond to thirty years, in steps of 5%."""


class FadingHistogram(msgspec.Struct):
    weights: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(len(_EDGES)))

    def add(self, values: ArrayLike, memory: float, repeats: int = 1) -> None:
        """Counts each value `repeats` times. An earlier value's weight falls by a factor e every `memory` values."""
        bins = np.minimum(_EDGES.searchsorted(values), len(_EDGES) - 1)
        fading = np.exp(-len(bins) * repeats / memory)
        self.weights = self.weights * fading + repeats * np.bincount(bins, minlength=len(_EDGES))

    def quantile(self, share: float, at_most: float = np.inf) -> float | None:
        """Among the values up to `at_most`. None if there are none."""
        total = (self.weights * (at_most >= _EDGES)).cumsum()
        return float(_EDGES[total.searchsorted(share * total[-1])]) if total[-1] else None
