"""What `serve` does: an HTTP scorer, in a Kafka pipeline or with the whole loop beside it."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial

import msgspec

from stream_cp.cli import logs, services
from stream_cp.errors import UserError
from stream_cp.ops import web
from stream_cp.ops.lifecycle import Lifecycle
from stream_cp.ops.metrics import Readings
from stream_cp.ops.supervisor import supervising
from stream_cp.ops.telemetry import reporting
from stream_cp.ops.topics import ensure_topics, retention
from stream_cp.services.metrics import of_server
from stream_cp.services.scorer.link import Link
from stream_cp.services.scorer.responder import Responder
from stream_cp.serving import server
from stream_cp.serving.access import http_token
from stream_cp.serving.app import LABELS, PREDICT, Api
from stream_cp.serving.batcher import Batcher
from stream_cp.serving.openapi import description
from stream_cp.settings.commands import Process, Serving, StoreAt
from stream_cp.settings.connection import Connection
from stream_cp.settings.given import Given
from stream_cp.settings.labels import Monitoring
from stream_cp.settings.pipeline import Pipeline
from stream_cp.settings.policy import Policy
from stream_cp.settings.scoring import EventFormat, Output
from stream_cp.store.live_model import LiveModel
from stream_cp.store.store import Store
from stream_cp.transports.background import Background
from stream_cp.transports.base import Transport
from stream_cp.transports.connect import connect

log = logging.getLogger(__name__)


def serve(given: Given) -> None:
    logs.configure(given[Process].log_format, "serve")
    settings, pipeline, format = given[Serving], given[Pipeline], given[EventFormat]
    for place in (place for place in format.id_from if place.startswith("@")):
        raise UserError(f"--id-from {place} needs a Kafka record; over HTTP, take the id from a field")
    token, alone = http_token(settings.http_token_file), "bootstrap_servers" not in given.values
    live = LiveModel(Store(given[StoreAt].store), given.only(Policy))
    transport = services.local_transport(given) if alone else connect(given[Connection])
    responder, patience = Responder(live, given[Output], only_json=True), given[Connection].connect_timeout
    link = Link(responder, live, transport, pipeline)
    api = Api(Batcher(responder, link, format), link, pipeline.topics, token, patience)
    with ExitStack() as stack:
        listener = stack.enter_context(server.listen(given[Process].http_host, settings.http_port))
        lifecycle = stack.enter_context(services.lifecycle_of(given, transport))
        loop: tuple[web.Routes, Callable[[], Readings]] = {}, lambda: iter(())
        if alone:
            loop = stack.enter_context(_whole_loop(given, transport, lifecycle))

        def readings() -> Readings:
            yield from of_server(responder, link, api.responses)
            yield from loop[1]()

        def state() -> web.Response:
            unmonitored = f", but not monitored: {link.fault}" if link.fault else ""
            return web.Response(f"active{unmonitored}\n".encode())

        def openapi() -> web.Response:
            document = description(live.predictor.model.schema, format, has_token=token is not None)
            return web.Response(msgspec.json.encode(document), web.JSON)

        def goes_on() -> bool:
            link.check()
            return lifecycle.goes_on()

        pages = stack.enter_context(reporting(given[Process], pipeline.name, "serve", lifecycle, readings))
        stack.enter_context(link.running("serve", patience, must_reach=False))
        pages = {**pages, **loop[0], "/readyz": state, "/openapi.json": openapi}
        lifecycle.become("active", None)
        log.info("serving http://%s:%d/", given[Process].http_host, settings.http_port)
        server.run(api.application(pages), listener, goes_on)


@contextmanager
def _whole_loop(
    given: Given, transport: Transport, server: Lifecycle
) -> Iterator[tuple[web.Routes, Callable[[], Readings]]]:
    """Runs the monitor in a thread, and the recalibrator in a process of its own, so that training holds up no request.

    It gives the monitor's routes and metrics.
    """
    pipeline, lifecycle = given[Pipeline], Lifecycle()
    with closing(transport.lease(f"{pipeline.name}.serve", pipeline.topics.control)) as lease:
        if not lease.held():
            raise UserError("another `serve` is using this --state and --name; give each its own")
        ensure_topics(transport, pipeline, "caller", "monitor", "recalibrator")
        transport.extend_retention(pipeline.topics.labels, retention(given[Monitoring].wait))
        inputs = pipeline.topics._replace(events=PREDICT, labels=LABELS)
        recalibrator = partial(services.run_recalibrate, given.but(http_port=None), alone=True)
        with (
            services.monitoring(given, transport, lifecycle, inputs) as (runner, routes, readings),
            supervising({"recalibrator": recalibrator}) as supervisor,
        ):
            monitor = Background("monitor", lambda _: runner.run())
            server.depends_on(monitor, supervisor)
            try:
                yield routes, readings
            finally:
                lifecycle.stopping.set()
                monitor.wait(given[Connection].connect_timeout)
