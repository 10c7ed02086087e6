"""A real Apicurio Registry, through its Confluent-compatible API, and a proxy that can fail in front of it."""

import base64
import json
import os
import subprocess
import tarfile
import tempfile
import threading
import time
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx2

from tests.broker import free_ports
from tests.programs import program

APP, VERSION = "apicurio-registry-app", "2.6.13.Final"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "stream-cp", f"{APP}-{VERSION}")
HTTP = httpx2.Client(trust_env=False, timeout=60)


def _jar():
    if not CACHE.is_dir():
        CACHE.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE.parent) as staging:
            artifact = f"-Dartifact=io.apicurio:{APP}:{VERSION}:tar.gz:all"
            pom = Path(__file__).parents[2] / "services" / "kafka" / "pom.xml"
            copy = [
                program("mvn"),
                "--quiet",
                "--batch-mode",
                "-f",
                pom,
                "dependency:copy",
                artifact,
                f"-DoutputDirectory={staging}",
            ]
            subprocess.run(copy, check=True)
            with tarfile.open(next(Path(staging).glob("*.tar.gz"))) as archive:
                archive.extractall(Path(staging, "app"), filter="data")
            Path(staging, "app").rename(CACHE)
    return CACHE / f"{APP}-{VERSION}-runner.jar"


@contextmanager
def apicurio(folder):
    """Its URL. It keeps its schemas in memory."""
    port, log = free_ports(1)[0], folder / "registry.log"
    java = [program("java"), "-Xmx400m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
    command = [*java, "-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}", "-jar", _jar()]
    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=folder, stdout=output, stderr=output) as process,
    ):
        try:
            deadline = time.monotonic() + 180
            while "Listening on" not in log.read_text():
                assert process.poll() is None, log.read_text()[-4000:]
                assert time.monotonic() < deadline, log.read_text()[-4000:]
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/apis/ccompat/v7"
        finally:
            process.kill()


def register(url, schema, kind="AVRO", subject=None, references=()):
    """The first five bytes of a message by this schema."""
    text = schema if kind == "PROTOBUF" else json.dumps(schema)
    body = {"schema": text, "schemaType": kind, "references": list(references)}
    answer = HTTP.post(f"{url}/subjects/{subject or uuid.uuid4().hex}/versions", json=body)
    return b"\0" + answer.raise_for_status().json()["id"].to_bytes(4)


class Proxy(ThreadingHTTPServer):
    """Passes requests on to the registry, if they have the login.

    While `fault` is a status it answers with that, and a page; while it is 0, it hangs up.
    """

    USER, PASSWORD = "alice", "correct:horse-7c1f"
    LOGIN = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()

    def __init__(self, registry, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.registry, self.fault, self.requests = registry, None, 0
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        proxy, login = self.server, self.headers["Authorization"]
        proxy.requests += 1
        content = self.rfile.read(int(self.headers["Content-Length"] or 0))
        status = proxy.fault if login == f"Basic {proxy.LOGIN}" else 401
        if status == 0:
            return
        body = f"<html>You sent {login}</html>".encode()
        if status is None:
            headers = {"Content-Type": "application/json"}
            answer = HTTP.request(self.command, proxy.registry + self.path, content=content, headers=headers)
            status, body = answer.status_code, answer.content
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass
