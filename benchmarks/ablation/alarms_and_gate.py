"""The parts of the ablation that need no loop: how soon a detector fires, and what the gate lets through."""

import multiprocessing

import numpy as np

from benchmarks.ablation.variants import DETECTORS
from stream_cp.adapt.gate import Bar, Gate, Scores
from stream_cp.adapt.parameters import GateParameters
from stream_cp.maths.scores import Score
from stream_cp.settings.policy import Policy
from tests.drifting import labels_to_alarm

HARM_CHECK = "The check for harm to a class"
RUNS = 40
DRIFTS = {
    "Wrong labels, to .85": (0.85, "flipped"),
    "Wrong labels, to .80": (0.8, "flipped"),
    "Weaker features, to .85": (0.85, "signal"),
    "Weaker features, to .80": (0.8, "signal"),
}


def _delays(name):
    with DETECTORS[name].applied() as settings:
        return [
            [
                labels_to_alarm(seed, 5, to, drift=drift, calm=5000, parameters=settings.parameters)
                for seed in range(RUNS)
            ]
            for to, drift in DRIFTS.values()
        ]


def print_detectors(names):
    print(f"\n| Labels to an alarm | {' | '.join(DRIFTS)} |\n" + "|---" * (1 + len(DRIFTS)) + "|")
    with multiprocessing.Pool() as pool:
        for name, delays in zip(names, pool.map(_delays, names, chunksize=1), strict=True):
            cells = (f"{np.mean(each):,.0f} ± {np.std(each) / RUNS**0.5:.0f}" for each in delays)
            print(f"| {name} | {' | '.join(cells)} |")


def _scores(rng, truth, skill):
    odds = np.exp(rng.standard_normal((len(truth), 4)) + np.eye(4)[truth] * skill)
    classes = np.array(list("abcd"), dtype=object)
    return Scores(tuple(classes), Score().of_classes(odds / odds.sum(axis=1, keepdims=True)), classes[truth])


def print_harm_check():
    """The candidate is better on three classes. On a fourth, which is 5% of the rows, it is as good, or is blind."""
    print(f"\n| {HARM_CHECK} | Harmful candidates that pass | Harmless ones that pass |\n|---|---|---|")
    for name, parameters in {
        "With it": GateParameters(),
        "Without it": GateParameters(failed_class=1e6),
    }.items():
        rng, passes = np.random.default_rng(0), {-1.0: 0, 1.5: 0}
        for _ in range(RUNS):
            truth = rng.choice(4, 1000, p=[0.35, 0.3, 0.3, 0.05])
            for skill in passes:
                candidate, live = _scores(rng, truth, np.array([3, 3, 3, skill])), _scores(rng, truth, 1.5)
                passes[skill] += (
                    Gate(Policy(), False, rng, parameters).judge(candidate, live, Bar.BETTER).passed
                )
        print(f"| {name} | {' | '.join(f'{count} of {RUNS}' for count in passes.values())} |")
