"""Topics and their offsets, through kafka-python."""

from collections.abc import Collection, Mapping
from typing import Any

from kafka import TopicPartition, errors
from kafka.admin import ConfigResource, OffsetSpec

from stream_cp.transports.base import Partition
from stream_cp.transports.client import Mark
from stream_cp.transports.kafka_python.faults import translated
from stream_cp.transports.options import access_refused, request_refused


class KafkaPythonAdmin:
    def __init__(self, admin: Any) -> None:
        self._admin = admin

    def partitions(self, topic: str) -> int:
        with translated():
            [found] = self._admin.describe_topics([topic])
            _check(found["error_code"], topic, errors.UnknownTopicOrPartitionError)
        return len(found["partitions"])

    def create(self, topic: str, partitions: int, config: Mapping[str, str]) -> None:
        with translated():
            wanted = {topic: {"num_partitions": partitions, "configs": config}}
            [made] = self._admin.create_topics(wanted, raise_errors=False)["topics"]
            _check(
                made["error_code"],
                f"creating {topic}: {made['error_message']}",
                errors.TopicAlreadyExistsError,
            )

    def setting(self, topic: str, name: str) -> str:
        with translated():
            found = self._admin.describe_configs(
                [ConfigResource("topic", topic, [name])], config_filter="all"
            )
        # The client drops the broker's error, and returns no settings.
        settings = found.get("topic", {}).get(topic, {})
        if name not in settings:
            raise access_refused(f"describing the settings of {topic}")
        return str(settings[name]["value"])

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

    def close(self) -> None:
        self._admin.close()


def _check(code: int, subject: str, harmless: type) -> None:
    error = errors.for_code(code)
    if error not in (errors.NoError, harmless):
        raise error(subject)
