"""Drives the recalibrator on a transport."""

import os
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field

from stream_cp.ops.leadership import Leads, lead
from stream_cp.ops.lifecycle import Lifecycle, log_alerts
from stream_cp.services.recalibrator.service import Recalibrator
from stream_cp.settings.pipeline import Pipeline
from stream_cp.transports.base import Record, Transport, Writer

_POLL_SECONDS = 0.03
NICENESS = 5
"""Training yields the processor to any scorer on the same host, but is not starved."""


@dataclass
class RepairCounts:
    """What the recalibrator has done so far, for other threads to read."""

    results: Counter[str] = field(default_factory=Counter)
    seconds: float = 0.0


def run_recalibrator(
    open_recalibrator: Callable[[], Recalibrator],
    transport: Transport,
    pipeline: Pipeline,
    lifecycle: Lifecycle,
    counts: RepairCounts,
    caught_up: Callable[[float], None] = lambda _: None,
) -> None:
    """`caught_up` is told each time up to which it has read the examples, and has done the work that they call for."""
    os.nice(NICENESS)

    # A broker forgets a transactional id that has been idle for a week, and the next commit fails. So an alert is
    # kept until it is committed, if need be by the writer of the next term.
    unsent: list[Record] = []

    def send(alerts: list[Record], writer: Writer) -> None:
        log_alerts(alerts, pipeline.topics.alerts)
        unsent.extend(alerts)
        if unsent:
            writer.send(unsent)
            writer.commit()
            unsent.clear()

    def repair(recalibrator: Recalibrator, writer: Writer) -> None:
        began, alerts = time.monotonic(), []
        try:
            # If the lead has passed meanwhile, the pointer's compare-and-swap keeps the result harmless.
            if result := recalibrator.plan(time.time()):
                alerts = recalibrator.conclude(result, time.time())
                counts.results[result.kind] += 1
        except Exception as error:
            # Faults of the data and of the store never get this far, so this is a bug. It still ends the process.
            send([recalibrator.report_bug(error, time.time())], writer)
            raise
        counts.seconds += time.monotonic() - began
        send(alerts, writer)

    def term(writer: Writer, leads: Leads) -> None:
        send([], writer)
        recalibrator = open_recalibrator()
        with closing(transport.reader([pipeline.topics.examples], {})) as examples:
            lifecycle.become("active", examples)
            while leads():
                recalibrator.handle(examples.poll(64, _POLL_SECONDS))
                looked = time.time()
                if not examples.behind():
                    repair(recalibrator, writer)
                    caught_up(looked)

    lead("recalibrator", term, transport, pipeline, lifecycle)
