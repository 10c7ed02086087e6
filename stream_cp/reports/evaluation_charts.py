"""The charts of an evaluation."""

import math
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stream_cp.maths.arrays import Floats
from stream_cp.maths.scores import SCORE_LIMIT
from stream_cp.reports.charts import BLUE, GREEN, INK, MUTED, ORANGE, PALE_ORANGE, RED, in_percent, short
from stream_cp.reports.evaluation import ClassRow, Evaluation, Trial

MOST_CLASSES = 120
_CLASSES_A_COLUMN = 40
_DELTAS = np.unique(np.concatenate([np.linspace(0.002, 0.998, 499), np.geomspace(1e-5, 0.01, 60)]))
_THRESHOLD_COLOURS = (RED, GREEN, ORANGE, INK)


class Curve(NamedTuple):
    """What the sets are like at each δ."""

    exact: bool
    raw: bool
    coverage: Floats
    size: Floats


def curves(trial: Trial) -> list[Curve]:
    """The exact method, if there is one, and the student: each before and after normalisation."""
    found, rows = [], np.flatnonzero(trial.truth >= 0)
    for exact, scored in ((True, trial.exact), (False, trial.student)):
        if scored is not None:
            emitted = trial.decider.possibility(scored.top, scored.calibrated)
            for raw, values in ((True, scored.calibrated), (False, emitted)):
                counts = _above_each_delta(values[rows, trial.truth[rows]]), _above_each_delta(values)
                found.append(Curve(exact, raw, *np.divide(counts, len(values))))
    return found


def _above_each_delta(values: Floats) -> Floats:
    return np.asarray(values.size - np.sort(values, axis=None).searchsorted(_DELTAS, side="right"), float)


def draw_validation(figure: Figure, curves: list[Curve], delta: float) -> None:
    figure.set_figheight(4.5)
    whole, near = figure.subplots(1, 2)
    for axes, title, start in ((whole, "At every level", 0.0), (near, "Near your δ", _start_near(delta))):
        axes.plot([start, 1], [start, 1], color=INK, linewidth=0.8, label="The promise")
        _draw_curves(axes, curves, [curve.coverage for curve in curves], start, delta)
        axes.set(title=title, ylabel="Coverage")
        in_percent(axes.yaxis)
    figure.legend(*whole.get_legend_handles_labels(), loc="outside upper left", ncols=6)


def draw_sizes(figure: Figure, curves: list[Curve], delta: float) -> None:
    whole, near = figure.subplots(1, 2)
    for axes, title, start in ((whole, "At every level", 0.0), (near, "Near your δ", _start_near(delta))):
        _draw_curves(axes, curves, [curve.size for curve in curves], start, delta)
        axes.set(title=title, ylabel="Mean classes in a set", ylim=(0, None))
    # Sets fill up as δ nears 0, which would flatten all that happens near the δ in use.
    near.set_ylim(0, 1.15 * max(float(np.interp(delta / 3, _DELTAS, curve.size)) for curve in curves))
    figure.legend(*whole.get_legend_handles_labels(), loc="outside upper left", ncols=6)


def _start_near(delta: float) -> float:
    return max(1 - 2.5 * delta, 0)


def _draw_curves(axes: Axes, curves: list[Curve], heights: list[Floats], start: float, delta: float) -> None:
    shown = start <= 1 - _DELTAS
    for curve, height in zip(curves, heights, strict=True):
        # A faithful student lies on the exact curve, which is drawn wide enough to show from under it.
        who, colour, width = ("Exact", PALE_ORANGE, 4.0) if curve.exact else ("Student", BLUE, 1.5)
        kind, dashes = ("raw", (0, (5 / width, 2.5 / width))) if curve.raw else ("emitted", "solid")
        axes.plot(1 - _DELTAS[shown], height[shown], c=colour, lw=width, ls=dashes, label=f"{who}, {kind}")
    axes.axvline(1 - delta, color=MUTED, linewidth=1, linestyle=":", label=f"δ = {delta:g}")
    axes.set(xlim=(start, 1), xlabel="Promised coverage, 1 − δ")
    in_percent(axes.xaxis)


def falls_short(row: ClassRow) -> bool:
    return row.coverage_interval[1] < 1 - row.delta


def draw_classes(figure: Figure, result: Evaluation) -> None:
    """The least covered first, in as many columns as it takes for every name to be legible."""
    classes = sorted(result.by_class.items(), key=lambda item: item[1].coverage)[:MOST_CLASSES]
    columns = math.ceil(len(classes) / _CLASSES_A_COLUMN)
    depth = math.ceil(len(classes) / columns)
    figure.set_figheight(0.8 + depth * (0.35 if depth < 8 else 0.2))
    for column, axes in enumerate(figure.subplots(1, columns, sharex=True, squeeze=False)[0]):
        own = classes[column * depth : (column + 1) * depth]
        for place, (_, row) in enumerate(own):
            colour = RED if falls_short(row) else BLUE
            axes.plot(row.coverage_interval, [place, place], color=colour, alpha=0.4, linewidth=3)
            axes.plot(row.coverage, place, "o", color=colour, markersize=5)
        places = np.arange(len(own))
        axes.vlines([1 - row.delta for _, row in own], places - 0.5, places + 0.5, color=INK, linewidth=1)
        names = [short(name) for name, _ in own]
        axes.set_yticks(places, names, color=INK, fontsize=10 if columns == 1 else 8.5)
        axes.set(ylim=(depth - 0.5, -0.5), xlabel="Emitted coverage")
        axes.locator_params(axis="x", nbins=9 // columns)
        in_percent(axes.xaxis)


def draw_scores(figure: Figure, trial: Trial) -> None:
    figure.set_figheight(3.6)
    axes, scores = figure.subplots(), trial.student.scores
    is_true = np.arange(scores.shape[1]) == trial.truth[:, None]
    thresholds = _draw_thresholds(axes, trial)
    # A few extreme scores would squeeze the rest, so the end bars take them in.
    ends = np.concatenate([*(np.quantile(s, [0.01, 0.99]) for s in (scores[is_true], scores)), thresholds])
    edges = np.histogram_bin_edges(ends, int(np.clip(2 * math.sqrt(len(scores)), 10, 80)))
    for name, colour, own in (("True class", BLUE, is_true), ("Other classes", MUTED, ~is_true)):
        counts, _ = np.histogram(scores[own].clip(edges[0], edges[-1]), edges)
        axes.stairs(counts / counts.sum(), edges, fill=True, color=colour, alpha=0.45, label=name)
    axes.set(xlabel=f"Score ({trial.model.score.name}, on a log scale): higher is stranger", ylabel="Share")
    in_percent(axes.yaxis)
    figure.legend(loc="outside right upper")


def _draw_thresholds(axes: Axes, trial: Trial) -> list[float]:
    """Returns those that exist: a calibration with too few rows for a δ has none."""
    calibration, classes, delta = trial.model.calibration, trial.model.classes, trial.decider.policy.delta
    if not calibration.mondrian:
        levels = np.array([delta, *(level for level in (0.2, 0.05, 0.01) if level != delta)])
        names = [f"Threshold, δ = {level:g}" for level in levels]
        groups = dict(zip(names, calibration.thresholds(levels).T, strict=True))
    else:
        own = calibration.thresholds(trial.decider.deltas).diagonal()
        groups = {f"Threshold {k + 1}: {short(name)}": own[[k]] for k, name in enumerate(classes)}
        if len(groups) > len(_THRESHOLD_COLOURS):
            groups = {"Threshold of each class": own}
    drawn: list[float] = []
    for (name, group), colour in zip(groups.items(), _THRESHOLD_COLOURS, strict=False):
        if found := group[group < SCORE_LIMIT].tolist():
            lines = axes.vlines(found, 0, 1, colour, label=name, transform=axes.get_xaxis_transform())
            lines.set_linewidth(1.5 if len(found) == 1 else 0.5)
            lines.set_linestyle("solid" if calibration.mondrian or colour == RED else "dashed")
            drawn += found
    return drawn
