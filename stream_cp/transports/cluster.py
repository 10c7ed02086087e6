"""The transport to a real Kafka cluster, through either client: its topics, and the opening of all else."""

import logging
import re
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing

from stream_cp.errors import UserError
from stream_cp.settings.connection import Connection
from stream_cp.transports.base import (
    MAX_RECORD_BYTES,
    AccessDenied,
    Admin,
    Interrupted,
    Partition,
    Topic,
    Unreachable,
    missing_topics,
    partitions_of,
)
from stream_cp.transports.client import Client
from stream_cp.transports.lease import KafkaLease
from stream_cp.transports.reader import KafkaReader
from stream_cp.transports.writer import KafkaMember, KafkaWriter

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.1

# A broker never compacts the segment it is writing, which by default lasts a week or a gigabyte.
_COMPACTED = {"cleanup.policy": "compact", "segment.ms": str(4 * 3600_000), "segment.bytes": str(64 * 2**20)}


class KafkaTransport:
    def __init__(self, client: Client, connection: Connection) -> None:
        self._client = client
        self._connection = connection

    def admin(self) -> Admin:
        return self._client.admin()

    def ensure_topics(self, topics: Sequence[Topic], *, create: bool) -> None:
        for topic in topics:
            if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", topic.name):
                raise UserError(f'"{topic.name}" cannot name a topic; use up to 249 of A-Z a-z 0-9 . _ -')

        def ensure(admin: Admin) -> None:
            found = admin.describe([topic.name for topic in topics])
            missing = [topic for topic in topics if topic.name not in found]
            if missing and not create:
                raise missing_topics(missing)
            for topic in missing:
                create_topic(admin, topic)
            # A new topic takes a moment to reach the brokers, and another to have leaders.
            deadline = time.monotonic() + self._connection.connect_timeout
            for topic in missing:
                while not _is_served(admin, topic.name):
                    if time.monotonic() > deadline:
                        raise Interrupted(f"the new topic {topic.name} has no leader")
                    time.sleep(_RETRY_SECONDS / 5)

        try:
            self._administer(ensure)
        except Interrupted as error:
            raise Unreachable(
                f"cannot reach Kafka at {self._connection.bootstrap_servers} within "
                f"{self._connection.connect_timeout:g}s ({error}); check that it is running, "
                f"--bootstrap-servers, and --security-protocol (now {self._connection.security_protocol})"
            ) from None

    def extend_retention(self, topic: str, retention: float) -> None:
        wanted = round(retention * 1000)

        def extend(admin: Admin) -> None:
            # A negative retention is for ever.
            if 0 <= int(admin.settings(topic).get("retention.ms", -1)) < wanted:
                admin.configure(topic, "retention.ms", str(wanted))

        try:
            self._administer(extend)
        except (UserError, Interrupted) as error:
            log.warning(
                "could not make sure that retention.ms of %s is at least %d: %s", topic, wanted, error
            )

    def reader(self, topics: Sequence[str], start: Mapping[Partition, int]) -> KafkaReader:
        return KafkaReader(self._client, topics, start)

    def writer(self, fence: str | None = None, batch_bytes: int = MAX_RECORD_BYTES) -> KafkaWriter:
        return KafkaWriter(self._client, fence, batch_bytes)

    def member(
        self, group: str, topic: str, *, exactly_once: bool, batch_bytes: int = MAX_RECORD_BYTES
    ) -> KafkaMember:
        # The group's generation does the fencing, so members need no lasting names.
        name = f"{group}.{uuid.uuid4().hex}" if exactly_once else None
        return KafkaMember(self._client, name, batch_bytes, group, topic)

    def lease(self, group: str, topic: str) -> KafkaLease:
        return KafkaLease(self._client, group, topic, self._connection.session_timeout)

    def _administer(self, work: Callable[[Admin], None]) -> None:
        """Tries until the connect timeout, since a broker may be starting along with the service."""
        deadline = time.monotonic() + self._connection.connect_timeout
        while True:
            try:
                with closing(self._client.admin()) as admin:
                    return work(admin)
            except Interrupted:
                if time.monotonic() + _RETRY_SECONDS > deadline:
                    raise
                time.sleep(_RETRY_SECONDS)


def create_topic(admin: Admin, topic: Topic, *, dry_run: bool = False) -> None:
    config = _config(topic)
    try:
        admin.create(topic.name, topic.partitions, config, dry_run=dry_run)
    except UserError as error:
        if isinstance(error, AccessDenied) or not topic.compacted:
            raise
        # Some hosted brokers, such as MSK Serverless, choose the segments themselves.
        plain = {name: value for name, value in config.items() if not name.startswith("segment.")}
        admin.create(topic.name, topic.partitions, plain, dry_run=dry_run)


def _config(topic: Topic) -> dict[str, str]:
    config = dict(_COMPACTED) if topic.compacted else {}
    if topic.retention is not None:
        config["retention.ms"] = str(round(topic.retention * 1000))
    return config


def _is_served(admin: Admin, topic: str) -> bool:
    try:
        partitions = partitions_of(admin.describe([topic]))
        return bool(partitions and admin.offsets(partitions, "latest"))
    except Interrupted:
        return False
