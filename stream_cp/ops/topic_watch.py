"""Watches a service's topics while it runs: whether they exist, whether they are the same ones, and their limits."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field

from stream_cp.errors import UserError
from stream_cp.transports.background import Background
from stream_cp.transports.base import MAX_RECORD_BYTES, Inspector, Interrupted, Topic, Transport

log = logging.getLogger(__name__)

_LOOK_SECONDS = 1.5
_CREATE_SECONDS = 30.0
"""A deleted topic is left alone this long, as whoever deleted it may be about to make it with other settings."""
_BATCH_OVERHEAD = 1024
"""Room for the framing of a batch and of a record, which count towards a topic's limit."""
_LEAST_GUESS = 4096
"""A limit that cannot be read is never guessed to be under this."""


@dataclass(frozen=True)
class TopicState:
    """A service works under one state, and starts a new session when the state is replaced."""

    ids: dict[str, str] = field(default_factory=dict)
    missing: tuple[str, ...] = ()
    limits: dict[str, int] = field(default_factory=dict)
    """The most bytes in a record, for the topics whose limit may be read."""
    guess: int = MAX_RECORD_BYTES
    """The same for the other topics."""

    def limit(self, topic: str) -> int:
        return self.limits.get(topic, self.guess)

    def batch_bytes(self, *topics: str) -> int:
        """For a producer that writes to these topics."""
        return min(map(self.limit, topics))

    def require_all(self) -> None:
        self.require(*self.missing)

    def require(self, *topics: str) -> None:
        if missing := [topic for topic in topics if topic in self.missing]:
            raise Interrupted(absence(missing))


def absence(topics: Sequence[str]) -> str:
    return (
        f"the topic {topics[0]} does not exist"
        if len(topics) == 1
        else f"the topics {', '.join(topics)} do not exist"
    )


def record_limit(settings: dict[str, str]) -> int:
    """The most bytes that a record may have, under a topic's settings."""
    most = int(settings.get("max.message.bytes", 2 * MAX_RECORD_BYTES))
    return min(max(most - _BATCH_OVERHEAD, most // 2), MAX_RECORD_BYTES)


class TopicWatch:
    """With `create`, it makes a topic again that stays deleted. Any thread may read `state`."""

    def __init__(self, transport: Transport, topics: Sequence[Topic] = (), *, create: bool = False) -> None:
        self._transport, self._topics, self._create = transport, topics, create
        self._absent_since: dict[str, float] = {}
        self._looking = threading.Lock()
        self.state = TopicState()

    @contextmanager
    def running(self) -> Iterator[Background]:
        with suppress(Interrupted), closing(self._transport.admin()) as admin:
            self._look(admin)
        background = Background("topics", self._run)
        try:
            yield background
        finally:
            background.stop()

    def shrink(self, refused: TopicState) -> bool:
        """Lowers the limits after the broker has refused records for their size. False if that cannot help."""
        with closing(self._transport.admin()) as admin:
            self._look(admin, read_limits=True)
        with self._looking:
            state = self.state
            if state == refused and len(state.limits) < len(state.ids) and state.guess // 2 >= _LEAST_GUESS:
                self.state = TopicState(state.ids, state.missing, state.limits, state.guess // 2)
            return self.state != refused

    def _run(self, stopping: threading.Event) -> None:
        while not stopping.wait(_LOOK_SECONDS):
            # The service's own requests meet the same faults, and report them.
            with suppress(Interrupted, UserError), closing(self._transport.admin()) as admin:
                while not stopping.is_set():
                    self._look(admin)
                    self._create_again()
                    stopping.wait(_LOOK_SECONDS)

    def _look(self, admin: Inspector, *, read_limits: bool = False) -> None:
        with self._looking:
            names, old, now = [topic.name for topic in self._topics], self.state, time.monotonic()
            found = {name: topic.id for name, topic in admin.describe(names).items()}
            # One broker may be slow to hear of a new topic, so a topic is missing only when two looks agree.
            missing = tuple(name for name in self._absent_since if name not in found)
            self._absent_since = {n: self._absent_since.get(n, now) for n in names if n not in found}
            limits = dict(old.limits)
            for name, id in found.items():
                if read_limits or old.ids.get(name) != id:
                    # The right to read a topic's settings is optional.
                    with suppress(UserError):
                        limits[name] = record_limit(admin.settings(name))
                if old.ids.get(name, id) != id:
                    log.warning("the topic %s was deleted and made again; it is read from its start", name)
            if (new := TopicState(old.ids | found, missing, limits, old.guess)) != old:
                self.state = new
            if missing and missing != old.missing:
                log.warning("%s", absence(missing))

    def _create_again(self) -> None:
        overdue = {
            name for name, since in self._absent_since.items() if time.monotonic() > since + _CREATE_SECONDS
        }
        if self._create and overdue:
            self._transport.ensure_topics(
                [topic for topic in self._topics if topic.name in overdue], create=True
            )
