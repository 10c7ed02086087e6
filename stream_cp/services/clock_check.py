"""Finds records that were stamped by a wrong clock."""

from collections.abc import Sequence

import numpy as np

from stream_cp.maths.arrays import Floats
from stream_cp.transports.base import Record
from stream_cp.transports.batches import last_records, partition_numbers, timestamps

_AHEAD = 300.0
"""The seconds by which a timestamp may lie in the future. Clocks that are kept in time differ by far less."""
_BEHIND = 3000.0
"""The seconds by which a partition's timestamps may go back. A wrong time zone moves them an hour or more."""


class ClockCheck:
    """An old timestamp alone may only show a backlog. It counts if it follows a much newer one in its partition."""

    def __init__(self) -> None:
        self._latest: dict[int, float] = {}

    def __call__(self, records: Sequence[Record], times: Floats, now: float) -> float:
        """The seconds by which a clock seems to be ahead, or below 0 behind. 0 if nothing is wrong."""
        if (ahead := float(np.fmax.reduce(times, initial=now)) - now) > _AHEAD:
            return ahead
        if np.fmin.reduce(times, initial=now) >= now - _BEHIND:
            for last in last_records(records):
                self._latest[last.partition] = max(self._latest.get(last.partition, 0), last.time or 0)
            return 0.0
        back, stamps, partitions = 0.0, timestamps(records), partition_numbers(records)
        for partition in np.unique(partitions).tolist():
            own = np.append(self._latest.get(partition, 0), stamps[partitions == partition])
            latest = np.fmax.accumulate(own)
            back, self._latest[partition] = min(back, float(np.nanmin(own - latest))), float(latest[-1])
        return back if back < -_BEHIND else 0.0
