"""What the runner needs from a broker, and no more.

Every reader sees committed records only. A passing fault (a broker restart, a rebalance) is the transport's
to ride out; a fault in the settings is a `UserError`.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

import msgspec

from stream_cp.errors import UserError

Partition = tuple[str, int]
Headers = Sequence[tuple[str, bytes | None]]
Mark = Literal["earliest", "stable", "latest"]
"""A place in a partition. `stable` is where the first open transaction starts, or else the end."""

MAX_RECORD_BYTES = 1_000_000
"""What every transport can send as one record (key, value and headers), under a broker's default limit."""


class Record(msgspec.Struct, gc=False):
    """One message. `partition` and `offset` are set on records that were read, and ignored when sending."""

    topic: str
    value: bytes | None
    key: bytes | None = None
    headers: Headers = ()
    time: float | None = None
    """Seconds since the epoch. When sending, None stands for now; when read, for a record without one."""
    partition: int = -1
    offset: int = -1


class Topic(msgspec.Struct, frozen=True):
    """A topic as it should be created. `retention` is in seconds; None leaves it to the broker."""

    name: str
    partitions: int = 1
    compacted: bool = False
    retention: float | None = None


class Description(NamedTuple):
    """A topic as it is."""

    partitions: int
    id: str
    """A topic that is deleted and made again gets another. Brokers before Kafka 2.8 give none."""
    rights: frozenset[str] | None
    """What this user may do with it, such as `READ`. None if the broker does not say."""


class Interrupted(Exception):
    """The reader, writer or member lost its place: it was fenced, or a send or commit could not complete.

    What it had not committed may be lost. Close it and open another, which resumes from the last commit.
    """


class AccessDenied(UserError):
    """The broker's ACLs do not allow a request."""


class TooLarge(UserError):
    """The broker refused a batch of records for its size."""


class MissingTopics(UserError):
    """Topics that may not be created do not exist."""


def missing_topics(topics: Sequence[Topic]) -> MissingTopics:
    names = ", ".join(f'"{topic.name}"' for topic in topics)
    return MissingTopics(
        f"these topics do not exist: {names}; check --name, create them, or let the services do so"
    )


class Reader(Protocol):
    """Reads every partition of some topics, outside any group."""

    in_touch: bool
    """False from when the broker is found not to answer, until it does again."""

    def poll(self, limit: int, timeout: float) -> Sequence[Record]:
        """Up to `limit` records. Waits for the first, and never for more."""

    def behind(self) -> set[Partition]:
        """The partitions not known to be read to their end. Cheap enough to ask after every poll."""

    def close(self) -> None: ...


class Writer(Protocol):
    def send(self, records: Sequence[Record]) -> None:
        """Queues records, and blocks while the queue is full. Equal keys go to one partition, as in Java."""

    def commit(self) -> None:
        """Returns once the broker has all that was sent. A fenced writer's records appear now, at once."""

    def close(self) -> None: ...


class Member(Writer, Protocol):
    """One member of a consumer group that reads, transforms and writes.

    The caller sends the results of one poll before it polls again. `commit` then stores the read positions
    with those results: in one transaction if exactly-once, else after them. A member that must give up
    partitions commits by itself first. `close` commits nothing.
    """

    def poll(self, limit: int, timeout: float) -> Sequence[Record]:
        """As `Reader.poll`. A new group starts from the earliest offset."""


class Lease(Protocol):
    """A claim to be the one active instance of a service."""

    def held(self) -> bool:
        """Whether this instance leads. Does not block, and a long pause between calls does not lose it."""

    def close(self) -> None: ...


class Inspector(Protocol):
    """Each call ends in bounded time, and fails only with `Interrupted` or `UserError`."""

    def describe(self, topics: Collection[str]) -> dict[str, Description]:
        """Those of the topics that exist."""

    def settings(self, topic: str) -> dict[str, str]: ...

    def offsets(self, partitions: Collection[Partition], mark: Mark) -> dict[Partition, int]: ...

    def committed(self, group: str, partitions: Collection[Partition]) -> dict[Partition, int]:
        """The offsets that a consumer group has committed, for the partitions that have one."""

    def close(self) -> None: ...


class Admin(Inspector, Protocol):
    def create(
        self, topic: str, partitions: int, config: Mapping[str, str], *, dry_run: bool = False
    ) -> None:
        """With the broker's replication factor. Does nothing if the topic exists."""

    def configure(self, topic: str, name: str, value: str) -> None:
        """Changes one setting, and leaves the others."""

    def may_join(self, group: str) -> bool | None:
        """Whether this user may join a consumer group. None if that cannot be told without joining it."""

    def may_transact(self, transactional_id: str) -> bool | None:
        """False if this user has no right at all to the id. None if that cannot be told without using it."""


def partitions_of(topics: Mapping[str, Description]) -> list[Partition]:
    return [(name, number) for name, topic in topics.items() for number in range(topic.partitions)]


class Transport(Protocol):
    """Topics to read and write. This is all that the monitor and the recalibrator need."""

    def admin(self) -> Inspector: ...

    def ensure_topics(self, topics: Sequence[Topic], *, create: bool) -> None:
        """Creates the missing topics, or names them in an error if `create` is false."""

    def extend_retention(self, topic: str, retention: float) -> None:
        """Makes a topic keep records for at least this many seconds. Never shortens."""

    def reader(self, topics: Sequence[str], start: Mapping[Partition, int]) -> Reader:
        """Reads from the offsets in `start`, and other partitions from their earliest."""

    def writer(self, fence: str | None = None, batch_bytes: int = MAX_RECORD_BYTES) -> Writer:
        """With `fence`, a transactional writer that interrupts every earlier one of that name.

        A topic's limit on size applies to a whole batch of records, so `batch_bytes` must be within it.
        """

    def lease(self, group: str, topic: str) -> Lease:
        """Held by whichever member of `group` is assigned partition 0 of `topic`."""


class GroupTransport(Transport, Protocol):
    """A broker, which also shares a topic's partitions among a group of scorers."""

    def admin(self) -> Admin: ...

    def member(
        self, group: str, topic: str, *, exactly_once: bool, batch_bytes: int = MAX_RECORD_BYTES
    ) -> Member: ...


class Unreachable(UserError):
    """No broker answered in time. Unlike a refused login, this may pass."""
