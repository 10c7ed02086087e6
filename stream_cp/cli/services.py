"""The commands that run services: `score`, `monitor`, `recalibrate`, and `run` for all three."""

import faulthandler
import logging
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from threadpoolctl import threadpool_limits

from stream_cp.cli import logs
from stream_cp.cli.options import command
from stream_cp.errors import UserError
from stream_cp.ops.lifecycle import Lifecycle
from stream_cp.ops.supervisor import StoppedAtWork, supervise
from stream_cp.ops.topic_watch import TopicWatch
from stream_cp.ops.topics import ensure_topics, needed_topics
from stream_cp.ops.web import Routes
from stream_cp.settings.commands import (
    AsJson,
    MonitorState,
    OptionalStore,
    Process,
    Serving,
    Staleness,
    StoreAt,
)
from stream_cp.settings.connection import Connection
from stream_cp.settings.given import Given
from stream_cp.settings.labels import LabelFormat, Monitoring, OwnScoring
from stream_cp.settings.pipeline import Pipeline, Topics
from stream_cp.settings.policy import Policy
from stream_cp.settings.registry import Registry, Writing
from stream_cp.settings.repair import Repair
from stream_cp.settings.scoring import Delivery, EngineChoice, EventFormat, Output
from stream_cp.settings.tracking import Tracking
from stream_cp.store.store import Store
from stream_cp.transports.base import GroupTransport, Transport
from stream_cp.transports.local import LocalTransport

if TYPE_CHECKING:
    from stream_cp.engines.base import Engine
    from stream_cp.ops.metrics import Readings
    from stream_cp.services.monitor.database import Database
    from stream_cp.services.monitor.runner import MonitorRunner
    from stream_cp.services.monitor.service import MonitorService

log = logging.getLogger(__name__)

_SCORER = (Delivery, Policy, EventFormat, Output, Registry, Writing)
_MONITOR = (LabelFormat, Monitoring, Tracking, MonitorState, Staleness, Registry)
_EVERY = (Pipeline, Connection, Process)
_RUN = (StoreAt, *_SCORER, *_MONITOR, Repair, *_EVERY, EngineChoice)


def _score(given: Given) -> None:
    from stream_cp.cli.wire import scorer_codec
    from stream_cp.services.metrics import of_scorer
    from stream_cp.services.scorer.runner import run_scorer
    from stream_cp.services.scorer.service import Scorer
    from stream_cp.store.live_model import LiveModel

    pipeline = given[Pipeline]
    live = LiveModel(Store(given[StoreAt].store), given.only(Policy))
    codec = scorer_codec(given, live.predictor.model.schema.task)
    engine = engine_of(given, "scorer")
    scorer = Scorer(live, pipeline.topics, given[EventFormat], given[Output], codec, engine)
    transport = _transport(given, engine, "scorer")
    with (
        lifecycle_of(given, transport, "scorer") as lifecycle,
        _shown(given, "scorer", lifecycle, lambda: of_scorer(scorer), {}),
    ):
        run_scorer(scorer, live, transport, pipeline, given[Delivery], lifecycle)


def _monitor(given: Given) -> None:
    if given[OptionalStore].store is None and not given[OwnScoring].own_scorer:
        raise UserError("--store is required, unless the scorer is your own (--own-scorer)")
    jobs = ("monitor", "own scorer") if given[OwnScoring].own_scorer else ("monitor",)
    engine = engine_of(given, "monitor")
    open_monitor = _monitor_opener(given, engine)
    transport = _transport(given, engine, *jobs)
    with (
        lifecycle_of(given, transport, *jobs) as lifecycle,
        monitoring(given, transport, lifecycle, open_monitor=open_monitor) as (runner, routes, readings),
        _shown(given, "monitor", lifecycle, readings, routes),
    ):
        runner.run()


def _monitor_opener(given: Given, engine: "Engine") -> "Callable[[Database], MonitorService]":
    """It checks the settings, so call it before anything is created."""
    from stream_cp.cli.wire import monitor_codec
    from stream_cp.services.monitor.own_scorer import OwnScorer
    from stream_cp.services.monitor.service import MonitorService

    store, codec, own = _optional_store(given), monitor_codec(given), given[OwnScoring]
    labels, scorer = (
        engine.label_reader(given[LabelFormat], codec),
        OwnScorer(store, own, codec) if own.own_scorer else None,
    )
    topics, settings, tracking = given[Pipeline].topics, given[Monitoring], given[Tracking]
    return lambda database: MonitorService(database, store, topics, settings, tracking, labels, scorer)


@contextmanager
def monitoring(
    given: Given,
    transport: Transport,
    lifecycle: Lifecycle,
    inputs: Topics | None = None,
    open_monitor: "Callable[[Database], MonitorService] | None" = None,
) -> "Iterator[tuple[MonitorRunner, Routes, Callable[[], Readings]]]":
    """A monitor to run, with its watchdog at work, its dashboard's routes and its metrics.

    `inputs` names where events and labels come from, if that is not the pipeline's topics.
    """
    from stream_cp.dashboard.history import History
    from stream_cp.dashboard.recorder import HistoryRecorder, dashboard_routes
    from stream_cp.dashboard.site import Present
    from stream_cp.engines.base import PYTHON
    from stream_cp.services.metrics import of_health, of_monitor
    from stream_cp.services.monitor.runner import MonitorRunner
    from stream_cp.services.monitor.watchdog import Watchdog

    pipeline, store = given[Pipeline], _optional_store(given)
    path, own_scorer = (
        Path(given[MonitorState].state, f"{pipeline.name}.sqlite"),
        given[OwnScoring].own_scorer,
    )
    open_monitor = open_monitor or _monitor_opener(given, PYTHON)
    runner = MonitorRunner(open_monitor, given[Monitoring], path, transport, pipeline, lifecycle, own_scorer)
    watchdog, past = (
        Watchdog(runner, store, given[Staleness].stale_after, inputs),
        path.with_suffix(".history"),
    )
    history = History.load(past)

    def present() -> Present:
        shown, seen = runner.snapshot, watchdog.store
        releases = (seen.trial, seen.scorers) if seen else (None, ())
        status = shown.status if shown else None
        return Present(lifecycle.role, status, watchdog.health(), inputs or pipeline.topics, *releases)

    def readings() -> "Readings":
        yield from of_monitor(runner.snapshot)
        if lifecycle.role != "standby":
            yield from of_health(watchdog.health())

    has_dashboard = given[Process].http_port or inputs
    with (
        watchdog.running(),
        HistoryRecorder(history, past, runner, store).kept() if has_dashboard else nullcontext(),
    ):
        yield runner, dashboard_routes(pipeline.name, present, history), readings


def run_recalibrate(
    given: Given, transport: Transport | None = None, caught_up: Callable[[float], None] = lambda _: None
) -> None:
    """By default it uses Kafka."""
    from stream_cp.engines.base import PYTHON
    from stream_cp.services.metrics import of_recalibrator
    from stream_cp.services.recalibrator.runner import RepairCounts, run_recalibrator
    from stream_cp.services.recalibrator.service import Recalibrator

    pipeline, settings, store = given[Pipeline], given[Repair], Store(given[StoreAt].store)
    logs.configure(given[Process].log_format, "recalibrator")
    transport, repairs = transport or _transport(given, PYTHON, "recalibrator"), RepairCounts()

    with (
        lifecycle_of(given, transport, "recalibrator") as lifecycle,
        _shown(given, "recalibrator", lifecycle, lambda: of_recalibrator(repairs), {}),
    ):
        run_recalibrator(
            lambda: Recalibrator(store, settings, pipeline),
            transport,
            pipeline,
            lifecycle,
            repairs,
            caught_up,
        )


def _require_model(given: Given) -> None:
    """A person who names the wrong store hears so at once. A service that `run` starts again waits for it instead."""
    if url := given[OptionalStore].store:
        Store(url).live()


def _optional_store(given: Given) -> Store | None:
    return None if given[OptionalStore].store is None else Store(given[StoreAt].store)


def engine_of(given: Given, service: str) -> "Engine":
    """Sets up the service's log, and says there which engine runs."""
    from stream_cp.engines.choice import chosen_engine

    logs.configure(given[Process].log_format, service)
    engine = chosen_engine(given[EngineChoice])
    log.info("running on the %s engine", engine.name)
    return engine


def _transport(given: Given, engine: "Engine", *services: str) -> GroupTransport:
    transport = engine.connect(given[Connection])
    ensure_topics(transport, given[Pipeline], *services)
    return transport


def local_transport(given: Given) -> LocalTransport:
    """The topics of a pipeline that has no broker."""
    return LocalTransport(Path(given[MonitorState].state, f"{given[Pipeline].name}.topics"))


@contextmanager
def lifecycle_of(given: Given, transport: Transport, *jobs: str) -> Iterator[Lifecycle]:
    """A lifecycle that follows the service's topics, and that a signal stops."""
    pipeline = given[Pipeline]
    watch = TopicWatch(transport, needed_topics(pipeline, *jobs), create=pipeline.create_topics)
    lifecycle = Lifecycle(watch)

    def stop(*_: object) -> None:
        # A Kafka client can hang as it closes. Only the recalibrator has work that is worth a longer wait.
        if "recalibrator" not in jobs and not lifecycle.stopping.is_set():
            faulthandler.dump_traceback_later(2 * given[Connection].connect_timeout + 5, exit=True)
        threading.Thread(target=lifecycle.stopping.set).start()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)
    try:
        # The matrices are small: more threads would only spin, and take the cores that other scorers need.
        with threadpool_limits(1), watch.running() if jobs else nullcontext() as thread:
            lifecycle.depends_on(*filter(None, [thread]))
            yield lifecycle
    except UserError as error:
        if lifecycle.has_started:
            raise StoppedAtWork(str(error)) from error
        raise


def _shown(
    given: Given, name: str, lifecycle: Lifecycle, read: Callable[[], "Readings"], routes: Routes
) -> AbstractContextManager[None]:
    from stream_cp.ops.telemetry import telemetry

    return telemetry(given[Process], given[Pipeline].name, name, lifecycle, read, routes)


@command(StoreAt, *_SCORER, *_EVERY, EngineChoice)
def score(given: Given) -> None:
    """Score events from Kafka. Start as many as there are partitions."""
    _score(given)


@command(OptionalStore, *_MONITOR, OwnScoring, *_EVERY, EngineChoice)
def monitor(given: Given) -> None:
    """Join late labels, track coverage and raise alerts."""
    _require_model(given)
    _monitor(given)


@command(StoreAt, Repair, *_EVERY)
def recalibrate(given: Given) -> None:
    """Repair the live model when the monitor asks."""
    _require_model(given)
    run_recalibrate(given)


@command(*_RUN)
def run(given: Given) -> None:
    """Run a scorer, the monitor and the recalibrator, each in its own process.

    The monitor takes --http-port, the scorer the next port, and the recalibrator the one after.
    """
    _require_model(given)
    _transport(given, engine_of(given, "run"), "scorer", "monitor", "recalibrator")
    port, services = (
        given[Process].http_port,
        {"monitor": _monitor, "scorer": _score, "recalibrator": run_recalibrate},
    )
    supervise(
        {
            name: partial(service, given.but(http_port=port and port + place))
            for place, (name, service) in enumerate(services.items())
        }
    )


@command(
    *(
        StoreAt,
        Policy,
        EventFormat,
        Output,
        LabelFormat,
        Monitoring,
        Tracking,
        MonitorState,
        Staleness,
        Repair,
        *_EVERY,
        EngineChoice,
        Serving,
    ),
    without=(
        "envelope",
        "event_filter",
        "label_envelope",
        "label_filter",
        "events_topic",
        "predictions_topic",
    ),
)
def serve(given: Given) -> None:
    """Score events over HTTP, and take their labels.

    With --bootstrap-servers, it is one more scorer of that pipeline. Without, it runs the whole loop by itself, and
    keeps its state in --state. Only then do the settings for labels, tracking and repair apply.
    """
    try:
        from stream_cp.cli import serving
    except ModuleNotFoundError as error:
        raise UserError(f"serve needs the extra stream-cp[serve]: {error}") from None
    serving.serve(given)


@command(*_RUN, AsJson)
def check(given: Given) -> None:
    """Say whether `run` would work with these options, and change nothing.

    It checks the connection, rights, topics and store, and reads a sample of the events and labels.
    """
    from stream_cp.cli.checking import check_pipeline

    if not check_pipeline(given):
        sys.exit(1)


COMMANDS = (score, monitor, recalibrate, run, serve, check)
