"""Notices when dead letters stop being the odd bad message."""

from collections.abc import Sequence

from stream_cp.messages.alerts import Alert
from stream_cp.transports.base import Record

_WINDOW = 1000
_MOST = 100
_QUIET_SECONDS = 600


class Flood:
    """Alerts when a hundred of about a thousand messages are bad, and at most once in ten minutes."""

    def __init__(self) -> None:
        self._read = self._bad = 0
        self._quiet_until = float("-inf")

    def check(
        self, read: int, rejected: Sequence[tuple[Record, str]], model: str | None, now: float
    ) -> Alert | None:
        if self._read >= _WINDOW:
            self._read = self._bad = 0
        self._read += read
        self._bad += len(rejected)
        flooded = self._bad >= _MOST * max(self._read / _WINDOW, 1)
        if not (flooded and rejected) or now < self._quiet_until:
            return None
        self._quiet_until = now + _QUIET_SECONDS
        record, cause = rejected[-1]
        return Alert(
            id=f"dead-letters-{record.topic}-{record.partition}-{record.offset}",
            time=now,
            kind="dead-letters",
            model=model,
            seen=f"{self._bad} of the last {self._read} messages on {record.topic} were bad, lately: {cause}",
            expected=f"fewer than {_MOST / _WINDOW:.0%}",
            action="They are kept as dead letters. Mend the cause, then run `stream-cp dead-letters resend`.",
        )
