"""Opens a kafka-python client so that a failure comes at once, with its cause, and leaves nothing running."""

from contextlib import ExitStack
from typing import Any

from kafka import errors
from kafka.net.compat import KafkaNetClient

from stream_cp.errors import UserError
from stream_cp.transports.kafka_python.faults import fault, translated


def opened(kind: Any, config: dict[str, Any], patience: float) -> Any:
    """A constructor that fails leaves its network thread running, so the network is made here."""
    with ExitStack() as undo, translated():

        def make_network(**settings: Any) -> Any:
            network = KafkaNetClient(**settings)
            undo.callback(network.close)
            # The client takes this setting, and does not pass it on to the part that asks for topics.
            network.cluster.config["allow_auto_create_topics"] = False
            _hear_last_words(network._manager)
            _greet(network, patience)
            return network

        client = kind(**config, kafka_client=make_network)
        undo.pop_all()
        return client


def _hear_last_words(manager: Any) -> None:
    """A broker hangs up as it refuses a login, and the client drops the bytes that arrive with a hang-up."""
    build = manager._build_transport

    async def build_attentive(node: Any, timeout_at: float) -> Any:
        transport = await build(node, timeout_at)
        receive = transport._sock_recv

        def receive_all() -> tuple[bytes, Exception | None]:
            data, error = receive()
            return data, None if data else error

        transport._sock_recv = receive_all
        return transport

    manager._build_transport = build_attentive


def _greet(network: Any, patience: float) -> None:
    """Connects once, because the client's own bootstrap reports every failure as a timeout."""
    brokers = network.cluster.bootstrap_brokers()

    async def connect(node: str) -> None:
        timeout_ms = patience * 1000 / len(brokers)
        await network._manager.get_connection(node, timeout_ms, refresh_metadata_on_err=False)

    for broker in brokers:
        try:
            network._net.run(connect, broker.node_id)
            return
        except (errors.KafkaError, OSError) as error:
            if broker is brokers[-1] or isinstance(fault(error), UserError):
                raise
        finally:
            network.close(broker.node_id)
