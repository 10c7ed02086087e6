"""The figures that only intervals have. Each is worked out from means, so a window and a total share the code."""

from collections.abc import Mapping
from typing import TypedDict

import numpy as np

from stream_cp.maths.arrays import Floats
from stream_cp.maths.intervals import interval_scores

MEASURES = ("interval_score", "above", "below", "distance_above", "distance_below")


class IntervalFigures(TypedDict, total=False):
    width: float
    interval_score: float
    missed_above: float
    """The share of labels that lay above their interval."""
    missed_below: float
    miss_above: float | None
    """How far above it those labels lay, on average."""
    miss_below: float | None


def measures(widths: Floats, misses: Floats, delta: float) -> dict[str, Floats]:
    """One value for each outcome."""
    above, below = np.maximum(misses, 0), np.maximum(-misses, 0)
    values = interval_scores(widths, misses, delta), np.sign(above), np.sign(below), above, below
    return dict(zip(MEASURES, values, strict=True))


def figures_of(width: float, means: Mapping[str, float]) -> IntervalFigures:
    above, below = means["above"], means["below"]
    return IntervalFigures(
        width=width,
        interval_score=means["interval_score"],
        missed_above=above,
        missed_below=below,
        miss_above=means["distance_above"] / above if above else None,
        miss_below=means["distance_below"] / below if below else None,
    )


def interval_figures(widths: Floats, misses: Floats, delta: float) -> IntervalFigures:
    """Over the events whose miss is not NaN, of which there must be some."""
    widths, misses = widths[known := ~np.isnan(misses)], misses[known]
    means = {name: float(values.mean()) for name, values in measures(widths, misses, delta).items()}
    return figures_of(float(widths.mean()), means)
