"""Reads observations and labels in step, and says up to what time both have been read.

Without this, a monitor that is catching up would take a label it has not yet read for one that never came.
"""

import math
import time
from collections.abc import Callable, Mapping

from stream_cp.transports.base import Partition, Reader, Record


class Merge:
    def __init__(
        self,
        limits: Mapping[Reader, int],
        offsets: Mapping[Partition, int],
        now: float,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._limits, self._clock = limits, clock
        self.offsets = dict(offsets)
        self.now = self._latest = now
        self._times: dict[Partition, float] = {}
        self._heard = clock()

    @property
    def behind(self) -> bool:
        return any(reader.behind() for reader in self._limits)

    def poll(self) -> list[Record]:
        records: list[Record] = []
        for reader in sorted(self._limits, key=self._read_until):
            # A reader that has a backlog waits for the one that is further back.
            if not (records and reader.behind() and self._read_until(reader) > self._earliest()):
                records += self._note(reader.poll(self._limits[reader], 0))
        # Time goes by records, so that a backlog reads as it happened; but it passes on an idle stream too.
        idle = self._clock() - self._heard if self._latest else 0
        self.now = max(self.now, min(self._latest + idle, self._earliest()))
        return records

    def _note(self, records: list[Record]) -> list[Record]:
        if records:
            wall = self._heard = self._clock()
            for partition, last in {(record.topic, record.partition): record for record in records}.items():
                self.offsets[partition] = last.offset + 1
                self._times[partition] = min(wall if last.time is None else last.time, wall)
                self._latest = max(self._latest, self._times[partition])
        return records

    def _earliest(self) -> float:
        return min(map(self._read_until, self._limits))

    def _read_until(self, reader: Reader) -> float:
        return min((self._times.get(partition, -math.inf) for partition in reader.behind()), default=math.inf)
