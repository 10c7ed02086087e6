"""Events per CPU-second of the scoring process, all its threads, beside the peers on a real broker.

    python -m benchmarks.speed [--rounds 5] [--only NAME ...] [--quix-python PATH]

Each contender works through the same backlog, and is timed from when it is warm. Contenders take turns, and
each ratio is taken within a round. Quix Streams needs an older confluent-kafka, so it runs only if given the
Python of an environment of its own, with `pip install . quixstreams mapie`.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path

from benchmarks.arena import NATIVE, Arena, cpu_seconds
from benchmarks.work import DIGITS, WIDE, hardware, ratios, spread
from stream_cp.model.schema import Labelled, Rows, Schema, SegmentColumn
from stream_cp.model.segments import quartiles
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import Recipe
from stream_cp.training.segments import with_segment_offsets
from stream_cp.training.train import train
from tests.broker import LocalBroker

EVENTS, WIDE_EVENTS, CHANGES, SECONDS = 1_500_000, 250_000, 200_000, 3.0
AT_LEAST_ONCE, EXACTLY_ONCE = (("--delivery", delivery) for delivery in ("at-least-once", "exactly-once"))
CONFLUENT = ("--client", "confluent")
INSERTS = ("--envelope", "debezium", "--event-filter", "op == 'c'")
BY_ROW = ("--envelope", "debezium", "--event-filter", "op == 'c' && after.id != ''")

TARGETS = (
    ("native", "mapie-batches", 25),
    ("native", "hand-tuned", 10),
    ("native-kafka-python", "mapie-batches", 6),
    ("native-kafka-python", "hand-tuned", 1),
    ("native", "confluent", 1),
    ("native-kafka-python", "kafka-python", 1),
    ("native-exactly-once", "native", 0.8),
    ("native-kafka-python-exactly-once", "native-kafka-python", 0.8),
    ("wide-native", "wide", 2.5),
    ("regression-native", "regression", 1),
    ("debezium-native", "debezium", 1),
    ("confluent", "quix", 500),
    ("kafka-python", "quix", 100),
    ("confluent", "mapie-batches", 10),
    ("kafka-python", "mapie-batches", 2),
    ("confluent", "hand-tuned", 1.5),
    ("confluent", "ceiling-confluent", 0.6),
    ("kafka-python", "ceiling-kafka-python", 0.7),
    ("confluent-exactly-once", "confluent", 0.8),
    ("kafka-python-exactly-once", "kafka-python", 0.8),
    ("shadow", "confluent", 0.7),
    ("shadow-kafka-python", "kafka-python", 0.7),
    ("shadow-other-features", "fewer-features", 0.7),
    ("segments", "confluent", 0.9),
    ("segments-kafka-python", "kafka-python", 0.9),
    ("regression", "confluent", 0.8),
    ("regression-kafka-python", "kafka-python", 0.8),
    ("linear-network", "linear-exact", 1 / 1.2),
    ("debezium", "confluent", 0.5),
    ("debezium-schema", "confluent", 0.5),
    ("debezium-schema-kafka-python", "kafka-python", 0.5),
    ("debezium-row-filter", "confluent", 0.5),
    ("wide", "wide-ceiling", 0.5),
    ("wide-sparse", "wide-ceiling", 0.5),
)


@cache
def without_eight_features(_):
    """A live model that leaves eight of the features for its shadow to read."""
    data = DIGITS.draw(DIGITS.rows, 0)
    fewer = Labelled(
        Schema(data.schema.features[:-8]), Rows.of_numbers(data.rows.numbers[:, :-8]), data.labels
    )
    return train(fewer, Recipe(teacher="linear"), Policy()).model


def with_segments(model):
    """The quartiles of three of its features."""
    data = DIGITS.draw(2000, 3)
    columns = (
        SegmentColumn(model.schema.features[n], quartiles(data.rows.numbers[:, n])) for n in (20, 28, 36)
    )
    schema = Schema(model.schema.features, tuple(columns))
    segmented = Labelled(schema, schema.segmenter()(data.rows), data.labels)
    return with_segment_offsets(replace(model, schema=schema), segmented, Policy(), 0)


def contenders(digits, wide, changes, wrapped, quix_python):
    """Each one's arena, and how to start it."""
    ours = {
        "native": digits.scorer(*NATIVE, *CONFLUENT, teacher="forest"),
        "native-exactly-once": digits.scorer(*NATIVE, *CONFLUENT, *EXACTLY_ONCE, teacher="forest"),
        "native-kafka-python": digits.scorer(*NATIVE, teacher="forest"),
        "native-kafka-python-exactly-once": digits.scorer(*NATIVE, *EXACTLY_ONCE, teacher="forest"),
        "regression-native": digits.scorer(
            *NATIVE, *CONFLUENT, "--threshold", 5, task="regression", teacher="forest"
        ),
        "confluent": digits.scorer(*CONFLUENT, *AT_LEAST_ONCE, teacher="forest"),
        "confluent-exactly-once": digits.scorer(*CONFLUENT, *EXACTLY_ONCE, teacher="forest"),
        "kafka-python": digits.scorer(*AT_LEAST_ONCE, teacher="forest"),
        "kafka-python-exactly-once": digits.scorer(*EXACTLY_ONCE, teacher="forest"),
        "shadow": digits.scorer(*CONFLUENT, shadow=lambda model: model, teacher="forest"),
        "shadow-kafka-python": digits.scorer(shadow=lambda model: model, teacher="forest"),
        "fewer-features": digits.scorer(*CONFLUENT, live=without_eight_features, teacher="forest"),
        "shadow-other-features": digits.scorer(
            *CONFLUENT,
            live=without_eight_features,
            shadow=lambda _: DIGITS.trained(teacher="forest").model,
            teacher="forest",
        ),
        "segments": digits.scorer(*CONFLUENT, live=with_segments, teacher="forest"),
        "segments-kafka-python": digits.scorer(live=with_segments, teacher="forest"),
        "regression": digits.scorer(*CONFLUENT, "--threshold", 5, task="regression", teacher="forest"),
        "regression-kafka-python": digits.scorer("--threshold", 5, task="regression", teacher="forest"),
        "linear-network": digits.scorer(*CONFLUENT, *AT_LEAST_ONCE, teacher="linear"),
        "linear-exact": digits.scorer(*CONFLUENT, *AT_LEAST_ONCE, teacher="linear", student="exact"),
    }
    peers = {
        name: digits.peer(name)
        for name in ("ceiling-confluent", "hand-tuned", "ceiling-kafka-python", "mapie-batches")
    }
    peers |= {"quix": digits.peer("quix", python=quix_python)} if quix_python else {}
    return {name: (digits, start) for name, start in (ours | peers).items()} | {
        "debezium": (changes, changes.scorer(*CONFLUENT, *INSERTS, teacher="forest")),
        "debezium-native": (changes, changes.scorer(*NATIVE, *CONFLUENT, *INSERTS, teacher="forest")),
        "debezium-schema": (wrapped, wrapped.scorer(*CONFLUENT, *INSERTS, teacher="forest")),
        "debezium-schema-kafka-python": (wrapped, wrapped.scorer(*INSERTS, teacher="forest")),
        "debezium-row-filter": (wrapped, wrapped.scorer(*CONFLUENT, *BY_ROW, teacher="forest")),
        "wide": (wide, wide.scorer(*CONFLUENT, *AT_LEAST_ONCE, teacher="linear")),
        "wide-native": (wide, wide.scorer(*NATIVE, *CONFLUENT, teacher="linear")),
        "wide-sparse": (wide, wide.scorer(*CONFLUENT, *AT_LEAST_ONCE, "--sparse", 0.01, teacher="linear")),
        "wide-ceiling": (wide, wide.peer("ceiling-confluent", 384, 150)),
    }


def rate(arena, contender):
    backlog = arena.count(arena.topics.events)
    with arena.entered(contender) as (process, pipeline):

        def mark():
            time.sleep(0.05)
            assert process.poll() is None, "a contender has crashed"
            return arena.count(pipeline.topics.predictions), cpu_seconds(process)

        while not mark()[0]:
            pass
        time.sleep(0.3)
        (first, began), until = mark(), time.monotonic() + SECONDS
        # The end of the backlog is left out, as the prefetch has stopped by then.
        while (last := mark())[0] < 0.9 * backlog and time.monotonic() < until:
            pass
        return (last[0] - first) / (last[1] - began)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", nargs="*")
    parser.add_argument("--quix-python")
    arguments, rates = parser.parse_args(), defaultdict(list)
    with LocalBroker() as broker, tempfile.TemporaryDirectory() as folder:
        digits, wide = (Arena(broker.address, Path(folder), work) for work in (DIGITS, WIDE))
        changes = (Arena(broker.address, Path(folder), DIGITS, with_schema=each) for each in (False, True))
        field = {
            name: entry
            for name, entry in contenders(digits, wide, *changes, arguments.quix_python).items()
            if name in (arguments.only or [name])
        }
        for arena in {arena for arena, _ in field.values()}:
            arena.fill({digits: EVENTS, wide: WIDE_EVENTS}.get(arena, CHANGES))
        for _ in range(arguments.rounds):
            for name, (arena, contender) in field.items():
                rates[name].append(rate(arena, contender))

    print(f"{hardware()}. The median of {arguments.rounds}, with the range.")
    made, rows = DIGITS.trained(teacher="forest"), DIGITS.draw(20_000, 2).rows
    sizes = [(model(rows, []).calibrated > 0.1).sum(axis=1).mean() for model in (made.model, made.exact)]
    print(
        f"Network {made.model.student.shape}: raw set size {sizes[0]:.3f}, against {sizes[1]:.3f} for exact.\n"
    )
    print("| Contender | Events per CPU-second |\n|---|---|")
    for name, values in rates.items():
        print(f"| {name} | {spread(values, ',.0f')} |")
    print("\n| Ours | Against | Ratio | Target |\n|---|---|---|---|")
    for ours, theirs, target in TARGETS:
        if ours in rates and theirs in rates:
            print(f"| {ours} | {theirs} | {spread(ratios(rates[ours], rates[theirs]))} | {target:.3g} |")


if __name__ == "__main__":
    main()
