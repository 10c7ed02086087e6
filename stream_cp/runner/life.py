"""A service's life: it runs until told to stop, and starts a new session whenever one is interrupted."""

import logging
import threading
import time
from collections.abc import Callable, Sequence

from stream_cp.messages.alerts import read_alert
from stream_cp.transports.base import Interrupted, Reader, Record

log = logging.getLogger(__name__)

_LONGEST_PAUSE = 5.0
_STALLED_SECONDS = 900.0
"""Longer than any one repair, or any wait for a broker, should take."""


class Life:
    def __init__(self) -> None:
        self.stopping = threading.Event()
        self.role = "starting"
        """`starting`, `standby`, `rebuilding` or `active`."""
        self._beat = time.monotonic()

    def goes_on(self) -> bool:
        """Asked at each turn of a loop, which is also what shows that the loop turns."""
        self._beat = time.monotonic()
        return not self.stopping.is_set()

    @property
    def healthy(self) -> bool:
        return time.monotonic() - self._beat < _STALLED_SECONDS

    @property
    def ready(self) -> bool:
        return self.role in ("standby", "active") and not self.stopping.is_set()

    def become(self, role: str) -> None:
        if role != self.role:
            self.role = role
            log.info("now %s", role)

    def run(self, session: Callable[[], None]) -> None:
        """Each session resumes from the last commit, so that an outage loses nothing."""
        pause = 0.1
        while self.goes_on():
            began = time.monotonic()
            try:
                session()
            except (Interrupted, OSError) as error:
                self.role = "starting"
                pause = 0.1 if time.monotonic() - began > 60 else min(2 * pause, _LONGEST_PAUSE)
                log.warning("interrupted, and will resume from the last commit: %s", error)
                self.stopping.wait(pause)
        log.info("stopped")

    def read_to_end(self, reader: Reader) -> list[Record]:
        """The last records of a topic."""
        last: list[Record] = []
        while reader.behind() and self.goes_on():
            last = [*last[-10:], *reader.poll(1000, 0.05)]
        return last


def log_alerts(records: Sequence[Record], topic: str) -> None:
    for record in records:
        if record.topic == topic:
            alert = read_alert(record.value or b"")
            level = logging.WARNING if alert.severity == "warning" else logging.INFO
            log.log(level, "%s", alert, extra={"alert": alert})
