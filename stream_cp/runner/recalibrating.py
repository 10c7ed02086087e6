"""Drives the recalibrator on a transport. It keeps no state of its own: the examples topic is its memory."""

import os
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field

from stream_cp.runner.leading import Leads, lead
from stream_cp.runner.life import Life, log_alerts
from stream_cp.services.recalibrator.service import Recalibrator
from stream_cp.settings.pipeline import Pipeline
from stream_cp.transports.base import Transport, Writer

NICENESS = 5
"""Training yields the processor to any scorer on the same host, but is not starved."""


@dataclass
class Repairs:
    """What the recalibrator has done so far, for other threads to read."""

    results: Counter[str] = field(default_factory=Counter)
    seconds: float = 0.0


def run_recalibrator(
    open_recalibrator: Callable[[], Recalibrator],
    transport: Transport,
    pipeline: Pipeline,
    life: Life,
    repairs: Repairs,
) -> None:
    os.nice(NICENESS)

    def term(writer: Writer, leads: Leads) -> None:
        recalibrator = open_recalibrator()
        with closing(transport.reader([pipeline.topics.examples], {})) as examples:
            life.become("active", examples)
            while leads():
                outputs = recalibrator.handle(examples.poll(64, 0.1), time.time())
                began = time.monotonic()
                # If the lead has passed meanwhile, the pointer's compare-and-swap keeps the result harmless.
                if not examples.behind() and (challenger := recalibrator.plan(time.time())):
                    outputs += recalibrator.conclude(challenger, time.time())
                    repairs.results[challenger.result] += 1
                repairs.seconds += time.monotonic() - began
                if outputs:
                    log_alerts(outputs, pipeline.topics.alerts)
                    writer.send(outputs)
                    writer.commit()

    lead("recalibrator", term, transport, pipeline, life)
