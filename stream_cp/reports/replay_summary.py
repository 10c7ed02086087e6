"""The outcome of a replay, in figures."""

from collections import Counter

import msgspec
import numpy as np

from stream_cp.adapt.alert import Alert
from stream_cp.adapt.interval_figures import interval_figures
from stream_cp.adapt.segment_statistics import SegmentRow, segment_rows
from stream_cp.adapt.status import Status
from stream_cp.maths.arrays import Floats
from stream_cp.model.schema import class_indices
from stream_cp.reports.evaluation_text import print_segments
from stream_cp.reports.terminal import amount, figure, say, table
from stream_cp.simulation.replay import Replay, Trace

WINDOW = 500
MOST_CLASSES = 10


class Standing(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Coverage is over every row that has a true class, whether or not its label reached the monitor."""

    coverage: float | None
    raw_coverage: float | None
    set_size: float | None
    raw_set_size: float | None
    review_rate: float | None
    worst_window: float | None
    """The least raw coverage among consecutive windows of 500 labelled events."""
    width: float | None = None
    """This and the rest are for regression alone, and `adapt.interval_figures` has their meanings."""
    interval_score: float | None = None
    missed_above: float | None = None
    missed_below: float | None = None
    miss_above: float | None = None
    miss_below: float | None = None


class ClassStanding(msgspec.Struct, frozen=True):
    events: int
    coverage: float | None
    never_updated: float | None


class Summary(Standing, frozen=True, kw_only=True):
    events: int
    delta: float
    alerts: int
    promotions: int
    """The models that went live, refreshes included."""
    promotions_by_step: dict[str, int]
    never_updated: Standing
    by_class: dict[str, ClassStanding]
    """The least covered first."""
    segments: list[SegmentRow]
    timeline: list[tuple[int, Alert]]
    monitor: Status


def windows(values: Floats) -> Floats:
    """The means of consecutive whole windows of the values that are known."""
    known = values[~np.isnan(values)]
    return np.asarray(known[: len(known) // WINDOW * WINDOW].reshape(-1, WINDOW).mean(axis=1))


def mean(values: Floats) -> float | None:
    return None if np.isnan(values).all() else float(np.nanmean(values))


def summarise(replay: Replay) -> Summary:
    return Summary(
        **msgspec.structs.asdict(_standing(replay.trace, replay.delta)),
        events=replay.done,
        delta=replay.delta,
        alerts=sum(alert.severity == "warning" for _, alert in replay.alerts),
        promotions=len(replay.swaps),
        promotions_by_step=Counter(step for _, _, step in replay.swaps),
        never_updated=_standing(replay.never_updated, replay.delta),
        by_class={} if replay.stream.schema.regression else _by_class(replay),
        segments=_by_segment(replay),
        timeline=replay.alerts,
        monitor=replay.status,
    )


def _standing(trace: Trace, delta: float) -> Standing:
    return Standing(
        **({} if np.isnan(trace.miss).all() else interval_figures(trace.size, trace.miss, delta)),
        coverage=mean(trace.covered),
        raw_coverage=mean(trace.raw_covered),
        set_size=mean(trace.size),
        raw_set_size=mean(trace.raw_size),
        review_rate=mean(trace.reviewed),
        worst_window=min(windows(trace.raw_covered).tolist(), default=None),
    )


def _by_class(replay: Replay) -> dict[str, ClassStanding]:
    names = sorted(set(replay.labels.tolist()) - {None})
    truth, found = class_indices(replay.labels, names), {}
    for index, name in enumerate(names):
        own = truth == index
        found[name] = ClassStanding(
            int(own.sum()), mean(replay.trace.covered[own]), mean(replay.never_updated.covered[own])
        )
    return dict(sorted(found.items(), key=lambda item: item[1].coverage or 0))


def _by_segment(replay: Replay) -> list[SegmentRow]:
    trace, segments = replay.trace, replay.stream.rows.segments
    if segments is None:
        return []
    known = ~np.isnan(trace.covered)
    deltas = np.array([replay.status.class_delta.get(name, replay.delta) for name in replay.labels.tolist()])
    measures = (each[known] for each in (trace.covered, trace.raw_covered, trace.size, deltas))
    return segment_rows(replay.stream.schema.segment_names, segments[known], *measures)


def print_summary(summary: Summary) -> None:
    steps = ", ".join(f"{count} by {step}" for step, count in summary.promotions_by_step.items())
    say(
        f"{summary.events:,} events at δ = {summary.delta:g}. Alerts: {summary.alerts}. New models: {steps or 'none'}."
    )
    widths = summary.monitor.task == "regression"
    sizes = (
        ("Width", "Missed above", "Missed below", "Interval score") if widths else ("Set size", "Raw size")
    )
    table(
        ("", "Coverage", "Raw coverage", f"Worst {WINDOW}, raw", *sizes, "Reviewed"),
        (
            (
                name,
                *map(figure, (r.coverage, r.raw_coverage, r.worst_window)),
                *(_widths(r) if widths else (figure(r.set_size, ".2f"), figure(r.raw_set_size, ".2f"))),
                figure(r.review_rate, ".1%"),
            )
            for name, r in (("stream-cp", summary), ("never updated", summary.never_updated))
        ),
    )
    if classes := list(summary.by_class.items()):
        say()
        if len(classes) > MOST_CLASSES:
            say(f"The {MOST_CLASSES} least covered of {len(classes)} classes (--json has all):")
        table(
            ("Class", "Events", "Coverage", "Never updated"),
            (
                (name, f"{c.events:,}", figure(c.coverage), figure(c.never_updated))
                for name, c in classes[:MOST_CLASSES]
            ),
        )
    print_segments(summary.segments, summary.monitor.weak_segments, widths=widths)
    if summary.monitor.paused:
        say(f"Tracking and repair are paused: {summary.monitor.paused}.", "yellow")


def _widths(standing: Standing) -> tuple[str, ...]:
    sides = (standing.missed_above, standing.miss_above), (standing.missed_below, standing.miss_below)
    missed = (f"{figure(share, '.1%')}, by {amount(distance)}" for share, distance in sides)
    return amount(standing.width), *missed, amount(standing.interval_score)
