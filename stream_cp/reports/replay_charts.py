"""The charts of a replay: rolling figures over the stream, under a strip of its alerts and new models."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from stream_cp.maths.arrays import Floats
from stream_cp.reports.charts import BLUE, GREEN, INK, MUTED, PALE_ORANGE, RED, in_percent
from stream_cp.reports.replay_summary import WINDOW
from stream_cp.simulation.replay import Replay

_POINTS = 700
_MOST_RULES = 15
"""With more alerts than this, lines down through the charts would hide the curves."""


class Rolling:
    """Means over a trailing window, at few enough points to draw however long the stream is."""

    def __init__(self, replay: Replay) -> None:
        events, labelled = replay.done, np.count_nonzero(~np.isnan(replay.trace.covered))
        # Enough labels to be steady, yet at least 10 and at most 60 windows to a stream.
        wanted = np.clip(WINDOW * events / (labelled or events), events / 60, events / 10)
        self.window = min(max(int(float(f"{wanted:.1g}")), 20), events)
        self.ends = np.unique(np.linspace(self.window, events, _POINTS).astype(int))

    def count(self, values: Floats) -> Floats:
        """How many values each window knows; NaN where there are none."""
        counts = self._sum(np.isfinite(values).astype(float))
        return np.where(counts > 0, counts, np.nan)

    def mean(self, values: Floats) -> Floats:
        return self._sum(np.nan_to_num(values)) / self.count(values)

    def _sum(self, values: Floats) -> Floats:
        totals = np.concatenate([[0], np.cumsum(values)])
        return np.asarray(totals[self.ends] - totals[self.ends - self.window])


def draw_timeline(figure: Figure, replay: Replay, *, raw: bool) -> None:
    rolling, kind = Rolling(replay), "Raw" if raw else "Emitted"
    traces = replay.trace, replay.never_updated
    panels = {
        f"{kind} coverage": [trace.raw_covered if raw else trace.covered for trace in traces],
        f"{kind} set size": [trace.raw_size if raw else trace.size for trace in traces],
    }
    if replay.stream.schema.regression:
        panels = {
            "Coverage": [trace.covered for trace in traces],
            "Width": [np.where(np.isinf(trace.size), np.nan, trace.size) for trace in traces],
            "Missed above": [np.sign(np.maximum(trace.miss, 0)) for trace in traces],
            "Missed below": [np.sign(np.maximum(-trace.miss, 0)) for trace in traces],
        }
    elif not raw:
        panels["Sent to review"] = [trace.reviewed for trace in traces]
    heights = [0.75, 2.6, 1.8, 1.3, 1.3][: len(panels) + 1]
    figure.set_figheight(sum(heights) + 1.9)
    strip, *charts = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    for axes, (title, (ours, theirs)) in zip(charts, panels.items(), strict=True):
        marker = "o" if len(rolling.ends) == 1 else ""
        axes.plot(rolling.ends, rolling.mean(ours), color=BLUE, marker=marker, label="stream-cp", zorder=4)
        # Wider, so that it still shows where the two agree.
        axes.plot(
            rolling.ends, rolling.mean(theirs), c=PALE_ORANGE, lw=3.2, marker=marker, label="Never updated"
        )
        axes.set_title(title)
        axes.grid(visible=False, axis="x")
    if not raw:
        low, high = charts[-1].get_ylim()
        charts[-1].set_ylim(max(low, -0.03), min(high, 1.03))
    _draw_promise(charts[0], rolling, replay)
    _draw_events(strip, charts, replay)
    in_percent(*(axes.yaxis for axes in (charts[0], *charts[2:])))
    charts[-1].set(xlim=(0, replay.done * 1.01), xlabel="Events since the warm-up")
    charts[-1].xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    charts[-1].xaxis.set_major_formatter("{x:,.0f}")
    figure.legend(*charts[0].get_legend_handles_labels(), loc="outside upper left", ncols=4)


def _draw_promise(axes: Axes, rolling: Rolling, replay: Replay) -> None:
    target = 1 - replay.delta
    chance = 1.96 * np.sqrt(target * replay.delta / rolling.count(replay.trace.covered))
    axes.axhline(target, color=INK, linewidth=1, linestyle="--", label=f"The promise, {100 * target:g}%")
    low, high = np.clip([target - chance, target + chance], 0, 1)
    axes.fill_between(rolling.ends, low, high, color=MUTED, alpha=0.15, lw=0, label="Range of chance (95%)")
    bottom = min(axes.get_ylim()[0], target - replay.delta / 2)
    axes.set_ylim(max(bottom, -0.02), 1 + (1 - bottom) / 50)


def _draw_events(strip: Axes, charts: list[Axes], replay: Replay) -> None:
    """Each kind has a lane, so that frequent refreshes hide nothing."""
    alerts = [at for at, alert in replay.alerts if alert.severity == "warning"]
    lanes = (
        ("Alerts", alerts, "v", RED),
        ("Repairs", [at for at, _, step in replay.swaps if step != "refresh"], "o", GREEN),
        ("Refreshes", [at for at, _, step in replay.swaps if step == "refresh"], "|", MUTED),
    )
    for lane, (_, events, marker, colour) in enumerate(lanes):
        strip.plot(events, [lane] * len(events), marker, color=colour, markersize=6, markeredgewidth=0.7)
    strip.set_yticks(range(len(lanes)), [f"{name} ({len(events):,})" for name, events, *_ in lanes])
    strip.set_ylim(len(lanes) - 0.5, -0.5)
    strip.grid(visible=False, axis="x")
    strip.spines[:].set_visible(False)
    if len(alerts) <= _MOST_RULES:
        for axes in charts:
            axes.vlines(alerts, 0, 1, RED, linewidth=0.7, alpha=0.35, transform=axes.get_xaxis_transform())
