"""What `serve` does: an HTTP scorer, in a Kafka pipeline or with the whole loop beside it."""

import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack

import msgspec

from stream_cp.cli import services
from stream_cp.cli.whole_loop import POLL_SECONDS, WholeLoop, whole_loop
from stream_cp.errors import UserError
from stream_cp.messages.labels import LabelReader, ReadLabels
from stream_cp.ops import web
from stream_cp.ops.metrics import Readings
from stream_cp.ops.telemetry import reporting
from stream_cp.services.metrics import of_server
from stream_cp.services.scorer.link import MonitorLink
from stream_cp.services.scorer.responder import Responder
from stream_cp.serving import server
from stream_cp.serving.access import http_token
from stream_cp.serving.app import Api
from stream_cp.serving.batcher import Batcher
from stream_cp.serving.openapi import description
from stream_cp.settings.commands import Process, Serving, StoreAt
from stream_cp.settings.connection import Connection
from stream_cp.settings.given import Given
from stream_cp.settings.labels import LabelFormat, LabelMap
from stream_cp.settings.pipeline import Pipeline
from stream_cp.settings.policy import Policy
from stream_cp.settings.scoring import EventFormat, Output
from stream_cp.store.live_model import LiveModel
from stream_cp.store.store import Store
from stream_cp.transports.base import Record
from stream_cp.transports.connect import connect

log = logging.getLogger(__name__)


def serve(given: Given) -> None:
    engine = services.engine_of(given, "serve")
    settings, pipeline, format = given[Serving], given[Pipeline], given[EventFormat]
    labels = given[LabelFormat]
    for place in (*format.id_from, *labels.label_id_from, labels.label_from):
        if place.startswith("@"):
            raise UserError(
                f"{place} is a part of a Kafka record; over HTTP, take ids and labels from fields"
            )
    token, alone = http_token(settings.http_token_file), "bootstrap_servers" not in given.values
    live = LiveModel(Store(given[StoreAt].store), given.only(Policy))
    if alone and "://" not in given[StoreAt].store:
        live.poll_seconds = POLL_SECONDS
    transport = services.local_transport(given) if alone else connect(given[Connection])
    responder, patience = (
        Responder(live, given[Output], engine, only_json=True),
        given[Connection].connect_timeout,
    )
    link = MonitorLink(responder, live, transport, pipeline)
    batcher, label_reader = Batcher(responder, link, format), LabelReader(labels)
    with ExitStack() as stack:
        listener = stack.enter_context(server.listen(given[Process].http_host, settings.http_port))
        lifecycle = stack.enter_context(services.lifecycle_of(given, transport))
        loop = stack.enter_context(whole_loop(given, transport, lifecycle)) if alone else WholeLoop()

        def read_labels(records: Sequence[Record]) -> ReadLabels:
            return label_reader.read(records, time.time()).for_task(
                responder.schema.task, given[LabelMap].label_map
            )

        api = Api(batcher, link, pipeline.topics, token, patience, read_labels, loop.pace)

        def readings() -> Readings:
            yield from of_server(responder, link, api.responses)
            yield from loop.readings()

        def state() -> web.Response:
            unmonitored = f", but not monitored: {link.fault}" if link.fault else ""
            return web.Response(f"active{unmonitored}\n".encode())

        def openapi() -> web.Response:
            document = description(live.predictor.model.schema, format, labels, has_token=token is not None)
            return web.Response(msgspec.json.encode(document), web.JSON)

        def goes_on() -> bool:
            link.check()
            return lifecycle.goes_on()

        pages = stack.enter_context(reporting(given[Process], pipeline.name, "serve", lifecycle, readings))
        stack.enter_context(link.running("serve", patience, must_reach=False))
        pages = {**pages, **loop.routes, "/readyz": state, "/openapi.json": openapi}
        lifecycle.become("active", None)
        log.info("serving http://%s:%d/", given[Process].http_host, settings.http_port)
        server.run(api.application(pages), listener, goes_on)
