"""Ties a scorer that answers callers directly to the rest of its pipeline.

A thread sends the scorer's observations, alerts and labels, and brings back the monitor's thresholds. The scorer never
waits for it. While the topics are away it holds a bounded number of observations, and counts those that it must drop.
"""

import itertools
import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager, suppress

from stream_cp.adapt.alert import Alert
from stream_cp.errors import UserError
from stream_cp.messages.alerts import alert_record
from stream_cp.messages.internal import observation_records
from stream_cp.model.observations import Observations
from stream_cp.ops.lifecycle import Lifecycle, log_alerts
from stream_cp.ops.topic_watch import TopicWatch
from stream_cp.ops.topics import ensure_topics, needed_topics
from stream_cp.services.record_limits import RecordLimits
from stream_cp.services.scorer.responder import Responder, Response
from stream_cp.settings.pipeline import Pipeline
from stream_cp.store.live_model import LiveModel
from stream_cp.transports.background import Background
from stream_cp.transports.base import Interrupted, Reader, Record, Transport, Unreachable, Writer

log = logging.getLogger(__name__)

_TURN_SECONDS = 0.1
"""A turn takes processor time from the scorer, so only a label makes one come sooner."""
_HELD_BYTES = 64_000_000
"""About the most memory that unsent observations may take."""
_BATCH_BYTES, _TEXT_BYTES = 2000, 100
"""What a batch of observations takes beside its numbers, and what a string does beside its characters."""
_HELD_LABELS = 50_000
_HELD_ALERTS = 100


class NotDelivered(UserError):
    """Labels could not be stored just now. Sending them again does no harm."""

    @classmethod
    def because(cls, cause: str) -> "NotDelivered":
        return cls(f"the labels may not have been stored, so send them again: {cause}")

    @classmethod
    def after(cls, seconds: float) -> "NotDelivered":
        return cls.because(f"there was no answer within {seconds:g} seconds")


class MonitorLink:
    """Any thread may call `report` and `send_labels`."""

    def __init__(
        self, responder: Responder, live: LiveModel, transport: Transport, pipeline: Pipeline
    ) -> None:
        self._responder, self._live, self._transport, self._pipeline = responder, live, transport, pipeline
        self._watch = TopicWatch(transport, needed_topics(pipeline, "caller"), create=pipeline.create_topics)
        self._lifecycle, self._limits = Lifecycle(self._watch), RecordLimits(pipeline.topics)
        self._lock, self._wake, self._synchronised = threading.Lock(), threading.Event(), threading.Event()
        self._observations: deque[tuple[Observations, int]] = deque()
        self._labels: list[tuple[Sequence[Record], Future[None]]] = []
        self._alerts: deque[Record] = deque(maxlen=_HELD_ALERTS)
        self._held_bytes = self._held_labels = 0
        self._threads: list[Background] = []
        self._has_topics = False
        self.counts: Counter[str] = Counter()
        """The events that were `reported`, and those that were dropped `unreported`."""

    @property
    def fault(self) -> str | None:
        """Why nothing reaches the monitor, while that is so."""
        lifecycle = self._lifecycle
        return None if lifecycle.ready else lifecycle.obstacle or "the broker does not answer"

    @contextmanager
    def running(self, kind: str, patience: float, *, must_reach: bool) -> Iterator[None]:
        """Waits up to `patience` seconds for the thresholds. Without `must_reach`, it starts even if Kafka is away."""
        try:
            self._ensure_topics()
        except Unreachable as error:
            if must_reach:
                raise
            log.warning("answers are not monitored until Kafka is reached: %s", error)
        with self._live.following(kind, self._pipeline.name) as follower, self._watch.running() as watcher:
            sender = Background("link", lambda _: self._lifecycle.run(self._session))
            self._threads = [follower, watcher, sender]
            try:
                self._synchronised.wait(patience if self._has_topics else 0)
                self.check()
                yield
            finally:
                self._lifecycle.stopping.set()
                self._wake.set()
                sender.wait(patience)
                self._give_up()

    def check(self) -> None:
        """Raises what ended one of its threads, such as a login that the broker no longer accepts."""
        for thread in self._threads:
            thread.check()

    def report(self, response: Response) -> None:
        observations = response.observations
        texts = observations.ids.size + observations.categories.size
        size = (
            observations.numbers.nbytes + 6 * observations.scores.nbytes + _TEXT_BYTES * texts + _BATCH_BYTES
        )
        size += sum(map(len, filter(None, observations.categories.ravel().tolist())))
        self._raise(response.alerts)
        with self._lock:
            if self._held_bytes > _HELD_BYTES:
                if not self.counts["unreported"]:
                    log.warning(
                        "some answers will not be monitored, as they cannot be sent fast enough, or at all"
                    )
                self.counts["unreported"] += len(observations)
            elif len(observations):
                self._observations.append((observations, size))
                self._held_bytes += size

    def send_labels(self, records: Sequence[Record]) -> Future[None]:
        """The future is done once the labels are stored, or else fails with `NotDelivered`."""
        stored: Future[None] = Future()
        stored.set_running_or_notify_cancel()
        with self._lock:
            if cause := self.fault or (
                "too many labels are waiting" if self._held_labels > _HELD_LABELS else None
            ):
                stored.set_exception(NotDelivered.because(cause))
            else:
                self._labels.append((records, stored))
                self._held_labels += len(records)
        self._wake.set()
        return stored

    def _ensure_topics(self) -> None:
        if not self._has_topics:
            ensure_topics(self._transport, self._pipeline, "caller")
            self._has_topics = True

    def _session(self) -> None:
        topics, lifecycle = self._pipeline.topics, self._lifecycle
        try:
            self._ensure_topics()
            lifecycle.topics.require_all()
            with ExitStack() as stack:
                control = stack.enter_context(closing(self._transport.reader([topics.control], {})))
                self._responder.read_control(lifecycle.read_to_end(control))
                batch_bytes = lifecycle.topics.batch_bytes(topics.observations, topics.alerts, topics.labels)
                writer = stack.enter_context(closing(self._transport.writer(None, batch_bytes)))
                lifecycle.become("active", control)
                self._synchronised.set()
                self._exchange(control, writer)
        except Unreachable as error:
            raise Interrupted(str(error)) from error
        finally:
            self._raise(self._live.alerts(time.time()))

    def _exchange(self, control: Reader, writer: Writer) -> None:
        while self._lifecycle.session_goes_on():
            self._wake.wait(_TURN_SECONDS)
            self._wake.clear()
            self._raise(self._live.alerts(time.time()))
            self._send(writer)
            self._responder.read_control(control.poll(1000, 0))
        self._send(writer)

    def _send(self, writer: Writer) -> None:
        """A label goes after the observation of its event, so one that is stored always has an event to join."""
        with self._lock:
            held, alerts = list(self._observations), list(self._alerts)
            labels, self._labels, self._held_labels = self._labels, [], 0
        if not (held or alerts or labels):
            return
        try:
            records = [*self._records([observations for observations, _ in held]), *alerts]
            writer.send(self._limits.fit(records, self._lifecycle.topics.limit, time.time()))
            writer.send([record for records, _ in labels for record in records])
            writer.commit()
        except (Interrupted, UserError) as error:
            for _, stored in labels:
                stored.set_exception(NotDelivered.because(str(error)))
            raise
        # The observations stay queued until now, so that they are sent again after a fault.
        with self._lock:
            for _ in range(min(len(held), len(self._observations))):
                observations, size = self._observations.popleft()
                self._held_bytes -= size
                self.counts["reported"] += len(observations)
            for alert in alerts:
                with suppress(ValueError):
                    self._alerts.remove(alert)
        for _, stored in labels:
            stored.set_result(None)

    def _records(self, batches: list[Observations]) -> Iterator[Record]:
        topic = self._pipeline.topics.observations
        for _, alike in itertools.groupby(batches, lambda batch: (batch.kind, batch.share)):
            whole = Observations.concatenate(list(alike))
            yield from observation_records(whole, topic, self._lifecycle.topics.limit(topic))

    def _raise(self, alerts: list[Alert]) -> None:
        if alerts:
            records = [alert_record(alert, self._pipeline.topics.alerts) for alert in alerts]
            log_alerts(records, self._pipeline.topics.alerts)
            with self._lock:
                self._alerts += records

    def _give_up(self) -> None:
        with self._lock:
            self.counts["unreported"] += sum(len(observations) for observations, _ in self._observations)
            labels, self._labels = self._labels, []
            self._observations.clear()
        for _, stored in labels:
            stored.set_exception(NotDelivered.because("the scorer has stopped"))
        if unreported := self.counts["unreported"]:
            log.warning("%s answers were never reported to the monitor", f"{unreported:,}")
