"""The scale on which a network learns a number: nearly linear around its usual values, and logarithmic far off."""

from typing import Self

import numpy as np
from msgspec import Struct

from stream_cp.maths.arrays import Floats
from stream_cp.maths.intervals import CENTRE, with_ends

LOG_GAPS = -9.0, 1.5
"""The bounds on the logarithm of the gap between two knots, on this scale."""
_KNEE = 3.0
"""A nearer one magnifies the network's errors in the tail, and a much further one lets heavy tails swamp the rest."""
_COMMON_RATE = 0.5
"""In units. It is about the rate at which the interval of a model with no features would grow."""
_LARGEST = 80.0
"""The hyperbolic sine of this is larger than any label."""


class Scale(Struct, frozen=True):
    origin: float
    unit: float
    knee: float
    """So many units from the origin, the scale turns from linear to logarithmic."""

    @classmethod
    def fit(cls, values: Floats) -> Self:
        """Only quantiles are read, so an absurd label changes nothing."""
        low, origin, high = np.quantile(values, [0.16, 0.5, 0.84]).tolist()
        # A target that is nearly always the same, such as zero, takes its unit from its other values.
        others = np.abs(values - origin)[values != origin]
        unit = (high - low) / 2 or (float(np.median(others)) if len(others) > 2 else abs(origin) or 1.0)
        return cls(origin, unit, _KNEE)

    def scaled(self, values: Floats) -> Floats:
        return np.asarray(self.knee * np.arcsinh((values - self.origin) / (self.unit * self.knee)))

    def values(self, scaled: Floats) -> Floats:
        bent = np.sinh(np.clip(scaled.astype(np.float64) / self.knee, -_LARGEST, _LARGEST))
        return np.asarray(self.origin + self.unit * self.knee * bent)

    def knots(self, outputs: Floats) -> Floats:
        """In the label's own units, from a network's outputs."""
        return with_ends(self.values(scaled_knots(outputs.T)[0]).T, _COMMON_RATE * self.unit)


def scaled_knots(outputs: Floats) -> tuple[Floats, Floats]:
    """The knots and the gaps between them, from outputs × events.

    The middle output is the centre. Each other one is the logarithm of a gap, so the knots cannot cross.
    """
    gaps = np.exp(np.clip(outputs, *LOG_GAPS), order="C")
    knots = np.empty(gaps.shape)
    knots[CENTRE] = outputs[CENTRE]
    for step in range(1, CENTRE + 1):
        knots[CENTRE + step] = knots[CENTRE + step - 1] + gaps[CENTRE + step]
        knots[CENTRE - step] = knots[CENTRE - step + 1] - gaps[CENTRE - step]
    return knots, gaps
