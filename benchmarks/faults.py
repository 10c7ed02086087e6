"""The services that benchmarks/chaos.py runs, and each fault that it can do to them."""

import random
import resource
import shutil
import signal
import time
from contextlib import closing

from kafka import KafkaAdminClient

from stream_cp.settings.connection import Connection
from stream_cp.store.store import Store
from stream_cp.transports.base import Record
from stream_cp.transports.connect import connect
from tests import pets

SESSION_SECONDS = 4
AWAY_SECONDS = 4
"""How long the store, the disk or a topic stays away. The services notice each within three seconds."""
DAY = 86_400


class Chaos:
    def __init__(self, cluster, deployment, delivery):
        self.cluster, self.deployment, self.delivery = cluster, deployment, delivery
        self.rng, self.topics = random.Random(0), deployment.topics
        # The feed waits out any fault, as a feed that gave up could not say what it had sent.
        self.feed_transport = deployment.transport = connect(Connection(cluster.address, "confluent", 200))
        deployment.create_topics()
        for topic in (self.topics.events, self.topics.labels):
            self.configure(topic, "retention.ms", -1)
        for topic in (self.topics.observations, self.topics.examples, self.topics.predictions):
            self.configure(topic, "message.timestamp.before.max.ms", 3_600_000)
        self.scorers = [self.new_scorer() for _ in range(3)]
        self.monitor, self.recalibrator = deployment.start("monitor"), deployment.start("recalibrate")
        self.message_bytes, self.labels_read_again = 200_000, 0
        self.faults = (
            *(self.kill_a_scorer, self.swap_the_model, self.kill_the_monitor, self.freeze_a_scorer),
            *(self.kill_the_recalibrator, self.restart_a_broker, self.backfill_old_events),
            *(self.lower_the_limit_on_messages, self.corrupt_the_monitors_state, self.crash_a_broker),
            *(self.take_the_store_away, self.replace_a_scorer, self.fill_the_monitors_disk),
            *(self.delete_the_alerts_topic, self.make_the_labels_topic_again, self.kill_a_scorer),
            *(self.crash_a_broker, self.lose_the_monitors_disk, self.swap_the_model, self.kill_the_monitor),
        )
        alone = (self.restart_a_broker, self.crash_a_broker) if len(cluster.brokers) == 1 else ()
        self.stop_the_feed = (*alone, self.make_the_labels_topic_again)

    def new_scorer(self):
        return self.deployment.start("score", "--delivery", self.delivery)

    def settle(self):
        services = (*self.scorers, self.monitor, self.recalibrator)
        # A monitor that is rebuilding is not waited for, so that later faults strike it in that state too.
        self.deployment.wait(lambda: all(map(_is_up, services)), seconds=300)

    def configure(self, topic, name, value):
        with closing(self.deployment.transport.admin()) as admin:
            admin.configure(topic, name, str(value))

    def delete(self, topic):
        with KafkaAdminClient(bootstrap_servers=self.cluster.address.split(",")) as admin:
            admin.delete_topics([topic])

    def labels_expected(self, sent):
        return sent + self.labels_read_again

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
        leaving = self.scorers.pop(0)
        if leaving.stop() != 0:
            print(f"The scorer did not stop cleanly:\n{leaving.log.read_text()[-6000:]}")
            self.deployment.services.remove(leaving)

    def kill_the_monitor(self):
        self.monitor.kill()
        self.monitor = self.deployment.start("monitor")

    def lose_the_monitors_disk(self):
        self.monitor.kill()
        shutil.rmtree(self.deployment.folder / ".stream-cp", ignore_errors=True)
        self.monitor, self.labels_read_again = self.deployment.start("monitor"), 0

    def corrupt_the_monitors_state(self):
        self.monitor.kill()
        for path in (self.deployment.folder / ".stream-cp").glob("*.sqlite*"):
            with path.open("r+b") as file:
                file.write(self.rng.randbytes(20_000))
        self.monitor, self.labels_read_again = self.deployment.start("monitor"), 0

    def fill_the_monitors_disk(self):
        """Every write past the first 30,000 bytes of a file fails, as on a full disk."""
        resource.prlimit(self.monitor.process.pid, resource.RLIMIT_FSIZE, (30_000, resource.RLIM_INFINITY))
        time.sleep(AWAY_SECONDS)
        resource.prlimit(self.monitor.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)

    def kill_the_recalibrator(self):
        self.recalibrator.kill()
        self.recalibrator = self.deployment.start("recalibrate")

    def swap_the_model(self):
        store, made = Store(str(self.deployment.store)), pets.trained(self.rng.randrange(3))
        store.promote(store.add(made.model, made.provenance, made.teacher).version, reason="a swap")

    def take_the_store_away(self):
        away = self.deployment.store.rename(self.deployment.folder / "away")
        time.sleep(AWAY_SECONDS)
        away.rename(self.deployment.store)

    def backfill_old_events(self, records):
        for record in records:
            record.time = time.time() - 10 * DAY
        self.deployment.send(records)

    def lower_the_limit_on_messages(self):
        self.message_bytes = self.message_bytes * 2 // 3
        for topic in (self.topics.observations, self.topics.examples, self.topics.predictions):
            self.configure(topic, "max.message.bytes", self.message_bytes)

    def delete_the_alerts_topic(self):
        """It is the one topic that every service writes to and that the audit does not read."""
        self.delete(self.topics.alerts)
        time.sleep(AWAY_SECONDS)
        self.deployment.create_topics()

    def make_the_labels_topic_again(self):
        """Its owner then sends every label again. None may be skipped, and none may count twice."""
        with closing(self.deployment.transport.reader([self.topics.labels], {})) as reader:
            labels = []
            while reader.behind():
                labels += (Record(r.topic, r.value, r.key, time=r.time) for r in reader.poll(10_000, 0.05))
        # The count of labels that were read can be audited only if the monitor had read all of the old topic.
        self.deployment.wait(lambda: self.labels_read() == self.labels_expected(len(labels)), seconds=600)
        self.delete(self.topics.labels)
        self.deployment.wait(lambda: not self.exists(self.topics.labels))
        self.deployment.create_topics()
        self.configure(self.topics.labels, "retention.ms", -1)
        for start in range(0, len(labels), 100_000):
            self.deployment.send(labels[start : start + 100_000])
        self.labels_read_again += len(labels)

    def labels_read(self):
        return (self.monitor.status() or {"counts": {}})["counts"].get("labels")

    def exists(self, topic):
        with closing(self.deployment.transport.admin()) as admin:
            return bool(admin.describe([topic]))

    def restart_a_broker(self):
        self.rng.choice(self.cluster.brokers).restart()

    def crash_a_broker(self):
        broker = self.rng.choice(self.cluster.brokers)
        broker.kill()
        broker.start()


def _is_up(service):
    return service.role() or (service.get("/healthz") or "").strip() == "rebuilding"
