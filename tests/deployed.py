"""The product as it is deployed: each service a process of its own, on a real broker."""

import json
import os
import signal
import subprocess
import sys
import time
import urllib.request
import uuid
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import msgspec

from stream_cp.ops.topics import ensure_topics
from stream_cp.settings.connection import Connection
from stream_cp.settings.pipeline import Pipeline
from stream_cp.transports.connect import connect
from tests.broker import free_ports
from tests.transports.rig import drain

COMMAND = (sys.executable, "-m", "stream_cp")


@dataclass
class Service:
    process: subprocess.Popen
    arguments: tuple
    port: int
    log: Path

    def get(self, route):
        """The body, or None while the route does not answer with success."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://127.0.0.1:{self.port}{route}", timeout=5) as response:
                return response.read().decode()
        except OSError:
            return None

    def role(self):
        return (self.get("/readyz") or "").strip()

    def status(self):
        return json.loads(self.get("/dashboard.json") or "{}").get("status")

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


class Deployment(ExitStack):
    """One pipeline under a name of its own. Leaving the `with` block ends every process that it started."""

    def __init__(self, address, folder, client="confluent", environment=(), **pipeline):
        super().__init__()
        self.folder, self.store, self.services = Path(folder), Path(folder, "store"), []
        self.pipeline = Pipeline(name=f"test-{uuid.uuid4().hex[:8]}", **pipeline)
        self.topics = self.pipeline.topics
        settings = {
            "bootstrap_servers": address,
            "client": client,
            "store": self.store,
            "name": self.pipeline.name,
        }
        named = {f"STREAM_CP_{name.upper()}": str(value) for name, value in (settings | pipeline).items()}
        self.environment = os.environ | named | dict(environment)
        self.transport = connect(Connection(address, "confluent", connect_timeout=60))

    def run(self, *arguments, environment=()):
        done = subprocess.run(
            [*COMMAND, *map(str, arguments)],
            env=self.environment | dict(environment),
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def start(self, *arguments, port=None, environment=()):
        port, log = port or free_ports(1)[0], self.folder / f"{len(self.services)}-{arguments[0]}.log"
        with log.open("w") as output:
            command = [*COMMAND, *map(str, arguments), "--http-port", str(port)]
            process = subprocess.Popen(
                command,
                env=self.environment | dict(environment),
                cwd=self.folder,
                stdout=output,
                stderr=output,
                process_group=0,
            )
        self.services.append(Service(process, arguments, port, log))
        self.callback(self.services[-1].kill)
        return self.services[-1]

    def create_topics(self):
        ensure_topics(self.transport, self.pipeline, "scorer", "monitor", "recalibrator")

    def send(self, records):
        with closing(self.transport.writer()) as writer:
            writer.send(records)
            writer.commit()

    def follow(self, topic):
        """A function that returns the topic's committed records so far."""
        reader, records = self.enter_context(closing(self.transport.reader([topic], {}))), []

        def so_far():
            while batch := reader.poll(10_000, 0.05):
                records.extend(batch)
                if not reader.behind():
                    break
            return records

        return so_far

    def read_whole(self, topic):
        """The committed records of a topic that has some. One poll of a new reader may return none."""
        with closing(self.transport.reader([topic], {})) as reader:
            records = drain(reader)
        assert records, f"{topic} is empty"
        return records

    def wait(self, condition, seconds=120):
        """The condition's first true value. If there is none in time, fails with the end of every log."""
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            crashed = [service for service in self.services if (service.process.poll() or 0) > 0]
            assert not crashed, self.logs()
            assert time.monotonic() < deadline, self.logs()
            time.sleep(0.2)
        return value

    def logs(self, tail=3000):
        return "\n".join(
            f"--- {service.log.name}\n{service.log.read_text()[-tail:]}" for service in self.services
        )


def values(records):
    return [msgspec.json.decode(record.value) for record in records]
