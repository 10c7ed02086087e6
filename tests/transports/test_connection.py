"""Connection settings that are refused, and what is said about them."""

import socket
import subprocess
import sys
import threading

import pytest

from stream_cp.errors import UserError
from stream_cp.settings.connection import Connection
from stream_cp.transports.base import Topic
from tests.transports.rig import CLIENTS, connected, until

SASL = {"security_protocol": "SASL_PLAINTEXT", "sasl_username": "alice"}


@pytest.fixture
def nowhere():
    """A port of this test's own, on which nothing answers."""
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        yield port


def address(port):
    return f"127.0.0.1:{port.getsockname()[1]}"


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"bootstrap_servers": "kafka://user:hunter2@broker"}, "HOST:PORT"),
        ({"bootstrap_servers": "broker:99999"}, "HOST:PORT"),
        ({"kafka_option": {"ssl.keystore.password": "hunter2"}}, "file:PATH"),
        ({"ssl_ca_file": "ca.pem"}, "--security-protocol SSL"),
        ({"sasl_username": "alice"}, "--security-protocol SASL_SSL"),
        ({"security_protocol": "SASL_SSL"}, "--sasl-username"),
        ({"security_protocol": "SSL", "ssl_cert_file": "me.pem"}, "--ssl-key-file"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, advice):
    with pytest.raises(UserError, match=advice) as refusal:
        Connection(**settings)
    assert "hunter2" not in str(refusal.value)


def test_a_secret_comes_from_its_file_or_else_its_variable(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAM_CP_SASL_PASSWORD", "from variable")
    file = tmp_path / "secret"
    file.write_text(" from file\n")
    connection = Connection(**SASL, sasl_password_file=str(file), kafka_option={"a.secret": f"file:{file}"})
    assert connection.secret("sasl_password") == connection.options()["a.secret"] == " from file"
    assert "from file" not in repr(connection)
    assert Connection(**SASL).secret("sasl_password") == "from variable"


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"kafka_option": {"lingr.ms": "5"}}, r"lingr\.ms"),
        ({"kafka_option": {"retry.backoff.ms": "soon"}}, r"retry\.backoff"),
        ({"kafka_option": {"compression.type": "zip"}}, "zip"),
        ({"kafka_option": {"enable_auto_commit": "true"}}, "guarantees"),
        ({"kafka_option": {"acks": "0"}}, "guarantees"),
        ({"kafka_option": {"session.timeout.ms": "9"}}, "use --session-timeout"),
        (SASL, "STREAM_CP_SASL_PASSWORD"),
        (SASL | {"sasl_password_file": "absent"}, "--sasl-password-file"),
        ({"security_protocol": "SSL", "ssl_ca_file": __file__}, "no readable PEM"),
    ],
)
def test_a_bad_client_setting_is_named(nowhere, client, settings, advice):
    with pytest.raises(UserError, match=advice):
        connected(address(nowhere), client, **settings).ensure_topics([Topic("any")], create=False)


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("accepts", [False, True])
def test_an_unreachable_broker_is_named_quietly(nowhere, client, accepts, caplog, capfd):
    if accepts:
        nowhere.listen()
    threads = set(threading.enumerate())
    with pytest.raises(UserError, match=f"cannot reach Kafka at {address(nowhere)}"):
        connected(address(nowhere), client, connect_timeout=1).ensure_topics([Topic("any")], create=True)
    assert (caplog.messages, capfd.readouterr().err) == ([], "")
    until(lambda: set(threading.enumerate()) <= threads, seconds=5)


def test_a_missing_extra_says_how_to_install_it(nowhere, monkeypatch):
    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    with pytest.raises(UserError, match=r"stream-cp\[fast\]"):
        connected(address(nowhere), "confluent")


@pytest.mark.parametrize(("client", "other"), [("kafka-python", "confluent_kafka"), ("confluent", "kafka")])
def test_only_the_chosen_client_is_imported(client, other):
    script = (
        "import sys; from stream_cp.transports.connect import Connection, connect;"
        f"connect(Connection(client={client!r})); print({other!r} in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
