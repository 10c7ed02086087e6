"""The page that `evaluate --report` writes for a regression model."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from stream_cp.adapt.predictor import Answers
from stream_cp.maths.arrays import Floats
from stream_cp.model.intervals import Intervals
from stream_cp.model.schema import Labelled
from stream_cp.model.target import as_numbers
from stream_cp.reports.charts import BLUE, INK, MUTED, RED, in_percent, picture
from stream_cp.reports.interval_evaluation import IntervalEvaluation
from stream_cp.reports.page import write_page

_SHOWN_ROWS = 200


def write_evaluation(
    path: Path, answers: Answers, rows: Labelled, result: IntervalEvaluation, *, model: str, data: str
) -> None:
    intervals, values = answers.intervals, as_numbers(rows.labels)
    assert intervals is not None
    write_page(
        path,
        "interval_evaluation.html",
        model=model,
        data=data,
        result=result,
        widths=True,
        shown=min(len(values), _SHOWN_ROWS),
        intervals=picture(lambda figure: _draw_intervals(figure, intervals, values, result.delta)),
        levels=picture(lambda figure: _draw_levels(figure, result)),
    )


def _draw_intervals(figure: Figure, intervals: Intervals, values: Floats, delta: float) -> None:
    rows = np.argsort(intervals.points)[
        np.linspace(0, len(values) - 1, min(len(values), _SHOWN_ROWS)).astype(int)
    ]
    (low, high), values, places = intervals[rows].interval(delta), values[rows], np.arange(len(rows))
    missed, axes = (values < low) | (values > high), figure.subplots()
    if np.isfinite(high).all():
        axes.vlines(places, low, high, color=BLUE, alpha=0.3, linewidth=2.4, label="Interval")
    axes.plot(places, intervals.points[rows], color=BLUE, label="Prediction")
    axes.plot(places[~missed], values[~missed], ".", color=INK, markersize=3, label="Label")
    axes.plot(places[missed], values[missed], ".", color=RED, markersize=7, label="Missed label")
    axes.set(xticks=[], xlabel="Rows, in the order of their predictions")
    figure.legend(loc="outside upper left", ncols=4)


def _draw_levels(figure: Figure, result: IntervalEvaluation) -> None:
    asked, (coverage, width) = [1 - each.delta for each in result.choices], figure.subplots(1, 2)
    coverage.plot(asked, asked, color=MUTED, linewidth=1, linestyle="--")
    coverage.plot(asked, [each.coverage for each in result.choices], "o-", color=BLUE)
    coverage.set(title="Coverage", xlabel="1 − δ")
    width.plot(asked, [each.width for each in result.choices], "o-", color=BLUE)
    width.set(title="Mean width", xlabel="1 − δ", ylim=0)
    in_percent(coverage.xaxis, coverage.yaxis, width.xaxis)
