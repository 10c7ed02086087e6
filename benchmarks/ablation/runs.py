"""One run of the loop over one stream, and its figures."""

from contextlib import closing

import numpy as np

from benchmarks import online_conformal
from benchmarks.ablation.streams import CHANGE, LATE, case
from stream_cp.join.join import Labels
from stream_cp.model.schema import class_indices
from stream_cp.simulation.loop import STEP_EVENTS, Loop
from stream_cp.simulation.replay import Trace

WINDOW = 500
_FIRST = 500
"""A peer starts from this many of the first scores, as if it had been calibrated on them."""
_LATE_STEP = 200
"""The events between two turns that `replay` takes when labels are 1,000 events late."""


def run(folder, name, seed, settings, *, peers=False):
    """Coverage is raw and of the true classes, whatever labels were sent.

    With `peers`, each published method also makes sets from the very scores that the loop served.
    """
    made = case(folder, name, seed)
    stream, trace, alerts, versions = made.stream, Trace.empty(len(made.stream)), [], set()
    served, right = [], 0
    with closing(Loop(made.store(), settings)) as loop:
        for rows, labels, now in stream.batches(_LATE_STEP if name in LATE else STEP_EVENTS):
            predictor, answers = (
                loop.predictor,
                loop.answer(stream.rows[rows], stream.ids[rows], stream.times[rows]),
            )
            trace.fill(rows, predictor, answers, made.truth[rows])
            versions.add(predictor.version)
            truth = class_indices(made.truth[rows], predictor.model.classes)
            served += zip(answers.scored.scores.tolist(), truth.tolist(), strict=True)
            right += (answers.verdicts.top == truth).sum()
            if name == "selective":
                # Only abstentions and wrong decisions are labelled.
                sent = np.flatnonzero(
                    [trace.reviewed[n] or not trace.covered[n] for n in map(int, labels.ids)]
                )
                labels = Labels([labels.ids[n] for n in sent], labels.names[sent], labels.times[sent])
            alerts += [(rows.stop, alert) for alert in loop.turn(labels, now)]
    second_drift = [at - 15_000 for at, alert in alerts if alert.kind == "coverage" and at > 15_000]
    delay = 1000 if name in LATE else 100
    return {
        **_figures(trace.raw_covered, trace.raw_size),
        "emitted set size": trace.size.mean(),
        "accuracy": right / len(stream),
        "coverage of the last 3,000": trace.raw_covered[-3000:].mean(),
        "set size after the change": trace.raw_size[CHANGE:].mean(),
        "events to the second alarm": min([*second_drift, 3000]),
        "models": len(versions) - 1,
        "peers": {
            peer: _figures(*online_conformal.sets(method, served[:_FIRST], served, 0.1, delay))
            for peer, method in online_conformal.METHODS.items()
            if peers
        },
    }


def _figures(covered, sizes):
    windows = np.reshape(covered[: len(covered) // WINDOW * WINDOW], (-1, WINDOW)).mean(axis=1)
    return {
        "coverage": np.mean(covered),
        "coverage error": abs(np.mean(covered) - 0.9),
        "set size": np.mean(sizes),
        "worst window": windows.min(),
        "low windows": (windows < 0.85 - 1e-9).mean(),
    }
