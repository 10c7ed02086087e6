"""False alarms without drift, and the delay of true ones, for a simulated classifier behind the real detectors.

    python -m benchmarks.alarms [--runs 40] [--labels 100000] [--calibration-rows 1000]

Every kind of alarm counts, the shift alarm included. Run it from the repository's root.
"""

import argparse
import time

import numpy as np

from tests.drifting import Simulation, labels_to_alarm


def microseconds_an_outcome(classes):
    simulation = Simulation(0, classes)
    batches = [simulation.score(*simulation.draw(500))[1] for _ in range(100)]
    began = time.process_time()
    for outcomes in batches:
        simulation.learn(outcomes)
    return (time.process_time() - began) / 50_000 * 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--labels", type=int, default=100_000)
    parser.add_argument("--calibration-rows", type=int, default=1000)
    given = parser.parse_args()

    print(
        "| Classes | Runs with a false alarm | Median labels to alarm at coverage .85 | .80 | .63 | µs a label |"
    )
    print("|---" * 6 + "|")
    for classes in (2, 77):
        false = []
        for seed in range(given.runs):
            simulation = Simulation(seed, classes, rows=given.calibration_rows)
            simulation.run(given.labels, batch=250, delay=250)
            false += [alarm.kind for _, alarm in simulation.alarms[:1]]
        delays = (
            np.median(
                [labels_to_alarm(seed, classes, to, given.calibration_rows) for seed in range(given.runs)]
            )
            for to in (0.85, 0.8, 0.63)
        )
        medians = " | ".join(f"{delay:.0f}" for delay in delays)
        count = f"{len(false)} of {given.runs} {' '.join(false)}".strip()
        print(f"| {classes} | {count} | {medians} | {microseconds_an_outcome(classes):.1f} |", flush=True)


if __name__ == "__main__":
    main()
