"""The answers to a batch of events, as the records to send. Each keeps its event's key and tracing headers."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import repeat

from stream_cp.adapt.lineup import LineupAnswers
from stream_cp.messages.codec import Codec
from stream_cp.messages.events import Events
from stream_cp.messages.predictions import LineupWriter
from stream_cp.transports.base import Headers, Record

TRACING = (
    *("traceparent", "tracestate", "baggage", "b3", "x-b3-", "uber-trace-id", "x-datadog-"),
    *("x-amzn-trace-id", "x-cloud-trace-context", "x-request-id", "x-correlation-id", "correlation-id"),
)
"""How the names of the headers that are passed on start, in lower case."""


class PredictionRecords:
    def __init__(self, topic: str, codec: Codec) -> None:
        self._topic, self._encode = topic, codec.encode

    def __call__(self, write: LineupWriter, answers: LineupAnswers, events: Events) -> Sequence[Record]:
        values, records = map(self._encode, write(answers, events.copied)), list(events.records)
        keys = [event.key for event in records]
        headers = [event.headers and _tracing(event.headers) for event in records]
        return list(map(Record, repeat(self._topic), values, keys, headers))


def _tracing(headers: Headers) -> Headers:
    return [header for header in headers if _is_for_tracing(header[0])]


@lru_cache(1024)
def _is_for_tracing(name: str) -> bool:
    return name.lower().startswith(TRACING)
