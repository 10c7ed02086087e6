"""How a regression model does on labelled rows. Widths and distances are in the label's own units."""

import msgspec
import numpy as np

from stream_cp.adapt.interval_figures import interval_figures
from stream_cp.adapt.predictor import Answers, Predictor
from stream_cp.adapt.segment_statistics import SegmentRow, segment_rows
from stream_cp.adapt.weak_segments import WeakSegment, search
from stream_cp.maths.arrays import Floats
from stream_cp.maths.conformal import coverage_interval, wilson_interval
from stream_cp.maths.intervals import misses
from stream_cp.model.intervals import Intervals
from stream_cp.model.schema import Labelled
from stream_cp.model.target import as_numbers

_LEVELS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)


class LevelFigures(msgspec.Struct, frozen=True, kw_only=True):
    """An unbounded interval makes the width and the score infinite, which JSON writes as null."""

    delta: float
    coverage: float
    width: float
    interval_score: float
    missed_above: float
    missed_below: float
    miss_above: float | None
    miss_below: float | None


class Decisions(msgspec.Struct, frozen=True):
    threshold: float
    above: float
    """The share of the labels that are above it."""
    abstention_rate: float
    review_rate: float
    error_when_decided: float | None
    cost: float | None


class IntervalEvaluation(LevelFigures, frozen=True, kw_only=True):
    rows: int
    coverage_interval: tuple[float, float]
    seal_interval: tuple[float, float]
    """Where this calibration's true coverage lies, from the number of its rows alone."""
    mean_absolute_error: float
    decisions: Decisions | None
    choices: list[LevelFigures]
    segments: list[SegmentRow]
    weak_segments: list[WeakSegment]


def evaluate(predictor: Predictor, answers: Answers, data: Labelled) -> IntervalEvaluation:
    intervals, values, delta = answers.intervals, as_numbers(data.labels), predictor.decider.policy.delta
    assert intervals is not None
    figures, (low, high) = _at_level(intervals, values, delta), intervals.interval(delta)
    covered, deltas, segments = (
        misses(np.array([low, high]), values) == 0,
        np.full(len(values), delta),
        data.rows.segments,
    )
    measures = covered, covered, high - low, deltas
    return IntervalEvaluation(
        **msgspec.structs.asdict(figures),
        rows=len(values),
        coverage_interval=wilson_interval(figures.coverage, len(values)),
        seal_interval=coverage_interval(predictor.model.calibration.rows[0], delta),
        mean_absolute_error=float(np.abs(intervals.points - values).mean()),
        decisions=_decisions(predictor, answers, values),
        choices=[_at_level(intervals, values, level) for level in sorted({*_LEVELS, delta})],
        segments=[] if segments is None else segment_rows(data.schema.segment_names, segments, *measures),
        weak_segments=search(data.schema, data.rows, ~covered, deltas, np.random.default_rng(0)),
    )


def _at_level(intervals: Intervals, values: Floats, delta: float) -> LevelFigures:
    low, high = intervals.interval(delta)
    missed = misses(np.array([low, high]), values)
    return LevelFigures(
        delta=delta, coverage=float((missed == 0).mean()), **interval_figures(high - low, missed, delta)
    )


def _decisions(predictor: Predictor, answers: Answers, values: Floats) -> Decisions | None:
    decider, decision = predictor.decider, answers.verdicts.decision
    if (threshold := decider.policy.threshold) is None:
        return None
    truth, named = (values > threshold).astype(np.intp), decider.decided_class(decision)
    costs, wrong = decider.realised_costs(decision, truth), (named != truth)[named >= 0]
    return Decisions(
        threshold,
        float(truth.mean()),
        float((decision < 0).mean()),
        float(decider.reviewed(decision).mean()),
        float(wrong.mean()) if len(wrong) else None,
        None if np.isnan(costs).all() else float(np.nanmean(costs)),
    )
