"""How late labels come."""

import msgspec
import numpy as np

from stream_cp.maths.arrays import Floats

_EDGES = np.geomspace(1e-3, 1e9, 600)
_MEMORY = 50_000


class Delays(msgspec.Struct):
    """A histogram of delays in seconds, good to 5%, that slowly forgets."""

    weights: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(len(_EDGES)))

    def add(self, delays: Floats) -> None:
        bins = np.minimum(_EDGES.searchsorted(delays), len(_EDGES) - 1)
        self.weights = self.weights * np.exp(-len(delays) / _MEMORY) + np.bincount(
            bins, minlength=len(_EDGES)
        )

    def quantile(self, share: float) -> float | None:
        total = self.weights.cumsum()
        return float(_EDGES[total.searchsorted(share * total[-1])]) if total[-1] else None
