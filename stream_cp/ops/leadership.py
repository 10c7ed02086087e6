"""Runs a service of which one instance leads while the others stand by."""

from collections.abc import Callable
from contextlib import closing

from stream_cp.ops.lifecycle import Lifecycle
from stream_cp.settings.pipeline import Pipeline
from stream_cp.transports.base import Transport, Writer

Leads = Callable[[], bool]


def lead(
    service: str,
    term: Callable[[Writer, Leads], None],
    transport: Transport,
    pipeline: Pipeline,
    lifecycle: Lifecycle,
) -> None:
    """Calls `term` each time this instance takes the lead. Its writer fences that of the leader before."""
    name = f"{pipeline.name}.{service}"
    with closing(transport.lease(name, pipeline.topics.control)) as lease:

        def session() -> None:
            lifecycle.topics.require_all()
            lifecycle.leads = lease.held()
            if not lifecycle.leads:
                with closing(transport.reader([pipeline.topics.control], {})) as control:
                    while lifecycle.session_goes_on() and not lease.held():
                        lifecycle.become("standby", control)
                        control.poll(1000, 0)
                        lifecycle.stopping.wait(0.1)
                return
            topics = pipeline.topics
            written = topics.alerts, topics.dead_letters, topics.examples, topics.control
            with closing(transport.writer(name, lifecycle.topics.batch_bytes(*written))) as writer:
                term(writer, lambda: lifecycle.session_goes_on() and lease.held())

        lifecycle.run(session)
