"""Nothing lost and nothing doubled, whatever is killed.

    python -m benchmarks.chaos [--client confluent] [--delivery at-least-once] [--events N] [--faults N]

Runs three scorers, the monitor and the recalibrator on a broker of its own, feeds them a drifting stream in
which 1% of events are bad, injects faults, and then audits the topics. Exits with 1 if the audit fails.
"""

import argparse
import itertools
import random
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict

from stream_cp.simulation.stream import event_records, label_record
from stream_cp.store.store import Store
from tests import pets
from tests.broker import LocalBroker
from tests.deployed import Deployment, values

SESSION_SECONDS = 4
KEYS = 500
BATCH = 50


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


class Chaos:
    def __init__(self, broker, deployment, delivery):
        self.broker, self.deployment, self.delivery = broker, deployment, delivery
        self.rng = random.Random(0)
        self.scorers = [self.new_scorer() for _ in range(3)]
        self.monitor, self.recalibrator = deployment.start("monitor"), deployment.start("recalibrate")
        self.faults = (
            *(self.kill_a_scorer, self.swap_the_model, self.kill_the_monitor, self.freeze_a_scorer),
            *(self.kill_the_recalibrator, self.replace_a_scorer, self.restart_the_broker),
            *(self.kill_a_scorer, self.lose_the_monitors_disk, self.crash_the_broker),
        )

    def new_scorer(self):
        return self.deployment.start("score", "--delivery", self.delivery)

    def settle(self):
        services = (*self.scorers, self.monitor, self.recalibrator)
        self.deployment.wait(lambda: all(service.role() for service in services), seconds=180)

    def kill_a_scorer(self):
        self.scorers.pop(0).kill()
        self.scorers.append(self.new_scorer())

    def freeze_a_scorer(self):
        self.scorers[0].process.send_signal(signal.SIGSTOP)
        time.sleep(SESSION_SECONDS + 2)
        self.scorers[0].process.send_signal(signal.SIGCONT)

    def replace_a_scorer(self):
        """One joins, and then another leaves."""
        self.scorers.append(self.new_scorer())
        self.settle()
        assert self.scorers.pop(0).stop() == 0

    def kill_the_monitor(self):
        self.monitor.kill()
        self.monitor = self.deployment.start("monitor")

    def lose_the_monitors_disk(self):
        self.monitor.kill()
        shutil.rmtree(self.deployment.folder / ".stream-cp", ignore_errors=True)
        self.monitor = self.deployment.start("monitor")

    def kill_the_recalibrator(self):
        self.recalibrator.kill()
        self.recalibrator = self.deployment.start("recalibrate")

    def swap_the_model(self):
        store, made = Store(str(self.deployment.store)), pets.trained(self.rng.randrange(3))
        store.promote(store.add(made.model, made.provenance, made.teacher).version, reason="a swap")

    def restart_the_broker(self):
        self.broker.restart()

    def crash_the_broker(self):
        self.broker.kill()
        self.broker.start()


def strike(chaos, batches, fault):
    """Injects a fault while the batches flow."""
    deployment, struck = chaos.deployment, threading.Event()
    if fault in (chaos.restart_the_broker, chaos.crash_the_broker):
        # The feed must itself be exactly-once, so it leaves the scorers a backlog and waits.
        deployment.send([record for batch in batches for record in batch])
        return fault()

    def flow():
        writer = deployment.transport.writer()
        for batch in batches:
            writer.send(batch)
            struck.wait(0.02)
        writer.commit()
        writer.close()

    feeder = threading.Thread(target=flow)
    feeder.start()
    time.sleep(len(batches) * 0.02 * chaos.rng.uniform(0.3, 0.7))
    fault()
    struck.set()
    return feeder.join()


def audit(chaos, count):
    """Each check, and how many times it was broken."""
    deployment, topics = chaos.deployment, chaos.deployment.topics
    predictions, letters = deployment.follow(topics.predictions), deployment.follow(topics.dead_letters)

    def answers():
        refused = [int(letter.value.split(b'"')[3]) for letter in letters()]
        return Counter([int(found["id"]) for found in values(predictions())] + refused)

    # Waits while there is progress, and a little longer than a dead member can hold its partitions.
    seen, since = None, time.monotonic()
    while time.monotonic() - since < (3 if seen and seen[0] >= count else 10) * SESSION_SECONDS:
        progress = len(answers()), len(predictions()), (chaos.monitor.status() or {}).get("counts")
        seen, since = progress, since if progress == seen and progress[2] else time.monotonic()
        deployment.wait(chaos.monitor.role)
        time.sleep(1)

    found, times, by_key = values(predictions()), answers(), defaultdict(list)
    for record, prediction in zip(predictions(), found, strict=True):
        by_key[record.key].append(int(prediction["id"]))
    truth, status = pets.draw(count, drift_at=count // 3).labels, chaos.monitor.status()
    covered = sum(truth[int(prediction["id"])] in prediction["set"] for prediction in found)
    coverage = status["total"]["coverage"]
    print(
        f"{len(found):,} predictions from {len({p['model'] for p in found})} models; {len(letters()):,} dead letters"
    )
    return {
        "events lost": sum(number not in times for number in range(count)),
        "events answered twice": sum(answered > 1 for answered in times.values()),
        "dead letters beside the bad events": abs(len(letters()) - count // 100),
        "keys out of order": sum(ids != sorted(ids) for ids in by_key.values()),
        "monitor's observations beside the recount": abs(status["counts"]["observations"] - len(found)),
        "monitor's labels beside the recount": abs(status["counts"]["labels"] - count),
        "monitor's outcomes beside the recount": abs(coverage["count"] - len(found)),
        "monitor's covered beside the recount": abs(round(coverage["value"] * coverage["count"]) - covered),
    }


def run(client, delivery, events, faults):
    settings = {"STREAM_CP_SESSION_TIMEOUT": str(SESSION_SECONDS), "STREAM_CP_CONNECT_TIMEOUT": "20"}
    with (
        LocalBroker() as broker,
        tempfile.TemporaryDirectory() as folder,
        Deployment(broker.address, folder, client, settings) as deployment,
    ):
        pets.stocked(deployment.store)
        deployment.create_topics()
        chaos, batches = Chaos(broker, deployment, delivery), messages(deployment.topics, events)
        for number, fault in zip(range(1, faults + 1), itertools.cycle(chaos.faults)):
            chaos.settle()
            print(f"fault {number}: {fault.__name__.replace('_', ' ')}", flush=True)
            strike(chaos, list(itertools.islice(batches, events // BATCH // faults)), fault)
        chaos.settle()
        deployment.send([record for batch in batches for record in batch])
        return audit(chaos, events)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--client", default="kafka-python", choices=["kafka-python", "confluent"])
    parser.add_argument("--delivery", default="exactly-once", choices=["exactly-once", "at-least-once"])
    parser.add_argument("--events", type=int, default=200_000, help="a multiple of 100")
    parser.add_argument("--faults", type=int, default=30)
    broken = run(**vars(parser.parse_args()))
    for check, times in broken.items():
        print(f"{'FAIL' if times else 'ok  '} {check}: {times}")
    sys.exit(any(broken.values()))


if __name__ == "__main__":
    main()
