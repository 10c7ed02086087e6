"""The cheapest repair step: a new calibration for the same student, from the scores that it gave as it served.

Each of those scores was given before its label was known, so they hold even for a network that keeps learning.
"""

from dataclasses import replace

import numpy as np

from stream_cp.adapt.repair.context import Context, Result
from stream_cp.maths.arrays import Floats, Ints
from stream_cp.maths.conformal import rows_needed
from stream_cp.model.calibration import Calibration, Table
from stream_cp.model.decider import Decider

_FLOAT32_ERROR = 1e-5
"""How far a score can have moved by travelling as float32. Scores are under 64, where its steps are 4e-6."""


class ServedScores:
    """The true labels' scores in the window's rows that the live calibration served."""

    def __init__(self, context: Context, start: int) -> None:
        model, mondrian = context.model, context.model.calibration.mondrian
        # Under Mondrian a rare class may need rows from before the start.
        span = context.window.span(None if mondrian else start)
        truth = span.labelled(model.schema).truth(model.classes)
        rows = np.flatnonzero((span.calibration == model.calibration.id) & (truth >= 0))
        self._context, self._calibration = context, model.calibration
        self._deltas = Decider(context.window.notes.policy, model.classes).deltas[
            : len(model.calibration.rows)
        ]
        self._positions = context.window.end - len(truth) + rows
        self._recent = self._positions >= start
        self._scores: Floats = span.score[rows].astype(np.float64)
        self._truth, self._segments = truth[rows], span.segments[rows]
        self._groups: Ints = self._truth * mondrian

    @property
    def enough(self) -> bool:
        """Whether the rows since the start are enough for a calibration."""
        needed = max(self._context.parameters.repair.calibration_rows, 2 * rows_needed(self._deltas.max()))
        return int(self._recent.sum()) >= needed

    @property
    def allowed_misses(self) -> float:
        return float(self._deltas[self._groups[self._recent]].sum())

    def miss_ratio(self, calibration: Calibration | None = None) -> float:
        """The misses since the start, for each one that δ allows, under the live calibration or another."""
        thresholds = (calibration or self._calibration).thresholds(self._deltas).diagonal()
        misses = self._scores[self._recent] > thresholds[self._groups[self._recent]]
        return float(misses.sum() / self.allowed_misses)

    def calibration(self) -> Calibration:
        """A class with few rows since the start takes earlier ones too, or else keeps its table."""
        old, tables, fewest = self._calibration, [], self._context.parameters.repair.class_rows
        slack = self._context.model.student.slack + _FLOAT32_ERROR
        for group, needed in enumerate(map(rows_needed, self._deltas)):
            own = self._groups == group
            scores = self._scores[own][-max(int(self._recent[own].sum()), needed + 1, fewest) :]
            kept = Table(old.knots[group].tolist(), old.p[group].tolist(), old.rows[group])
            tables.append(Table.of_scores(scores, slack) if len(scores) >= needed else kept)
        return old.with_tables(tables)

    def candidate(self, reason: str) -> Result:
        context, calibration = self._context, self.calibration()
        # Rows that the student has learnt since were scored by earlier weights, and only tracking covers that.
        own = self._positions[-max(sum(calibration.rows), 1) :][0] >= context.learnt_until
        model, recent = replace(context.model, calibration=calibration), self._recent
        if model.offsets:
            served = self._segments[recent], self._scores[recent], self._truth[recent]
            model = model.with_offsets(*served, context.window.notes.policy)
        return Result(
            step="seal",
            reason=reason,
            model=model,
            guarantee="seal" if own else "tracking",
            learnt_until=context.learnt_until,
            quality={"calibration_rows": sum(calibration.rows)},
        )


def recalibrate(context: Context, onset: int, reason: str) -> Result | None:
    """None if the only misses are of a class that the model lacks, as no calibration can cover those."""
    served, alarms = ServedScores(context, onset), context.window.alarms(context.model.calibration.id)
    new_class = any(alarm.kind == "new-class" for alarm, _ in alarms)
    if new_class and served.miss_ratio() <= context.parameters.repair.other_misses:
        return None
    return served.candidate(reason)


def tighten(context: Context) -> Result | None:
    """A new calibration in place of one that has become too cautious, if a new one would be less so."""
    parameters = context.parameters.repair
    served = ServedScores(context, context.window.end - parameters.slack_rounds * context.round_labels)
    if (
        served.allowed_misses < parameters.slack_evidence
        or (ratio := served.miss_ratio()) > parameters.slack_misses
    ):
        return None
    # Where scores tie, any calibration is cautious. A new one has to close at least half of the gap.
    if served.miss_ratio(served.calibration()) < (1 + parameters.slack_misses) / 2:
        return None
    return served.candidate(
        f"the calibration had become too cautious, with {ratio:.0%} of the misses that δ allows"
    )
