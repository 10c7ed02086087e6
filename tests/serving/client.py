"""A `serve` process, and requests to it."""

import http.client
import json
import os
import subprocess
import time
from contextlib import closing, contextmanager

from tests.broker import free_ports
from tests.deployed import COMMAND, Service


class Client:
    def __init__(self, service, **headers):
        self.service, self._headers = service, {"Content-Type": "application/json", **headers}
        self._connection = http.client.HTTPConnection("127.0.0.1", service.port, timeout=60)

    def request(self, method, route, body=None, **headers):
        """The status and the body. A connection that the server closed for being idle is opened again."""
        body = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        try:
            self._connection.request(method, route, body, self._headers | headers)
            response = self._connection.getresponse()
        except ConnectionError:
            self.close()
            self._connection.request(method, route, body, self._headers | headers)
            response = self._connection.getresponse()
        data = response.read()
        return response.status, json.loads(data) if "json" in response.headers[
            "Content-Type"
        ] else data.decode()

    def post(self, route, body):
        status, answer = self.request("POST", f"/v1/{route}", body)
        assert status == 200, answer
        return answer

    def board(self):
        return self.request("GET", "/dashboard.json")[1]

    def count(self, name):
        return (self.board()["status"] or {"counts": {}})["counts"].get(name, 0)

    def metric(self, name):
        lines = self.request("GET", "/metrics")[1].splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(f"stream_cp_{name}{{"))

    def wait(self, condition, seconds=90):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert self.service.process.poll() is None, self.service.log.read_text()
            assert time.monotonic() < deadline, self.service.log.read_text()
            time.sleep(0.1)
        return value

    def close(self):
        self._connection.close()


@contextmanager
def served(folder, *options, token=None):
    """With no broker, on the store `store` and the state `state` of the folder."""
    [port], log = free_ports(1), folder / f"serve-{time.time_ns()}.log"
    command = [*COMMAND, "serve", "--store", "store", "--state", "state", "--http-port", port, *options]
    environment = os.environ | ({"STREAM_CP_HTTP_TOKEN": token} if token else {})
    with log.open("w") as output:
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=folder,
            env=environment,
            stdout=output,
            stderr=output,
            process_group=0,
        )
    service = Service(process, options, port, log)
    try:
        with closing(Client(service, **({"Authorization": f"Bearer {token}"} if token else {}))) as client:
            client.wait(service.role)
            yield client
    finally:
        service.kill()
