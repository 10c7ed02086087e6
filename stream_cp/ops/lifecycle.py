"""A service's life: it runs until told to stop, and starts a new session whenever one is interrupted."""

import logging
import threading
import time
from collections.abc import Callable, Sequence

from stream_cp.messages.alerts import read_alert
from stream_cp.ops.topic_watch import TopicState, TopicWatch, absence
from stream_cp.transports.background import Background
from stream_cp.transports.base import Interrupted, Reader, Record, TooLarge
from stream_cp.transports.batches import of_topic

log = logging.getLogger(__name__)

_LONGEST_PAUSE = 5.0
_STALLED_SECONDS = 900.0
"""Longer than any one repair, or any wait for a broker, should take."""


class Lifecycle:
    def __init__(self, watch: TopicWatch | None = None) -> None:
        self.stopping = threading.Event()
        self.topics = TopicState()
        """The state of the topics when the present session began."""
        self.has_started = False
        """Whether the service has ever been at work or on standby."""
        self.leads = False
        """Whether this instance had the lead when it last looked. It stays true while a fault keeps it from working."""
        self._watch, self._threads = watch, list[Background]()
        self._role = "starting"
        self._reader: Reader | None = None
        self._fault: str | None = None
        self._beat = time.monotonic()

    @property
    def role(self) -> str:
        """`starting`, `standby`, `rebuilding`, `active` or `disconnected`."""
        return self._role if self._reader is None or self._reader.in_touch else "disconnected"

    def depends_on(self, *threads: Background) -> None:
        """A bug that ends one of these threads ends the service too, so that it never works on without them unseen."""
        self._threads += threads

    def goes_on(self) -> bool:
        """Asked at each turn of a loop, which is also what shows that the loop turns."""
        self._beat = time.monotonic()
        for thread in self._threads:
            thread.check()
        return not self.stopping.is_set()

    def session_goes_on(self) -> bool:
        """False once the service should stop, or its topics have changed so that it needs a new session."""
        return self.goes_on() and (self._watch is None or self._watch.state is self.topics)

    @property
    def missing_topics(self) -> tuple[str, ...]:
        return self._watch.state.missing if self._watch else ()

    @property
    def obstacle(self) -> str | None:
        """Why the service is not ready, if more is known than its role says."""
        if self.missing_topics:
            return absence(self.missing_topics)
        return self._fault if self._role == "starting" else None

    @property
    def healthy(self) -> bool:
        return time.monotonic() - self._beat < _STALLED_SECONDS

    @property
    def ready(self) -> bool:
        return self.role in ("standby", "active") and not self.stopping.is_set() and not self.missing_topics

    def become(self, role: str, reader: Reader | None) -> None:
        """The role holds while `reader` is in touch with the broker: an idle service sends nothing that could fail."""
        self._reader, self.has_started = reader, True
        if role != self._role:
            self._role = role
            log.info("now %s", role)

    def run(self, session: Callable[[], None]) -> None:
        """Each session resumes from the last commit, so that an outage loses nothing."""
        pause = 0.1
        while self.goes_on():
            began = time.monotonic()
            try:
                self._attempt(session)
            except (Interrupted, OSError) as error:
                self._role, self._reader, self._fault = "starting", None, str(error)
                pause = 0.1 if time.monotonic() - began > 60 else min(2 * pause, _LONGEST_PAUSE)
                log.warning("interrupted, and will resume from the last commit: %s", error)
                self.stopping.wait(pause)
        log.info("stopped")

    def _attempt(self, session: Callable[[], None]) -> None:
        if self._watch:
            self.topics = self._watch.state
        try:
            session()
        except TooLarge as error:
            if not (self._watch and self._watch.shrink(self.topics)):
                raise
            raise Interrupted(
                "the broker refused records for their size, so they will be made smaller"
            ) from error

    def read_to_end(self, reader: Reader) -> list[Record]:
        """The last records of a topic. If the session ends first, they may be none, or not the last."""
        last: list[Record] = []
        while reader.behind() and self.session_goes_on():
            last = [*last[-10:], *reader.poll(1000, 0.05)]
        return last


def log_alerts(records: Sequence[Record], topic: str) -> None:
    for record in of_topic(records, topic):
        alert = read_alert(record.value or b"")
        level = logging.WARNING if alert.severity == "warning" else logging.INFO
        log.log(level, "%s", alert, extra={"alert": alert})
