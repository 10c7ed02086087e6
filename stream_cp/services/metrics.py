"""The Prometheus metrics of the scorer, the monitor and the recalibrator."""

from collections import Counter
from typing import TYPE_CHECKING

from stream_cp.messages.envelopes import REASONS
from stream_cp.ops.metrics import Reading, Readings, each

if TYPE_CHECKING:
    from stream_cp.adapt.status import Status
    from stream_cp.services.monitor.problems import Health
    from stream_cp.services.monitor.runner import Snapshot
    from stream_cp.services.recalibrator.runner import RepairCounts
    from stream_cp.services.scorer.link import MonitorLink
    from stream_cp.services.scorer.responder import Responder
    from stream_cp.services.scorer.service import Scorer

MOST_CLASSES = 50
_ALARMS = ("coverage", "class-coverage", "segment-coverage", "set-size", "new-class")
_LABEL_FATES = ("joined", "corrected", "repeated", "past_horizon", "unmatched", "unsampled")


def of_scorer(scorer: "Scorer") -> Readings:
    yield from _of_answers(scorer)
    yield _dead_letters(scorer.counts["dead_letters"])
    yield _skipped(scorer.skipped)
    yield _lag(scorer.lag)


def of_server(responder: "Responder", link: "MonitorLink", responses: Counter[str]) -> Readings:
    yield from _of_answers(responder)
    by_status = each(responses, ("200", "400", "401", "408", "413", "415", "422", "429", "503"))
    yield Reading("http_responses_total", "Responses to events and labels.", by_status, "status")
    yield Reading("reporting", "1 while answers reach the monitor's topics.", link.fault is None)
    yield Reading("reported_total", "Answers that were sent to the monitor.", link.counts["reported"])
    yield Reading(
        "unreported_total", "Answers that the monitor will never hear of.", link.counts["unreported"]
    )


def _of_answers(responder: "Responder") -> Readings:
    counts = responder.counts
    yield Reading("events_total", "Events read.", counts["events"])
    yield Reading("batches_total", "Micro-batches scored.", counts["batches"])
    yield Reading("reviews_total", "Decisions to abstain or review.", counts["reviews"])
    yield Reading("missing_values_total", "Feature values that were missing.", counts["missing_values"])
    yield Reading("unseen_categories_total", "Categories new to the model.", counts["unseen_categories"])
    yield Reading("model_swaps_total", "Models swapped in.", counts["swaps"])
    yield Reading(
        "candidate_failures_total", "Events that a candidate could not score.", counts["candidate_failures"]
    )
    # As a label, each new version would be a new series.
    number = int(responder.predictor.version.split("-")[0])
    yield Reading("model_number", "The number of the model that serves.", number)


def of_monitor(snapshot: "Snapshot | None") -> Readings:
    """Nothing from a monitor on standby, whose figures would be stale."""
    if snapshot:
        yield _lag(snapshot.lag)
        yield from _of_labels(snapshot.status)
        yield from _of_promise(snapshot.status)
        yield from _of_segments(snapshot.status)
        yield from _before_labels(snapshot.status)


def of_health(health: "Health") -> Readings:
    from stream_cp.services.monitor.problems import KINDS

    yield Reading("health_ok", "1 while the pipeline has no problem.", health.ok)
    standing = each(Counter(problem.kind for problem in health.problems), KINDS)
    yield Reading("problem", "1 while the pipeline has this kind of problem.", standing, "kind")


def of_recalibrator(repairs: "RepairCounts") -> Readings:
    results = each(repairs.results, ("passed", "refused", "failed", "rollback"))
    yield Reading("repairs_total", "Repairs and refreshes concluded.", results, "result")
    yield Reading("training_seconds_total", "Time spent planning and training.", repairs.seconds)


def _of_labels(status: "Status") -> Readings:
    counts, labels = Counter(status.counts), status.labels
    yield Reading("observations_total", "Scored events that reached the monitor.", counts["observations"])
    yield Reading("labels_total", "Labels read.", counts["labels"])
    fates = {fate: counts[f"labels_{fate}"] for fate in _LABEL_FATES}
    yield Reading("label_results_total", "What became of labels.", fates, "result")
    yield Reading("outcomes_total", "Outcomes counted.", counts["outcomes"])
    yield Reading(
        "unknown_class_outcomes_total", "Outcomes of a class new to the model.", counts["unknown_class"]
    )
    yield _dead_letters(counts["dead_letters"])
    yield _skipped(Counter({reason: counts[f"skipped_{reason}"] for reason in REASONS}))
    yield Reading("labelled_ratio", "The share of mature events with a label.", labels.labelled_share)
    yield Reading("label_delay_median_seconds", "The median delay of a label.", labels.median_delay)
    yield Reading("label_maturity_seconds", "The age at which an outcome counts.", labels.maturity)
    yield Reading("known_until_timestamp_seconds", "The time of the latest mature event.", labels.known_until)
    yield Reading("sampled_ratio", "The share of events that are monitored.", labels.sampled_share)
    yield Reading("state_bytes", "The size of the monitor's state.", labels.disk_bytes)
    yield Reading(
        "paused", "1 while selective or stuck labels pause tracking and repair.", status.paused is not None
    )


def _of_promise(status: "Status") -> Readings:
    standing = each(Counter(status.alarms), _ALARMS)
    yield Reading("alarm", "1 while an alarm stands against the live calibration.", standing, "kind")
    time, features = (status.drift.time, len(status.drift.features)) if status.drift else (0, 0)
    yield Reading("drift_timestamp_seconds", "When features last left their usual range; 0 if never.", time)
    yield Reading("drifting_features", "How many features left their usual range then.", features)
    if not (rolling := status.rolling) or status.delta is None:
        return
    yield Reading("coverage_target_ratio", "The promised coverage.", 1 - status.delta)
    yield Reading("coverage_ratio", "Rolling coverage.", rolling.coverage.value)
    yield Reading("coverage_low_ratio", "The low end of its 95% interval.", rolling.coverage.low)
    yield Reading("coverage_high_ratio", "The high end of its 95% interval.", rolling.coverage.high)
    if rolling.width is None:
        yield Reading("set_size", "The rolling mean of classes in a set.", rolling.set_size)
    else:
        yield Reading("interval_width", "The rolling mean width, in the label's units.", rolling.width)
        yield Reading("interval_score", "The rolling mean interval score.", rolling.interval_score)
        missed = {"above": rolling.missed_above or 0, "below": rolling.missed_below or 0}
        yield Reading(
            "missed_ratio", "The rolling share of labels on one side of their interval.", missed, "side"
        )
        distances = {"above": rolling.miss_above or 0, "below": rolling.miss_below or 0}
        yield Reading("miss_distance", "How far outside their interval those labels lay.", distances, "side")
    yield Reading("review_ratio", "The rolling share of abstentions and reviews.", rolling.review_rate)
    yield Reading("decision_cost", "The rolling mean cost of a decision.", rolling.cost)
    lowest = sorted(status.by_class.items(), key=lambda item: item[1].value)[:MOST_CLASSES]
    by_class = {name: share.value for name, share in lowest}
    yield Reading("class_coverage_ratio", "Rolling coverage of the least covered classes.", by_class, "class")


def _of_segments(status: "Status") -> Readings:
    rows = {f"{row.column}={row.value}": row for row in status.segments}
    figures = {
        "coverage_ratio": ("Coverage within a segment.", [row.coverage for row in rows.values()]),
        "coverage_low_ratio": (
            "The low end of its 95% interval.",
            [r.coverage_interval[0] for r in rows.values()],
        ),
        "coverage_high_ratio": (
            "The high end of its 95% interval.",
            [r.coverage_interval[1] for r in rows.values()],
        ),
        "set_size": ("The mean set size within a segment.", [row.set_size for row in rows.values()]),
    }
    for name, (meaning, values) in figures.items():
        yield Reading(f"segment_{name}", meaning, dict(zip(rows, values, strict=True)), "segment")
    yield Reading(
        "weak_segments", "Weak segments that the monitor has found by itself.", len(status.weak_segments)
    )


def _before_labels(status: "Status") -> Readings:
    if (recent := status.before_labels) is None:
        return
    profiles = {"latest": recent.now, **({"training": recent.training} if recent.training else {})}
    for name, field in (
        ("set_size", "set_size"),
        ("review_ratio", "review_rate"),
        ("credibility", "credibility"),
    ):
        values = {
            events: value for events, each in profiles.items() if (value := getattr(each, field)) is not None
        }
        yield Reading(f"answers_{name}", "The mean over answers, with or without labels.", values, "events")
    commonest = dict(list(recent.now.predicted.items())[:MOST_CLASSES])
    yield Reading(
        "predicted_ratio", "The share of the latest events with this class on top.", commonest, "class"
    )
    if estimate := recent.estimate:
        yield Reading(
            "estimated_coverage_ratio", "An estimate that uses no labels of these events.", estimate.coverage
        )
        yield Reading(
            "estimated_accuracy_ratio", "An estimate that uses no labels of these events.", estimate.accuracy
        )


def _dead_letters(count: int) -> Reading:
    return Reading("dead_letters_total", "Messages refused.", count)


def _skipped(counts: Counter[str]) -> Reading:
    return Reading(
        "skipped_total",
        "Messages that were sound, and were no event or label.",
        each(counts, REASONS),
        "reason",
    )


def _lag(seconds: float) -> Reading:
    return Reading("lag_seconds", "The age of the events being handled; 0 when idle.", seconds)
