"""The scorer: one prediction or one dead letter for each event, with one model call a batch."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import repeat
from typing import Any

import msgspec
import numpy as np

from stream_cp.maths.arrays import Floats
from stream_cp.maths.conformal import round_up
from stream_cp.maths.tracking import tracked_p_values
from stream_cp.messages import predictions
from stream_cp.messages.alerts import Alert
from stream_cp.messages.codec import JSON, Codec
from stream_cp.messages.columns import pack_rows, unpack
from stream_cp.messages.dead_letters import dead_letter, size
from stream_cp.messages.events import EventReader, Events
from stream_cp.messages.internal import Control, Source
from stream_cp.messages.values import UNREADABLE
from stream_cp.model.decider import Verdicts
from stream_cp.model.draws import Salt, uniform
from stream_cp.model.model import Scored
from stream_cp.services.flood import Flood
from stream_cp.services.observing import observations_of
from stream_cp.settings.pipeline import Topics
from stream_cp.settings.scoring import EventFormat, Output
from stream_cp.store.bundle import Bundle
from stream_cp.store.champion import Champion
from stream_cp.transports.base import MAX_RECORD_BYTES, Headers, Record

log = logging.getLogger(__name__)

_TRACING = (
    *("traceparent", "tracestate", "baggage", "b3", "x-b3-", "uber-trace-id", "x-datadog-"),
    *("x-amzn-trace-id", "x-cloud-trace-context", "x-request-id", "x-correlation-id", "correlation-id"),
)


class Scorer:
    """`overrides` are the policy settings that the user gave; the rest come from each bundle."""

    def __init__(
        self,
        champion: Champion,
        topics: Topics,
        overrides: Mapping[str, Any] | None = None,
        format: EventFormat = EventFormat(),
        output: Output = Output(),
        codec: Codec = JSON,
    ) -> None:
        self._champion, self._topics, self._output = champion, topics, output
        self._overrides = overrides or {}
        self._reader = EventReader(champion.bundle.model.schema, format, codec)
        self._encode = codec.encode
        self._control = Control()
        self._flood = Flood()
        self._reported_refusal: tuple[str, str] | None = None
        self.counts: Counter[str] = Counter()
        self.lag = 0.0
        """The age of the first event in the latest batch."""
        champion.bundle.check(self._overrides)
        self._serve(champion.bundle)

    def steer(self, records: Sequence[Record]) -> None:
        """Takes the latest snapshot among records of the control topic."""
        for record in reversed(records):
            try:
                self._control = unpack(record.value or b"", Control)
                return
            except UNREADABLE as error:
                log.warning("skipped offset %d of %s: %s", record.offset, record.topic, error)

    def handle(self, records: Sequence[Record], now: float) -> list[Record]:
        outputs = self._follow(now)
        self.lag = max(now - (records[0].time or now), 0.0) if records else 0.0
        if not records:
            return outputs
        events = self._reader.read(records)
        if events.ids:
            outputs += self._score(events, now)
        outputs += [
            dead_letter(record, cause, self._topics.dead_letters) for record, cause in events.rejected
        ]
        self.counts.update(events=len(records), dead_letters=len(events.rejected), batches=1)
        if alert := self._flood.check(len(records), events.rejected, self.bundle.version, now):
            outputs.append(alert.record(self._topics.alerts))
        return outputs

    def _score(self, events: Events, now: float) -> list[Record]:
        model = self.bundle.model
        scored = model(events.rows, events.ids)
        revision, p = self._tracked(scored)
        verdicts = self._decider(scored.top, p)
        values = list(map(self._encode, self._writer(events.ids, verdicts, revision, events.copied)))
        self._count(events, verdicts)
        return self._addressed(values, events) + self._observe(events, scored, verdicts, revision, now)

    def _tracked(self, scored: Scored) -> tuple[int, Floats]:
        for thresholds in self._control.thresholds:
            if thresholds.seal == self.bundle.model.seal.id:
                p = tracked_p_values(scored.scores, thresholds.levels, thresholds.scores)
                return thresholds.revision, round_up(p)
        return 0, scored.sealed

    def _addressed(self, values: list[bytes], events: Events) -> list[Record]:
        """The predictions as records. A huge key, header or copied field rejects its event."""
        keys = [event.key for event in events.records]
        headers = [event.headers and _tracing(event.headers) for event in events.records]
        outputs = list(map(Record, repeat(self._topics.predictions), values, keys, headers))
        largest = max(map(len, values)) + max(map(len, filter(None, keys)), default=0)
        if largest <= MAX_RECORD_BYTES and not any(headers):
            return outputs
        cause = f"its prediction, with its key, headers and fields, is over {MAX_RECORD_BYTES:,} bytes"
        fitting = []
        for event, output in zip(events.records, outputs, strict=True):
            if size(output) <= MAX_RECORD_BYTES:
                fitting.append(output)
            else:
                events.rejected.append((event, cause))
        return fitting

    def _observe(
        self, events: Events, scored: Scored, verdicts: Verdicts, revision: int, now: float
    ) -> list[Record]:
        model, share = self.bundle.model, self._control.share
        policy, audit_share = self._decider.policy, self._output.audit_share
        source = Source(self.bundle.version, model.seal.id, revision, model.classes, policy, audit_share)
        observations = observations_of(source, events.records, events.ids, events.rows, scored, verdicts, now)
        if share < 1:
            sampled = observations[uniform(events.ids, Salt.SAMPLE) < share]
            observations = msgspec.structs.replace(sampled, share=share)
        if not len(observations):
            return []
        topic, time = self._topics.observations, float(observations.times.max())
        return [Record(topic, value, time=time) for value in pack_rows(observations)]

    def _count(self, events: Events, verdicts: Verdicts) -> None:
        rows = events.rows
        missing = np.count_nonzero(np.isnan(rows.numbers))
        if rows.categories.size:
            missing += rows.categories.ravel().tolist().count(None)
            self.counts["unseen_categories"] += int(self.bundle.model.student.unseen(rows.categories).sum())
        self.counts["missing_values"] += int(missing)
        self.counts["reviews"] += int(np.count_nonzero(self._decider.reviewed(verdicts.decision)))

    def _follow(self, now: float) -> list[Record]:
        bundle, refusal = self._champion.bundle, self._champion.refusal
        if bundle is not self.bundle:
            self._serve(bundle)
            self.counts["swaps"] += 1
        reported, self._reported_refusal = self._reported_refusal, refusal
        if refusal is None or refusal == reported:
            return []
        alert = Alert(
            id=f"model-refused-{refusal[0] or int(now)}",
            time=now,
            kind="model-refused",
            model=refusal[0] or None,
            seen=refusal[1],
            expected="a whole bundle with the champion's features",
            action=f"Model {bundle.version} serves instead. Mend the store, or run `stream-cp models rollback`.",
        )
        return [alert.record(self._topics.alerts)]

    def _serve(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self._decider = bundle.decider(self._overrides)
        self._writer = predictions.PredictionWriter(
            bundle.version, self._decider, self._output, only_json=self._encode is predictions.encode
        )


def _tracing(headers: Headers) -> Headers:
    return [(name, value) for name, value in headers if name.lower().startswith(_TRACING)]
