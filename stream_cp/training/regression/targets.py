"""What a network for regression starts from, and what it is taught."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stream_cp.maths.arrays import Floats
from stream_cp.maths.intervals import CENTRE, QUANTILES
from stream_cp.model.encoder import Encoder
from stream_cp.model.network import Layer, Network
from stream_cp.model.scale import Scale
from stream_cp.model.target import Target

TEXT_SHARE = 0.015
"""Of a text layer's usual rate of learning. A number's scale is far narrower than that of logits."""
_FIRST_GAP = 0.2
_BELOW_ZERO = 0.3
"""How far below zero, on the network's scale, a label of zero is spread."""


def blank_network(encoder: Encoder, hidden: Sequence[int], scale: Scale, rng: np.random.Generator) -> Network:
    """It gives every event about the distribution of all the labels together."""
    *layers, (weights, _) = Network.random(encoder, hidden, len(QUANTILES), rng).layers
    bias = np.full(len(QUANTILES), np.log(_FIRST_GAP), np.float32)
    bias[CENTRE] = 0
    return replace(Network(encoder, (*layers, Layer(weights / 10, bias))), scale=scale)


def label_targets(values: Floats, target: Target, scale: Scale, rng: np.random.Generator) -> Floats:
    """The labels on the network's scale, with ties spread at random (Machado and Santos Silva, 2005).

    A quantile that lies on a tie would land a little above it as often as a little below. So a count is spread over
    the numbers that round to it. A zero is spread below zero, where the bounds are cut off anyway.
    """
    target = target.after(values)
    spread = values + rng.uniform(-0.5, 0.5, len(values)) if target.whole else values
    below = _BELOW_ZERO * rng.random(len(values)) * (target.nonnegative & (values == 0))
    return np.asarray(scale.scaled(spread) - below)
