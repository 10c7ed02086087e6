"""Drives a scorer on a transport: poll, score, send, and commit about ten times a second."""

import gc
import threading
import time
from contextlib import closing

from stream_cp.ops.lifecycle import Lifecycle, log_alerts
from stream_cp.services.scorer.service import Scorer
from stream_cp.settings.pipeline import Pipeline
from stream_cp.settings.scoring import Delivery
from stream_cp.store.live_model import LiveModel
from stream_cp.transports.base import Transport

_COMMIT_SECONDS = 0.1
_CONTROL_SECONDS = 0.02
_FOLLOW_SECONDS = 0.25
_BATCH_CELLS = 80_000
"""Events × classes, so that the arrays of a batch stay near the processor."""


def run_scorer(
    scorer: Scorer,
    live: LiveModel,
    transport: Transport,
    pipeline: Pipeline,
    delivery: Delivery,
    lifecycle: Lifecycle,
) -> None:
    def follow() -> None:
        while not lifecycle.stopping.wait(_FOLLOW_SECONDS):
            live.follow()

    # Loading a model, perhaps from a slow store, must not hold up a batch.
    follower = threading.Thread(target=follow, name="follow-store", daemon=True)
    follower.start()
    # A batch makes thousands of short-lived containers and no cycles, so collecting often is pure cost.
    gc.freeze()
    gc.set_threshold(100_000)

    def session() -> None:
        topics, exactly_once = pipeline.topics, delivery.delivery == "exactly-once"
        with closing(transport.reader([topics.control], {})) as control:
            scorer.read_control(lifecycle.read_to_end(control))
            group = f"{pipeline.name}.scorer"
            with closing(transport.member(group, topics.events, exactly_once=exactly_once)) as member:
                lifecycle.become("active", control)
                control_read, commit_by = 0.0, None
                while lifecycle.goes_on():
                    if not follower.is_alive() and lifecycle.goes_on():
                        raise RuntimeError("the thread that follows the model store has died")
                    wait = _COMMIT_SECONDS if commit_by is None else max(commit_by - time.monotonic(), 0)
                    fitting = _BATCH_CELLS // len(scorer.predictor.model.classes)
                    events = member.poll(min(delivery.batch_size, fitting), wait)
                    if (now := time.monotonic()) >= control_read + _CONTROL_SECONDS:
                        scorer.read_control(control.poll(1000, 0))
                        control_read = now
                    if outputs := scorer.handle(events, time.time()):
                        member.send(outputs)
                        log_alerts(outputs, topics.alerts)
                        commit_by = commit_by or now + _COMMIT_SECONDS
                    if commit_by and time.monotonic() >= commit_by:
                        member.commit()
                        commit_by = None
                member.commit()

    lifecycle.run(session)
