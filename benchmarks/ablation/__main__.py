"""Turns off each mechanism of the loop in turn, and prints what that changes.

    python -m benchmarks.ablation DATA_FOLDER [--seeds 3] [--only WORDS ...] [--results FILE]

DATA_FOLDER holds the real streams, as for benchmarks/drift.py. It takes about an hour on two cores.
With --results, each finished run is added to that file and is not repeated, so delete the file after a change.
"""

import argparse
import json
import multiprocessing
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.ablation import alarms_and_gate
from benchmarks.ablation.runs import run
from benchmarks.ablation.streams import LATE, REAL, SIMULATED, SPARSE
from benchmarks.ablation.variants import BAD_HOURS, CREDAL, DETECTORS, GUARDS, MECHANISMS, WHOLE
from benchmarks.online_conformal import METHODS

STREAMS = (*REAL, *SIMULATED)
PEERS, CREDAL_LABELS = "Published methods on the same scores", "Credal labels"
PEER_STREAMS, CREDAL_STREAMS = (*REAL, *LATE), (*LATE, *SPARSE)
VARIANTS = {"whole": WHOLE, CREDAL_LABELS: CREDAL} | MECHANISMS | BAD_HOURS
for _name, _guard in GUARDS.items():
    VARIANTS[f"with: {_name}"], VARIANTS[f"without: {_name}"] = _guard.variants
HARM = {"set size": 1, "coverage error": 1, "worst window": -1, "low windows": 1}
"""For each figure, the sign of a change for the worse."""
ERRORS = 3
"""A change is beyond noise if it is this many standard errors. A mechanism has 36 figures, so fewer would mislead."""


def work(folder, job):
    variant, stream, seed = job
    with VARIANTS[variant].applied() as settings, threadpool_limits(1):
        return job, run(folder, stream, seed, settings, peers=variant == "whole" and stream in PEER_STREAMS)


def measure(jobs, folder, saved):
    lines = saved.read_text().splitlines() if saved and saved.exists() else []
    results = {tuple(job): figures for job, figures in map(json.loads, lines)}
    with multiprocessing.Pool() as pool:
        for job, figures in pool.imap_unordered(
            partial(work, folder), [job for job in jobs if job not in results]
        ):
            results[job] = figures
            if saved:
                with saved.open("a") as file:
                    print(json.dumps([job, figures]), file=file)
    return results


def print_mechanisms(names, results, seeds):
    def values(variant, stream, figure):
        return np.array(
            [results.get((variant, stream, s), results["whole", stream, s])[figure] for s in seeds]
        )

    def change(variant, stream, figure):
        return values(variant, stream, figure) - values("whole", stream, figure)

    def noise(stream, figure):
        """The standard error of a change. Few seeds give a poor one, so it is at least the mechanisms' median."""
        spreads = {name: change(name, stream, figure).std(ddof=1) for name in names}
        typical = np.median([spread for spread in spreads.values() if spread] or [0])
        return {name: max(spread, typical) / len(seeds) ** 0.5 for name, spread in spreads.items()}

    def size_change(name, streams):
        """The mean change over some streams, with its standard error."""
        shares = [change(name, s, "set size") / values("whole", s, "set size").mean() for s in streams]
        error = np.sqrt(np.var(shares, axis=1, ddof=1).sum() / len(seeds)) / len(streams)
        return f"{np.mean(shares):+.1%} ± {error:.1%}"

    print(
        "| Stream | Coverage error | Set size | Worst window | Low windows | New models |\n"
        + "|---" * 5
        + "|"
    )
    for stream in STREAMS:
        figures = ("coverage error", "set size", "worst window", "low windows", "models")
        error, size, worst, low, models = (values("whole", stream, figure).mean() for figure in figures)
        print(f"| {stream} | {error:.3f} | {size:.3f} | {worst:.3f} | {low:.1%} | {models:.0f} |")

    noises = {(stream, figure): noise(stream, figure) for stream in STREAMS for figure in HARM}
    print(
        "\n| Without | Set size, real | Simulated | Worse beyond noise | Better beyond noise |\n"
        + "|---" * 6
        + "|"
    )
    for name in names:
        sizes = [size_change(name, streams) for streams in (REAL, SIMULATED)]
        moved = {1: [], -1: []}
        for (stream, figure), errors in noises.items():
            mean = change(name, stream, figure).mean()
            if abs(mean) > max(ERRORS * errors[name], 0.002):
                said = f"{stream} {figure} {mean:+.3f}"
                moved[np.sign(mean) * HARM[figure]].append((abs(mean) / (errors[name] + 1e-3), said))
        worse, better = (_strongest(moved[sign]) for sign in (1, -1))
        print(f"| {name} | {' | '.join(sizes)} | {worse} | {better} |")


def _strongest(changes):
    shown = [said for _, said in sorted(changes, reverse=True)[:2]]
    return "; ".join(shown + [f"{len(changes) - 2} more"] * (len(changes) > 2)) or "None"


def print_guards(names, results, seeds):
    print("\n| Mechanism | Stream | Figure | With it | Without it |\n" + "|---" * 5 + "|")
    for name in names:
        guard, cells = GUARDS[name], []
        for side in ("with", "without"):
            found = [results[f"{side}: {name}", guard.stream, seed][guard.figure] for seed in seeds]
            layout = ",.0f" if max(found) > 100 else ".3f"
            cells.append(f"{np.mean(found):{layout}} ({min(found):{layout}} to {max(found):{layout}})")
        print(f"| {name} | {guard.stream} | {guard.figure} | {' | '.join(cells)} |")


def _cell(runs):
    """The mean coverage, set size, share of low windows and worst window."""
    figures = ("coverage", "set size", "low windows", "worst window")
    return "{:.3f} / {:.3f} / {:.1%} / {:.2f}".format(*(np.mean([r[name] for r in runs]) for name in figures))


def print_peers(results, seeds):
    print(f"\n| Stream | stream-cp | {' | '.join(METHODS)} |\n" + "|---" * (2 + len(METHODS)) + "|")
    for stream in PEER_STREAMS:
        runs = [results["whole", stream, seed] for seed in seeds]
        cells = [_cell(runs), *(_cell([run["peers"][name] for run in runs]) for name in METHODS)]
        print(f"| {stream} | {' | '.join(cells)} |")


def print_bad_hours(results, seeds):
    print("\n| Mechanism | Stream | With it | Without it |\n" + "|---" * 4 + "|")
    for name, variant in BAD_HOURS.items():
        for stream in (streams := variant.acts_on):
            cells = [_cell([results[each, stream, seed] for seed in seeds]) for each in ("whole", name)]
            print(f"| {name if stream == streams[0] else ''} | {stream} | {' | '.join(cells)} |")


def print_credal(results, seeds):
    print("\n| Stream | Without credal labels | With them |\n" + "|---" * 3 + "|")
    for stream in CREDAL_STREAMS:
        cells = [_cell([results[name, stream, seed] for seed in seeds]) for name in ("whole", CREDAL_LABELS)]
        print(f"| {stream} | {' | '.join(cells)} |")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3, help="two or more")
    parser.add_argument("--only", nargs="*", default=[""], help="the rows whose names hold one of these")
    parser.add_argument("--results", type=Path)
    given = parser.parse_args()
    seeds = range(given.seeds)
    mechanisms, guards, detectors, gate, bad_hours, peers, credal = (
        [name for name in names if any(words in name for words in given.only)]
        for names in (
            MECHANISMS,
            GUARDS,
            DETECTORS,
            [alarms_and_gate.HARM_CHECK],
            ["Bad hours"],
            [PEERS],
            [CREDAL_LABELS],
        )
    )
    jobs = [
        (name, stream, seed)
        for name in (["whole", *mechanisms] if mechanisms else [])
        for stream in VARIANTS[name].acts_on or STREAMS
        for seed in seeds
    ]
    jobs += [
        (f"{side}: {name}", GUARDS[name].stream, seed)
        for name in guards
        for side in ("with", "without")
        for seed in seeds
    ]
    for name, variant in BAD_HOURS.items() if bad_hours else ():
        jobs += [
            (each, stream, seed) for each in ("whole", name) for stream in variant.acts_on for seed in seeds
        ]
    jobs += [("whole", stream, seed) for stream in PEER_STREAMS for seed in seeds if peers]
    jobs += [(n, s, seed) for n in ("whole", *credal) for s in CREDAL_STREAMS for seed in seeds if credal]
    results = measure(list(dict.fromkeys(jobs)), given.folder, given.results)
    if mechanisms:
        print_mechanisms(mechanisms, results, seeds)
    if bad_hours:
        print_bad_hours(results, seeds)
    if peers:
        print_peers(results, seeds)
    if credal:
        print_credal(results, seeds)
    if guards:
        print_guards(guards, results, seeds)
    if gate:
        alarms_and_gate.print_harm_check()
    if detectors:
        alarms_and_gate.print_detectors(detectors)


if __name__ == "__main__":
    main()
