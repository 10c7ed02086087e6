"""What enters the join: the sampled share of observations, and the labels that can belong to them."""

import itertools
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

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
_BLOCK_EVENTS = 256
"""A slow stream comes in many small batches. Neighbours are stored together until they are this many."""


class Intake:
    def __init__(
        self, database: Database, join: Join, budget: Budget, counts: Counter[str], settings: Monitoring
    ) -> None:
        self._database, self._join, self._budget = database, join, budget
        self._counts, self._settings = counts, settings

    def observations(self, batches: Iterable[Observations]) -> Iterator[Observations]:
        """Those of them that now wait for labels."""
        for _, run in itertools.groupby(batches, lambda batch: (batch.kind, batch.share)):
            parts, events = [], 0
            for batch in run:
                parts.append(batch)
                if (events := events + len(batch)) >= _BLOCK_EVENTS:
                    yield from self._admit(parts)
                    parts, events = [], 0
            if events:
                yield from self._admit(parts)

    def labels(self, labels: Labels, now: float) -> None:
        self._counts["labels"] += len(labels.ids)
        keys = hashes(labels.ids, Salt.SAMPLE)
        strays, draws = self._join.label(keys, labels.names, labels.times, now), to_uniform(keys)
        early, parked = np.flatnonzero(strays & (draws < self._budget.share)), 0
        while parked < len(early) and not Budget.is_full(self._used()):
            rows = early[parked : parked + _PARKED_PER_CHECK]
            awaited = draws[rows] < self._budget.least_share
            self._join.early.park(keys[rows], labels.names[rows], labels.times[rows], awaited)
            parked += len(rows)
        self._counts["labels_unsampled"] += int(strays.sum()) - parked

    def _admit(self, parts: list[Observations]) -> Iterator[Observations]:
        observations, budget, used = Observations.concatenate(parts), self._budget, self._used()
        self._counts["observations"] += len(observations)
        budget.update(used, self._settings, float(observations.times.max()))
        keys, sampled_at = hashes(observations.ids.tolist(), Salt.SAMPLE), observations.share
        # Scorers hear of a lower share a little late.
        if (share := 0 if Budget.is_full(used) else min(budget.share, sampled_at)) < sampled_at:
            kept = to_uniform(keys) < share
            self._counts["observations_unsampled"] += int((~kept).sum())
            observations, keys = observations[kept], keys[kept]
        if len(keys) and (new := self._join.observe(observations, keys)):
            budget.offer(self._join.last_block_bytes / share)
            yield new

    def _used(self) -> float:
        return self._database.used_bytes() / self._settings.disk_budget


def read_observations(records: Sequence[Record]) -> Iterator[Observations]:
    for record in records:
        try:
            yield unpack(record.value or b"", Observations)
        except UNREADABLE as error:
            log.warning("skipped offset %d of %s: %s", record.offset, record.topic, error)
