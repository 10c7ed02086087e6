"""Logging in over SASL_SSL, with each client and mechanism."""

import logging
import traceback

import pytest
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    KafkaAdminClient,
    ResourcePattern,
    ResourceType,
)

from stream_cp.errors import UserError
from stream_cp.transports.base import Topic
from tests.broker import SecureBroker
from tests.transports.rig import CLIENTS, NATIVE_CLIENTS, Rig, connected, take, until, values

pytestmark = [pytest.mark.kafka, pytest.mark.parametrize("client", CLIENTS + NATIVE_CLIENTS)]


@pytest.fixture
def log_in(secure_kafka, client, tmp_path, caplog, capfd):
    """Opens transports. In the end, no secret may have reached any log."""
    secrets = []
    caplog.set_level(logging.DEBUG)

    def log_in(mechanism="PLAIN", secret=None, **changes):
        oauth = mechanism == "OAUTHBEARER"
        secrets.append(secret or (secure_kafka.token if oauth else secure_kafka.PASSWORD))
        (tmp_path / "secret").write_text(f"{secrets[-1]}\n")
        settings = {
            "security_protocol": "SASL_SSL",
            "ssl_ca_file": str(secure_kafka.ca_file),
            "sasl_mechanism": mechanism,
            "sasl_username": secure_kafka.USER,
            "sasl_token_file" if oauth else "sasl_password_file": str(tmp_path / "secret"),
        }
        return connected(secure_kafka.secure_address, client, **settings | changes)

    yield log_in
    logged = "".join([*capfd.readouterr(), *(record.getMessage() for record in caplog.get_records("call"))])
    assert not [secret for secret in secrets if secret in logged]


def copies_exactly_once(rig):
    rig.feed([b"event"])
    member = rig.member()
    rig.copy(member, take(member, 1))
    member.commit()
    return values(rig.read(rig.sink)) == [b"event"]


@pytest.mark.parametrize("mechanism", SecureBroker.MECHANISMS)
def test_each_mechanism_logs_in(log_in, mechanism):
    with Rig(log_in(mechanism)) as rig:
        assert copies_exactly_once(rig)


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512", "OAUTHBEARER"])
def test_a_wrong_secret_is_refused_quietly_and_not_repeated(log_in, mechanism, caplog):
    wrong = "wrong-secret-93ab"
    with pytest.raises(UserError, match="refused the login") as refusal:
        log_in(mechanism, wrong).ensure_topics([Topic("any")], create=False)
    assert wrong not in "".join(traceback.format_exception(refusal.value))
    assert not [record for record in caplog.records if record.levelno > logging.DEBUG]


def test_a_broker_signed_by_another_authority_is_refused(log_in, secure_kafka):
    other, _ = secure_kafka.certificate("other")
    with pytest.raises(UserError, match="--ssl-ca-file"):
        log_in(ssl_ca_file=str(other)).ensure_topics([Topic("any")], create=False)


def test_plaintext_to_a_tls_listener_points_at_the_protocol(secure_kafka, client):
    transport = connected(secure_kafka.secure_address, client, connect_timeout=1)
    with pytest.raises(UserError, match=r"--security-protocol \(now PLAINTEXT\)"):
        transport.ensure_topics([Topic("any")], create=False)


def test_the_documented_acls_are_needed_and_enough(log_in, secure_kafka, caplog):
    guest = log_in(sasl_username=secure_kafka.GUEST)
    with Rig(log_in()) as rig, KafkaAdminClient(bootstrap_servers=secure_kafka.address) as admin:
        with pytest.raises(UserError, match="denied access"):
            guest.ensure_topics([Topic(rig.source)], create=True)
        rights = [
            ("TOPIC", "READ"),
            ("TOPIC", "WRITE"),
            ("TOPIC", "CREATE"),
            ("GROUP", "READ"),
            ("TRANSACTIONAL_ID", "WRITE"),
        ]
        admin.create_acls(
            [
                ACL(
                    f"User:{secure_kafka.GUEST}",
                    "*",
                    ACLOperation[operation],
                    ACLPermissionType.ALLOW,
                    ResourcePattern(ResourceType[kind], rig.name, ACLResourcePatternType.PREFIXED),
                )
                for kind, operation in rights
            ]
        )
        rig.transport = guest
        guest.ensure_topics([Topic(f"{rig.name}.new")], create=True)
        assert copies_exactly_once(rig)
        until(rig.lease().held)
        guest.extend_retention(rig.source, 1e9)
        ours = (record for record in caplog.records if record.name.startswith("stream_cp"))
        [warning] = [record for record in ours if record.levelno > logging.DEBUG]
        assert f"retention.ms of {rig.source}" in warning.getMessage()
