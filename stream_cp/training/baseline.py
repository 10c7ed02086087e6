"""Whether a model does any better than always guessing the commonest class."""

import numpy as np
import pandas as pd

from stream_cp.maths.arrays import Floats, Ints

_STANDARD_ERRORS = 2.6
"""A gain counts from this many standard errors, which a model that knows nothing reaches about once in a hundred."""
_CLEAR_GAIN = 0.25
"""So large a gain counts even on rows that are too few to prove it."""


def guessing(probabilities: Floats, truth: Ints) -> str | None:
    """None if the model beats guessing, by accuracy or by ranking. Otherwise the figures that show it does not.

    Ranking matters when one class is rare: a useful model of fraud may never make fraud its top class.
    """
    counts = np.bincount(truth, minlength=probabilities.shape[1])
    if np.count_nonzero(counts) < 2:
        return None
    right, guessed = probabilities.argmax(axis=1) == truth, truth == counts.argmax()
    gains = right.astype(float) - guessed
    auc, auc_error = _auc(probabilities, truth, counts)
    for gain, error in ((gains.mean(), gains.std() / len(gains) ** 0.5), (auc - 0.5, auc_error)):
        if gain > min(_STANDARD_ERRORS * error, _CLEAR_GAIN):
            return None
    return f"its accuracy is {right.mean():.3f} against {guessed.mean():.3f}, and its ROC AUC is {auc:.2f} against 0.5"


def _auc(probabilities: Floats, truth: Ints, counts: Ints) -> tuple[float, float]:
    """The mean over the classes of each one's AUC against the rest, and its standard error under guessing."""
    present = np.flatnonzero(counts)
    own, others = counts[present], len(truth) - counts[present]
    ranks = pd.DataFrame(probabilities).rank().to_numpy()[np.arange(len(truth)), truth]
    aucs = (np.bincount(truth, ranks, len(counts))[present] - own * (own + 1) / 2) / (own * others)
    weights, variances = own / len(truth), (len(truth) + 1) / (12 * own * others)
    # The classes' AUCs are not independent. With two classes they are the very same number.
    variance = (
        variances[0] if len(present) == 2 else len(present) / (len(present) - 1) * weights**2 @ variances
    )
    return float(weights @ aucs), float(variance) ** 0.5
