"""The monitor and the recalibrator beside a `serve` that has no broker."""

import multiprocessing
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from ctypes import c_double
from functools import partial
from typing import NamedTuple

from stream_cp.cli import services
from stream_cp.errors import UserError
from stream_cp.ops.lifecycle import Lifecycle
from stream_cp.ops.metrics import Readings
from stream_cp.ops.supervisor import supervising
from stream_cp.ops.topics import ensure_topics, retention
from stream_cp.ops.web import Routes
from stream_cp.services.monitor.runner import Cadence
from stream_cp.serving.app import LABELS, PREDICT
from stream_cp.serving.pace import Pace
from stream_cp.settings.connection import Connection
from stream_cp.settings.given import Given
from stream_cp.settings.labels import Monitoring
from stream_cp.settings.pipeline import Pipeline
from stream_cp.transports.background import Background
from stream_cp.transports.base import Transport

POLL_SECONDS = 0.1
"""How often the scorer looks at the pointer."""
_CADENCE, _LABEL_CADENCE = Cadence(commit=0.5, idle=0.1), Cadence(commit=0.02, idle=0.01)
"""The monitor shares its process with the requests, so it hurries only while their senders may be waiting for it."""


class WholeLoop(NamedTuple):
    """The defaults are those of a server whose loop runs elsewhere."""

    routes: Routes = {}
    readings: Callable[[], Readings] = lambda: iter(())
    pace: Pace | None = None


@contextmanager
def whole_loop(given: Given, transport: Transport, server: Lifecycle) -> Iterator[WholeLoop]:
    """The monitor runs in a thread. The recalibrator has a process of its own, so that training holds up no request."""
    pipeline, lifecycle = given[Pipeline], Lifecycle()
    with closing(transport.lease(f"{pipeline.name}.serve", pipeline.topics.control)) as lease:
        if not lease.held():
            raise UserError("another `serve` is using this --state and --name; give each its own")
        ensure_topics(transport, pipeline, "caller", "monitor", "recalibrator")
        transport.extend_retention(pipeline.topics.labels, retention(given[Monitoring].wait))
        inputs = pipeline.topics._replace(events=PREDICT, labels=LABELS)
        repaired_until = multiprocessing.RawValue(c_double, time.time())
        # The pace of the labels already bounds how often a refresh is made.
        for_repair = Given({"refresh_interval": 0.0}).but(**given.values).but(http_port=None)
        with (
            services.monitoring(given, transport, lifecycle, inputs) as (runner, routes, readings),
            supervising({"recalibrator": partial(_recalibrate, for_repair, repaired_until)}) as supervisor,
        ):
            runner.cadence, runner.label_cadence, runner.learnt_until = _CADENCE, _LABEL_CADENCE, time.time()
            monitor = Background("monitor", lambda _: runner.run())
            server.depends_on(monitor, supervisor)
            try:
                yield WholeLoop(
                    routes, readings, Pace(lambda: min(runner.learnt_until, repaired_until.value))
                )
            finally:
                lifecycle.stopping.set()
                monitor.wait(given[Connection].connect_timeout)


def _recalibrate(given: Given, repaired_until: c_double) -> None:
    services.run_recalibrate(
        given, services.local_transport(given), partial(setattr, repaired_until, "value")
    )
