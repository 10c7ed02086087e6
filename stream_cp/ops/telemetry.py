"""All that a service shows of itself: health and metrics over HTTP, and its alerts at a webhook."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

from stream_cp.ops.lifecycle import Lifecycle
from stream_cp.ops.metrics import Readings, metrics_routes, of_any_service
from stream_cp.ops.web import Routes, health_routes, serving
from stream_cp.ops.webhook import Webhook, webhook_url
from stream_cp.settings.commands import Process


class _Alerts(logging.Handler):
    """Every service logs each alert that it raises, so the log is the one place that hears them all."""

    def __init__(self, webhook: Webhook | None) -> None:
        super().__init__()
        self._webhook = webhook
        self.counts: Counter[str] = Counter()

    def emit(self, record: logging.LogRecord) -> None:
        if alert := getattr(record, "alert", None):
            self.counts[alert.severity] += 1
            if self._webhook:
                self._webhook.post(alert)


@contextmanager
def telemetry(
    process: Process,
    pipeline: str,
    service: str,
    lifecycle: Lifecycle,
    read: Callable[[], Readings],
    routes: Routes,
) -> Iterator[None]:
    """`read` and `routes` are the service's own, beside those that every service has."""
    with reporting(process, pipeline, service, lifecycle, read) as common, ExitStack() as stack:
        if process.http_port:
            address = stack.enter_context(serving(process.http_host, process.http_port, {**common, **routes}))
            logging.getLogger("stream_cp").info("serving %s", address)
        yield


@contextmanager
def reporting(
    process: Process, pipeline: str, service: str, lifecycle: Lifecycle, read: Callable[[], Readings]
) -> Iterator[Routes]:
    """Posts the alerts that are logged within, and gives the routes that every service has."""
    with ExitStack() as stack:
        url = webhook_url(process.webhook_url_file)
        webhook = (
            stack.enter_context(closing(Webhook(url, pipeline, service, format=process.webhook_format)))
            if url
            else None
        )
        alerts, logger = _Alerts(webhook), logging.getLogger("stream_cp")
        logger.addHandler(alerts)
        stack.callback(logger.removeHandler, alerts)

        def readings() -> Readings:
            yield from of_any_service(lifecycle, alerts.counts, webhook.counts if webhook else Counter())
            yield from read()

        yield {**health_routes(lifecycle), **metrics_routes(pipeline, service, readings)}
