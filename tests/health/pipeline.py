"""A running pipeline with a steady feed, for tests that break one thing and look at what the product says."""

import json
import threading
import time
from contextlib import closing

from kafka import KafkaAdminClient

from stream_cp.transports.base import Record
from tests import pets
from tests.deployed import Deployment, values

DATA = pets.draw(60_000, 11)
STALE_SECONDS = 3


def features(number, **changes):
    size, speed = DATA.rows.numbers[number].tolist()
    return {"size": size, "speed": speed, "coat": DATA.rows.categories[number, 0]} | changes


class Pipeline(Deployment):
    """Its feed sends about 200 events a second, each with its label, for as long as `events` and `labels` are set."""

    def __init__(self, address, folder, client="confluent", **settings):
        named = {"stale_after": STALE_SECONDS, "partitions": 2} | settings
        super().__init__(
            address, folder, client, {f"STREAM_CP_{k.upper()}": str(v) for k, v in named.items()}
        )
        self.pipeline = type(self.pipeline)(name=self.pipeline.name, partitions=2)
        self.admin = self.enter_context(KafkaAdminClient(bootstrap_servers=address))
        self.events = self.labels = True
        self.garbled, self.sent = False, 0
        pets.stocked(self.store)

    def up(self, *others):
        self.create_topics()
        self.scorer, self.monitor, *started = (self.start(name) for name in ("score", "monitor", *others))
        self.wait(
            lambda: all(service.role() == "active" for service in (self.scorer, self.monitor, *started))
        )
        return self

    def event_records(self, numbers, time=None, **changes):
        return [
            Record(self.topics.events, pets.event(n, features(n, **changes)).value, time=time)
            for n in numbers
        ]

    def label_records(self, numbers, time=None, names=None):
        names = DATA.labels[numbers] if names is None else names
        pairs = zip(numbers, names, strict=True)
        return [Record(self.topics.labels, pets.label(n, name).value, time=time) for n, name in pairs]

    def take(self, count):
        self.sent += count
        return range(self.sent - count, self.sent)

    def burst(self, count, **changes):
        numbers = self.take(count)
        self.send(self.event_records(numbers, **changes) + self.label_records(numbers))

    def feed(self):
        ending = threading.Event()

        def flow():
            with closing(self.transport.writer()) as writer:
                while not ending.wait(0.1):
                    numbers = self.take(20 * self.events)
                    bad = [Record(self.topics.events, b"{") for _ in numbers]
                    writer.send(bad if self.garbled else self.event_records(numbers))
                    writer.send(self.label_records(numbers) if self.labels and not self.garbled else [])
                    writer.commit()

        thread = threading.Thread(target=flow)
        thread.start()
        self.callback(thread.join)
        self.callback(ending.set)

    def board(self):
        return json.loads(self.monitor.get("/dashboard.json") or "{}")

    def count(self, name):
        return (self.board().get("status") or {"counts": {}})["counts"].get(name, 0)

    def problems(self):
        return {problem["kind"]: problem for problem in self.board()["health"]["problems"]}

    def alerts(self, kind, severity="warning"):
        if not hasattr(self, "_alerts"):
            self._alerts = self.follow(self.topics.alerts)
        return [a for a in values(self._alerts()) if (a["kind"], a["severity"]) == (kind, severity)]

    def named(self, kind):
        """Waits until a problem is on the dashboard, in a metric and in an alert, and returns it."""
        problem = self.wait(lambda: self.problems().get(kind), seconds=40)
        assert self.board()["health"]["ok"] is False
        lines = self.monitor.get("/metrics").splitlines()
        assert [
            line[-3:] for line in lines if line.startswith("stream_cp_problem") and f'"{kind}"' in line
        ] == ["1.0"]
        assert time.time() - 120 < problem["since"] <= time.time()
        self.wait(lambda: self.alerts(kind), seconds=30)
        return problem

    def healthy(self):
        self.wait(
            lambda: self.board().get("status") and self.board()["health"] == {"ok": True, "problems": []}, 60
        )

    def delete(self, topic):
        self.admin.delete_topics([topic])
        self.wait(lambda: topic not in self.admin.list_topics())

    def create(self, topic, **config):
        config = {name.replace("_", "."): str(value) for name, value in config.items()}
        self.admin.create_topics({topic: {"num_partitions": 1, "configs": config}})
