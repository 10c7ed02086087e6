"""Coverage and set size on drifting streams: `stream-cp replay`, beside published methods on river's forest.

    python -m benchmarks.drift DATA_FOLDER [--delta 0.05] [--label-delay 1000] [--shuffle] [--no-peer]

Both learn from the first 2,000 rows, and get each later label equally late. Coverage is raw, and a set is
{p > δ}. Options that this script does not know are passed on to `replay`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import deque
from pathlib import Path

import numpy as np
import polars as pl
from river.forest import ARFClassifier

from benchmarks.online_conformal import METHODS, sets
from stream_cp.maths.scores import Score

STREAMS = {
    "electricity": ("label", ",", ()),
    "weather": ("label", ",", ()),
    "insects_gradual_balanced": ("label", ",", ()),
    "bank_additional_full": ("y", ";", ("duration",)),
}
WARMUP, WINDOW = 2000, 500
PEER_CALIBRATION = 500


def read(folder, name, *, shuffle):
    label, separator, dropped = STREAMS.get(name, ("label", ",", ()))
    frame = pl.read_csv(folder / f"{name}.csv.gz", separator=separator, infer_schema_length=None)
    frame = frame.drop(dropped).rename({label: "label"}).with_columns(pl.col("label").cast(pl.String))
    return frame.sample(fraction=1, shuffle=True, seed=0) if shuffle else frame


def replay(frame, delta, delay, options):
    """Whether each set held the true class, its size, and the replay's own summary."""
    with tempfile.TemporaryDirectory() as scratch:
        data, output = Path(scratch, "stream.parquet"), Path(scratch, "predictions.jsonl")
        frame.write_parquet(data)
        command = [sys.executable, "-m", "stream_cp", "replay", data, "--label", "label", "--json"]
        command += ["--warmup", WARMUP, "--label-delay", delay, "--train-delay", 0, "--delta", delta]
        command += ["--p-values", "--output", output, *options]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        p_values = [json.loads(line)["p_values"] for line in output.read_text().splitlines()]
    covered = [p.get(label, 0) > delta for p, label in zip(p_values, frame["label"][WARMUP:], strict=True)]
    return covered, [sum(value > delta for value in p.values()) for p in p_values], json.loads(done.stdout)


def forest_scores(frame, delay):
    """Each event's ratio scores and true class, from ten adaptive trees that learn each label as it comes."""
    labels, classes = frame["label"].to_list(), sorted(frame["label"].unique())
    features = frame.drop("label")
    nominal = [name for name, kind in features.schema.items() if kind == pl.String]
    forest = ARFClassifier(n_models=10, seed=0, nominal_attributes=nominal or None)
    votes, late = [], deque()
    for position, (row, label) in enumerate(zip(features.iter_rows(named=True), labels, strict=True)):
        answer = forest.predict_proba_one(row)
        # A forest gives many classes no vote at all; the floor keeps their scores within a step's reach.
        votes.append([answer.get(name, 0) + 1e-3 for name in classes])
        late.append((row, label))
        if position < WARMUP or len(late) > delay:
            forest.learn_one(*late.popleft())
    return list(zip(Score().of_classes(np.array(votes)).tolist(), map(classes.index, labels), strict=True))


def peers(frame, delta, delay):
    """The figures of each published method, on the forest's scores."""
    events = forest_scores(frame, delay)
    for name, method in METHODS.items():
        made = sets(method, events[WARMUP - PEER_CALIBRATION : WARMUP], events[WARMUP:], delta, delay)
        yield name, figures(*made, delta)


def figures(covered, sizes, delta):
    windows = np.reshape(covered[: len(covered) // WINDOW * WINDOW], (-1, WINDOW)).mean(axis=1)
    low = np.mean(windows < 1 - delta - 0.05 - 1e-9)
    return f"{np.mean(covered):.3f} | {np.mean(sizes):.3f} | {low:.3f} | {windows.min():.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("folder", type=Path, help="holds NAME.csv.gz for each stream")
    parser.add_argument("--stream", action="append", help=f"repeatable; default: {', '.join(STREAMS)}")
    parser.add_argument("--delta", type=float, default=0.1)
    parser.add_argument("--label-delay", type=int, default=100)
    parser.add_argument("--shuffle", action="store_true", help="removes the drift")
    parser.add_argument("--peer", action=argparse.BooleanOptionalAction, default=True)
    given, options = parser.parse_known_args()
    delta, delay = given.delta, given.label_delay

    print(
        "| Stream | Method | Coverage | Set size | Low windows | Worst window | Alerts | Models | Seconds |"
    )
    print("|---" * 9 + "|")
    for name in given.stream or STREAMS:
        frame, began = read(given.folder, name, shuffle=given.shuffle), time.perf_counter()
        covered, sizes, summary = replay(frame, delta, delay, options)
        counts = f"{summary['alerts']} | {summary['promotions']} | {time.perf_counter() - began:.0f}"
        print(f"| {name} | stream-cp | {figures(covered, sizes, delta)} | {counts} |", flush=True)
        if given.peer:
            for method, found in peers(frame, delta, delay):
                print(f"| | river, {method} | {found} | | | |")
        never = summary["never_updated"]
        found = f"{never['raw_coverage']:.3f} | {never['raw_set_size']:.3f} | | {never['worst_window']:.3f}"
        print(f"| | never updated | {found} | | | |", flush=True)


if __name__ == "__main__":
    main()
