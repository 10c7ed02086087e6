"""Sorts librdkafka's errors into those that pass and those that are the user's to fix."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import KafkaError, KafkaException

from stream_cp.errors import UserError
from stream_cp.transports import options
from stream_cp.transports.base import Interrupted, Partition

log = logging.getLogger(__name__)

_RESET = re.compile(r"(\S+) \[(\d+)\]: offset reset \(at offset (\d+)")
_LOGIN = {"_AUTHENTICATION", "SASL_AUTHENTICATION_FAILED", "UNSUPPORTED_SASL_MECHANISM"}
_REFUSED = {
    "INCONSISTENT_GROUP_PROTOCOL",
    "INVALID_CONFIG",
    "INVALID_RECORD",
    "INVALID_REPLICATION_FACTOR",
    "INVALID_SESSION_TIMEOUT",
    "INVALID_TIMESTAMP",
    "INVALID_TRANSACTION_TIMEOUT",
    "POLICY_VIOLATION",
    "TOPIC_EXCEPTION",
}


def fault(error: KafkaError) -> UserError | Interrupted:
    name, text = error.name(), error.str()
    # A broker that goes away in the middle of a login is reported under the same code as one that refuses it.
    if name in _LOGIN and "Broker transport failure" not in text and "Timed out" not in text:
        return options.login_refused(text)
    if name == "_SSL" and "certificate" in text:
        return options.certificate_refused(text)
    if name.endswith("AUTHORIZATION_FAILED"):
        return options.access_refused(text)
    if name in ("MSG_SIZE_TOO_LARGE", "RECORD_LIST_TOO_LARGE"):
        return options.size_refused(text)
    if name in _REFUSED:
        return options.request_refused(text)
    if name == "_INVALID_ARG":
        return UserError(f"confluent-kafka refused its settings ({text}); check each --kafka-option")
    return Interrupted(text)


@contextmanager
def translated() -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise fault(error.args[0]) from None
    except SystemError as error:
        # With a fatal error pending, the client still runs its next callback, and Python objects to that.
        cause: BaseException | None = error
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        if not isinstance(cause, KafkaException):
            raise
        raise fault(cause.args[0]) from None


class Faults:
    """Collects what one client reports through its callbacks, to be raised once they have returned."""

    def __init__(self) -> None:
        self.last = "no answer"
        self.missed: dict[Partition, int] = {}
        """Offsets that were asked for and do not exist."""
        self._pending: UserError | Interrupted | None = None

    def fail(self, error: UserError | Interrupted) -> None:
        self._pending = self._pending or error

    def note(self, error: KafkaError) -> None:
        """librdkafka recovers from all but fatal errors, though it would try a wrong password for ever."""
        if error.name() != "_ALL_BROKERS_DOWN":
            self.last = error.str()
        found = fault(error)
        if error.fatal() or isinstance(found, UserError):
            self.fail(found)

    def check(self) -> None:
        if self._pending is not None:
            raise self._pending

    def log(self, level: int, template: str, facility: str, client: str, text: str) -> None:
        """Stands in for a logger. A jump in offsets is told only here; other warnings come as errors too."""
        log.debug("%s", text)
        if facility == "OFFSET" and (reset := _RESET.search(text)):
            self.missed[reset[1], int(reset[2])] = int(reset[3])
