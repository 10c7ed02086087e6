"""What both clients make of the connection settings, and how they word a refusal."""

import ssl

from stream_cp.errors import UserError
from stream_cp.settings.connection import Connection
from stream_cp.transports.base import AccessDenied, TooLarge

_GUARANTEES = """
    acks request.required.acks enable.idempotence transactional.id isolation.level partitioner retries
    message.send.max.retries enable.auto.commit auto.commit.enable enable.auto.offset.store auto.offset.reset
    group.id group.instance.id group.protocol partition.assignment.strategy enable.partition.eof
    allow.auto.create.topics delivery.report.only.error key.serializer value.serializer key.deserializer
    value.deserializer
""".split()  # noqa: SIM905
_FLAGS = {
    "--bootstrap-servers": ["bootstrap.servers", "metadata.broker.list"],
    "--session-timeout": ["session.timeout.ms"],
    "--security-protocol": ["security.protocol"],
    "--sasl-username": ["sasl.username", "sasl.plain.username"],
    "--sasl-password-file": ["sasl.password", "sasl.plain.password"],
    "--ssl-ca-file": ["ssl.ca.location", "ssl.cafile"],
    "--ssl-cert-file": ["ssl.certificate.location", "ssl.certfile"],
    "--ssl-key-file": ["ssl.key.location", "ssl.keyfile"],
    "--ssl-key-password-file": ["ssl.key.password", "ssl.password"],
}
_STRICT_CHECKS = (
    "Missing Authority Key Identifier",
    "Missing Subject Key Identifier",
    "Key Identifier marked critical",
    "CA cert does not include key usage extension",
    "Basic Constraints of CA cert not marked critical",
    "invalid CA certificate",
    "Path length invalid for non-CA cert",
    "Path length given without key usage keyCertSign",
    "Key usage keyCertSign invalid for non-CA cert",
    "Issuer name empty",
    "Subject name empty",
    "Empty Subject Alternative Name extension",
    "Subject empty and Subject Alt Name extension not critical",
    "Using cert extension requires at least X509v3",
)
"""OpenSSL's words for what `VERIFY_X509_STRICT` refuses. kafka-python passes on only the words."""


def passed_options(connection: Connection) -> dict[str, str]:
    """The user's own client settings, if none of them is one that the transport relies on."""
    for name in connection.kafka_option:
        # librdkafka takes a topic's settings with this prefix as well as without.
        dotted = name.replace("_", ".").removeprefix("topic.")
        if dotted in _GUARANTEES:
            raise UserError(f"--kafka-option {name} is refused: the delivery guarantees depend on it")
        for flag, names in _FLAGS.items():
            if dotted in names:
                raise UserError(f"--kafka-option {name} is refused: use {flag}")
    return connection.options()


def tls_context(connection: Connection) -> ssl.SSLContext:
    """Loads the certificates, so that a bad file is named before any broker is tried."""
    try:
        context = ssl.create_default_context(cafile=connection.ssl_ca_file)
    except OSError as error:
        raise UserError(f"--ssl-ca-file {connection.ssl_ca_file} is no readable PEM file: {error}") from None
    if connection.ssl_cert_file:
        password = connection.secret("ssl_key_password")
        try:
            context.load_cert_chain(connection.ssl_cert_file, connection.ssl_key_file, password)
        except OSError as error:
            raise UserError(
                f"cannot load {connection.ssl_cert_file} with the key {connection.ssl_key_file}: {error}; "
                "check both files and the key's password"
            ) from None
    return context


def login_refused(cause: object) -> UserError:
    return UserError(f"Kafka refused the login ({cause}); check --sasl-mechanism, the user and the secret")


def strict_check_advice(cause: object) -> str | None:
    """The cause and the remedy, if a certificate failed the checks that Python makes from 3.13 on."""
    if not (failed := [check for check in _STRICT_CHECKS if check in str(cause)]):
        return None
    return (
        f"the server's certificate or its authority's breaks RFC 5280 (\"{failed[0]}\"), which Python 3.13 and "
        "later check strictly; reissue the authority's with critical basicConstraints, keyUsage and "
        "subjectKeyIdentifier, and the server's with authorityKeyIdentifier, as docs/security.md shows"
    )


def certificate_refused(cause: object) -> UserError:
    if advice := strict_check_advice(cause):
        return UserError(f"a TLS certificate was not accepted ({cause}); {advice}")
    return UserError(
        f"a TLS certificate was not accepted ({cause}); check --ssl-ca-file and the other --ssl-* settings"
    )


def access_refused(cause: object) -> UserError:
    return AccessDenied(f"Kafka denied access ({cause}); grant the ACLs listed in docs/security.md")


def size_refused(cause: object) -> UserError:
    return TooLarge(f"Kafka refused records for their size ({cause}); raise the topic's max.message.bytes")


def request_refused(cause: object) -> UserError:
    return UserError(f"Kafka refused a request ({cause}); check the broker's and the topic's limits")
