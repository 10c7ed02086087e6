"""Writes predictions for classes natively. Intervals, copied fields and lists of acts are left to Python."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import stream_cp_native as native

from stream_cp.adapt.lineup import LineupAnswers
from stream_cp.adapt.predictor import Answers
from stream_cp.engines.native.batch import Packed, packed
from stream_cp.engines.native.copying import CachesNative
from stream_cp.messages.events import Events
from stream_cp.messages.prediction_records import TRACING, PredictionRecords
from stream_cp.messages.predictions import AnyPrediction, LineupWriter, Prediction, PredictionWriter, encode
from stream_cp.model.draws import audited
from stream_cp.transports.base import Record


class NativePredictionWriter(CachesNative, PredictionWriter):
    def __call__(self, answers: Answers, copied: Sequence[dict[str, Any]] = ()) -> list[AnyPrediction]:
        # Ready-made JSON has six decimals where a float may have fewer, and the engines must write the same bytes.
        if self._ready_made or not _is_covered(answers, copied):
            return super().__call__(answers, copied)
        first = self._version, answers.revision, self._policy.delta
        last = self._policy.class_delta or None, self._output.sparse or None
        audits = self._audits(answers) or [None] * len(answers.ids)
        # The native part of a row is the fields of `Prediction` from `prediction` to `p_values`, in their order.
        rows = zip(answers.ids, self._native.fields(answers.verdicts), audits, strict=True)
        return [Prediction(id, *first, *own, *last, audit) for id, own, audit in rows]

    def records(self, answers: Answers, events: Sequence[Record], topic: str) -> Packed:
        after_id = _members(model=self._version, revision=answers.revision, delta=self._policy.delta)
        before_audit = _members(
            class_delta=self._policy.class_delta or None, sparse=self._output.sparse or None
        )
        columns = answers.ids, answers.verdicts, self._audits(answers)
        return Packed(
            self._native.records(*columns, (after_id, before_audit), packed(events), (topic, TRACING))
        )

    def _audits(self, answers: Answers) -> list[Any] | None:
        return audited(answers.ids, share).tolist() if (share := self._output.audit_share) else None

    @cached_property
    def _native(self) -> native.PredictionWriter:
        classes, acts = self._classes.tolist(), self._acts[:-1].tolist()
        return native.PredictionWriter(classes, acts, self._output.p_values, self._output.sparse)


class NativePredictionRecords(PredictionRecords):
    def __call__(self, write: LineupWriter, answers: LineupAnswers, events: Events) -> Sequence[Record]:
        is_covered = (
            self._encode is encode and not answers.has_canary and _is_covered(answers.live, events.copied)
        )
        if is_covered and isinstance(write.live, NativePredictionWriter):
            return write.live.records(answers.live, events.records, self._topic)
        return Packed(packed(super().__call__(write, answers, events)))


def _is_covered(answers: Answers, copied: Sequence[dict[str, Any]]) -> bool:
    return not answers.intervals and answers.verdicts.kept is None and not copied


def _members(**fields: Any) -> bytes:
    """Those that are not None, as JSON with a comma before each."""
    return b"".join(
        b',"%s":%s' % (name.encode(), encode(each)) for name, each in fields.items() if each is not None
    )
