"""Learning from unlabelled events, with their possibility distributions as credal labels. The product does not do this.

Bordini, Destercke and Quost propose it as future work. A possibility distribution stands for a set of probability
distributions, and the loss is the divergence from the nearest of those. So each step of a refresh also takes a batch
of the latest events, whose targets are the network's own probabilities, moved into the set that was served for them.
"""

from collections import deque

import numpy as np

from stream_cp.model.network import softmax
from stream_cp.model.schema import Rows
from stream_cp.simulation.loop import Loop
from stream_cp.training import adam
from stream_cp.training.adam import Adam

_EVENTS = 1000
"""The latest events. With labels 1,000 late none of them has a label, and with a tenth labelled few have."""


def nearest(probabilities, possibility):
    """The distributions nearest to these, in KL divergence, that give no set of classes more than its possibility.

    With the classes in order of rising possibility, each running total is bounded. The factor by which each class
    is scaled is then the slope of the greatest convex curve below those bounds.
    """
    order = possibility.argsort(axis=1)
    ordered = np.take_along_axis(np.maximum(probabilities, 1e-9), order, axis=1)
    totals = np.pad(ordered.cumsum(axis=1), ((0, 0), (1, 0)))
    bounds = np.pad(np.take_along_axis(possibility, order, axis=1), ((0, 0), (1, 0)))
    moved, classes = np.empty_like(ordered), ordered.shape[1]
    for place in range(classes):
        rise, run = (a[:, None, place + 1 :] - a[:, : place + 1, None] for a in (bounds, totals))
        moved[:, place] = ordered[:, place] * (rise / run).min(axis=2).max(axis=1)
    return np.take_along_axis(moved, order.argsort(axis=1), axis=1)


def credal_labels():
    """The patches that turn it on."""
    answer, served, rng = Loop.answer, deque(), np.random.default_rng(0)

    def recording(loop, rows, ids, times):
        nonlocal rng
        answers = answer(loop, rows, ids, times)
        possibility = answers.verdicts.possibility
        if times[0] == 0:
            rng = np.random.default_rng(0)
        if times[0] == 0 or served[-1][1].shape[1] != possibility.shape[1]:
            served.clear()
        served.append((rows, possibility))
        if len(served) * len(ids) > _EVENTS:
            served.popleft()
        return answers

    class CredalAdam(Adam):
        def __init__(self, network):
            super().__init__(network)
            self._possibility = np.zeros((0, 0))
            if not served:
                return
            batches, possibilities = zip(*served, strict=True)
            rows = Rows(
                *(np.concatenate([getattr(b, name) for b in batches]) for name in ("numbers", "categories"))
            )
            self._encoded, self._possibility = network.encoder(rows), np.concatenate(possibilities)

        def step(self, encoded, targets, rate, *, decay=0.0, added=None):
            # A network that is learning a new class has no use for labels that lack it.
            if targets.shape[1] == self._possibility.shape[1]:
                drawn = rng.integers(len(self._encoded), size=len(encoded))
                own = softmax(self.network().logits(self._encoded[drawn]))
                encoded = np.vstack([encoded, self._encoded[drawn]])
                targets = np.vstack([targets, nearest(own, self._possibility[drawn])])
            return super().step(encoded, targets, rate, decay=decay, added=added)

    return (Loop, "answer", recording), (adam, "Adam", CredalAdam)
