"""How many scorers one monitor keeps up with, by the CPU that each takes for the same events.

    python -m benchmarks.keeping_up [--rounds 5] [--client confluent] [--engine native]

What a service takes to start on empty topics is subtracted.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from msgspec.structs import replace

from benchmarks.arena import Arena, cpu_seconds
from benchmarks.work import DIGITS, hardware, spread
from tests.broker import LocalBroker, free_ports
from tests.deployed import Service

EVENTS = 1_000_000
CASES = {
    "all sampled, all labelled": (1.0, 1),
    "a tenth sampled, all labelled": (0.1, 1),
    "a tenth sampled, a tenth labelled": (0.1, 10),
}


def cpu_until(arena, command, done):
    [port] = free_ports(1)
    with arena.running([*command, "--http-port", port]) as process:
        service = Service(process, command, port, None)
        while not (service.role() == "active" and done(service)):
            assert process.poll() is None, "a service has crashed"
            time.sleep(0.2)
        seconds = cpu_seconds(process)
        time.sleep(0.3)
        return seconds


def costs(arena, flags, events, share, every):
    """The CPU-seconds of a scorer and of the monitor.

    The scorer works through a backlog, so each label is older than its observation, and has to wait for it.
    """
    pipeline = arena.new_pipeline(events_topic=arena.topics.events)
    scorer = arena.scorer(*flags, share=share, teacher="forest")(pipeline)
    scoring = cpu_until(arena, scorer, lambda _: arena.count(pipeline.topics.predictions) >= events)
    arena.send(
        [replace(label, time=arena.filled) for label in labels[::every]]
        for _, labels in DIGITS.stream(pipeline.topics, events)
    )
    # The budget is large enough that the monitor never lowers the share.
    settings = "--sampled-share", share, "--disk-budget", "20GB", "--state", arena.folder / "state"
    monitor = arena.service("monitor", pipeline, *flags, *settings)

    def has_joined_all(service):
        counts = (service.status() or {}).get("counts", {})
        return (
            counts.get("labels", 0) >= events // every
            and counts.get("outcomes", 0) >= 0.9 * events * share / every
        )

    return scoring, cpu_until(arena, monitor, has_joined_all)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--client", default="confluent", choices=["kafka-python", "confluent"])
    parser.add_argument("--engine", default="python", choices=["python", "native"])
    arguments, found = parser.parse_args(), defaultdict(list)
    rounds, flags = arguments.rounds, ("--client", arguments.client, "--engine", arguments.engine)
    with LocalBroker() as broker, tempfile.TemporaryDirectory() as folder:
        empty, full = (Arena(broker.address, Path(folder), DIGITS) for _ in range(2))
        full.fill(EVENTS)
        for _ in range(rounds):
            starts = costs(empty, flags, 0, 1.0, 1)
            for name, case in CASES.items():
                scoring, monitoring = (
                    total - start
                    for total, start in zip(costs(full, flags, EVENTS, *case), starts, strict=True)
                )
                found[name].append((monitoring / EVENTS * 1e6, scoring / monitoring))
    print(
        f"{hardware()}, {arguments.client}, {arguments.engine} engine. The median of {rounds}, with the range.\n"
    )
    print("| Events | The monitor's µs an event | Scorers it keeps up with |\n|---|---|---|")
    for name, pairs in found.items():
        print(f"| {name} | {' | '.join(map(spread, zip(*pairs, strict=True)))} |")


if __name__ == "__main__":
    main()
