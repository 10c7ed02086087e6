"""The three services as processes on a real broker, over a drifting file.

    python -m benchmarks.loop DATA.csv.gz [--client confluent] [--rate 500]

The file's last column is its label. Exits with 1 unless every event gets one prediction, an alert fires, a new
model goes live, and coverage from then on is at least .80.
"""

import argparse
import gzip
import json
import sys
import tempfile
from pathlib import Path

from tests.broker import LocalBroker
from tests.deployed import Deployment, values


def run_loop(deployment, lines, label, rate, *flags):
    """Trains on 2,000 rows and sends the rest. Returns the coverage, and the events, after the first swap."""
    header, *rows = lines
    for name, part in {"first.csv": range(2000), "rest.csv": range(2000, len(rows))}.items():
        (deployment.folder / name).write_text("\n".join([f"row,{header}", *(f"{n},{rows[n]}" for n in part)]))
    first = json.loads(
        deployment.run("train", "first.csv", "--label", label, "--id", "row", "--json", *flags)
    )["model"]
    services = [deployment.start(name) for name in ("score", "monitor", "recalibrate")]
    deployment.wait(lambda: all(service.role() == "active" for service in services))
    predictions, alerts = map(deployment.follow, (deployment.topics.predictions, deployment.topics.alerts))
    deployment.run("send", "rest.csv", "--label", label, "--id", "row", "--rate", rate)
    deployment.wait(lambda: len(predictions()) >= len(rows) - 2000)
    assert [service.stop() for service in services] == [0, 0, 0]

    found = sorted(values(predictions()), key=lambda prediction: int(prediction["id"]))
    assert [int(prediction["id"]) for prediction in found] == list(range(2000, len(rows)))
    assert "coverage" in {alert["kind"] for alert in values(alerts())}
    swapped = [prediction for prediction in found if prediction["model"] != first]
    covered = [rows[int(prediction["id"])].rpartition(",")[2] in prediction["set"] for prediction in swapped]
    return sum(covered) / max(len(covered), 1), len(covered)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--client", default="kafka-python", choices=["kafka-python", "confluent"])
    parser.add_argument("--rate", type=float, default=500, help="events a second")
    arguments = parser.parse_args()
    lines = gzip.decompress(arguments.data.read_bytes()).decode().splitlines()
    with (
        LocalBroker() as broker,
        tempfile.TemporaryDirectory() as folder,
        Deployment(broker.address, folder, arguments.client) as deployment,
    ):
        coverage, events = run_loop(deployment, lines, lines[0].rpartition(",")[2], arguments.rate)
    print(f"Coverage {coverage:.3f} over the {events:,} predictions after the first swap")
    sys.exit(coverage < 0.8)


if __name__ == "__main__":
    main()
