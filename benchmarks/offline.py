"""Speed with no broker: one prediction beside MAPIE, re-distilling beside the first fit, and growth with rows.

python -m benchmarks.offline [--rounds 5] [--rows 100000]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

import stream_cp
from benchmarks.arena import ONE_THREAD
from benchmarks.contenders import mapie
from benchmarks.work import DIGITS, hardware, ratios, spread
from stream_cp.tables.features import feature_records
from stream_cp.training.distil import distil, redistil
from tests.deployed import COMMAND

_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1000)
"""


def seconds(work, items):
    """CPU-seconds for each item."""
    began = time.process_time()
    for item in items:
        work(item)
    return (time.process_time() - began) / len(items)


def one_at_a_time(folder, rounds):
    DIGITS.stock(folder / "one", teacher="forest")
    data, theirs, times = DIGITS.draw(3000, 1), mapie(), defaultdict(list)
    events = feature_records(data.schema, data.rows)
    engines = ["python", "native"] if find_spec("stream_cp_native") else ["python"]
    ours = {engine: stream_cp.load(folder / "one", engine=engine).predict_one for engine in engines}

    def peer(features):
        return theirs(np.array([list(features.values())]))

    for _ in range(rounds):
        times["MAPIE"].append(seconds(peer, events[:100]) * 1e6)
        for engine, predict_one in ours.items():
            times[engine].append(seconds(predict_one, events) * 1e6)
    print("| `predict_one` | µs | MAPIE's time over it | The Python engine's |\n|---|---|---|---|")
    for name, own in times.items():
        over = spread(ratios(times["MAPIE"], own), ".0f"), spread(ratios(times["python"], own))
        print(f"| {name} | {spread(own, '.0f')} | {' | '.join(over)} |")


def distilling_again(rounds):
    made, rng = DIGITS.trained(teacher="forest"), np.random.default_rng(0)
    first, recent, shares = DIGITS.draw(4000, 0).rows, DIGITS.draw(4000, 3).rows, []
    for _ in range(rounds):
        anew = seconds(lambda rows: distil(made.fitted, made.model.schema, rows, rng), [first])
        again = seconds(
            lambda rows: redistil(
                made.model.student, made.model.classes, made.fitted, made.model.schema, rows, rng
            ),
            [recent],
        )
        shares.append(again / anew)
    print(f"Re-distilling costs {spread(shares)} of the first distillation")


def usage(*arguments):
    """A command's CPU-seconds, and its peak memory in MB."""
    # A child's peak starts from its parent's, so a small process starts the command and measures it.
    measured = subprocess.check_output(
        [sys.executable, "-c", _MEASURE, *COMMAND, *map(str, arguments)], env=ONE_THREAD
    )
    return tuple(map(float, measured.split()))


def growth(folder, rounds, rows):
    def commands(count):
        file, store = folder / f"{count}.parquet", ("--store", folder / "growth")
        return {
            "train": usage("train", file, "--label", "label", *store),
            "predict": usage("predict", file, *store),
        }

    runs = [(commands(rows), commands(10 * rows)) for _ in range(rounds)]
    print(f"\n| | {rows:,} rows | Ten times the rows | Ratio |\n|---|---|---|---|")
    for command in ("train", "predict"):
        for place, unit in enumerate(("CPU-seconds", "MB")):
            few, many = ([run[size][command][place] for run in runs] for size in (0, 1))
            print(
                f"| `{command}`, {unit} | {spread(few, '.0f')} | {spread(many, '.0f')} "
                f"| {spread(ratios(many, few), '.1f')} |"
            )


def write_files(folder, rows):
    for count in (rows, 10 * rows):
        data = DIGITS.draw(count, 4)
        pl.DataFrame(data.rows.numbers).with_columns(label=pl.Series(data.labels.tolist())).rename(
            lambda name: name.replace("column_", "f")
        ).write_parquet(folder / f"{count}.parquet", row_group_size=20_000)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--rows", type=int, default=100_000, help="0 leaves out growth")
    arguments = parser.parse_args()
    print(f"{hardware()}. The median of {arguments.rounds}, with the range.\n")
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        folder = Path(scratch)
        one_at_a_time(folder, arguments.rounds)
        distilling_again(arguments.rounds)
        if arguments.rows:
            write_files(folder, arguments.rows)
            growth(folder, arguments.rounds, arguments.rows)


if __name__ == "__main__":
    main()
