"""Topics and their offsets, through confluent-kafka."""

import time
from collections.abc import Collection, Mapping
from concurrent.futures import Future, wait
from functools import partial
from typing import Any

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
    OffsetSpec,
    ResourceType,
)

from stream_cp.transports.background import Background
from stream_cp.transports.base import AccessDenied, Description, Interrupted, Mark, Partition
from stream_cp.transports.confluent.faults import Faults, translated


class ConfluentAdmin:
    def __init__(self, config: dict[str, Any], patience: float) -> None:
        self._patience = patience
        self._faults = Faults()
        self._config = config | {"logger": Faults()}
        self._consumers: dict[str, Any] = {}
        """For each group that was asked about, a consumer that never joins it."""
        with translated():
            self._admin: Any = AdminClient(config | {"error_cb": self._faults.note, "logger": self._faults})

    def describe(self, topics: Collection[str]) -> dict[str, Description]:
        asked = self._admin.describe_topics(
            TopicCollection(list(topics)), request_timeout=self._patience, include_authorized_operations=True
        )
        found = (self._await(asked[t], f"describing {t}", KafkaError.UNKNOWN_TOPIC_OR_PART) for t in topics)
        return {
            topic.name: Description(len(topic.partitions), _hex(topic.topic_id), _rights(topic))
            for topic in found
            if topic and topic.partitions
        }

    def create(
        self, topic: str, partitions: int, config: Mapping[str, str], *, dry_run: bool = False
    ) -> None:
        asked = self._admin.create_topics(
            [NewTopic(topic, partitions, config=dict(config))], validate_only=dry_run
        )
        self._await(asked[topic], f"creating {topic}", KafkaError.TOPIC_ALREADY_EXISTS)

    def settings(self, topic: str) -> dict[str, str]:
        [asked] = self._admin.describe_configs([ConfigResource(ResourceType.TOPIC, topic)]).values()
        return {name: str(entry.value) for name, entry in self._await(asked, f"describing {topic}").items()}

    def configure(self, topic: str, name: str, value: str) -> None:
        entry = ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET)
        change = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=[entry])
        [asked] = self._admin.incremental_alter_configs([change]).values()
        self._await(asked, f"configuring {topic}")

    def offsets(self, partitions: Collection[Partition], mark: Mark) -> dict[Partition, int]:
        spec = OffsetSpec.earliest() if mark == "earliest" else OffsetSpec.latest()
        asked = self._admin.list_offsets(
            {TopicPartition(*partition): spec for partition in partitions},
            isolation_level=IsolationLevel.READ_COMMITTED
            if mark == "stable"
            else IsolationLevel.READ_UNCOMMITTED,
            request_timeout=self._patience,
        )
        return {(p.topic, p.partition): self._await(f, f"listing {p.topic}").offset for p, f in asked.items()}

    def committed(self, group: str, partitions: Collection[Partition]) -> dict[Partition, int]:
        """librdkafka's admin request for this can abort the process while a coordinator moves, so a consumer asks."""
        with translated():
            if group not in self._consumers:
                own = {"group.id": group, "enable.auto.commit": False, "isolation.level": "read_uncommitted"}
                self._consumers[group] = Consumer(self._config | own)
            found = self._consumers[group].committed([TopicPartition(*p) for p in partitions], self._patience)
            self._consumers[group].poll(0)
            for failed in (p for p in found if p.error):
                raise KafkaException(failed.error)
        return {(p.topic, p.partition): p.offset for p in found if p.offset >= 0}

    def may_join(self, group: str) -> bool | None:
        asked = self._admin.describe_consumer_groups(
            [group], request_timeout=self._patience, include_authorized_operations=True
        )
        try:
            found = self._await(asked[group], f"describing {group}", KafkaError.GROUP_ID_NOT_FOUND)
        except AccessDenied:
            return False
        return "READ" in rights if found and (rights := _rights(found)) else None

    def may_transact(self, transactional_id: str) -> bool | None:
        """The client has no request that only asks about a transactional id."""
        return None

    def close(self) -> None:
        """The client has no `close`: it ends with its last reference."""
        self._admin = None
        while self._consumers:
            # Closing a consumer takes no timeout.
            Background("closing", partial(_close, self._consumers.popitem()[1])).stop()

    def _await(self, future: Future[Any], doing: str, harmless: int | None = None) -> Any:
        """A request only times out when the login fails. The cause comes by callback, to whoever polls."""
        deadline = time.monotonic() + self._patience
        while True:
            finished = wait([future], 0.05).done
            self._admin.poll(0)
            self._faults.check()
            if finished:
                break
            if time.monotonic() > deadline:
                raise Interrupted(self._faults.last)
        with translated():
            try:
                return future.result()
            except KafkaException as error:
                cause = error.args[0]
                if cause.code() == harmless:
                    return None
                text = (
                    self._faults.last if cause.code() == KafkaError._TIMED_OUT else f"{doing}: {cause.str()}"
                )
                raise KafkaException(KafkaError(cause.code(), text)) from None


def _close(consumer: Any, _: object) -> None:
    consumer.close()


def _hex(id: Any) -> str:
    """As kafka-python gives it, since a stored id must mean the same with both clients."""
    halves = id.get_most_significant_bits(), id.get_least_significant_bits()
    return "".join(f"{half % 2**64:016x}" for half in halves) if any(halves) else ""


def _rights(described: Any) -> frozenset[str] | None:
    return frozenset(right.name for right in described.authorized_operations or ()) or None
