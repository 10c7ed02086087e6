"""The monitor on records: observations and labels go in, and alerts, examples and control come out."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec
import numpy as np

from stream_cp.adapt.monitor import Monitor, MonitorState
from stream_cp.adapt.status import Status
from stream_cp.join.join import Join, Labels
from stream_cp.maths.conformal import Share
from stream_cp.messages.alerts import alert_record
from stream_cp.messages.internal import control_record, example_records, read_internal
from stream_cp.messages.labels import LabelReader
from stream_cp.model.observations import Observations
from stream_cp.services.clock_check import ClockCheck
from stream_cp.services.dead_letters import DeadLetters
from stream_cp.services.monitor.database import Database
from stream_cp.services.monitor.own_scorer import OwnScorer
from stream_cp.settings.labels import Monitoring
from stream_cp.settings.pipeline import Topics
from stream_cp.settings.recipe import TaskName
from stream_cp.settings.tracking import Tracking
from stream_cp.store.model_finder import ModelFinder
from stream_cp.store.store import Store
from stream_cp.transports.base import Record
from stream_cp.transports.batches import of_topic


class Skew(NamedTuple):
    """The latest sign of a wrong clock."""

    time: float
    topic: str
    seconds: float
    """How far ahead the clock was. It is below 0 for one that was behind."""


class MonitorService:
    """It needs a store, unless it watches the predictions of a user's `own` scorer."""

    def __init__(
        self,
        database: Database,
        store: Store | None,
        topics: Topics,
        settings: Monitoring = Monitoring(),
        tracking: Tracking = Tracking(),
        labels: LabelReader = LabelReader(),
        own: OwnScorer | None = None,
    ) -> None:
        self._database, self._topics, self._label_reader, self._own = database, topics, labels, own
        state = database.get("monitor", MonitorState) or MonitorState()
        join = Join(database.sql, state.join, state.counts, settings)
        if own:
            # No scorer of ours is there to apply thresholds.
            untracked = msgspec.structs.replace(tracking, track=False)
            self._monitor = Monitor(
                state, join, own.find_model, untracked, task_of=own.task_of, own_scorer=True
            )
        else:
            assert store is not None
            self._monitor = Monitor(state, join, ModelFinder(store), tracking)
        self.counts = self._monitor.counts
        self._dead_letters = DeadLetters(topics)
        self._published: bytes | None = None
        self._clock_check = ClockCheck()
        self.skew: Skew | None = None
        self.oldest_event = math.inf
        """The timestamp of the oldest event in the last call of `handle`."""
        self._join_state, self._store, self._settings = state.join, store, settings
        self._stored_task: TaskName | None = None
        self._task()

    @property
    def scoring_lag(self) -> float:
        """How old the latest events were when they were scored."""
        return self._join_state.event_age

    def handle(
        self,
        records: Sequence[Record],
        now: float,
        wall_clock: float = math.inf,
        observed_until: float = 0.0,
        complete_until: float = math.inf,
    ) -> list[Record]:
        """`now` is the time up to which both observations and labels have been read, and `observed_until` the same
        for observations alone. The events that reached Kafka by `complete_until` have all been scored and observed.

        A timestamp past `wall_clock` comes from a wrong clock, and counts as `wall_clock`.
        """
        topics, outputs = self._topics, list[Record]()
        self.oldest_event = math.inf
        observations = (self._timed(batch, wall_clock) for batch in self._observations(records, now, outputs))
        sent = of_topic(records, topics.labels)
        labels = (
            self._labels(sent, now, wall_clock, outputs)._replace(observed_until=observed_until)
            if sent
            else None
        )
        alerts, examples = self._monitor.step(observations, labels, now, complete_until)
        outputs += [alert_record(alert, topics.alerts) for alert in alerts]
        return outputs + [record for batch in examples for record in example_records(batch, topics.examples)]

    def control(self) -> list[Record]:
        """The snapshot for scorers, if it has changed since it was last asked for."""
        control = msgspec.structs.replace(self._monitor.control(), author=self._database.name)
        record = control_record(control, self._topics.control)
        changed, self._published = record.value != self._published, record.value
        return [record] if changed else []

    def save(self) -> None:
        """Writes what is held in memory into the database's open transaction."""
        self._database.put("monitor", self._monitor.state())

    def status(self) -> Status:
        return self._monitor.status()

    def take_dip(self) -> Share | None:
        return self._monitor.take_dip()

    def _timed(self, batch: Observations, wall_clock: float) -> Observations:
        """Notes what a batch's times show, and brings those that lie in the future back to the present."""
        self.oldest_event = min(self.oldest_event, float(batch.times.min()))
        if batch.skew:
            self.skew = Skew(min(batch.scored_at, wall_clock), self._topics.events, batch.skew)
        times, scored_at = np.minimum(batch.times, wall_clock), min(batch.scored_at, wall_clock)
        return msgspec.structs.replace(batch, times=times, scored_at=scored_at)

    def _observations(
        self, records: Sequence[Record], now: float, outputs: list[Record]
    ) -> Iterator[Observations]:
        topic = self._topics.predictions if self._own else self._topics.observations
        scored = list(of_topic(records, topic))
        if self._own:
            batches, rejected = self._own.read(scored, now)
            outputs += [alert_record(alert, self._topics.alerts) for alert in self._own.alerts(now)]
            outputs += self._reject(rejected, len(scored), now)
            yield from batches
        else:
            yield from filter(None, (read_internal(record, Observations) for record in scored))

    def _labels(
        self, records: Sequence[Record], now: float, wall_clock: float, outputs: list[Record]
    ) -> Labels:
        labels, kept, rejected, skipped = self._label_reader.read(records, now).for_task(
            self._task(), self._settings.label_map
        )
        self.counts.update({f"skipped_{reason}": count for reason, count in skipped.items()})
        outputs += self._reject(rejected, len(records) - skipped.total(), now)
        if wall_clock < math.inf and (seconds := self._clock_check(kept, labels.times, wall_clock)):
            self.skew = Skew(wall_clock, self._topics.labels, seconds)
        return labels._replace(times=np.minimum(labels.times, wall_clock))

    def _task(self) -> TaskName | None:
        """The store's, since a label may come before any event. Settings that do not suit it are refused."""
        with suppress(OSError):
            if self._store and not self._stored_task:
                self._stored_task = self._store.task()
                self._settings.check_task(self._stored_task)
        return self._stored_task or self._monitor.task

    def _reject(self, rejected: list[tuple[Record, str]], read: int, now: float) -> list[Record]:
        self.counts["dead_letters"] += len(rejected)
        return self._dead_letters(rejected, read, None, now)
