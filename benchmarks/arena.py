"""Starts contenders, ours among them, on one events topic of a real broker."""

import os
import subprocess
import sys
import time
import uuid
from contextlib import closing, contextmanager

import psutil
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import AdminClient
from msgspec.structs import replace

from benchmarks.work import control
from stream_cp.model.trial import Trial
from stream_cp.ops.topics import ensure_topics
from stream_cp.settings.connection import Connection
from stream_cp.settings.pipeline import Pipeline
from stream_cp.store.store import Store
from stream_cp.transports.connect import connect
from tests.deployed import COMMAND

ONE_THREAD = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "STREAM_CP_ENGINE": "python"}
"""The contenders' environment. One that is to run on the native engine says so in its flags."""
NATIVE = ("--engine", "native")


def cpu_seconds(process):
    return sum(psutil.Process(process.pid).cpu_times()[:2])


class Arena:
    def __init__(self, address, folder, work, **as_changes):
        self._as_changes = as_changes
        self.address, self.folder, self.work = address, folder, work
        self.transport = connect(Connection(address, "confluent", connect_timeout=60))
        self.topics = self.new_pipeline().topics
        self.filled = None
        self._watermarks = Consumer({"bootstrap.servers": address, "group.id": "watermarks", "log_level": 0})

    def new_pipeline(self, **topics):
        pipeline = Pipeline(name=uuid.uuid4().hex, **topics)
        ensure_topics(self.transport, pipeline, "scorer", "monitor")
        return pipeline

    def send(self, batches):
        with closing(self.transport.writer()) as writer:
            for batch in batches:
                writer.send(batch)
            writer.commit()

    def fill(self, count):
        plain = (events for events, _ in self.work.stream(self.topics, count))
        self.send(self.work.changes(self.topics, count, **self._as_changes) if self._as_changes else plain)
        self.filled = time.time()

    def count(self, topic):
        partitions = (TopicPartition(topic, number) for number in range(Pipeline().partitions))
        return sum(self._watermarks.get_watermark_offsets(partition, 10)[1] for partition in partitions)

    def service(self, name, pipeline, *flags):
        place = (
            "--bootstrap-servers",
            self.address,
            "--name",
            pipeline.name,
            "--events-topic",
            self.topics.events,
        )
        return [*COMMAND, name, "--store", self.folder / pipeline.name, *place, *flags]

    def scorer(self, *flags, share=1.0, shadow=None, live=None, **recipe):
        """A contender: a function from a new pipeline to the command that serves it.

        `shadow` is a function from the live model to a candidate that runs beside it. `live` is one that
        gives a model to serve in its place.
        """

        def command(pipeline):
            bundle, store = (
                self.work.stock(self.folder / pipeline.name, **recipe),
                Store(str(self.folder / pipeline.name)),
            )
            if live:
                bundle = store.add(live(bundle.model), bundle.manifest)
                store.promote(bundle.version, reason="changed")
            if shadow:
                trial = Trial(store.add(shadow(bundle.model), bundle.manifest).version, "shadow", 0.0, 0.0)
                store.amend(lambda old: replace(old, trial=trial))
            self.send([[control(pipeline.topics, bundle, share)]])
            return self.service("score", pipeline, *flags)

        return command

    def peer(self, name, features=64, classes=10, python=sys.executable):
        start = (python, "-m", "benchmarks.contenders", name, self.address, self.topics.events)
        return lambda pipeline: [*start, pipeline.topics.predictions, features, classes]

    @contextmanager
    def running(self, command):
        log = self.folder / f"{uuid.uuid4().hex}.log"
        with (
            log.open("w") as output,
            subprocess.Popen(list(map(str, command)), env=ONE_THREAD, stderr=output) as process,
        ):
            try:
                yield process
                assert process.poll() is None, log.read_text()
            finally:
                process.kill()

    @contextmanager
    def entered(self, contender):
        """The contender's process, and its pipeline, whose topics are removed afterwards."""
        pipeline = self.new_pipeline(events_topic=self.topics.events)
        with self.running(contender(pipeline)) as process:
            yield process, pipeline
        admin = AdminClient({"bootstrap.servers": self.address, "log_level": 0})
        for removal in admin.delete_topics(
            [pipeline.topics.predictions, pipeline.topics.observations]
        ).values():
            removal.result()
