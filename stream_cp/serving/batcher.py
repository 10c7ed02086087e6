"""Scores the requests that are waiting in one call of the model.

No request waits for a timer. A batch is closed as soon as the server finds no further request to read, so it has one
request under a light load, and grows with the load.
"""

import asyncio
import time
from collections.abc import Sequence
from functools import partial
from http import HTTPStatus
from typing import NamedTuple

import numpy as np

from stream_cp.messages.codec import JSON
from stream_cp.messages.events import Events
from stream_cp.messages.predictions import encode
from stream_cp.services.scorer.event_readers import EventReaders
from stream_cp.services.scorer.link import MonitorLink
from stream_cp.services.scorer.responder import Responder
from stream_cp.serving.bodies import MAX_ITEMS, Items, Refused
from stream_cp.settings.scoring import EventFormat

MAX_WAITING_EVENTS = 4 * MAX_ITEMS
_ENOUGH_EVENTS = 128
"""A larger batch would save little more for each event."""
_QUIET_TURNS = 2
"""A request that has reached its socket takes so many turns of the event loop to get here. An idle turn is brief."""


class _Request(NamedTuple):
    items: Items
    answer: asyncio.Future[bytes]


class Batcher:
    """It must be used from the server's event loop alone."""

    def __init__(self, responder: Responder, link: MonitorLink, format: EventFormat) -> None:
        self._responder, self._link = responder, link
        self._readers = EventReaders(responder.schema, format, JSON, responder.engine)
        self._waiting: list[_Request] = []
        self._events = 0

    def submit(self, items: Items) -> asyncio.Future[bytes]:
        """The future has the body of the answer, or fails with `Refused`."""
        if self._events + len(items.records) > MAX_WAITING_EVENTS:
            raise Refused(HTTPStatus.TOO_MANY_REQUESTS, "too many events are waiting; try again shortly")
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._gather, 0, 0)
        self._waiting.append(_Request(items, answer := loop.create_future()))
        self._events += len(items.records)
        return answer

    def _gather(self, seen: int, quiet_turns: int) -> None:
        quiet_turns = quiet_turns + 1 if len(self._waiting) == seen else 0
        if quiet_turns < _QUIET_TURNS and max(self._events, len(self._waiting)) < _ENOUGH_EVENTS:
            asyncio.get_running_loop().call_soon(self._gather, len(self._waiting), quiet_turns)
        else:
            self._run()

    def _run(self) -> None:
        requests, self._waiting, self._events = self._waiting, [], 0
        try:
            self._answer([request for request in requests if not request.answer.done()])
        except Exception as error:  # noqa: BLE001 - Each request raises it again, or else none would ever end.
            for request in requests:
                if not request.answer.done():
                    request.answer.set_exception(error)

    def _answer(self, requests: Sequence[_Request]) -> None:
        responder, now = self._responder, time.time()
        responder.swap()
        if (events := self._read(requests)).rejected:
            requests = _without_refused(requests, events)
            events = self._read(requests)
        predictions, start = [], 0
        if events.ids:
            read_extra, times = (
                partial(self._readers.read_extra, events.records),
                np.full(len(events.ids), now),
            )
            response = responder.respond(events.ids, events.rows, read_extra, times, now)
            self._link.report(response)
            responder.counts.update(events=len(events.ids), batches=1)
            predictions = responder.write(response.answers, events.copied)
        for items, answer in requests:
            end = start + len(items.records)
            answer.set_result(encode(predictions[start:end] if items.is_array else predictions[start]))
            start = end

    def _read(self, requests: Sequence[_Request]) -> Events:
        records = [record for request in requests for record in request.items.records]
        return self._readers.read(records, self._responder.schema)


def _without_refused(requests: Sequence[_Request], events: Events) -> list[_Request]:
    """Refuses each request that holds a bad event, with the first such event's cause, and returns the others."""
    causes = {id(record): cause for record, cause in events.rejected}
    for items, answer in requests:
        if bad := next((record for record in items.records if id(record) in causes), None):
            answer.set_exception(items.refusal(bad, causes[id(bad)]))
    return [request for request in requests if not request.answer.done()]
