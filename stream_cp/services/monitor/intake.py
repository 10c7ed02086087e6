"""What enters the join: the sampled share of observations, and the labels that can belong to them."""

import logging
from collections import Counter
from collections.abc import Sequence

import numpy as np

from stream_cp.messages.columns import unpack
from stream_cp.messages.internal import Observations
from stream_cp.messages.labels import Labels
from stream_cp.messages.values import UNREADABLE
from stream_cp.model.draws import Salt, hashes, to_uniform
from stream_cp.services.monitor.budget import Budget
from stream_cp.services.monitor.database import Database
from stream_cp.services.monitor.join import Join
from stream_cp.settings.labels import Monitoring
from stream_cp.transports.base import Record

log = logging.getLogger(__name__)

_PARKED_PER_CHECK = 500


class Intake:
    def __init__(
        self, database: Database, join: Join, budget: Budget, counts: Counter[str], settings: Monitoring
    ) -> None:
        self._database, self._join, self._budget = database, join, budget
        self._counts, self._settings = counts, settings

    def observations(self, record: Record) -> Observations | None:
        """The record's observations that are now waiting for labels."""
        try:
            observations = unpack(record.value or b"", Observations)
        except UNREADABLE as error:
            log.warning("skipped offset %d of %s: %s", record.offset, record.topic, error)
            return None
        return self.admit(observations, len(record.value or b""))

    def admit(self, observations: Observations, size: int) -> Observations | None:
        self._counts["observations"] += len(observations)
        self._budget.offer(len(observations), size, observations.share)
        used, time = self._used(), float(observations.times.max())
        self._budget.update(used, self._settings.disk_budget, self._settings.wait, time)
        keys = hashes(observations.ids.tolist(), Salt.SAMPLE)
        # Scorers hear of a lower share a little late.
        if (share := 0 if Budget.is_full(used) else self._budget.share) < observations.share:
            kept = to_uniform(keys) < share
            self._counts["observations_unsampled"] += int((~kept).sum())
            observations, keys = observations[kept], keys[kept]
        return self._join.observe(observations, keys) or None

    def labels(self, labels: Labels, now: float) -> None:
        self._counts["labels"] += len(labels.ids)
        keys = hashes(labels.ids, Salt.SAMPLE)
        strays = np.array(self._join.label(keys.tolist(), labels.names, labels.times, now), dtype=int)
        draws = to_uniform(keys)
        early: Sequence[int] = strays[draws[strays] < self._budget.share].tolist()
        self._counts["labels_unsampled"] += len(strays) - len(early)
        for count, row in enumerate(early):
            if count % _PARKED_PER_CHECK == 0 and Budget.is_full(self._used()):
                self._counts["labels_unsampled"] += len(early) - count
                break
            awaited = bool(draws[row] < self._budget.least_share)
            self._join.park(int(keys[row]), labels.names[row], labels.times[row], awaited=awaited)

    def _used(self) -> float:
        return self._database.used_bytes() / self._settings.disk_budget
