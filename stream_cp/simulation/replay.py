"""Runs the whole loop over a recorded stream, and scores its answers against every true label.

The figures here do not come from the monitor, which sees only the labels that reach it.
"""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np

from stream_cp.adapt.alert import Alert
from stream_cp.adapt.predictor import Answers, Predictor
from stream_cp.adapt.status import Status
from stream_cp.maths.arrays import Floats, Texts
from stream_cp.maths.intervals import misses
from stream_cp.messages.predictions import AnyPrediction, PredictionWriter
from stream_cp.model.schema import class_indices
from stream_cp.model.spelling import as_classes, renamed
from stream_cp.model.target import as_numbers
from stream_cp.settings.labels import Monitoring
from stream_cp.simulation.loop import STEP_EVENTS, Loop, LoopSettings
from stream_cp.simulation.stream import Stream
from stream_cp.store.store import Store

_LARGEST_STEP = 200


@dataclass(frozen=True)
class Trace:
    """One value an event. Coverage is NaN where the true class is unknown, and all is NaN until it is scored."""

    covered: Floats
    raw_covered: Floats
    size: Floats
    raw_size: Floats
    reviewed: Floats
    miss: Floats
    """For regression, how far the label lay above its interval, or as a negative number below it."""

    @classmethod
    def empty(cls, events: int) -> "Trace":
        return cls(*np.full((6, events), np.nan))

    def fill(self, rows: slice, predictor: Predictor, answers: Answers, labels: Texts) -> None:
        decider, verdicts = predictor.decider, answers.verdicts
        self.reviewed[rows] = decider.reviewed(verdicts.decision)
        if intervals := answers.intervals:
            values, delta = as_numbers(labels), decider.policy.delta
            (low, high), known = intervals.interval(delta), ~np.isnan(values)
            within = (
                intervals.scores(np.nan_to_num(values))
                <= intervals.thresholds[:, intervals.levels.index(delta)]
            )
            self.miss[rows], self.size[rows], self.raw_size[rows] = (
                misses(np.array([low, high]), values),
                high - low,
                high - low,
            )
            self.covered[rows] = np.where(known, self.miss[rows] == 0, np.nan)
            self.raw_covered[rows] = self.covered[rows] * within
            return
        truth, unlabelled = class_indices(labels, decider.classes), np.equal(labels, np.array(None))
        kinds = (
            (self.covered, self.size, verdicts.sets),
            (self.raw_covered, self.raw_size, verdicts.p > decider.deltas),
        )
        for covered, size, sets in kinds:
            covered[rows] = np.where(unlabelled, np.nan, sets[np.arange(len(truth)), truth] & (truth >= 0))
            size[rows] = sets.sum(axis=1)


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
    stream: Stream
    done: int = 0
    alerts: list[tuple[int, Alert]] = field(default_factory=list)
    swaps: list[tuple[int, str, str]] = field(default_factory=list)
    """When, the version, and the step that made it."""
    predictions: list[AnyPrediction] = field(default_factory=list)
    """Those of the latest batch."""


def replay(stream: Stream, store: Store, settings: LoopSettings = LoopSettings()) -> Iterator[Replay]:
    """Yields the same, growing result after each batch."""
    with closing(Loop(store, settings)) as loop:
        first = serving = loop.predictor
        write = PredictionWriter(first, settings.output)
        traces, truth = (
            (Trace.empty(len(stream)), Trace.empty(len(stream))),
            np.full(len(stream), None, object),
        )
        result = Replay(
            first.decider.policy.delta, *traces, truth, first.version, loop.monitor.status(), stream
        )
        status_due = 0.0
        for rows, labels, now in stream.batches(_step_events(stream)):
            if loop.predictor is not serving:
                serving, write = loop.predictor, PredictionWriter(loop.predictor, settings.output)
                result.swaps.append((rows.start, serving.version, store.manifest(serving.version).step))
            features, ids = stream.rows[rows], stream.ids[rows]
            answers = loop.answer(features, ids, stream.times[rows])
            result.done, result.model, result.predictions = rows.stop, serving.version, write(answers)
            found = _true_classes(stream.labels[rows], result.predictions, settings.monitoring)
            truth[rows] = as_classes(np.array(found, dtype=object), serving.model.classes)
            result.trace.fill(rows, serving, answers, truth[rows])
            result.never_updated.fill(rows, first, first(features, ids), truth[rows])
            result.alerts += [(rows.stop, alert) for alert in loop.turn(labels if labels.ids else None, now)]
            if rows.stop == len(stream) or time.monotonic() > status_due:
                result.status, status_due = loop.monitor.status(), time.monotonic() + 1
            yield result


def _step_events(stream: Stream) -> int:
    """When labels are very late, larger steps save time, and add no more than a quarter to the delay."""
    late = stream.times.searchsorted(stream.label_times) - np.arange(len(stream))
    late = late[np.isfinite(stream.label_times)]
    return int(np.clip(np.median(late) // 4, STEP_EVENTS, _LARGEST_STEP)) if len(late) else _LARGEST_STEP


def _true_classes(labels: Texts, predictions: list[AnyPrediction], settings: Monitoring) -> list[str | None]:
    predicted = settings.unlabelled == "predicted"
    return [
        label if label is not None else (str(prediction.prediction) if predicted else settings.silent_class)
        for label, prediction in zip(renamed(labels, settings.label_map).tolist(), predictions, strict=True)
    ]
