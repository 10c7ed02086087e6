"""How a model answered its calibration rows. The monitor sets its answers to unlabelled events beside this."""

import numpy as np
from msgspec import Struct

from stream_cp.maths.arrays import Floats, Ints
from stream_cp.maths.scores import SCORE_LIMIT
from stream_cp.settings.policy import Policy

SCORE_BINS = 48


class Profile(Struct, frozen=True, omit_defaults=True):
    """What can be seen of answers without their labels."""

    events: int
    set_size: float | None
    review_rate: float | None
    credibility: float
    predicted: dict[str, float]
    """The share of events that had each class on top."""
    prediction: float | None = None
    """For regression, the mean point. The set size is then the mean width."""


class Reference(Struct, frozen=True):
    policy: Policy
    """Set sizes, reviews and coverage are comparable only under these settings."""
    profile: Profile
    coverage: float
    accuracy: float
    scores: list[int]
    true_scores: list[int]
    """For each bin, how many scores of any class fell in it, and how many of the true class. Regression has none."""


def score_bins(scores: Floats) -> Ints:
    """They are narrowest near 0, where two classes are about as likely as each other."""
    place = (np.arcsinh(scores) / np.arcsinh(SCORE_LIMIT) + 1) * (SCORE_BINS / 2)
    return np.asarray(np.clip(place, 0, SCORE_BINS - 1).astype(np.intp))


def score_counts(bins: Ints, truth: Ints) -> Ints:
    """From events × classes, two rows: the scores in each bin, and those of the true classes."""
    of_truth = bins[np.arange(len(truth)), truth][truth >= 0]
    return np.array([np.bincount(each, minlength=SCORE_BINS) for each in (bins.ravel(), of_truth)])
