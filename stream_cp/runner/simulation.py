"""The three services on the in-memory transport, in one thread and in simulated time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stream_cp.runner.topics import ensure_topics
from stream_cp.services.monitor.database import Database
from stream_cp.services.monitor.service import Monitor
from stream_cp.services.recalibrator.service import Challenger, Recalibrator
from stream_cp.services.scorer import Scorer
from stream_cp.settings.labels import Monitoring
from stream_cp.settings.pipeline import Pipeline
from stream_cp.settings.repair import Repair
from stream_cp.settings.scoring import Output
from stream_cp.settings.watching import Watching
from stream_cp.store.champion import Champion
from stream_cp.store.store import Store
from stream_cp.transports.base import Reader, Record
from stream_cp.transports.memory import MemoryTransport

PIPELINE = Pipeline(partitions=1)
TOPICS = PIPELINE.topics
_EVERYTHING = 2**31


@dataclass(frozen=True)
class Loop:
    """The settings of all three services. `train_delay` is how many events a repair takes."""

    overrides: Mapping[str, Any] = field(default_factory=dict)
    output: Output = Output()
    monitoring: Monitoring = Monitoring()
    watching: Watching = Watching()
    repair: Repair = Repair()
    train_delay: int = 0


class Simulation:
    def __init__(self, store: Store, loop: Loop = Loop(), state: Path | None = None) -> None:
        self._now, self._train_delay = 0.0, loop.train_delay
        self._transport = transport = MemoryTransport(lambda: self._now)
        ensure_topics(transport, PIPELINE, "scorer", "monitor", "recalibrator")
        self._champion = Champion(store)
        self._database = Database(state, loop.monitoring.disk_budget)
        self.scorer = Scorer(self._champion, TOPICS, loop.overrides, output=loop.output)
        self.monitor = Monitor(self._database, store, TOPICS, loop.monitoring, loop.watching)
        self._recalibrator = Recalibrator(store, loop.repair, TOPICS)
        self._writer = transport.writer()
        self._events = transport.reader([TOPICS.events], {})
        self._control = transport.reader([TOPICS.control], {})
        self._joined = transport.reader([TOPICS.observations, TOPICS.labels], {})
        self._examples = transport.reader([TOPICS.examples], {})
        self._public = transport.reader([TOPICS.predictions, TOPICS.dead_letters, TOPICS.alerts], {})
        self._training: tuple[Challenger, int] | None = None

    def step(self, records: Sequence[Record], now: float) -> list[Record]:
        """Sends events and labels, gives each service a turn, and returns what reached the public topics."""
        self._now, send = now, self._writer.send
        send(records)
        self.scorer.steer(_unread(self._control))
        send(self.scorer.handle(_unread(self._events), now))
        send(self.monitor.handle(_unread(self._joined), now))
        send(self.monitor.control())
        send(self._recalibrator.handle(_unread(self._examples), now))
        self._recalibrate()
        public = _unread(self._public)
        self._transport.trim()
        self._database.sql.commit()
        return public

    def close(self) -> None:
        self._database.close()

    def _recalibrate(self) -> None:
        events = self.scorer.counts["events"]
        if self._training is None and (challenger := self._recalibrator.plan(self._now)):
            self._training = challenger, events + self._train_delay
        if self._training and events >= self._training[1]:
            self._writer.send(self._recalibrator.conclude(self._training[0], self._now))
            self._training = None
            self._champion.follow()


def _unread(reader: Reader) -> list[Record]:
    return reader.poll(_EVERYTHING, 0)
