"""The time from sending an event to reading its prediction, at a steady 1,000 events a second.

python -m benchmarks.latency [--rounds 5] [--client confluent] [--engine native]
"""

import argparse
import sys
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from confluent_kafka import Consumer, Producer, TopicPartition

from benchmarks.arena import Arena
from benchmarks.work import DIGITS, hardware, ratios, spread
from stream_cp.store.store import Store
from tests.broker import LocalBroker

RATE, WARM_UP, EVENTS = 1000, 1000, 5000
_TRAINING = """
import os, sys
from benchmarks.work import DIGITS
from stream_cp.services.recalibrator.runner import NICENESS
os.nice(NICENESS)
while True:
    DIGITS.trained.__wrapped__(DIGITS, teacher="forest")
"""


def latencies(arena, pipeline, events, rate):
    """In milliseconds, for a reader of committed records. Keys tell which event a prediction answers."""
    common = {"bootstrap.servers": arena.address, "socket.nagle.disable": True}
    producer, consumer = Producer(common | {"linger.ms": 0}), Consumer(common | {"group.id": "latency"})
    partitions = [TopicPartition(pipeline.topics.predictions, n) for n in range(pipeline.partitions)]
    for partition in partitions:
        partition.offset = consumer.get_watermark_offsets(partition, 10)[1]
    consumer.assign(partitions)
    producer.list_topics(arena.topics.events, 10)
    consumer.poll(0.5)
    sent, taken, began = {}, {}, time.perf_counter()
    while len(taken) < len(events):
        while len(sent) < len(events) and time.perf_counter() >= began + len(sent) / rate:
            event = events[len(sent)]
            sent[event.key] = time.perf_counter()
            producer.produce(event.topic, event.value, event.key)
        assert time.perf_counter() < began + len(events) / rate + 60, "predictions are missing"
        producer.poll(0)
        if (message := consumer.poll(0.001)) is not None and message.key() in sent:
            taken[message.key()] = time.perf_counter() - sent[message.key()]
    consumer.close()
    return np.array([taken[event.key] for event in events]) * 1000


@contextmanager
def swapping(arena, pipeline):
    """Another model goes live every second."""
    store, done = Store(str(arena.folder / pipeline.name)), threading.Event()
    versions = [store.live().version, DIGITS.stock(store.url, teacher="forest").version]

    def swap():
        while not done.wait(1):
            versions.reverse()
            store.promote(versions[1], reason="a swap")

    threading.Thread(target=swap).start()
    try:
        yield
    finally:
        done.set()


def training(arena, _):
    """What the recalibrator does in a refit, at its priority, without a pause."""
    return arena.running([sys.executable, "-c", _TRAINING])


def measure(address, folder, start, beside):
    arena = Arena(address, folder, DIGITS)
    [(events, _)] = DIGITS.stream(arena.topics, WARM_UP + EVENTS + 11, batch=10**6)
    with ExitStack() as stack:
        _, pipeline = stack.enter_context(arena.entered(start(arena)))
        if beside:
            stack.enter_context(beside(arena, pipeline))
        latencies(arena, pipeline, events[:1], RATE)
        steady = latencies(arena, pipeline, events[1:-10], RATE)[WARM_UP:]
        return (
            np.median(steady),
            np.quantile(steady, 0.99),
            np.median(latencies(arena, pipeline, events[-10:], 10)),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--client", default="confluent", choices=["kafka-python", "confluent"])
    parser.add_argument("--engine", default="python", choices=["python", "native"])
    arguments, found = parser.parse_args(), defaultdict(list)

    def scorer(delivery):
        return lambda arena: arena.scorer(
            "--client",
            arguments.client,
            "--engine",
            arguments.engine,
            "--delivery",
            delivery,
            teacher="forest",
        )

    cases = {
        "ceiling": (lambda arena: arena.peer(f"ceiling-{arguments.client}"), None),
        "scorer": (scorer("at-least-once"), None),
        "scorer, swapping models": (scorer("at-least-once"), swapping),
        "scorer, beside training": (scorer("at-least-once"), training),
        "scorer, exactly-once": (scorer("exactly-once"), None),
    }
    with LocalBroker() as broker, tempfile.TemporaryDirectory() as folder:
        for _ in range(arguments.rounds):
            for name, case in cases.items():
                found[name].append(measure(broker.address, Path(folder), *case))
    print(
        f"{hardware()}, {arguments.client}, {arguments.engine} engine. "
        f"The median of {arguments.rounds}, with the range.\n"
    )
    print("| | Median, ms | p99, ms | p99 over the ceiling's | A lone event, ms |\n|---|---|---|---|---|")
    for name, rounds in found.items():
        median, tail, lone = zip(*rounds, strict=True)
        over = ratios(tail, [round[1] for round in found["ceiling"]])
        print(
            f"| {name} | {spread(median, '.1f')} | {spread(tail, '.1f')} | {spread(over)} | {spread(lone, '.1f')} |"
        )


if __name__ == "__main__":
    main()
