"""Finds records that were stamped by a wrong clock."""

from collections.abc import Sequence

import numpy as np

from stream_cp.maths.arrays import Floats
from stream_cp.transports.base import Record

_AHEAD = 300.0
"""The seconds by which a timestamp may lie in the future. Clocks that are kept in time differ by far less."""
_BEHIND = 3000.0
"""The seconds by which a partition's timestamps may go back. A wrong time zone moves them an hour or more."""
_SAMPLE = 64
"""While no record is old, one in so many is enough to know how far each partition has got."""


class ClockCheck:
    """An old timestamp alone may only show a backlog. It counts if it follows a much newer one in its partition."""

    def __init__(self) -> None:
        self._latest: dict[int, float] = {}

    def __call__(self, records: Sequence[Record], times: Floats, now: float) -> float:
        """The seconds by which a clock seems to be ahead, or below 0 behind. 0 if nothing is wrong."""
        if (ahead := float(np.fmax.reduce(times, initial=now)) - now) > _AHEAD:
            return ahead
        any_old, back = np.fmin.reduce(times, initial=now) < now - _BEHIND, 0.0
        for record in records if any_old else records[::-_SAMPLE]:
            if record.time is not None:
                latest = self._latest[record.partition] = max(
                    self._latest.get(record.partition, 0), record.time
                )
                back = min(back, record.time - latest)
        return back if back < -_BEHIND else 0.0
