"""The one path from rows to answers: encode, score, read p-values, cut the set, and decide."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from stream_cp.errors import UserError
from stream_cp.maths.arrays import Bools, Floats, Ints
from stream_cp.maths.conformal import P_UNITS, round_up
from stream_cp.maths.scores import SCORE_LIMIT
from stream_cp.maths.tracking import LEVELS, tracked_p_values, tracked_thresholds
from stream_cp.model.bundle import Bundle
from stream_cp.model.decider import Decider, Verdicts, check_policy, check_task
from stream_cp.model.draws import audited
from stream_cp.model.intervals import Intervals
from stream_cp.model.model import Model, Scored
from stream_cp.model.observations import Observations, Source
from stream_cp.model.regression import RegressionModel
from stream_cp.model.schema import Rows
from stream_cp.model.segments import SegmentOffsets
from stream_cp.settings.policy import Policy


class Thresholds(msgspec.Struct, frozen=True):
    """Tracked score thresholds for one calibration: one row, or one for each class, and a column for each level."""

    calibration: str = msgspec.field(name="seal")
    revision: int
    levels: np.ndarray
    scores: np.ndarray
    segments: SegmentOffsets | None = None
    """Tracked offsets, in place of the model's own."""


class Answers(NamedTuple):
    """A batch of events with their answers, as columns."""

    ids: Sequence[str]
    rows: Rows
    scored: Scored
    verdicts: Verdicts
    revision: int
    """The revision of the thresholds that were used, or 0 for the calibration table alone."""
    thresholds: tuple[float, ...] = ()
    """The largest score that got a class into a set: one for all classes, or one for each."""
    intervals: Intervals | None = None
    """Only for regression."""

    def only(self, which: Bools) -> "Answers":
        scored, verdicts = (
            (None if column is None else column[which] for column in part)
            for part in (self.scored, self.verdicts)
        )
        ids = list(compress(self.ids, which.tolist()))
        return self._replace(
            ids=ids,
            rows=self.rows[which],
            scored=Scored._make(scored),
            verdicts=Verdicts._make(verdicts),
            intervals=self.intervals and self.intervals[which],
        )

    def columns(self) -> tuple[np.ndarray, ...]:
        """The scores, both kinds of p-value, the top class and the decision, in the types that observations have."""
        scored, verdicts = self.scored, self.verdicts
        p_values = _millionths(scored.calibrated), _millionths(verdicts.p)
        choices = scored.top.astype(np.int16), verdicts.decision.astype(np.int16)
        return scored.scores.astype(np.float32), *p_values, *choices

    def observations(self, source: Source, times: Floats) -> Observations:
        """What the monitor needs of these events."""
        scores, calibrated, p, top, decision = self.columns()
        return Observations(
            ids=np.array(self.ids, dtype=object),
            source=source,
            share=1.0,
            times=times,
            numbers=self.rows.numbers,
            categories=self.rows.categories,
            scores=scores,
            calibrated=calibrated,
            p=p,
            top=top,
            decision=decision,
            audited=audited(self.ids, source.audit_share),
            segments=self.rows.segments,
            intervals=self.intervals,
        )


class Predictor:
    """A model with its decision settings. It cannot be made if the model could not honour them."""

    def __init__(self, model: Model, policy: Policy, version: str = "") -> None:
        check_task(policy, model.schema.task)
        if policy.class_delta and not model.calibration.mondrian:
            raise UserError(
                "--class-delta needs a model that is calibrated for each class; train with it, or with --mondrian"
            )
        self.model, self.version = model, version
        self.decider = Decider(policy, model.classes)
        self.levels = tuple(sorted({*LEVELS, policy.delta}))
        """Those at which regression has intervals."""
        self._schema = model.schema.digest
        self._at_delta: tuple[Thresholds | None, tuple[float, ...]] | None = None
        """The thresholds that were last used, and their values at δ."""

    @classmethod
    def of(cls, bundle: Bundle, overrides: Mapping[str, Any]) -> Self:
        """With the bundle's own decision settings, but for those that the user gave."""
        # A class that a repair has added need not have a cost.
        complete = bundle.manifest.parent is None
        check_policy(Policy(**overrides), bundle.model.classes, complete=complete)
        return cls(bundle.model, msgspec.structs.replace(bundle.manifest.policy, **overrides), bundle.version)

    def __call__(self, rows: Rows, ids: Sequence[str], tracked: Iterable[Thresholds] = ()) -> Answers:
        """Of the tracked thresholds it uses the first of its own calibration, if there is one."""
        scored = self.model(rows, ids, self.decider.policy.threshold)
        p, own = scored.calibrated, self.model.calibration.id
        if used := next((thresholds for thresholds in tracked if thresholds.calibration == own), None):
            p = self._tracked_p_values(scored.scores, used)
            has_class_offsets = len(used.scores) > 1 and not self.model.calibration.mondrian
            if has_class_offsets:
                # The top class is still the one with the largest p-value. Scores break ties.
                scored = scored._replace(top=(p - 1e-9 * scored.scores).argmax(axis=1))
            if (offsets := used.segments or self.model.offsets) and rows.segments is not None:
                p = offsets(p, rows.segments)
        if self._at_delta is None or self._at_delta[0] is not used:
            self._at_delta = used, self._thresholds_at_delta(used)
        revision = used.revision if used else 0
        return Answers(
            ids,
            rows,
            scored,
            self.decider(scored.top, p),
            revision,
            self._at_delta[1],
            self._intervals(scored, rows, used),
        )

    def _tracked_p_values(self, scores: Floats, tracked: Thresholds) -> Floats:
        return round_up(tracked_p_values(scores, tracked.levels, tracked.scores))

    def _intervals(self, scored: Scored, rows: Rows, tracked: Thresholds | None) -> Intervals | None:
        if scored.knots is None or not isinstance(model := self.model, RegressionModel):
            return None
        levels = np.array(self.levels)
        cells, offsets = None, (tracked and tracked.segments) or model.offsets
        if offsets and rows.segments is not None:
            cells, levels = offsets.cuts(levels, rows.segments)
        if tracked:
            scores = tracked_thresholds(levels, tracked.levels, tracked.scores[0])
        else:
            scores = model.calibration.thresholds(levels)[0]
        scores = np.minimum(scores, SCORE_LIMIT).astype(np.float32)
        each = np.broadcast_to(scores, (len(rows), len(scores))) if cells is None else scores[cells]
        return Intervals(model.target, self.levels, scored.knots, each)

    def source(self, answers: Answers, audit_share: float = 0.0) -> Source:
        """What scored these answers."""
        model, policy = self.model, self.decider.policy
        rest = audit_share, answers.thresholds, self._schema, model.schema.task
        return Source(self.version, model.calibration.id, answers.revision, model.classes, policy, *rest)

    def _thresholds_at_delta(self, tracked: Thresholds | None) -> tuple[float, ...]:
        deltas = self.decider.deltas[: len(tracked.scores if tracked else self.model.calibration.rows)]
        if tracked is None:
            return tuple(self.model.calibration.thresholds(deltas).diagonal().tolist())
        rows = zip(deltas, tracked.scores, strict=True)
        return tuple(float(np.interp(delta, tracked.levels, scores)) for delta, scores in rows)


def _millionths(p: Floats) -> Ints:
    return np.asarray((p * P_UNITS + 0.5).astype(np.int32))
