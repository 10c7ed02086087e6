"""The few calls in which the two Kafka clients differ. All that they share is written against these.

Each call ends in bounded time, and fails only with `Interrupted` or `UserError`. `close` never fails.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from stream_cp.transports.base import Admin, Partition, Record

Offsets = Mapping[Partition, int]

CLOSING_SECONDS = 2.0
"""How long to try for a polite goodbye. Without one, the broker's timeouts do the same work."""
QUEUE_BYTES = 16 * 2**20
"""What a producer may hold unsent."""


class Consumer(Protocol):
    """Reads committed records. From an offset that no longer exists, it logs so and goes to the earliest."""

    def poll(self, limit: int, timeout: float) -> Sequence[Record]:
        """Raises `Interrupted` if the group has dropped this consumer."""

    def assign(self, start: Offsets) -> None:
        """Outside a group: adds these partitions."""

    def position(self, partition: Partition) -> int:
        """Outside a group: the next offset to read, past any transaction markers. Negative if unknown."""

    def subscribe(self, topic: str, release: Callable[[], None]) -> None:
        """Joins the group. `poll` calls `release` before it gives partitions up, but not if they are lost."""

    def assignment(self) -> set[Partition]: ...

    def pause(self) -> None:
        """Stops fetching from the partitions now assigned."""

    def store(self, offsets: Offsets) -> bool:
        """Commits offsets outside a transaction. False if a rebalance is in the way."""

    def membership(self) -> Any:
        """Proof of the present place in the group, by which the broker fences a transaction's offsets."""

    def close(self) -> None: ...


class Producer(Protocol):
    def begin(self) -> None: ...

    def send(self, records: Sequence[Record]) -> None: ...

    def flush(self) -> None:
        """Returns once every record was acknowledged, and raises if any was not."""

    def add_offsets(self, offsets: Offsets, membership: Any) -> None: ...

    def commit(self) -> None: ...

    def close(self, *, abort: bool) -> None:
        """Drops what is unsent."""


class Client(Protocol):
    def admin(self) -> Admin: ...

    def consumer(self, group: str | None) -> Consumer: ...

    def producer(self, transactional_id: str | None, batch_bytes: int) -> Producer: ...
