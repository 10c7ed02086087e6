"""The commands that run services: `score`, `monitor`, `recalibrate`, and `run` for all three."""

import multiprocessing
import multiprocessing.connection
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from threadpoolctl import threadpool_limits

from stream_cp.cli import logs
from stream_cp.cli.options import Given, command
from stream_cp.errors import UserError
from stream_cp.runner.life import Life
from stream_cp.runner.topics import ensure_topics
from stream_cp.runner.web import Routes
from stream_cp.settings.commands import MonitorState, OptionalStore, Process, StoreAt
from stream_cp.settings.connection import Connection
from stream_cp.settings.labels import Monitoring, OwnScoring
from stream_cp.settings.pipeline import Pipeline
from stream_cp.settings.policy import Policy
from stream_cp.settings.registry import Registry, Writing
from stream_cp.settings.repair import Repair
from stream_cp.settings.scoring import Delivery, EventFormat, Output
from stream_cp.settings.watching import Watching
from stream_cp.store.store import Store
from stream_cp.transports.base import Transport
from stream_cp.transports.connect import connect

if TYPE_CHECKING:
    from stream_cp.runner.metrics import Readings

_SCORER = (Delivery, Policy, EventFormat, Output, Registry, Writing)
_MONITOR = (Monitoring, Watching, MonitorState, Registry)
_EVERY = (Pipeline, Connection, Process)


def _score(given: Given) -> None:
    from stream_cp.cli.wire import scorer_codec
    from stream_cp.runner.metrics import of_scorer
    from stream_cp.runner.scoring import run_scorer
    from stream_cp.services.scorer import Scorer
    from stream_cp.store.champion import Champion

    life, pipeline, champion = Life(), given[Pipeline], Champion(Store(given[StoreAt].store))
    codec = scorer_codec(given)
    scorer = Scorer(champion, pipeline.topics, given.only(Policy), given[EventFormat], given[Output], codec)
    transport = _transport(given, "scorer")
    with _service(given, "scorer", life, lambda: of_scorer(scorer), {}):
        run_scorer(scorer, champion, transport, pipeline, given[Delivery], life)


def _monitor(given: Given) -> None:
    from stream_cp.cli.wire import monitor_codec
    from stream_cp.dashboard.history import History
    from stream_cp.runner.chronicle import Chronicle, dashboard_routes
    from stream_cp.runner.metrics import of_monitor
    from stream_cp.runner.monitoring import MonitorRunner
    from stream_cp.services.monitor.own_scorer import OwnScorer
    from stream_cp.services.monitor.service import Monitor
    from stream_cp.store.champion import Champion

    life, pipeline, settings, own = Life(), given[Pipeline], given[Monitoring], given[OwnScoring]
    if given[OptionalStore].store is None and not own.own_scorer:
        raise UserError("--store is required, unless the scorer is your own (--own-scorer)")
    store = None if given[OptionalStore].store is None else _live_store(given)
    codec = monitor_codec(given)
    scorer = OwnScorer(Champion(store) if store else None, own, codec) if own.own_scorer else None
    runner = MonitorRunner(
        lambda database: Monitor(database, store, pipeline.topics, settings, given[Watching], codec, scorer),
        settings,
        Path(given[MonitorState].state, f"{pipeline.name}.sqlite"),
        _transport(given, "monitor", *(["own scorer"] if scorer else [])),
        pipeline,
        life,
        own.own_scorer,
    )
    past = runner.path.with_suffix(".history")
    history = History.load(past)
    routes = dashboard_routes(pipeline.name, lambda: (life.role, runner.status), history)
    with (
        _service(given, "monitor", life, lambda: of_monitor(runner), routes),
        Chronicle(history, past, runner, store).kept() if given[Process].http_port else nullcontext(),
    ):
        runner.run()


def _recalibrate(given: Given) -> None:
    from stream_cp.runner.metrics import of_recalibrator
    from stream_cp.runner.recalibrating import Repairs, run_recalibrator
    from stream_cp.services.recalibrator.service import Recalibrator

    life, pipeline, settings, store = Life(), given[Pipeline], given[Repair], _live_store(given)
    transport, repairs = _transport(given, "recalibrator"), Repairs()
    with _service(given, "recalibrator", life, lambda: of_recalibrator(repairs), {}):
        run_recalibrator(
            lambda: Recalibrator(store, settings, pipeline.topics), transport, pipeline, life, repairs
        )


def _live_store(given: Given) -> Store:
    store = Store(given[StoreAt].store)
    store.live()
    return store


def _transport(given: Given, *services: str) -> Transport:
    logs.configure(
        given[Process].log_format, "run" if "scorer" in services and len(services) > 1 else services[0]
    )
    transport = connect(given[Connection])
    ensure_topics(transport, given[Pipeline], *services)
    return transport


@contextmanager
def _service(
    given: Given, name: str, life: Life, read: Callable[[], "Readings"], routes: Routes
) -> Iterator[None]:
    from stream_cp.runner.telemetry import telemetry

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: threading.Thread(target=life.stopping.set).start())
    # The matrices are small: more threads would only spin, and take the cores that other scorers need.
    with threadpool_limits(1), telemetry(given[Process], given[Pipeline].name, name, life, read, routes):
        yield


@command(StoreAt, *_SCORER, *_EVERY)
def score(given: Given) -> None:
    """Score events from Kafka. Start as many as there are partitions."""
    _score(given)


@command(OptionalStore, *_MONITOR, OwnScoring, *_EVERY)
def monitor(given: Given) -> None:
    """Join late labels, track coverage and raise alerts."""
    _monitor(given)


@command(StoreAt, Repair, *_EVERY)
def recalibrate(given: Given) -> None:
    """Repair the live model when the monitor asks."""
    _recalibrate(given)


@command(StoreAt, *_SCORER, *_MONITOR, Repair, *_EVERY)
def run(given: Given) -> None:
    """Run a scorer, the monitor and the recalibrator, each in its own process.

    The monitor takes --http-port, the scorer the next port, and the recalibrator the one after.
    """
    _live_store(given)
    _transport(given, "scorer", "monitor", "recalibrator")
    port, spawn = given[Process].http_port, multiprocessing.get_context("spawn")
    children = [
        spawn.Process(target=_child, args=(service, given.but(http_port=port and port + place)))
        for place, service in enumerate((_monitor, _score, _recalibrate))
    ]
    for child in children:
        child.start()

    def stop(*_: object) -> None:
        for child in children:
            child.terminate()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)
    multiprocessing.connection.wait([child.sentinel for child in children])
    stop()
    for child in children:
        child.join()
    if any(child.exitcode not in (0, -signal.SIGTERM) for child in children):
        raise UserError("a service failed, so all three have stopped; its message is above")


def _child(service: Callable[[Given], None], given: Given) -> None:
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            signal.raise_signal(signal.SIGTERM)

    threading.Thread(target=end_with_parent, daemon=True).start()
    try:
        service(given)
    except UserError as error:
        sys.exit(f"Error: {error}")


COMMANDS = (score, monitor, recalibrate, run)
