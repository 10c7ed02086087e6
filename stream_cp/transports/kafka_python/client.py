"""Configures and opens kafka-python's clients."""

import logging
from typing import Any

import msgspec
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.net.sasl.oauth import AbstractTokenProvider

from stream_cp.errors import UserError, suggestion
from stream_cp.settings.connection import Connection
from stream_cp.transports.kafka_python.admin import KafkaPythonAdmin
from stream_cp.transports.kafka_python.consumer import KafkaPythonConsumer
from stream_cp.transports.kafka_python.network import opened
from stream_cp.transports.kafka_python.producer import KafkaPythonProducer
from stream_cp.transports.options import passed_options, tls_context

_DEFAULTS = KafkaAdminClient.DEFAULT_CONFIG | KafkaConsumer.DEFAULT_CONFIG | KafkaProducer.DEFAULT_CONFIG


class KafkaPythonClient:
    consumer_type: type[KafkaPythonConsumer] = KafkaPythonConsumer
    producer_type: type[KafkaPythonProducer] = KafkaPythonProducer

    def __init__(self, connection: Connection) -> None:
        # It logs an error for each attempt to connect, and at its lowest level the bytes of a login.
        logging.getLogger("kafka").setLevel(logging.CRITICAL)
        self._patience = connection.connect_timeout
        self._session_ms = round(connection.session_timeout * 1000)
        self._options = dict(_typed(name, text) for name, text in passed_options(connection).items())
        self._common: dict[str, Any] = _security(connection) | {
            "bootstrap_servers": connection.servers,
            "client_id": "stream-cp",
            "bootstrap_timeout_ms": round(self._patience * 1000),
            "request_timeout_ms": round(self._patience * 1000),
            "reconnect_backoff_max_ms": 1000,
            "metadata_max_age_ms": self._session_ms,
            "metrics_enabled": False,
        }
        if connection.uses_tls:
            self._common["ssl_context"].check_hostname = self._options.get("ssl_check_hostname", True)

    def admin(self) -> KafkaPythonAdmin:
        return KafkaPythonAdmin(self._open(KafkaAdminClient))

    def consumer(self, group: str | None) -> KafkaPythonConsumer:
        consumer = self._open(
            KafkaConsumer,
            group_id=group,
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            partition_assignment_strategy=[CooperativeStickyAssignor],
            session_timeout_ms=self._session_ms,
            heartbeat_interval_ms=self._session_ms // 10,
            fetch_max_bytes=8 * 2**20,
            # A fetch that waits on idle partitions holds up the next one for the busy ones.
            fetch_max_wait_ms=50 if group else 100,
        )
        return self.consumer_type(consumer, self._patience)

    def producer(self, transactional_id: str | None, batch_bytes: int) -> KafkaPythonProducer:
        producer = self._open(
            KafkaProducer,
            transactional_id=transactional_id,
            transaction_timeout_ms=self._session_ms,
            enable_idempotence=True,
            max_block_ms=round(self._patience * 1000),
            batch_size=min(256 * 1024, batch_bytes),
            # A transaction often has to wait a few milliseconds for the end of the one before.
            retry_backoff_ms=10,
        )
        return self.producer_type(producer, self._patience)

    def _open(self, kind: Any, **own: object) -> Any:
        config = self._common | own | self._options
        return opened(
            kind, {name: config[name] for name in config.keys() & kind.DEFAULT_CONFIG}, self._patience
        )


class _Token(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def token(self) -> str:
        return self._connection.secret("sasl_token")


def _security(connection: Connection) -> dict[str, Any]:
    config: dict[str, Any] = {"security_protocol": connection.security_protocol}
    if connection.uses_tls:
        config["ssl_context"] = tls_context(connection)
    if connection.uses_sasl:
        config["sasl_mechanism"] = connection.sasl_mechanism
        if connection.sasl_mechanism == "OAUTHBEARER":
            connection.secret("sasl_token")
            config["sasl_oauth_token_provider"] = _Token(connection)
        else:
            config["sasl_plain_username"] = connection.sasl_username
            config["sasl_plain_password"] = connection.secret("sasl_password")
    return config


def _typed(given: str, text: str) -> tuple[str, object]:
    """An option under kafka-python's name for it, with a value of the type of its default."""
    name = given.replace(".", "_")
    if name not in _DEFAULTS:
        raise UserError(f'kafka-python has no setting "{given}"; {suggestion(name, _DEFAULTS)}')
    kind = (
        int if name.endswith(("_ms", "_bytes")) else str if _DEFAULTS[name] is None else type(_DEFAULTS[name])
    )
    if kind not in (bool, int, str) or name in ("ssl_context", "ssl_crlfile", "sasl_oauth_token_provider"):
        raise UserError(f"--kafka-option {given} cannot be set from text")
    if name == "compression_type" and text not in KafkaProducer._COMPRESSORS:
        raise UserError(f'--kafka-option {given} is "{text}"; use gzip, snappy, lz4 or zstd')
    try:
        return name, msgspec.convert(text, kind, strict=False)
    except msgspec.ValidationError:
        raise UserError(f'--kafka-option {given} is "{text}", but must be of type {kind.__name__}') from None
