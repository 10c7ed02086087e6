"""Topics and their offsets, through kafka-python."""

import uuid
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from kafka import TopicPartition, errors
from kafka.admin import ConfigResource, OffsetSpec

from stream_cp.transports.base import AccessDenied, Description, Mark, Partition
from stream_cp.transports.kafka_python.faults import translated
from stream_cp.transports.options import access_refused, request_refused


class KafkaPythonAdmin:
    def __init__(self, admin: Any) -> None:
        self._admin = admin

    def describe(self, topics: Collection[str]) -> dict[str, Description]:
        with translated():
            found = self._admin.describe_topics(list(topics))
            for topic in found:
                _check(topic["error_code"], topic["name"], errors.UnknownTopicOrPartitionError)
        return {
            topic["name"]: Description(
                len(topic["partitions"]),
                uuid.UUID(str(topic["topic_id"])).hex if topic.get("topic_id") else "",
                frozenset(topic.get("authorized_operations") or ()) or None,
            )
            for topic in found
            if topic["partitions"]
        }

    def create(
        self, topic: str, partitions: int, config: Mapping[str, str], *, dry_run: bool = False
    ) -> None:
        with translated():
            wanted = {topic: {"num_partitions": partitions, "configs": config}}
            [made] = self._admin.create_topics(wanted, validate_only=dry_run, raise_errors=False)["topics"]
            _check(
                made["error_code"],
                f"creating {topic}: {made['error_message']}",
                errors.TopicAlreadyExistsError,
            )

    def settings(self, topic: str) -> dict[str, str]:
        with translated():
            found = self._admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")
        # The client drops the broker's error, and returns no settings.
        settings = found.get("topic", {}).get(topic, {})
        if not settings:
            raise access_refused(f"describing the settings of {topic}")
        return {name: str(entry["value"]) for name, entry in settings.items()}

    def configure(self, topic: str, name: str, value: str) -> None:
        with translated():
            change = [ConfigResource("topic", topic, {name: value})]
            result = self._admin.alter_configs(change, raise_on_unknown=False, incremental=True)["topic"][
                topic
            ]
        if result != "OK":
            raise request_refused(result)

    def offsets(self, partitions: Collection[Partition], mark: Mark) -> dict[Partition, int]:
        spec = OffsetSpec.EARLIEST if mark == "earliest" else OffsetSpec.LATEST
        with translated():
            found = self._admin.list_partition_offsets(
                {TopicPartition(*partition): spec for partition in partitions},
                isolation_level="read_committed" if mark == "stable" else "read_uncommitted",
            )
        return {(topic, number): place.offset for (topic, number), place in found.items()}

    def committed(self, group: str, partitions: Collection[Partition]) -> dict[Partition, int]:
        with translated():
            found = self._admin.list_group_offsets(group)[group]
        return {
            (p.topic, p.partition): at.offset
            for p, at in found.items()
            if (p.topic, p.partition) in partitions and at.offset >= 0
        }

    def may_join(self, group: str) -> bool | None:
        try:
            with translated():
                rights = self._admin.describe_groups([group])[group].get("authorized_operations")
        except AccessDenied:
            return False
        return "READ" in rights if rights else None

    def may_transact(self, transactional_id: str) -> bool | None:
        try:
            with translated(), suppress(errors.TransactionalIdNotFoundError):
                self._admin.describe_transactions([transactional_id])
        except AccessDenied:
            return False
        return True

    def close(self) -> None:
        self._admin.close()


def _check(code: int, subject: str, harmless: type) -> None:
    error = errors.for_code(code)
    if error not in (errors.NoError, harmless):
        raise error(subject)
