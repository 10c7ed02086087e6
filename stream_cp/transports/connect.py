"""Opens the transport that the settings name, and imports no other client."""

from importlib.util import find_spec

from stream_cp.errors import UserError
from stream_cp.settings.connection import Connection
from stream_cp.transports.base import GroupTransport
from stream_cp.transports.cluster import KafkaTransport


def connect(connection: Connection) -> GroupTransport:
    """Checks the settings. The first call on the transport is the first to reach a broker."""
    if connection.client == "kafka-python":
        from stream_cp.transports.kafka_python.client import KafkaPythonClient

        return KafkaTransport(KafkaPythonClient(connection), connection)
    require_confluent()
    from stream_cp.transports.confluent.client import ConfluentClient

    return KafkaTransport(ConfluentClient(connection), connection)


def require_confluent() -> None:
    if find_spec("confluent_kafka") is None:
        raise UserError('--client confluent needs confluent-kafka; run: pip install "stream-cp[fast]"')
