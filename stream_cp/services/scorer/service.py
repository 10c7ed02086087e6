"""The scorer: one prediction or one dead letter for each event, with one model call a batch."""

import logging
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import repeat

import numpy as np
from msgspec.structs import replace

from stream_cp.adapt.handover import Control
from stream_cp.adapt.predictor import Answers, Predictor
from stream_cp.messages import predictions
from stream_cp.messages.alerts import alert_record
from stream_cp.messages.codec import JSON, Codec
from stream_cp.messages.dead_letters import size
from stream_cp.messages.events import EventReader, Events
from stream_cp.messages.internal import NewerFormat, observation_records, read_internal
from stream_cp.ops.topic_watch import TopicState
from stream_cp.services.clock_check import ClockCheck
from stream_cp.services.dead_letters import DeadLetters
from stream_cp.services.record_limits import RecordLimits
from stream_cp.settings.pipeline import Topics
from stream_cp.settings.scoring import EventFormat, Output
from stream_cp.store.live_model import LiveModel
from stream_cp.transports.base import Headers, Record

log = logging.getLogger(__name__)

_TRACING = (
    *("traceparent", "tracestate", "baggage", "b3", "x-b3-", "uber-trace-id", "x-datadog-"),
    *("x-amzn-trace-id", "x-cloud-trace-context", "x-request-id", "x-correlation-id", "correlation-id"),
)


class Scorer:
    def __init__(
        self,
        live: LiveModel,
        topics: Topics,
        format: EventFormat = EventFormat(),
        output: Output = Output(),
        codec: Codec = JSON,
    ) -> None:
        self._live, self._topics, self._output, self._encode = live, topics, output, codec.encode
        self._reader = EventReader(live.predictor.model.schema, format, codec)
        self._control, self._dead_letters = Control(), DeadLetters(topics)
        self._clock_check, self._limits = ClockCheck(), RecordLimits(topics)
        self.counts: Counter[str] = Counter()
        self.skipped: Counter[str] = Counter()
        self.lag = 0.0
        """The age of the first event in the latest batch."""
        self._serve(live.predictor)

    def read_control(self, records: Sequence[Record]) -> None:
        """Takes the latest snapshot among records of the control topic. Scoring goes on whatever they hold."""
        for record in reversed(records):
            try:
                if control := read_internal(record, Control):
                    self._control = control
                    return
            except NewerFormat as error:
                log.warning("the thresholds stay as they were: %s", error)
                return

    def handle(
        self, records: Sequence[Record], now: float, topics: TopicState = TopicState()
    ) -> list[Record]:
        """What it returns fits the limits of `topics`."""
        if (predictor := self._live.predictor) is not self.predictor:
            self._serve(predictor)
            self.counts["swaps"] += 1
        outputs = [alert_record(alert, self._topics.alerts) for alert in self._live.alerts(now)]
        self.lag = max(now - (records[0].time or now), 0.0) if records else 0.0
        if not records:
            return outputs
        events, answered = self._reader.read(records), []
        if events.ids:
            answers = predictor(events.rows, events.ids, self._control.thresholds)
            values = list(map(self._encode, self._writer(answers, events.copied)))
            answered = self._addressed(values, events, topics.limit(self._topics.predictions))
            outputs += self._observations(answers, events, now, topics.limit(self._topics.observations))
            self._count(answers)
        self.counts.update(events=len(records), dead_letters=len(events.rejected), batches=1)
        self.skipped += events.skipped
        read = len(records) - events.skipped.total()
        outputs += self._dead_letters(events.rejected, read, predictor.version, now)
        return answered + self._limits.fit(outputs, topics.limit, now)

    def _addressed(self, values: list[bytes], events: Events, limit: int) -> list[Record]:
        """The predictions as records. A huge key, header or copied field rejects its event."""
        keys = [event.key for event in events.records]
        headers = [event.headers and _tracing(event.headers) for event in events.records]
        outputs = list(map(Record, repeat(self._topics.predictions), values, keys, headers))
        largest = max(map(len, values)) + max(map(len, filter(None, keys)), default=0)
        if largest <= limit and not any(headers):
            return outputs
        cause = f"its prediction, with its key, headers and fields, is over {limit:,} bytes"
        fitting = []
        for event, output in zip(events.records, outputs, strict=True):
            if size(output) <= limit:
                fitting.append(output)
            else:
                events.rejected.append((event, cause))
        return fitting

    def _observations(self, answers: Answers, events: Events, now: float, limit: int) -> list[Record]:
        stamps = np.array([record.time for record in events.records], dtype=np.float64)
        source = self.predictor.source(answers.revision, self._output.audit_share)
        # A missing time is NaN here, and a producer's clock may run ahead of ours.
        observations = answers.observations(source, np.fmin(stamps, now), self._control.share)
        observations = replace(
            observations, scored_at=now, skew=self._clock_check(events.records, stamps, now)
        )
        return (
            observation_records(observations, self._topics.observations, limit) if len(observations) else []
        )

    def _count(self, answers: Answers) -> None:
        rows, predictor = answers.rows, self.predictor
        missing = np.count_nonzero(np.isnan(rows.numbers))
        if rows.categories.size:
            missing += rows.categories.ravel().tolist().count(None)
            self.counts["unseen_categories"] += int(predictor.model.student.unseen(rows.categories).sum())
        self.counts["missing_values"] += int(missing)
        self.counts["reviews"] += int(np.count_nonzero(predictor.decider.reviewed(answers.verdicts.decision)))

    def _serve(self, predictor: Predictor) -> None:
        self.predictor = predictor
        only_json = self._encode is predictions.encode
        self._writer = predictions.PredictionWriter(predictor, self._output, only_json=only_json)


def _tracing(headers: Headers) -> Headers:
    return [header for header in headers if _is_for_tracing(header[0])]


@lru_cache(1024)
def _is_for_tracing(name: str) -> bool:
    return name.lower().startswith(_TRACING)
