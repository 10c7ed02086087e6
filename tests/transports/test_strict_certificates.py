"""Python 3.13 checks certificates strictly. These tests turn the same checks on for any Python."""

import shlex
import ssl
import subprocess
from contextlib import closing

import pytest

from stream_cp.adapt.alert import Alert
from stream_cp.errors import UserError
from stream_cp.messages.registry import SchemaRegistry
from stream_cp.ops.webhook import Webhook
from stream_cp.settings.registry import Registry
from stream_cp.transports.base import Topic
from tests.programs import program
from tests.registry.servers import Proxy
from tests.transports.rig import connected, until

PROPER = {
    "basicConstraints": "critical,CA:TRUE",
    "keyUsage": "critical,keyCertSign,cRLSign",
    "subjectKeyIdentifier": "hash",
}
FLAWS = {
    "CA cert does not include key usage extension": {"authority": {"keyUsage": None}},
    "Basic Constraints of CA cert not marked critical": {"authority": {"basicConstraints": "CA:TRUE"}},
    "Missing Authority Key Identifier": {"key_identifier": "none"},
}
ADVICE = "Python 3.13 and later check strictly; reissue"


@pytest.fixture(autouse=True)
def strict(monkeypatch):
    create = ssl.create_default_context

    def create_strict(*arguments, **keywords):
        context = create(*arguments, **keywords)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", create_strict)
    monkeypatch.setattr(ssl, "_create_default_https_context", create_strict)


def server(folder, authority=None, key_identifier="keyid"):
    """A TLS server whose authority is in ca.pem. It refuses every request that reaches it, with HTTP 401."""
    extensions = [f"{name}={value}" for name, value in (PROPER | (authority or {})).items() if value]
    (folder / "ca.ext").write_text("\n".join(extensions))
    (folder / "server.ext").write_text(
        f"subjectAltName=IP:127.0.0.1\nauthorityKeyIdentifier={key_identifier}"
    )
    for name, signer in {"ca": "-signkey ca.key", "server": "-CA ca.pem -CAkey ca.key"}.items():
        for command in (
            f"req -newkey ed25519 -nodes -subj /CN={name} -keyout {name}.key -out {name}.csr",
            f"x509 -req -in {name}.csr {signer} -extfile {name}.ext -out {name}.pem",
        ):
            subprocess.run([program("openssl"), *shlex.split(command)], cwd=folder, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "server.pem", folder / "server.key")
    return Proxy(None, tls)


@pytest.mark.parametrize("flaw", FLAWS)
def test_kafka_and_the_registry_name_the_cause_and_the_remedy(tmp_path, flaw):
    ca = str(tmp_path / "ca.pem")
    with server(tmp_path, **FLAWS[flaw]) as tls:
        address = f"127.0.0.1:{tls.server_port}"
        transport = connected(address, "kafka-python", security_protocol="SSL", ssl_ca_file=ca)
        with pytest.raises(UserError, match=f"{flaw}.*{ADVICE}"):
            transport.ensure_topics([Topic("events")], create=False)
        with pytest.raises(UserError, match=f"{flaw}.*{ADVICE}"):
            SchemaRegistry(Registry(tls.url, registry_ca_file=ca), 30)


def test_the_confluent_client_gets_past_the_handshake(tmp_path):
    with server(tmp_path, authority={"keyUsage": None}) as tls:
        greeted = []
        tls.finish_request = lambda connection, _: greeted.append(connection.recv(4))
        settings = {"security_protocol": "SSL", "ssl_ca_file": str(tmp_path / "ca.pem"), "connect_timeout": 2}
        transport = connected(f"127.0.0.1:{tls.server_port}", "confluent", **settings)
        with pytest.raises(UserError, match="cannot reach Kafka"):
            transport.ensure_topics([Topic("events")], create=False)
    assert any(greeted)


def test_the_webhook_names_them_too_and_keeps_its_url_to_itself(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with (
        server(tmp_path, key_identifier="none") as tls,
        closing(Webhook(f"{tls.url}/s3cret", "fraud", "monitor", lambda _: None)) as webhook,
    ):
        webhook.post(Alert(id="a", time=0, kind="coverage", model=None, seen="", expected="", action=""))
        until(lambda: webhook.counts["failed"])
    assert ADVICE in caplog.text
    assert "s3cret" not in caplog.text


def test_certificates_that_follow_the_advice_are_accepted(tmp_path):
    with server(tmp_path) as tls, pytest.raises(UserError, match="HTTP 401"):
        SchemaRegistry(Registry(tls.url, registry_ca_file=str(tmp_path / "ca.pem")), 30)


def test_an_unknown_authority_is_refused_without_that_advice(tmp_path):
    with server(tmp_path) as tls, pytest.raises(UserError, match="CERTIFICATE_VERIFY_FAILED") as refusal:
        SchemaRegistry(Registry(tls.url), 30)
    assert ADVICE not in str(refusal.value)
