"""Karapace says "not found" to a login that lacks rights. The server here answers as Karapace's source does."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest

from stream_cp.errors import UserError
from stream_cp.messages.registry import SchemaRegistry
from stream_cp.messages.values import BadMessage
from stream_cp.settings.registry import Registry
from stream_cp.transports.base import Interrupted, Record
from tests.registry.records import record

SUBJECTS = {"open": 1, "closed": 2, "open-whole": 4}
SCHEMAS = {
    1: {"schema": json.dumps(record("Open", n="int"))},
    2: {"schema": json.dumps(record("Closed", n="int"))},
    4: {
        "schema": json.dumps(record("Whole", part="Closed")),
        "references": [{"name": "Closed", "subject": "closed", "version": 1}],
    },
}


class Karapace(BaseHTTPRequestHandler):
    def answer(self):
        path, _, query = unquote(self.path).partition("?")
        readable = [name for name in (*SUBJECTS, "*") if re.match(self.server.readable, name)]
        match path.split("/")[1:]:
            case ["_health"]:
                return self.server.health
            case ["subjects"]:
                return 200, [name for name in readable if name != "*"]
            case ["schemas", "ids", id] if int(id) in map(SUBJECTS.get, readable):
                return 200, SCHEMAS[int(id)] | ({"maxId": 4} if "fetchMaxId=true" in query else {})
            case ["schemas", "ids", _]:
                return 404, {"error_code": 40403, "message": "Schema not found"}
            case ["subjects", name, "versions", "0"] if name in readable:
                return 422, {"error_code": 42202, "message": "Not a valid version"}
            case ["subjects", name, "versions", _] if name in readable:
                return 200, SCHEMAS[SUBJECTS[name]] | {"id": SUBJECTS[name], "subject": name, "version": 1}
        return 404, {"error_code": 40401, "message": "Subject not found"}

    def do_GET(self):
        self.rfile.read(int(self.headers["Content-Length"] or 0))
        status, body = self.answer()
        self.send_response(status)
        self.end_headers()
        self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Karapace) as server:
        server.readable, server.health = "open", (200, {"karapace_version": "6.2.0"})
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def registry(server, monkeypatch):
    monkeypatch.setenv("STREAM_CP_REGISTRY_PASSWORD", "password")
    return SchemaRegistry(Registry(f"http://127.0.0.1:{server.server_port}", "alice"), 30)


def parse(registry, id):
    return registry.parse(Record("events", b"\0" + id.to_bytes(4) + b"\2"))


@pytest.mark.parametrize(
    ("id", "message"), [(2, {"n": 1}), (4, {"part": {"n": 1}})], ids=["itself", "a part"]
)
@pytest.mark.parametrize("readable", ["open", "nothing"])
def test_a_hidden_schema_is_waited_for_until_the_right_is_given(server, registry, readable, id, message):
    server.readable = readable
    with pytest.raises(Interrupted, match=f"schema id {id}.*the right to read"):
        parse(registry, id)
    server.readable = "open|closed"
    assert parse(registry, id) == message


@pytest.mark.parametrize("id", [0, 5, 70_000])
def test_an_id_that_was_never_given_out_is_a_bad_message(registry, id):
    with pytest.raises(BadMessage, match="not in the registry"):
        parse(registry, id)


def test_a_gap_in_the_ids_is_a_bad_message_once_the_login_may_read_every_subject(server, registry):
    with pytest.raises(Interrupted, match="every subject"):
        parse(registry, 3)
    server.readable = ".*"
    with pytest.raises(BadMessage, match="not in the registry"):
        parse(registry, 3)


@pytest.mark.parametrize("health", [(404, {}), (403, b"no"), (200, b"<html>"), (200, {"status": "UP"})])
def test_another_registry_is_believed(server, registry, health):
    server.health = health
    with pytest.raises(BadMessage, match="not in the registry"):
        parse(registry, 2)


def test_a_health_check_that_fails_decides_nothing(server, registry):
    healthy, server.health = server.health, (503, {})
    with pytest.raises(Interrupted, match="HTTP 503"):
        parse(registry, 2)
    server.health = healthy
    with pytest.raises(Interrupted, match="the right to read"):
        parse(registry, 2)


@pytest.mark.parametrize(("register", "right"), [(True, "write to"), (False, "read")])
def test_an_output_subject_that_is_hidden_names_the_right(registry, register, right):
    with pytest.raises(UserError, match=f"the right to {right} that subject"):
        registry.encoder("prediction", "predictions", "avro", register=register)
