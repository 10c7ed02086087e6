"""Coverage within segments on real streams, with and without `--segment`, and what each of its mechanisms is worth.

    python -m benchmarks.segments [--seeds 3] [--streams NAME ...] [--variants NAME ...]

The protocol is that of `benchmarks.drift`: 2,000 rows of warm-up, labels 100 events late, and instant training.
"""

import argparse
import logging
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from stream_cp.adapt.parameters import Parameters, SegmentParameters
from stream_cp.adapt.segment_statistics import segment_rows
from stream_cp.api import replaying
from stream_cp.api.training import Caller
from stream_cp.model.schema import Schema
from stream_cp.settings.given import Given
from stream_cp.settings.tables import Columns
from stream_cp.tables.files import read_table
from stream_cp.tables.segments import with_segments

DATA = Path(__file__).parents[2] / "shared" / "data"
WARMUP, LARGE = 2000, 1000
STREAMS = {
    "adult": ("adult_data", "column_15", (), ("column_6", "column_10", "column_4")),
    "bank": ("bank_additional_full", "y", ("duration",), ("job", "contact", "poutcome")),
    "electricity": ("electricity", "label", (), ("day",)),
    "weather": ("weather", "label", (), None),
    "insects": ("insects_gradual_balanced", "label", (), None),
}
"""The file, the label, the columns to drop, and the segments. None stands for the first two columns."""
VARIANTS = {
    "without": None,
    "segments": SegmentParameters(),
    "untracked": SegmentParameters(gain=1e-9),
    "no settling": SegmentParameters(settling=0),
    "half the gain": SegmentParameters(gain=SegmentParameters().gain / 2),
    "twice the gain": SegmentParameters(gain=SegmentParameters().gain * 2),
}


def run(stream, variant, seed, delay):
    """The least raw coverage of a large segment, the raw coverage of all events, and the mean set size."""
    file, label, drop, names = STREAMS[stream]
    table, parameters, usual = read_table(DATA / f"{file}.csv.gz"), VARIANTS[variant], replaying.loop_settings
    names = names or tuple(table.columns[:2])
    settings = {"label": label, "drop": drop, "label_delay": delay, "train_delay": 0, "seed": seed}
    given = Given(settings | {"segment": names if parameters else ()})

    def loop_settings(*arguments):
        return replace(usual(*arguments), parameters=Parameters(segments=parameters or SegmentParameters()))

    with (
        patch.object(replaying, "loop_settings", loop_settings),
        replaying.replaying(table, given, Caller(shows_progress=False)) as (_, steps),
    ):
        *_, result = steps
    trace, schema = result.trace, with_segments(Schema(()), table[:WARMUP], names, Columns())
    rows = segment_rows(
        names,
        table[WARMUP:].rows(schema).segments,
        trace.covered,
        trace.raw_covered,
        trace.size,
        np.full(len(trace.size), 0.1),
    )
    return (
        min(row.raw_coverage for row in rows if row.rows >= LARGE),
        trace.raw_covered.mean(),
        trace.size.mean(),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--label-delay", type=int, default=100)
    parser.add_argument("--streams", nargs="*", default=list(STREAMS), choices=list(STREAMS))
    parser.add_argument("--variants", nargs="*", default=["without", "segments"], choices=list(VARIANTS))
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    print(
        "| Stream | Variant | Least covered segment | Worst seed | All events | Set size |\n"
        + "|---" * 6
        + "|"
    )
    for stream in arguments.streams:
        for variant in arguments.variants:
            runs = np.array(
                [run(stream, variant, seed, arguments.label_delay) for seed in range(arguments.seeds)]
            )
            least, whole, size = runs.mean(axis=0)
            print(
                f"| {stream} | {variant} | {least:.3f} | {runs[:, 0].min():.3f} | {whole:.3f} | {size:.3f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
