"""The compose file's own commands, run as processes. Only addresses, ports and folders are changed."""

import json
import os
import shutil
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

from tests.broker import free_ports
from tests.programs import missing

ROOT = Path(__file__).parents[2]
IMAGE = "stream-cp:local"
SERVICES = ("scorer", "monitor", "recalibrator")


@cache
def configuration():
    """The file as Compose itself reads it, with every profile."""
    for compose in (["docker-compose"], ["docker", "compose"]):
        if (
            shutil.which(compose[0])
            and not subprocess.run([*compose, "version"], capture_output=True).returncode
        ):
            command = [*compose, "--profile", "observability", "config", "--format", "json"]
            return json.loads(subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout)
    return missing("docker compose or docker-compose")


def panel_queries():
    panels = json.loads((ROOT / "services/grafana/dashboards/stream-cp.json").read_text())["panels"]
    return [target["expr"] for panel in panels for target in panel["targets"]]


def get(port, path):
    with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", timeout=30) as response:
        return response.read().decode()


def until(found, what, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := found()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.25)
    return value


class Stack(ExitStack):
    """`folder` stands for the image's /data."""

    def __init__(self, broker, folder, **settings):
        super().__init__()
        self.services = {n: s for n, s in configuration()["services"].items() if s["image"] == IMAGE}
        self.ports = dict(zip(SERVICES, free_ports(3), strict=True))
        self.processes = {}
        self._broker, self._folder, self._settings = broker, folder, settings

    def up(self):
        """Starts each command once what it depends on has happened."""
        needs = {name: service.get("depends_on", {}) for name, service in self.services.items()}
        for name in filter(self.services.__contains__, TopologicalSorter(needs).static_order()):
            for other in needs[name].keys() & self.services.keys():
                if needs[name][other]["condition"] == "service_healthy":
                    until(lambda other=other: self.healthy(other), f"{other} to be healthy")
                else:
                    self.wait(other)
            self.start(name)

    def start(self, name):
        with (self._folder / f"{name}.log").open("a") as log:
            command = ["stream-cp", *self.services[name]["command"]]
            self.processes[name] = process = subprocess.Popen(
                command, stdout=log, stderr=log, cwd=self._folder, env=self._environment(name)
            )
        self.callback(process.wait)
        self.callback(process.kill)

    def wait(self, name):
        assert self.processes[name].wait(300) == 0, self.log(name)

    def stop(self, name):
        self.processes[name].terminate()
        self.wait(name)

    def healthy(self, name):
        assert self.processes[name].poll() is None, self.log(name)
        _, *check = self.services[name]["healthcheck"]["test"]
        return not subprocess.run(check, env=self._environment(name), capture_output=True).returncode

    def log(self, name):
        return (self._folder / f"{name}.log").read_text()

    def _environment(self, name):
        here = {
            "STREAM_CP_BOOTSTRAP_SERVERS": self._broker,
            "STREAM_CP_HTTP_HOST": "127.0.0.1",
            "STREAM_CP_HTTP_PORT": str(self.ports.get(name)),
        }
        given = {
            key: here.get(key, value.replace("/data", str(self._folder)))
            for key, value in self.services[name]["environment"].items()
        }
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        return os.environ | given | self._settings | {"PATH": path}
