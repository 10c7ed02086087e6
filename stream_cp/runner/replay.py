"""Runs the whole loop over a recorded stream, and scores it against every true label.

The figures here are taken from the public predictions, as a user would take them, and not from the monitor.
"""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace

import msgspec
import numpy as np

from stream_cp.errors import UserError
from stream_cp.maths.arrays import Bools, Floats, Texts
from stream_cp.messages.alerts import Alert, read_alert
from stream_cp.messages.dead_letters import CAUSE
from stream_cp.messages.predictions import Prediction
from stream_cp.model.decider import REVIEW, Decider
from stream_cp.model.schema import class_indices
from stream_cp.runner.simulation import TOPICS, Loop, Simulation
from stream_cp.runner.stream import Stream
from stream_cp.services.monitor.status import Status
from stream_cp.settings.labels import Monitoring
from stream_cp.settings.scoring import Output
from stream_cp.store.bundle import Bundle
from stream_cp.store.store import Store
from stream_cp.transports.base import Record

_read = msgspec.json.Decoder(Prediction).decode
_LARGEST_BATCH = 200


@dataclass(frozen=True)
class Trace:
    """One value an event. Coverage is NaN where the true class is unknown, and all is NaN until it is scored."""

    covered: Floats
    raw_covered: Floats
    size: Floats
    raw_size: Floats
    reviewed: Floats

    @classmethod
    def empty(cls, events: int) -> "Trace":
        return cls(*np.full((5, events), np.nan))

    def fill(self, rows: slice, values: list[tuple[bool, bool, int, int, bool]], labelled: Bools) -> None:
        columns = (self.covered, self.raw_covered, self.size, self.raw_size, self.reviewed)
        for column, found in zip(columns, zip(*values, strict=True), strict=True):
            column[rows] = found
        self.covered[rows][~labelled] = self.raw_covered[rows][~labelled] = np.nan


@dataclass
class Replay:
    """The replay so far. Alerts and swaps are placed by the number of events before them."""

    delta: float
    trace: Trace
    never_updated: Trace
    labels: Texts
    """Each event's true class, or None."""
    model: str
    status: Status
    """The monitor's, at most a second old."""
    done: int = 0
    alerts: list[tuple[int, Alert]] = field(default_factory=list)
    swaps: list[tuple[int, str, str]] = field(default_factory=list)
    """When, the version, and the step that made it."""
    predictions: list[Prediction] = field(default_factory=list)
    """Those of the latest batch."""


def replay(stream: Stream, store: Store, loop: Loop = Loop()) -> Iterator[Replay]:
    """Yields the same, growing result after each micro-batch."""
    with closing(Simulation(store, replace(loop, output=_with_p_values(loop)))) as simulation:
        first = serving = simulation.scorer.bundle
        decider = first.decider(loop.overrides)
        traces = Trace.empty(len(stream)), Trace.empty(len(stream))
        truth = np.full(len(stream), None, dtype=object)
        result = Replay(decider.policy.delta, *traces, truth, first.version, simulation.monitor.status())
        status_due = 0.0
        for rows, records, now in stream.batches(TOPICS, _batch_size(stream)):
            public = simulation.step(records, now)
            if simulation.scorer.bundle is not serving:
                serving = simulation.scorer.bundle
                result.swaps.append((rows.start, serving.version, serving.manifest.step))
            result.done, result.model = rows.stop, serving.version
            if rows.stop == len(stream) or time.monotonic() > status_due:
                result.status, status_due = simulation.monitor.status(), time.monotonic() + 1
            result.alerts += [
                (rows.stop, read_alert(r.value or b"")) for r in public if r.topic == TOPICS.alerts
            ]
            predictions = [_read(r.value or b"") for r in public if r.topic == TOPICS.predictions]
            if len(predictions) < rows.stop - rows.start:
                raise _refusal(public)
            labels = [
                _truth(*pair, loop.monitoring) for pair in zip(stream.labels[rows], predictions, strict=True)
            ]
            truth[rows] = labels
            labelled = np.array([label is not None for label in labels])
            result.trace.fill(rows, list(map(_judged, predictions, labels)), labelled)
            result.never_updated.fill(rows, _unrepaired(first, decider, stream, rows, labels), labelled)
            result.predictions = [_as_asked(prediction, loop) for prediction in predictions]
            yield result


def _batch_size(stream: Stream) -> int:
    """Small beside the label delay, so that batching adds little to it."""
    late = stream.times.searchsorted(stream.label_times) - np.arange(len(stream))
    late = late[np.isfinite(stream.label_times)]
    return int(np.clip(np.median(late) // 4, 10, _LARGEST_BATCH)) if len(late) else _LARGEST_BATCH


def _with_p_values(loop: Loop) -> Output:
    return msgspec.structs.replace(loop.output, p_values=True)


def _as_asked(prediction: Prediction, loop: Loop) -> Prediction:
    return prediction if loop.output.p_values else msgspec.structs.replace(prediction, p_values=None)


def _truth(label: str | None, prediction: Prediction, settings: Monitoring) -> str | None:
    if label is None:
        return prediction.prediction if settings.unlabelled == "predicted" else settings.silent_class
    return settings.label_map.get(label, label)


def _judged(prediction: Prediction, label: str | None) -> tuple[bool, bool, int, int, bool]:
    deltas, p_values = prediction.class_delta or {}, prediction.p_values or {}
    raw = [name for name in prediction.set if p_values[name] > deltas.get(name, prediction.delta)]
    reviewed = prediction.decision is None or (prediction.decision == REVIEW and REVIEW not in p_values)
    return label in prediction.set, label in raw, len(prediction.set), len(raw), reviewed


def _unrepaired(
    bundle: Bundle, decider: Decider, stream: Stream, rows: slice, labels: list[str | None]
) -> list[tuple[bool, bool, int, int, bool]]:
    scored = bundle.model(stream.rows[rows], stream.ids[rows])
    verdicts = decider(scored.top, scored.sealed)
    truth = class_indices(np.array(labels, dtype=object), decider.classes)
    sets, raw, at = verdicts.sets, verdicts.p > decider.deltas, (np.arange(len(truth)), truth)
    known, reviewed = truth >= 0, decider.reviewed(verdicts.decision)
    return list(
        zip(sets[at] & known, raw[at] & known, sets.sum(axis=1), raw.sum(axis=1), reviewed, strict=True)
    )


def _refusal(public: list[Record]) -> UserError:
    letter = next(record for record in public if record.topic == TOPICS.dead_letters)
    cause = dict(letter.headers)[CAUSE] or b""
    return UserError(
        f'the row with id "{(letter.key or b"").decode()[:100]}" cannot be scored: {cause.decode()}'
    )
