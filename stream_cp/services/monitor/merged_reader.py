"""Reads observations and labels in step, and says up to what time both have been read.

Without this, a monitor that is catching up would take a label it has not yet read for one that never came.
"""

import math
import time
from collections.abc import Callable, Mapping, Sequence

from stream_cp.transports.base import Partition, Reader, Record
from stream_cp.transports.batches import joined, last_records


class MergedReader:
    """Its time goes by the records' timestamps, so that a backlog reads as it happened.

    `limits` has the most records to take from each reader at once, with that of the observations first. `now` is the
    time that was last committed.
    """

    def __init__(
        self,
        limits: Mapping[Reader, int],
        offsets: Mapping[Partition, int],
        now: float,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._limits, self._clock = limits, clock
        self.offsets, self.now = dict(offsets), now
        self._times: dict[Partition, float] = {}
        """The timestamp of each partition's latest record."""
        self._ages: dict[Partition, float] = {}
        """How old that record was when it was read."""
        self._age_at_start = clock() - now if now else math.inf

    @property
    def behind(self) -> bool:
        return any(reader.behind() for reader in self._limits)

    @property
    def observations_unread(self) -> bool:
        return bool(next(iter(self._limits)).behind())

    @property
    def observed_until(self) -> float:
        """The time up to which the first reader, which has the observations, has been read."""
        return min(self._read_until(next(iter(self._limits))), self._clock())

    def poll(self) -> Sequence[Record]:
        records: Sequence[Record] = []
        for reader in sorted(self._limits, key=self._read_until):
            # Until the first observation has shown how far back they begin, nobody can say how long a label has waited.
            if reader is not next(iter(self._limits)) and self.observed_until == -math.inf:
                continue
            # A reader that has a backlog waits for the one that is further back.
            if not (records and reader.behind() and self._read_until(reader) > self._earliest()):
                records = joined(records, self._note(reader.poll(self._limits[reader], 0)))
        # Time passes on an idle stream too. It goes back only when a record shows that the one before it was stamped
        # too late, since one such timestamp must not put every later event past the horizon.
        latest = max(self._clock() - min(self._ages.values(), default=self._age_at_start), 0.0)
        self.now = min(max(self.now, self._earliest()), latest)
        return records

    def _note(self, records: Sequence[Record]) -> Sequence[Record]:
        wall = self._clock()
        for last in last_records(records):
            partition = last.topic, last.partition
            self.offsets[partition] = last.offset + 1
            self._times[partition] = min(wall if last.time is None else last.time, wall)
            self._ages[partition] = wall - self._times[partition]
        return records

    def _earliest(self) -> float:
        return min(map(self._read_until, self._limits))

    def _read_until(self, reader: Reader) -> float:
        return min((self._times.get(partition, -math.inf) for partition in reader.behind()), default=math.inf)
