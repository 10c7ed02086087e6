"""The Prometheus route, and the metrics of any service. Each is read from plain counters only when it is scraped."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from stream_cp.ops.lifecycle import Lifecycle
from stream_cp.ops.web import Response, Routes

_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


class Reading(NamedTuple):
    """A counter if its name ends in `_total`, and else a gauge. A value that is not yet known is None."""

    name: str
    help: str
    value: float | Mapping[str, float] | None
    label: str | None = None
    """What the keys of a mapping are."""


Readings = Iterator[Reading]


def of_any_service(lifecycle: Lifecycle, alerts: Counter[str], posts: Counter[str]) -> Readings:
    yield Reading("active", "1 at work; 0 in any other state.", lifecycle.role == "active")
    yield Reading("missing_topics", "The service's topics that do not exist.", len(lifecycle.missing_topics))
    yield Reading("alerts_total", "Alerts raised.", each(alerts, ("info", "warning")), "severity")
    results = each(posts, ("sent", "failed", "dropped"))
    yield Reading("webhook_alerts_total", "Alerts for the webhook.", results, "result")


def each(counts: Counter[str], keys: Sequence[str]) -> dict[str, int]:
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
    # Prometheus Operator gives every target a `service` label of its own, which replaces ours.
    scope = {"pipeline": pipeline, "service": service, "stream_cp_service": service}
    registry.register(_Collector(scope, read))
    ProcessCollector(registry=registry)
    return {"/metrics": lambda: Response(generate_latest(registry), _TEXT_FORMAT)}
