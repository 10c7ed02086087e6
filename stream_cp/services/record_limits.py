"""Makes a service's own records fit their topics' limits on size, which may be far under Kafka's default."""

from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from stream_cp.adapt.alert import Alert
from stream_cp.adapt.handover import Control, Examples
from stream_cp.messages.alerts import alert_record
from stream_cp.messages.dead_letters import size, truncated
from stream_cp.messages.internal import control_record, example_records, observation_records
from stream_cp.model.columns import unpack
from stream_cp.model.observations import Observations
from stream_cp.settings.pipeline import Topics
from stream_cp.transports.base import Record

_QUIET_SECONDS = 600
"""The least time between two alerts."""


class RecordLimits:
    def __init__(self, topics: Topics) -> None:
        self._topics, self._quiet_until = topics, float("-inf")

    def fit(self, records: Iterable[Record], limit_of: Callable[[str], int], now: float) -> list[Record]:
        """Splits or cuts each record that is too large. One that still is too large is left out, with an alert."""
        fitting = []
        for record in records:
            limit = limit_of(record.topic)
            for part in [record] if size(record) <= limit else self._smaller(record, limit):
                if size(part) <= limit:
                    fitting.append(part)
                elif now >= self._quiet_until:
                    self._quiet_until = now + _QUIET_SECONDS
                    fitting.append(alert_record(_alert(part, limit, now), self._topics.alerts))
        return fitting

    def _smaller(self, record: Record, limit: int) -> Iterator[Record]:
        topics, topic, value = self._topics, record.topic, record.value or b""
        if topic == topics.observations:
            yield from observation_records(unpack(value, Observations), topic, limit)
        elif topic == topics.examples:
            yield from example_records(unpack(value, Examples), topic, limit)
        elif topic == topics.dead_letters:
            yield truncated(record, limit)
        elif topic == topics.control:
            yield from _smaller_control(record, limit)
        else:
            yield record


def _smaller_control(record: Record, limit: int) -> Iterator[Record]:
    """Keeps the newest thresholds that fit. If none do, scorers are told to use their calibration tables alone."""
    control = unpack(record.value or b"", Control)
    kept = sorted(control.thresholds, key=lambda thresholds: thresholds.revision)
    while kept and size(control_record(replace(control, thresholds=tuple(kept)), record.topic)) > limit:
        del kept[0]
    yield control_record(replace(control, thresholds=tuple(kept)), record.topic)
    if not kept:
        # No thresholds reach the scorers. Giving the whole snapshot back has `fit` leave it out, with the alert.
        yield record


def _alert(record: Record, limit: int, now: float) -> Alert:
    return Alert(
        id=f"record-too-large-{record.topic}-{now:.0f}",
        time=now,
        kind="record-too-large",
        model=None,
        seen=f"a record of {size(record):,} bytes for {record.topic} cannot be made smaller",
        expected=f"at most {limit:,} bytes, which that topic allows",
        action="Scoring goes on, but such records are left out, so the loop cannot watch or adapt in full. "
        "Raise that topic's max.message.bytes, and restart the services.",
    )
