"""One run of the loop over one stream, and its figures."""

from contextlib import closing

import numpy as np

from benchmarks.ablation.streams import CHANGE, case
from stream_cp.join.join import Labels
from stream_cp.simulation.loop import STEP_EVENTS, Loop
from stream_cp.simulation.replay import Trace

WINDOW = 500


def run(folder, name, seed, settings):
    """Coverage is raw and of the true classes, whatever labels were sent."""
    made = case(folder, name, seed)
    stream, trace, alerts, versions = made.stream, Trace.empty(len(made.stream)), [], set()
    with closing(Loop(made.store(), settings)) as loop:
        for rows, labels, now in stream.batches(STEP_EVENTS):
            predictor, answers = (
                loop.predictor,
                loop.answer(stream.rows[rows], stream.ids[rows], stream.times[rows]),
            )
            trace.fill(rows, predictor, answers, made.truth[rows])
            versions.add(predictor.version)
            if name == "selective":
                # Only abstentions and wrong decisions are labelled.
                sent = np.flatnonzero(
                    [trace.reviewed[n] or not trace.covered[n] for n in map(int, labels.ids)]
                )
                labels = Labels([labels.ids[n] for n in sent], labels.names[sent], labels.times[sent])
            alerts += [(rows.stop, alert) for alert in loop.turn(labels, now)]
    windows = trace.raw_covered[: len(stream) // WINDOW * WINDOW].reshape(-1, WINDOW).mean(axis=1)
    second_drift = [at - 15_000 for at, alert in alerts if alert.kind == "coverage" and at > 15_000]
    return {
        "coverage error": abs(trace.raw_covered.mean() - 0.9),
        "set size": trace.raw_size.mean(),
        "worst window": windows.min(),
        "low windows": (windows < 0.85 - 1e-9).mean(),
        "coverage of the last 3,000": trace.raw_covered[-3000:].mean(),
        "set size after the change": trace.raw_size[CHANGE:].mean(),
        "events to the second alarm": min([*second_drift, 3000]),
        "models": len(versions) - 1,
    }
