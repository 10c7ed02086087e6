"""Drives a scorer on a transport: poll, score, send, and commit about ten times a second, or sooner when idle."""

import gc
import math
import time
from contextlib import ExitStack, closing

from stream_cp.ops.lifecycle import Lifecycle, log_alerts
from stream_cp.services.scorer.service import Scorer
from stream_cp.settings.pipeline import Pipeline
from stream_cp.settings.scoring import Delivery
from stream_cp.store.live_model import LiveModel
from stream_cp.transports.base import GroupTransport, Member, Reader

_COMMIT_SECONDS = 0.1
_IDLE_COMMIT_SECONDS = 0.02
"""The least time from one commit to an early one, which bounds the transactions that a broker has to write."""
_CONTROL_SECONDS = 0.02
_BATCH_CELLS = 80_000
"""Events × outputs, so that the arrays of a batch stay near the processor."""


def run_scorer(
    scorer: Scorer,
    live: LiveModel,
    transport: GroupTransport,
    pipeline: Pipeline,
    delivery: Delivery,
    lifecycle: Lifecycle,
) -> None:
    # A batch makes thousands of short-lived containers and no cycles, so collecting often is pure cost.
    gc.freeze()
    gc.set_threshold(100_000)

    def session() -> None:
        topics, state = pipeline.topics, lifecycle.topics
        # Without any other topic, each event can still be answered.
        state.require(topics.events, topics.predictions, topics.dead_letters)
        with ExitStack() as stack:
            controlled = topics.control not in state.missing
            # Without a control topic the thresholds stay as they were, and a reader only shows that the broker answers.
            watched = topics.control if controlled else topics.dead_letters
            control = stack.enter_context(closing(transport.reader([watched], {})))
            if controlled:
                scorer.read_control(lifecycle.read_to_end(control))
            written = topics.predictions, topics.observations, topics.dead_letters, topics.alerts
            member = transport.member(
                f"{pipeline.name}.scorer",
                topics.events,
                exactly_once=delivery.delivery == "exactly-once",
                batch_bytes=state.batch_bytes(*written),
            )
            stack.enter_context(closing(member))
            lifecycle.become("active", control)
            score(member, control if controlled else None)

    def score(member: Member, control: Reader | None) -> None:
        control_read, commit_by, state = 0.0, None, lifecycle.topics
        # Readers see a transaction's records only at its commit, so one that has run out of events ends early.
        idle_seconds = _IDLE_COMMIT_SECONDS if delivery.delivery == "exactly-once" else math.inf
        idle_commit_from = time.monotonic() + idle_seconds
        while lifecycle.session_goes_on():
            wait = (
                _COMMIT_SECONDS if commit_by is None else min(commit_by, idle_commit_from) - time.monotonic()
            )
            fitting = _BATCH_CELLS // scorer.predictor.model.outputs
            events = member.poll(min(delivery.batch_size, fitting), max(wait, 0))
            if (now := time.monotonic()) >= control_read + _CONTROL_SECONDS and control:
                scorer.read_control(control.poll(1000, 0))
                control_read = now
            if outputs := scorer.handle(events, time.time(), state):
                member.send(
                    [r for r in outputs if r.topic not in state.missing] if state.missing else outputs
                )
                log_alerts(outputs, pipeline.topics.alerts)
            # Messages that were all skipped give no output, and their offsets still have to be committed.
            if outputs or events:
                commit_by = commit_by or now + _COMMIT_SECONDS
            if commit_by and time.monotonic() >= (commit_by if events else min(commit_by, idle_commit_from)):
                member.commit()
                commit_by, idle_commit_from = None, time.monotonic() + idle_seconds
        member.commit()

    with live.following("score", pipeline.name) as follower:
        lifecycle.depends_on(follower)
        lifecycle.run(session)
