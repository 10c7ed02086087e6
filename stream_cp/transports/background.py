"""Work that goes on beside the service's own thread, which never has to wait for it without a limit."""

import threading
from collections.abc import Callable

from stream_cp.transports.client import CLOSING_SECONDS


class Background:
    """Runs `work` in a thread. It should return soon after the event that it is given is set."""

    def __init__(self, name: str, work: Callable[[threading.Event], None]) -> None:
        self._stopping = threading.Event()
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._run, args=(work,), name=name, daemon=True)
        self._thread.start()

    def check(self) -> None:
        """Raises what ended the work, if anything has."""
        if self._error is not None:
            raise self._error

    def stop(self) -> None:
        """Work that is waiting for a broker is left to end by itself."""
        self._stopping.set()
        self.wait(CLOSING_SECONDS)

    def wait(self, seconds: float | None) -> bool:
        """Whether the work ended in that time."""
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def _run(self, work: Callable[[threading.Event], None]) -> None:
        try:
            work(self._stopping)
        except Exception as error:  # noqa: BLE001 - `check` raises it again, in the service's thread.
            self._error = error
