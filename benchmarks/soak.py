"""Memory and disk over a long stream.

    python -m benchmarks.soak [--events 5000000] [--client confluent] [--rate 20000]

Runs the three services on a broker of its own, with labels for a tenth of the events. Exits with 1 unless the
scorer stays under 200 MB, and everything has levelled off: the last quarter's peak is within 10% of the peak
before it.
"""

import argparse
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing

import psutil

from benchmarks.work import DIGITS, hardware
from tests.broker import LocalBroker
from tests.deployed import Deployment

HORIZON_EVENTS = 500_000


def run(events, client, rate):
    """Megabytes of each measure, through the run."""
    sizes = defaultdict(list)
    with (
        LocalBroker() as broker,
        tempfile.TemporaryDirectory() as folder,
        Deployment(broker.address, folder, client) as deployment,
    ):
        DIGITS.stock(deployment.store, teacher="forest")
        services = {name: deployment.start(name) for name in ("score", "recalibrate")}
        monitor = services["monitor"] = deployment.start("monitor", "--horizon", HORIZON_EVENTS / rate)
        deployment.wait(lambda: all(service.role() == "active" for service in services.values()))

        def observed():
            return (monitor.status() or {"counts": {}})["counts"].get("observations", 0)

        with closing(deployment.transport.writer()) as writer:
            sent, due = 0, time.monotonic()
            for batch, labels in DIGITS.stream(deployment.topics, events):
                time.sleep(max(due - time.monotonic(), 0))
                sent, due = sent + len(batch), max(due, time.monotonic()) + len(batch) / rate
                writer.send(batch + labels[::10])
                deployment.wait(lambda sent=sent: sent - observed() < HORIZON_EVENTS / 5)
                for name, service in services.items():
                    sizes[f"{name} memory"].append(
                        psutil.Process(service.process.pid).memory_info().rss / 1e6
                    )
                files = (deployment.folder / ".stream-cp").iterdir()
                sizes["monitor disk"].append(sum(file.stat().st_size for file in files) / 1e6)
            writer.commit()
        deployment.wait(lambda: observed() == events)
    return sizes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=5_000_000)
    parser.add_argument("--client", default="confluent", choices=["kafka-python", "confluent"])
    parser.add_argument("--rate", type=float, default=20_000, help="events a second, at most")
    sizes = run(**vars(parser.parse_args()))
    print(
        f"{hardware()}. The peak in each quarter of the run, in MB.\n\n| | 1 | 2 | 3 | 4 |\n|---|---|---|---|---|"
    )
    failed = max(sizes["score memory"]) >= 200
    for name, values in sizes.items():
        peaks = [max(values[len(values) * n // 4 : len(values) * (n + 1) // 4]) for n in range(4)]
        print(f"| {name} | {' | '.join(f'{peak:.0f}' for peak in peaks)} |")
        failed |= peaks[3] > 1.1 * max(peaks[:3])
    sys.exit(failed)


if __name__ == "__main__":
    main()
