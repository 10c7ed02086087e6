"""The deliveries of the guide to regression, and how intervals are judged."""

import numpy as np

from examples.deliveries import LABEL, deliveries

__all__ = ["LABEL", "covered", "deliveries", "error", "parts"]


def parts(frame):
    return frame.drop(columns=LABEL), frame[LABEL].to_numpy()


def covered(bounds, values):
    return (bounds[:, 0] <= values) & (values <= bounds[:, 1])


def error(*counts, delta=0.1):
    """Three standard errors of a coverage that rests on these numbers of calibration and test rows."""
    return 3 * np.sqrt(delta * (1 - delta) * sum(1 / count for count in counts))
