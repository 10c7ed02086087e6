"""Conformal p-values, and what a calibration set of a given size can promise."""

import math

import msgspec
import numpy as np

from stream_cp.maths.arrays import Floats

P_UNITS = 1_000_000
"""Served p-values are whole millionths."""


def p_values(calibration: Floats, scores: Floats, *, paper: bool = False) -> Floats:
    """(1 + the number of calibration scores at or above each score) / (q + 1).

    `paper` leaves out the 1 in the numerator, as Bordini and others do. That form under-covers, and is here
    only to reproduce their results.
    """
    q = len(calibration)
    at_or_above = q - np.searchsorted(np.sort(calibration), scores, side="left")
    return (at_or_above + (0 if paper else 1)) / (q + 1)


def round_up(p: Floats) -> Floats:
    """To whole millionths, which print short. A larger p-value only widens a set, so the promise holds."""
    units: Floats = np.maximum(np.ceil(p * P_UNITS - 1e-7), 1)
    return units / P_UNITS


def rows_needed(delta: float) -> int:
    """The fewest calibration rows with which any class can be left out of a set at this level."""
    return math.ceil(1 / delta - 1e-9) - 1


def coverage_interval(rows: int, delta: float, confidence: float = 0.95) -> tuple[float, float]:
    """Where the true raw coverage of one calibration lies, over draws of its calibration rows."""
    from scipy.special import betaincinv

    misses = math.floor(delta * (rows + 1) + 1e-9)
    if misses == 0:
        return 1.0, 1.0
    tail = (1 - confidence) / 2
    low, high = betaincinv(rows + 1 - misses, misses, [tail, 1 - tail])
    return float(low), float(high)


def wilson_interval(share: float, count: float, z: float = 1.96) -> tuple[float, float]:
    """A confidence interval for a share seen in `count` trials; 95% by default."""
    spread = z * z / count
    centre = (share + spread / 2) / (1 + spread)
    half = math.sqrt(max(share * (1 - share), 0) * spread + spread * spread / 4) / (1 + spread)
    return max(centre - half, 0.0), min(centre + half, 1.0)


class Share(msgspec.Struct, frozen=True):
    """A share of `count` outcomes, with its 95% interval."""

    value: float
    low: float
    high: float
    count: int

    @classmethod
    def of(cls, value: float, count: int) -> "Share":
        return cls(value, *wilson_interval(value, count), count)
