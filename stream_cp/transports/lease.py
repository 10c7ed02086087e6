"""Leadership by consumer group: whoever is assigned partition 0 leads."""

import logging
import threading
import time
from contextlib import closing

from stream_cp.transports.background import Background
from stream_cp.transports.base import Interrupted
from stream_cp.transports.client import Client, Consumer

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2
_REJOIN_SECONDS = 1.0


class KafkaLease:
    """A thread keeps the place in the group, so the leader may train for as long as it likes."""

    def __init__(self, client: Client, group: str, topic: str, session_timeout: float) -> None:
        self._client = client
        self._group = group
        self._topic = topic
        self._session_timeout = session_timeout
        self._held_until = 0.0
        self._keeper = Background(f"lease-{group}", self._keep)

    def held(self) -> bool:
        self._keeper.check()
        return time.monotonic() < self._held_until

    def close(self) -> None:
        self._keeper.stop()
        self._held_until = 0.0

    def _keep(self, stopping: threading.Event) -> None:
        while not stopping.is_set():
            try:
                with closing(self._client.consumer(self._group)) as consumer:
                    self._attend(consumer, stopping)
            except Interrupted as error:
                log.debug("joining %s again: %s", self._group, error)
                stopping.wait(_REJOIN_SECONDS)

    def _attend(self, consumer: Consumer, stopping: threading.Event) -> None:
        consumer.subscribe(self._topic, release=lambda: None)
        expiry = time.monotonic() + self._session_timeout
        try:
            while not stopping.is_set():
                consumer.poll(1, _POLL_SECONDS)
                consumer.pause()
                now = time.monotonic()
                # A process that was frozen still sees its old partitions, until its next heartbeat fails.
                if now > expiry:
                    raise Interrupted("this process stood still for longer than the session timeout")
                expiry = now + self._session_timeout
                self._held_until = expiry if (self._topic, 0) in consumer.assignment() else 0.0
        finally:
            self._held_until = 0.0
