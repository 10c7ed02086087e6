"""Intervals on real data: over a drifting stream beside tracked peers, and on shuffled splits beside conformal ones.

    python -m benchmarks.regression DATA_FOLDER [--seeds 3] [--only stream split] [--no-peers] [--deltas 0.05 0.1]

A stream has 2,000 rows of warm-up, labels 100 events late, and instant training. A split has 60% of the rows to train
on, 20% to calibrate on, and 20% to test on. Each cell is coverage / mean width / interval score.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import stream_cp
from benchmarks import regression_peers as peers

TABLES = ("bikes", "beijing_air")


def figures(low, high, values, delta):
    distance = np.abs(values - np.clip(values, low, high))
    return (distance == 0).mean(), (high - low).mean(), (high - low + 2 / delta * distance).mean()


def cell(runs):
    return "{:.3f} / {:.0f} / {:.0f}".format(*np.mean(runs, axis=0))


def replayed(frame, delta, seed):
    settings = {"warmup": peers.WARMUP, "label_delay": peers.DELAY, "train_delay": 0}
    summary = stream_cp.replay(frame, "target", task="regression", delta=delta, seed=seed, **settings).summary
    never = summary["never_updated"]
    return [[each[name] for name in ("coverage", "width", "interval_score")] for each in (summary, never)]


def stream(name, frame, given):
    X, y = peers.matrix(frame)
    for delta in given.deltas:
        runs = np.array([replayed(frame, delta, seed) for seed in range(given.seeds)])
        print(f"| {name} | stream-cp, δ = {delta} | {cell(runs[:, 0])} |", flush=True)
        if delta == 0.1:
            print(f"| | The same, never updated | {cell(runs[:, 1])} |")
            for title, peer in peers.ON_STREAMS.items() if given.peers else ():
                print(
                    f"| | {title} | {cell([figures(*peer(X, y, delta), y[peers.WARMUP :], delta)])} |",
                    flush=True,
                )


def split(name, frame, given, delta=0.1):
    (X, y), runs = peers.matrix(frame), {}
    features = frame.drop(columns="target")
    for seed in range(given.seeds):
        order = np.random.default_rng(seed).permutation(len(y))
        fit, calibration, test = np.split(order, [len(y) * 3 // 5, len(y) * 4 // 5])
        model = stream_cp.ConformalRegressor(delta=delta, random_state=seed)
        model.fit(features.iloc[fit], y[fit], calibration=(features.iloc[calibration], y[calibration]))
        found = {"stream-cp": model.predict_interval(features.iloc[test]).T}
        for title, peer in peers.ON_SPLITS.items() if given.peers else ():
            found[title] = peer(X, y, fit, calibration, test, delta)
        for title, bounds in found.items():
            runs.setdefault(title, []).append(figures(*bounds, y[test], delta))
    for title, each in runs.items():
        print(f"| {name if title == 'stream-cp' else ''} | {title} | {cell(each)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", nargs="*", default=["stream", "split"], choices=["stream", "split"])
    parser.add_argument("--deltas", nargs="*", type=float, default=[0.05, 0.1, 0.2])
    parser.add_argument("--peers", action=argparse.BooleanOptionalAction, default=True)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in given.only:
        print(f"\n| Data | Method, on a {part} | Coverage / width / interval score |\n|---|---|---|")
        for name in TABLES:
            frame = pd.read_csv(given.folder / f"{name}.csv.gz").drop(columns="time")
            with threadpool_limits(1):
                {"stream": stream, "split": split}[part](name, frame, given)


if __name__ == "__main__":
    main()
