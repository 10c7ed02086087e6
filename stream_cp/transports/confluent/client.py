"""Configures and opens confluent-kafka's clients."""

import time
from typing import Any

from stream_cp.settings.connection import Connection
from stream_cp.transports.client import QUEUE_BYTES
from stream_cp.transports.confluent.admin import ConfluentAdmin
from stream_cp.transports.confluent.consumer import ConfluentConsumer
from stream_cp.transports.confluent.producer import ConfluentProducer
from stream_cp.transports.options import passed_options, tls_context

_TOKEN_SECONDS = 30
"""The lifetime claimed for a token, after which its file is read again."""


class ConfluentClient:
    consumer_type: type[ConfluentConsumer] = ConfluentConsumer
    producer_type: type[ConfluentProducer] = ConfluentProducer

    def __init__(self, connection: Connection) -> None:
        self._patience = connection.connect_timeout
        self._session_ms = round(connection.session_timeout * 1000)
        self._options = {name.replace("_", "."): value for name, value in passed_options(connection).items()}
        self._common = _security(connection, self._options) | {
            "bootstrap.servers": ",".join(connection.servers),
            "client.id": "stream-cp",
            "reconnect.backoff.max.ms": 1000,
            "socket.keepalive.enable": True,
            "socket.nagle.disable": True,
            "topic.metadata.refresh.interval.ms": self._session_ms,
            "metadata.max.age.ms": 900_000,
            "allow.auto.create.topics": False,
            "enable.metrics.push": False,
        }

    def admin(self) -> ConfluentAdmin:
        return ConfluentAdmin(self._common | self._options, self._patience)

    def consumer(self, group: str | None) -> ConfluentConsumer:
        own = {
            # The client insists on a group, even for a consumer that never joins it.
            "group.id": group or "stream-cp.reader",
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "enable.partition.eof": group is None,
            "auto.offset.reset": "earliest",
            "isolation.level": "read_committed",
            "partition.assignment.strategy": "cooperative-sticky",
            "session.timeout.ms": self._session_ms,
            "heartbeat.interval.ms": self._session_ms // 10,
            "socket.timeout.ms": round(self._patience * 1000),
            "fetch.wait.max.ms": 100,
            "fetch.max.bytes": 4 * 2**20,
            "queued.max.messages.kbytes": 16 * 1024,
            "queued.min.messages": 20_000,
            # By default a full queue stops fetching for a second, long after it has been emptied.
            "fetch.queue.backoff.ms": 10,
        }
        return self.consumer_type(self._common | own | self._options, self._patience)

    def producer(self, transactional_id: str | None, batch_bytes: int) -> ConfluentProducer:
        own: dict[str, Any] = {
            "enable.idempotence": True,
            "partitioner": "murmur2_random",
            # Long enough to queue the results of one poll, which then travel together.
            "linger.ms": 2,
            "message.max.bytes": 2**20,
            "batch.size": batch_bytes,
            "queue.buffering.max.kbytes": QUEUE_BYTES // 1024,
            "delivery.report.only.error": True,
            # A transaction often has to wait a few milliseconds for the end of the one before.
            "retry.backoff.ms": 10,
        }
        if transactional_id is not None:
            own |= {"transactional.id": transactional_id, "transaction.timeout.ms": self._session_ms}
        return self.producer_type(self._common | own | self._options, self._patience)


def _security(connection: Connection, options: dict[str, str]) -> dict[str, Any]:
    config: dict[str, Any] = {"security.protocol": connection.security_protocol}
    if connection.uses_tls:
        tls_context(connection)
        files = {
            "ssl.ca.location": connection.ssl_ca_file,
            "ssl.certificate.location": connection.ssl_cert_file,
            "ssl.key.location": connection.ssl_key_file,
            "ssl.key.password": connection.secret("ssl_key_password"),
        }
        config |= {name: value for name, value in files.items() if value}
    if connection.uses_sasl:
        config["sasl.mechanism"] = connection.sasl_mechanism
        if connection.sasl_mechanism != "OAUTHBEARER":
            config["sasl.username"] = connection.sasl_username
            config["sasl.password"] = connection.secret("sasl_password")
        elif "sasl.oauthbearer.method" not in options:
            connection.secret("sasl_token")
            config["oauth_cb"] = lambda _: (connection.secret("sasl_token"), time.time() + _TOKEN_SECONDS)
    return config
