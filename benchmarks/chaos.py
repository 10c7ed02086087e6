"""Nothing lost and nothing doubled, whatever is killed or taken away.

    python -m benchmarks.chaos [--client confluent] [--engine native] [--delivery at-least-once]
                               [--events N] [--faults N] [--brokers N]

Runs three scorers, the monitor and the recalibrator on a cluster of its own, feeds them a drifting stream in
which 1% of events are bad, injects faults, and then audits the topics. Exits with 1 if the audit fails.
"""

import argparse
import itertools
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from contextlib import closing

import msgspec

from benchmarks.faults import SESSION_SECONDS, Chaos
from stream_cp.messages.labels import label_record
from stream_cp.simulation.stream import event_records
from stream_cp.transports.base import Interrupted
from tests import pets
from tests.broker import Cluster
from tests.deployed import Deployment

KEYS = 500
BATCH = 50
FLOW_SECONDS = 1.5
"""The events of one fault are spread over this long, and the fault strikes somewhere in the middle."""


def messages(topics, count):
    """Batches of events, each with the labels of the batch before. Every hundredth event is cut off."""
    data, labels = pets.draw(count, drift_at=count // 3), []
    for start in range(0, count, BATCH):
        numbers, batch = range(start, start + BATCH), data[start : start + BATCH]
        events = event_records(topics, pets.SCHEMA, batch.rows, list(map(str, numbers)))
        for number, event in zip(numbers, events, strict=True):
            event.key = b"user-%d" % (number * 7919 % KEYS)
            event.value = event.value[:-9] if number % 100 == 99 else event.value
        yield events + labels
        labels = [label_record(topics, str(n), name) for n, name in zip(numbers, batch.labels, strict=True)]
    yield labels


def strike(chaos, batches, fault):
    """Injects a fault while the batches flow."""
    deployment, struck, failures = chaos.deployment, threading.Event(), []
    if fault == chaos.backfill_old_events:
        return fault([record for batch in batches for record in batch])
    if fault in chaos.stop_the_feed:
        # The feed must itself be exactly-once, so it leaves the scorers a backlog and waits.
        deployment.send([record for batch in batches for record in batch])
        return fault()

    def flow():
        try:
            with closing(chaos.feed_transport.writer()) as writer:
                for batch in batches:
                    writer.send(batch)
                    struck.wait(FLOW_SECONDS / len(batches))
                writer.commit()
        except Interrupted as error:
            failures.append(error)

    feeder = threading.Thread(target=flow)
    feeder.start()
    time.sleep(FLOW_SECONDS * chaos.rng.uniform(0.3, 0.7))
    fault()
    struck.set()
    feeder.join()
    assert not failures, f"the feed itself failed, so there is nothing to audit: {failures}"
    return None


class Prediction(msgspec.Struct):
    id: str
    model: str
    set: list[str]


def audit(chaos, count):
    """Each check, and how many times it was broken."""
    deployment, topics = chaos.deployment, chaos.deployment.topics
    predictions, letters = deployment.follow(topics.predictions), deployment.follow(topics.dead_letters)

    # Waits while there is progress, and a little longer than a dead member can hold its partitions.
    seen, since = None, time.monotonic()
    while time.monotonic() - since < (3 if seen and seen[0] >= count else 15) * SESSION_SECONDS:
        progress = len(predictions()) + len(letters()), (chaos.monitor.status() or {}).get("counts")
        seen, since = progress, since if progress == seen and progress[1] else time.monotonic()
        deployment.wait(chaos.monitor.role, seconds=600)
        time.sleep(1)

    decode, by_key = msgspec.json.Decoder(Prediction).decode, defaultdict(list)
    found = [decode(record.value) for record in predictions()]
    for record, prediction in zip(predictions(), found, strict=True):
        by_key[record.key].append(int(prediction.id))
    refused = [int(letter.value.split(b'"')[3]) for letter in letters()]
    times = Counter([int(prediction.id) for prediction in found] + refused)
    truth, status = pets.draw(count, drift_at=count // 3).labels, chaos.monitor.status()
    covered = sum(truth[int(prediction.id)] in prediction.set for prediction in found)
    coverage, models = status["total"]["coverage"], {prediction.model for prediction in found}
    print(f"{len(found):,} predictions from {len(models)} models; {len(refused):,} dead letters")
    return {
        "events lost": sum(number not in times for number in range(count)),
        "events answered twice": sum(answered > 1 for answered in times.values()),
        "dead letters beside the bad events": abs(len(refused) - count // 100),
        "keys out of order": sum(ids != sorted(ids) for ids in by_key.values()),
        "monitor's observations beside the recount": abs(status["counts"]["observations"] - len(found)),
        "monitor's labels beside the recount": abs(status["counts"]["labels"] - chaos.labels_expected(count)),
        "monitor's outcomes beside the recount": abs(coverage["count"] - len(found)),
        "monitor's covered beside the recount": abs(round(coverage["value"] * coverage["count"]) - covered),
    }


def run(client, engine, delivery, events, faults, brokers):
    settings = {
        "SESSION_TIMEOUT": SESSION_SECONDS,
        "CONNECT_TIMEOUT": 20,
        "CREATE_TOPICS": False,
        "ENGINE": engine,
    }
    environment = {f"STREAM_CP_{name}": str(value) for name, value in settings.items()}
    with (
        Cluster(brokers) as cluster,
        tempfile.TemporaryDirectory() as folder,
        Deployment(cluster.address, folder, client, environment) as deployment,
    ):
        pets.stocked(deployment.store)
        chaos, began = Chaos(cluster, deployment, delivery), time.monotonic()
        batches = messages(deployment.topics, events)
        for number, fault in zip(range(1, faults + 1), itertools.cycle(chaos.faults)):
            chaos.settle()
            print(
                f"{time.monotonic() - began:5.0f} s, fault {number}: {fault.__name__.replace('_', ' ')}",
                flush=True,
            )
            strike(chaos, list(itertools.islice(batches, events // BATCH // faults)), fault)
        chaos.settle()
        deployment.send([record for batch in batches for record in batch])
        return audit(chaos, events)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--client", default="kafka-python", choices=["kafka-python", "confluent"])
    parser.add_argument("--engine", default="python", choices=["python", "native"])
    parser.add_argument("--delivery", default="exactly-once", choices=["exactly-once", "at-least-once"])
    parser.add_argument("--events", type=int, default=1_000_000, help="a multiple of 100")
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--brokers", type=int, default=3)
    broken = run(**vars(parser.parse_args()))
    for check, times in broken.items():
        print(f"{'FAIL' if times else 'ok  '} {check}: {times}")
    sys.exit(any(broken.values()))


if __name__ == "__main__":
    main()
