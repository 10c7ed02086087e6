"""Makes dead letters of bad messages, and raises an alert when there are many."""

from collections.abc import Sequence

from stream_cp.adapt.alert import Alert
from stream_cp.messages.alerts import alert_record
from stream_cp.messages.dead_letters import dead_letter
from stream_cp.settings.pipeline import Topics
from stream_cp.transports.base import Record

_WINDOW, _MOST = 1000, 100
"""It alerts when this many of about so many messages are bad."""
_QUIET_SECONDS = 600
"""The least time between two alerts."""


class DeadLetters:
    def __init__(self, topics: Topics) -> None:
        self._topics = topics
        self._read = self._bad = 0
        self._quiet_until = float("-inf")

    def __call__(
        self, rejected: Sequence[tuple[Record, str]], read: int, model: str | None, now: float
    ) -> list[Record]:
        """The records to send for those of `read` messages that were rejected, each with its cause."""
        if self._read >= _WINDOW:
            self._read = self._bad = 0
        self._read += read
        self._bad += len(rejected)
        records = [dead_letter(record, cause, self._topics.dead_letters) for record, cause in rejected]
        if rejected and self._bad >= _MOST * max(self._read / _WINDOW, 1) and now >= self._quiet_until:
            self._quiet_until = now + _QUIET_SECONDS
            records.append(alert_record(self._alert(*rejected[-1], model, now), self._topics.alerts))
        return records

    def _alert(self, record: Record, cause: str, model: str | None, now: float) -> Alert:
        return Alert(
            id=f"dead-letters-{record.topic}-{record.partition}-{record.offset}",
            time=now,
            kind="dead-letters",
            model=model,
            seen=f"{self._bad} of the last {self._read} messages on {record.topic} were bad, lately: {cause}",
            expected=f"fewer than {_MOST / _WINDOW:.0%}",
            action="They are kept as dead letters. Mend the cause, then run `stream-cp dead-letters resend`.",
        )
