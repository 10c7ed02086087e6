"""The scorer: one prediction or one dead letter for each event, with one model call a batch."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from stream_cp.engines.base import PYTHON, Engine
from stream_cp.messages import predictions
from stream_cp.messages.alerts import alert_record
from stream_cp.messages.codec import JSON, Codec
from stream_cp.messages.dead_letters import HEADER_OVERHEAD, size
from stream_cp.messages.events import Events
from stream_cp.messages.internal import observation_records
from stream_cp.model.observations import Observations
from stream_cp.ops.topic_watch import TopicState
from stream_cp.services.clock_check import ClockCheck
from stream_cp.services.dead_letters import DeadLetters
from stream_cp.services.record_limits import RecordLimits
from stream_cp.services.scorer.event_readers import EventReaders
from stream_cp.services.scorer.responder import Responder
from stream_cp.settings.pipeline import Topics
from stream_cp.settings.scoring import EventFormat, Output
from stream_cp.store.live_model import LiveModel
from stream_cp.transports.base import Record
from stream_cp.transports.batches import joined, largest, timestamps


class Scorer(Responder):
    def __init__(
        self,
        live: LiveModel,
        topics: Topics,
        format: EventFormat = EventFormat(),
        output: Output = Output(),
        codec: Codec = JSON,
        engine: Engine = PYTHON,
    ) -> None:
        super().__init__(live, output, engine, only_json=codec.encode is predictions.encode)
        self._topics, self._prediction_records = topics, engine.prediction_records(topics.predictions, codec)
        self._readers, self._dead_letters = (
            EventReaders(self.schema, format, codec, engine),
            DeadLetters(topics),
        )
        self._clock_check, self._limits = ClockCheck(), RecordLimits(topics)
        self.skipped: Counter[str] = Counter()
        self.lag = 0.0
        """The age of the first event in the latest batch."""

    def handle(
        self, records: Sequence[Record], now: float, topics: TopicState = TopicState()
    ) -> Sequence[Record]:
        """What it returns fits the limits of `topics`."""
        self.swap()
        outputs = [alert_record(alert, self._topics.alerts) for alert in self._live.alerts(now)]
        self.lag = max(now - (records[0].time or now), 0.0) if records else 0.0
        if not records:
            return outputs
        events = self._readers.read(records, self.schema)
        answered: Sequence[Record] = []
        if events.ids:
            stamps, read_extra = timestamps(events.records), partial(self._readers.read_extra, events.records)
            # A missing time is NaN here, and a producer's clock may run ahead of ours.
            response = self.respond(events.ids, events.rows, read_extra, np.fmin(stamps, now), now)
            answered = self._prediction_records(self.write, response.answers, events)
            answered = self._fitting(answered, events, topics.limit(self._topics.predictions))
            observations = replace(response.observations, skew=self._clock_check(events.records, stamps, now))
            outputs += self._observations(observations, topics.limit(self._topics.observations))
            outputs += [alert_record(alert, self._topics.alerts) for alert in response.alerts]
        self.counts.update(events=len(records), dead_letters=len(events.rejected), batches=1)
        self.skipped += events.skipped
        read = len(records) - events.skipped.total()
        outputs += self._dead_letters(events.rejected, read, self.predictor.version, now)
        return joined(answered, self._limits.fit(outputs, topics.limit, now))

    def _fitting(self, outputs: Sequence[Record], events: Events, limit: int) -> Sequence[Record]:
        """A huge key, header or copied field rejects its event."""
        if largest(outputs, HEADER_OVERHEAD) <= limit:
            return outputs
        cause = f"its prediction, with its key, headers and fields, is over {limit:,} bytes"
        fitting = []
        for event, output in zip(events.records, outputs, strict=True):
            if size(output) <= limit:
                fitting.append(output)
            else:
                events.rejected.append((event, cause))
        return fitting

    def _observations(self, observations: Observations, limit: int) -> list[Record]:
        return (
            observation_records(observations, self._topics.observations, limit) if len(observations) else []
        )
