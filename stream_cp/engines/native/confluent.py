"""confluent-kafka's clients, with their records moved by the native engine.

The engine is a plugin of librdkafka. Groups, offsets, transactions and faults go through confluent-kafka as before.
"""

import logging
from collections.abc import Sequence
from typing import Any

import stream_cp_native as native
from confluent_kafka import KafkaError, TopicPartition, cimpl

from stream_cp.engines.native.batch import Packed, as_records
from stream_cp.settings.connection import Connection
from stream_cp.transports.base import Record
from stream_cp.transports.batches import joined
from stream_cp.transports.client import Offsets
from stream_cp.transports.confluent.client import ConfluentClient
from stream_cp.transports.confluent.consumer import ConfluentConsumer
from stream_cp.transports.confluent.faults import fault
from stream_cp.transports.confluent.producer import ConfluentProducer

log = logging.getLogger(__name__)

_PLUGINS = "plugin.library.paths"


class _Consumer(ConfluentConsumer):
    """Each partition's records are diverted to a native queue, before librdkafka starts to fetch them."""

    def __init__(self, config: dict[str, Any], patience: float) -> None:
        super().__init__(_with_plugin(config), patience)
        self._native = native.Client.newest()

    def assign(self, start: Offsets) -> None:
        for topic, number in start:
            self._native.divert(topic, number)
        super().assign(start)

    def close(self) -> None:
        self._native.close()
        super().close()

    def _fetch(self, limit: int, timeout: float) -> Sequence[Record]:
        # The client's own queue still brings rebalances and errors. They come first, so that a commit at a rebalance
        # covers only records whose results have been sent. When a partition is revoked, librdkafka marks its queued
        # records as outdated, and drops them from the native queue as it does from its own.
        own = super()._fetch(limit, 0)
        batch, notices = self._native.consume(limit - len(own), round(timeout * 1000))
        for code, text, topic, number, offset in notices:
            self._note(KafkaError(code, text), (topic, number), offset)
        return joined(own, as_records(batch))

    def _on_assign(self, client: object, partitions: list[TopicPartition]) -> None:
        # There is no `_release` once the consumer is closing.
        if self._release is not None:
            for partition in partitions:
                self._native.divert(partition.topic, partition.partition)
        super()._on_assign(client, partitions)


class _Producer(ConfluentProducer):
    def _open(self, config: dict[str, Any]) -> Any:
        producer = super()._open(_with_plugin(config))
        self._native = native.Client.newest()
        return producer

    def send(self, records: Sequence[Record]) -> None:
        if isinstance(records, Packed):
            # What was not queued takes the ordinary path, which waits for room, or says what is wrong.
            records = records.batch.records(Record, self._native.produce(records.batch))
        super().send(records)

    def close(self, *, abort: bool) -> None:
        self._native.close()
        super().close(abort=abort)

    def _check(self) -> None:
        if code := self._native.delivery_error():
            self._faults.fail(fault(KafkaError(code)))
        super()._check()


class _Client(ConfluentClient):
    consumer_type = _Consumer
    producer_type = _Producer


def confluent_client(connection: Connection) -> ConfluentClient:
    try:
        native.load_librdkafka(cimpl.__file__)
    except OSError as error:
        log.warning(
            "records go through confluent-kafka one by one, as its librdkafka cannot be reached: %s", error
        )
        return ConfluentClient(connection)
    return _Client(connection)


def _with_plugin(config: dict[str, Any]) -> dict[str, Any]:
    """A user's own plugins are kept."""
    return config | {
        _PLUGINS: ";".join(filter(None, [native.stream_cp_native.__file__, config.get(_PLUGINS)]))
    }
