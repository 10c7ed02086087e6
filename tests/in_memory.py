"""The three services in one thread and in simulated time, with lists for the topics between them."""

from stream_cp.services.monitor.database import Database
from stream_cp.services.monitor.service import MonitorService
from stream_cp.services.recalibrator.service import Recalibrator
from stream_cp.services.scorer.service import Scorer
from stream_cp.settings.pipeline import Pipeline
from stream_cp.simulation.loop import LoopSettings
from stream_cp.store.live_model import LiveModel
from tests.pets import TOPICS, on


class Services:
    """Without `repairs`, no recalibrator runs. `examples` is the whole examples topic."""

    def __init__(self, store, settings=LoopSettings(), state=None, *, repairs=True):
        self.store, self.settings, self.state, self.examples = store, settings, state, []
        self.live = LiveModel(store)
        self.scorer = Scorer(self.live, TOPICS, output=settings.output)
        self._open_monitor()
        self.recalibrator = Recalibrator(store, settings.repair, Pipeline()) if repairs else None

    def step(self, records, now):
        """Gives each service a turn with these events and labels, and returns what reached the public topics."""
        outputs = self.scorer.handle(on(TOPICS.events, records), now)
        outputs += self.monitor.handle(on(TOPICS.observations, outputs) + on(TOPICS.labels, records), now)
        self.scorer.read_control(self.monitor.control())
        self.database.sql.commit()
        for record in (examples := on(TOPICS.examples, outputs)):
            record.partition, record.offset = 0, len(self.examples)
            self.examples.append(record)
        if self.recalibrator:
            self.recalibrator.handle(examples)
            if result := self.recalibrator.plan(now):
                outputs += self.recalibrator.conclude(result, now)
        self.live.follow()
        return [record for record in outputs if record.topic not in (TOPICS.observations, TOPICS.examples)]

    def restart_monitor(self):
        self.monitor.save()
        self.database.commit({}, [])
        self.database.close()
        self._open_monitor()

    def restart_recalibrator(self, first_offset=0):
        """It reads the examples topic again, from the first offset that retention has left."""
        self.recalibrator = Recalibrator(self.store, self.settings.repair, Pipeline())
        self.recalibrator.handle(self.examples[first_offset:])

    def close(self):
        self.database.close()

    def _open_monitor(self):
        monitoring = self.settings.monitoring
        self.database = Database(self.state, monitoring.disk_budget)
        self.monitor = MonitorService(self.database, self.store, TOPICS, monitoring, self.settings.tracking)
