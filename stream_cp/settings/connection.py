"""How to reach Kafka. A secret is never a setting: it is read from a file or a variable when it is needed."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field

from stream_cp.errors import UserError
from stream_cp.settings.base import DURATION, Settings

Secret = Literal["sasl_password", "sasl_token", "ssl_key_password"]

_SECRET_OPTION = re.compile(r"password|passphrase|secret|jaas|key.pem|oauthbearer.config", re.IGNORECASE)


class Connection(Settings, frozen=True):
    """Connection to Kafka"""

    bootstrap_servers: Annotated[
        str, Meta(description="Brokers to ask first, as HOST:PORT, separated by commas.", min_length=1)
    ] = "localhost:9092"
    client: Annotated[
        Literal["kafka-python", "confluent"],
        Meta(description="The Kafka client. confluent is faster, and needs stream-cp[fast]."),
    ] = "kafka-python"
    connect_timeout: Annotated[
        float, Meta(description="How long to wait for a broker's answer.", ge=1, le=300, extra=DURATION)
    ] = 10.0
    session_timeout: Annotated[
        float,
        Meta(
            description="How long a silent instance keeps its partitions and its open transaction.",
            ge=2,
            le=300,
            extra=DURATION,
        ),
    ] = 10.0
    security_protocol: Annotated[
        Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"],
        Meta(description="Whether the brokers expect TLS, SASL or both."),
    ] = "PLAINTEXT"
    ssl_ca_file: Annotated[
        str | None,
        Meta(description="The PEM authorities that sign the brokers' certificates."),
    ] = None
    ssl_cert_file: Annotated[str | None, Meta(description="A PEM client certificate, for mutual TLS.")] = None
    ssl_key_file: Annotated[str | None, Meta(description="The PEM key of the client certificate.")] = None
    ssl_key_password_file: Annotated[
        str | None, Meta(description="A file with that key's password. Or set STREAM_CP_SSL_KEY_PASSWORD.")
    ] = None
    sasl_mechanism: Annotated[
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"], Meta(description="How to log in.")
    ] = "PLAIN"
    sasl_username: Annotated[str | None, Meta(description="The user, for PLAIN and SCRAM.")] = None
    sasl_password_file: Annotated[
        str | None, Meta(description="A file with the user's password. Or set STREAM_CP_SASL_PASSWORD.")
    ] = None
    sasl_token_file: Annotated[
        str | None,
        Meta(description="A file with the current OAUTHBEARER token. Or set STREAM_CP_SASL_TOKEN."),
    ] = None
    kafka_option: Annotated[
        dict[str, str],
        Meta(description="Any other setting of the client. Give a secret one as KEY=file:PATH."),
    ] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for address in self.servers:
            _, _, port = address.rpartition(":")
            if not re.fullmatch(r"([\w.-]+|\[[\w:.%]+\])(:\d+)?", address) or (
                port.isdigit() and int(port) > 65535
            ):
                raise UserError(
                    "--bootstrap-servers takes HOST:PORT, separated by commas, such as kafka-1:9092"
                )
        for name, value in self.kafka_option.items():
            if _SECRET_OPTION.search(name) and not value.startswith("file:"):
                raise UserError(
                    f"--kafka-option {name} is a secret; put it in a file and give {name}=file:PATH"
                )
        # Settings that went unused would leave a connection open that its owner believes is protected.
        if not self.uses_tls and (self.ssl_ca_file or self.ssl_cert_file or self.ssl_key_file):
            raise UserError("the --ssl-* settings need --security-protocol SSL or SASL_SSL")
        if not self.uses_sasl and (self.sasl_username or self.sasl_password_file or self.sasl_token_file):
            raise UserError("the --sasl-* settings need --security-protocol SASL_SSL or SASL_PLAINTEXT")
        if self.uses_sasl and self.sasl_mechanism != "OAUTHBEARER" and not self.sasl_username:
            raise UserError(f"--sasl-mechanism {self.sasl_mechanism} needs --sasl-username")
        if bool(self.ssl_cert_file) != bool(self.ssl_key_file):
            raise UserError("--ssl-cert-file and --ssl-key-file go together; give both")

    @property
    def servers(self) -> list[str]:
        return [address.strip() for address in self.bootstrap_servers.split(",")]

    @property
    def uses_tls(self) -> bool:
        return self.security_protocol.endswith("SSL")

    @property
    def uses_sasl(self) -> bool:
        return self.security_protocol.startswith("SASL")

    def secret(self, name: Secret) -> str:
        """From its file if one is set, else from its variable. Only a key may lack a password."""
        path: str | None = getattr(self, f"{name}_file")
        flag, variable = f"--{name.replace('_', '-')}-file", f"STREAM_CP_{name.upper()}"
        value = read_secret(path, flag) if path else os.environ.get(variable, "")
        if not value and name != "ssl_key_password":
            raise UserError(f"{self.sasl_mechanism} needs a secret and found none; set {variable} or {flag}")
        return value

    def options(self) -> dict[str, str]:
        """`kafka_option`, with its secrets read."""
        return {
            name: read_secret(value.removeprefix("file:"), f"--kafka-option {name}")
            if _SECRET_OPTION.search(name)
            else value
            for name, value in self.kafka_option.items()
        }


def read_secret(path: str, flag: str) -> str:
    # The path stays out of these messages, in case it is the secret itself, given by mistake.
    try:
        return Path(path).read_text(encoding="utf-8").rstrip("\r\n")
    except OSError as error:
        raise UserError(f"cannot read the file given as {flag}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UserError(f"the file given as {flag} is not UTF-8 text") from None
