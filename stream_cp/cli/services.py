"""The commands that run services: `score`, `monitor`, `recalibrate`, and `run` for all three."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from threadpoolctl import threadpool_limits

from stream_cp.cli import logs
from stream_cp.cli.options import command
from stream_cp.errors import UserError
from stream_cp.ops.lifecycle import Lifecycle
from stream_cp.ops.supervisor import supervise
from stream_cp.ops.topics import ensure_topics
from stream_cp.ops.web import Routes
from stream_cp.settings.commands import MonitorState, OptionalStore, Process, StoreAt
from stream_cp.settings.connection import Connection
from stream_cp.settings.given import Given
from stream_cp.settings.labels import Monitoring, OwnScoring
from stream_cp.settings.pipeline import Pipeline
from stream_cp.settings.policy import Policy
from stream_cp.settings.registry import Registry, Writing
from stream_cp.settings.repair import Repair
from stream_cp.settings.scoring import Delivery, EventFormat, Output
from stream_cp.settings.tracking import Tracking
from stream_cp.store.store import Store
from stream_cp.transports.base import Transport
from stream_cp.transports.connect import connect

if TYPE_CHECKING:
    from stream_cp.ops.metrics import Readings

_SCORER = (Delivery, Policy, EventFormat, Output, Registry, Writing)
_MONITOR = (Monitoring, Tracking, MonitorState, Registry)
_EVERY = (Pipeline, Connection, Process)


def _score(given: Given) -> None:
    from stream_cp.cli.wire import scorer_codec
    from stream_cp.services.metrics import of_scorer
    from stream_cp.services.scorer.runner import run_scorer
    from stream_cp.services.scorer.service import Scorer
    from stream_cp.store.live_model import LiveModel

    lifecycle, pipeline = Lifecycle(), given[Pipeline]
    live = LiveModel(Store(given[StoreAt].store), given.only(Policy))
    codec = scorer_codec(given)
    scorer = Scorer(live, pipeline.topics, given[EventFormat], given[Output], codec)
    transport = _transport(given, "scorer")
    with _service(given, "scorer", lifecycle, lambda: of_scorer(scorer), {}):
        run_scorer(scorer, live, transport, pipeline, given[Delivery], lifecycle)


def _monitor(given: Given) -> None:
    from stream_cp.cli.wire import monitor_codec
    from stream_cp.dashboard.history import History
    from stream_cp.dashboard.recorder import HistoryRecorder, dashboard_routes
    from stream_cp.services.metrics import of_monitor
    from stream_cp.services.monitor.own_scorer import OwnScorer
    from stream_cp.services.monitor.runner import MonitorRunner
    from stream_cp.services.monitor.service import MonitorService

    lifecycle, pipeline, settings, own = Lifecycle(), given[Pipeline], given[Monitoring], given[OwnScoring]
    if given[OptionalStore].store is None and not own.own_scorer:
        raise UserError("--store is required, unless the scorer is your own (--own-scorer)")
    store = None if given[OptionalStore].store is None else _live_store(given)
    codec = monitor_codec(given)
    scorer = OwnScorer(store, own, codec) if own.own_scorer else None
    runner = MonitorRunner(
        lambda database: MonitorService(
            database, store, pipeline.topics, settings, given[Tracking], codec, scorer
        ),
        settings,
        Path(given[MonitorState].state, f"{pipeline.name}.sqlite"),
        _transport(given, "monitor", *(["own scorer"] if scorer else [])),
        pipeline,
        lifecycle,
        own.own_scorer,
    )
    past = runner.path.with_suffix(".history")
    history = History.load(past)
    routes = dashboard_routes(
        pipeline.name, lambda: (lifecycle.role, shown.status if (shown := runner.snapshot) else None), history
    )
    with (
        _service(given, "monitor", lifecycle, lambda: of_monitor(runner.snapshot), routes),
        HistoryRecorder(history, past, runner, store).kept() if given[Process].http_port else nullcontext(),
    ):
        runner.run()


def _recalibrate(given: Given) -> None:
    from stream_cp.services.metrics import of_recalibrator
    from stream_cp.services.recalibrator.runner import RepairCounts, run_recalibrator
    from stream_cp.services.recalibrator.service import Recalibrator

    lifecycle, pipeline, settings, store = Lifecycle(), given[Pipeline], given[Repair], _live_store(given)
    transport, repairs = _transport(given, "recalibrator"), RepairCounts()
    with _service(given, "recalibrator", lifecycle, lambda: of_recalibrator(repairs), {}):
        run_recalibrator(
            lambda: Recalibrator(store, settings, pipeline), transport, pipeline, lifecycle, repairs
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
    given: Given, name: str, lifecycle: Lifecycle, read: Callable[[], "Readings"], routes: Routes
) -> Iterator[None]:
    from stream_cp.ops.telemetry import telemetry

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: threading.Thread(target=lifecycle.stopping.set).start())
    # The matrices are small: more threads would only spin, and take the cores that other scorers need.
    with threadpool_limits(1), telemetry(given[Process], given[Pipeline].name, name, lifecycle, read, routes):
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
    port, services = (
        given[Process].http_port,
        {"monitor": _monitor, "scorer": _score, "recalibrator": _recalibrate},
    )
    supervise(
        {
            name: partial(service, given.but(http_port=port and port + place))
            for place, (name, service) in enumerate(services.items())
        }
    )


COMMANDS = (score, monitor, recalibrate, run)
