"""Every Prometheus metric. Each is read from a service's plain counters when scraped, and costs nothing before."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from stream_cp.runner.life import Life
from stream_cp.runner.web import Response, Routes

if TYPE_CHECKING:
    from stream_cp.runner.monitoring import MonitorRunner
    from stream_cp.runner.recalibrating import Repairs
    from stream_cp.services.monitor.status import Status
    from stream_cp.services.scorer import Scorer

MOST_CLASSES = 50
_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"
_ALARMS = ("coverage", "class-coverage", "set-size", "new-class")
_LABEL_FATES = ("joined", "corrected", "repeated", "past_horizon", "unmatched", "unsampled")


class Reading(NamedTuple):
    """A counter if its name ends in `_total`, and else a gauge. A value that is not yet known is None."""

    name: str
    help: str
    value: float | Mapping[str, float] | None
    label: str | None = None
    """What the keys of a mapping are."""


Readings = Iterator[Reading]


def of_any_service(life: Life, alerts: Counter[str], posts: Counter[str]) -> Readings:
    yield Reading("active", "1 at work; 0 in any other state.", life.role == "active")
    yield Reading("alerts_total", "Alerts raised.", _each(alerts, ("info", "warning")), "severity")
    results = _each(posts, ("sent", "failed", "dropped"))
    yield Reading("webhook_alerts_total", "Alerts for the webhook.", results, "result")


def of_scorer(scorer: "Scorer") -> Readings:
    counts = scorer.counts
    yield Reading("events_total", "Events read.", counts["events"])
    yield Reading("batches_total", "Micro-batches scored.", counts["batches"])
    yield _dead_letters(counts["dead_letters"])
    yield Reading("reviews_total", "Decisions to abstain or review.", counts["reviews"])
    yield Reading("missing_values_total", "Feature values that were missing.", counts["missing_values"])
    yield Reading("unseen_categories_total", "Categories new to the model.", counts["unseen_categories"])
    yield Reading("model_swaps_total", "Models swapped in.", counts["swaps"])
    # As a label, each new version would be a new series.
    yield Reading(
        "model_number", "The number of the model that serves.", int(scorer.bundle.version.split("-")[0])
    )
    yield _lag(scorer.lag)


def of_monitor(runner: "MonitorRunner") -> Readings:
    """Nothing from a monitor on standby, whose figures would be stale."""
    if (status := runner.status) and runner.point:
        yield _lag(runner.point.lag)
        yield from _of_labels(status)
        yield from _of_promise(status)


def of_recalibrator(repairs: "Repairs") -> Readings:
    results = _each(repairs.results, ("passed", "refused", "failed", "rollback"))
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
    yield Reading("labelled_ratio", "The share of mature events with a label.", labels.labelled_share)
    yield Reading("label_delay_median_seconds", "The median delay of a label.", labels.median_delay)
    yield Reading("label_maturity_seconds", "The age at which an outcome counts.", labels.maturity)
    yield Reading("known_until_timestamp_seconds", "The time of the latest mature event.", labels.known_until)
    yield Reading("sampled_ratio", "The share of events that are monitored.", labels.sampled_share)
    yield Reading("state_bytes", "The size of the monitor's state.", labels.disk_bytes)
    yield Reading("paused", "1 while selective labels pause tracking and repair.", status.paused is not None)


def _of_promise(status: "Status") -> Readings:
    standing = _each(Counter(status.alarms), _ALARMS)
    yield Reading("alarm", "1 while an alarm stands against the live seal.", standing, "kind")
    time, features = (status.drift.time, len(status.drift.features)) if status.drift else (0, 0)
    yield Reading("drift_timestamp_seconds", "When features last left their usual range; 0 if never.", time)
    yield Reading("drifting_features", "How many features left their usual range then.", features)
    if not (rolling := status.rolling) or status.delta is None:
        return
    yield Reading("coverage_target_ratio", "The promised coverage.", 1 - status.delta)
    yield Reading("coverage_ratio", "Rolling coverage.", rolling.coverage.value)
    yield Reading("coverage_low_ratio", "The low end of its 95% interval.", rolling.coverage.low)
    yield Reading("coverage_high_ratio", "The high end of its 95% interval.", rolling.coverage.high)
    yield Reading("set_size", "The rolling mean of classes in a set.", rolling.set_size)
    yield Reading("review_ratio", "The rolling share of abstentions and reviews.", rolling.review_rate)
    yield Reading("decision_cost", "The rolling mean cost of a decision.", rolling.cost)
    lowest = sorted(status.by_class.items(), key=lambda item: item[1].value)[:MOST_CLASSES]
    by_class = {name: share.value for name, share in lowest}
    yield Reading("class_coverage_ratio", "Rolling coverage of the least covered classes.", by_class, "class")


def _dead_letters(count: int) -> Reading:
    return Reading("dead_letters_total", "Messages refused.", count)


def _lag(seconds: float) -> Reading:
    return Reading("lag_seconds", "The age of the events being handled; 0 when idle.", seconds)


def _each(counts: Counter[str], keys: Sequence[str]) -> dict[str, int]:
    """With zeros, since Prometheus sees no increase in a series that is born at 1."""
    return {key: counts[key] for key in keys}


@dataclass(eq=False)
class _Collector:
    scope: dict[str, str]
    read: Callable[[], Iterable[Reading]]

    def collect(self) -> Iterator[Metric]:
        for name, help, value, label in self.read():
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            family = kind(f"stream_cp_{name}", help, labels=[*self.scope, *filter(None, [label])])
            if isinstance(value, Mapping):
                for key, number in value.items():
                    family.add_metric([*self.scope.values(), key], number)
            elif value is not None:
                family.add_metric([*self.scope.values()], value)
            yield family


def metrics_routes(pipeline: str, service: str, read: Callable[[], Iterable[Reading]]) -> Routes:
    registry = CollectorRegistry()
    registry.register(_Collector({"pipeline": pipeline, "service": service}, read))
    ProcessCollector(registry=registry)
    return {"/metrics": lambda: Response(generate_latest(registry), _TEXT_FORMAT)}
