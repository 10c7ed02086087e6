"""The gradients of the two losses that networks are fitted with. Outputs run down the first axis, and rows across."""

import numpy as np

from stream_cp.maths.arrays import Floats
from stream_cp.maths.intervals import CENTRE, QUANTILES
from stream_cp.model.scale import LOG_GAPS, scaled_knots

_QUANTILES = QUANTILES[:, None].astype(np.float32)
_TEACHER_WEIGHT, _NEAR_TEACHER = 4.0, 0.2
"""The centre's pull towards a teacher is Huber's: it grows to this weight at this distance, and then no further."""


def cross_entropy(logits: Floats, wanted: Floats) -> Floats:
    """`wanted` are class probabilities, and a row counts as much as they sum to. It overwrites the logits."""
    logits -= logits.max(axis=0)
    odds = np.exp(np.maximum(logits, -30, out=logits), out=logits)
    odds *= wanted.sum(axis=0) / odds.sum(axis=0)
    odds -= wanted
    return odds


def pinball(outputs: Floats, wanted: Floats) -> Floats:
    """The loss of quantile regression, summed over the knots. No label, however absurd, pulls harder than another.

    `wanted` has two rows on the network's scale: the labels, and a teacher's predictions. Either may be NaN. Where
    there is a teacher, the centre learns from it alone, and the labels teach only the gaps.
    """
    (labels, taught), (knots, gaps) = wanted, scaled_knots(outputs)
    pulls = ((knots > labels) - _QUANTILES) * ~np.isnan(labels)
    # A gap moves its own knot and all those further out.
    error = np.empty_like(gaps)
    error[:CENTRE], error[:CENTRE:-1] = -pulls[:CENTRE].cumsum(axis=0), pulls[:CENTRE:-1].cumsum(axis=0)
    error *= gaps
    error[((outputs < LOG_GAPS[0]) & (error > 0)) | ((outputs > LOG_GAPS[1]) & (error < 0))] = 0
    towards_teacher = _TEACHER_WEIGHT * np.clip((outputs[CENTRE] - taught) / _NEAR_TEACHER, -1, 1)
    error[CENTRE] = np.where(np.isnan(taught), pulls.sum(axis=0), towards_teacher)
    return error
