"""The routes of `stream-cp serve`."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from http import HTTPStatus

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from stream_cp.messages.labels import ReadLabels
from stream_cp.ops import web
from stream_cp.services.scorer.link import MonitorLink, NotDelivered
from stream_cp.serving.access import check_origin, check_token
from stream_cp.serving.batcher import Batcher
from stream_cp.serving.bodies import MAX_BODY_BYTES, Refused, items_of
from stream_cp.serving.pace import Pace
from stream_cp.settings.pipeline import Topics
from stream_cp.transports.base import Record

PREDICT, LABELS = "/v1/predict", "/v1/labels"
PROBES = ("/healthz", "/readyz")
"""These need no token."""

_MAX_HELD_BYTES = 64_000_000
"""The most that the bodies of all unanswered requests may take."""
_BODY_SECONDS = 30.0
_MAX_LABEL_BYTES = 16_000
"""A label is stored as it was sent, and a record that its topic refuses would hold up the others."""
_JSON = (b"content-type", web.JSON.encode())
_RETRY = {"Retry-After": "1"}
_HEADERS = {
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.TOO_MANY_REQUESTS: _RETRY,
    HTTPStatus.SERVICE_UNAVAILABLE: _RETRY,
}


class Api:
    """`patience` is how many seconds a label may take to be stored."""

    def __init__(
        self,
        batcher: Batcher,
        link: MonitorLink,
        topics: Topics,
        token: bytes | None,
        patience: float,
        read_labels: Callable[[Sequence[Record]], ReadLabels],
        pace: Pace | None,
    ) -> None:
        self._batcher, self._link, self._topics, self.token, self._patience = (
            batcher,
            link,
            topics,
            token,
            patience,
        )
        self._read_labels, self._pace = read_labels, pace
        self.held_bytes = 0
        self.responses: Counter[str] = Counter()
        """To the two routes that take a body, by status."""

    def application(self, pages: web.Routes) -> Starlette:
        """`pages` are the routes that only read, such as the metrics."""
        routes = [
            Route(PREDICT, _Post(self, self._predict), methods=["POST"]),
            Route(LABELS, _Post(self, self._labels), methods=["POST"]),
            *(Route(path, self._page(path, page), methods=["GET"]) for path, page in pages.items()),
        ]

        def refuse(request: Request, error: Exception) -> Response:
            assert isinstance(error, HTTPException)
            cause = f"{error.detail.lower()}; POST to {PREDICT} or {LABELS}, or see /openapi.json"
            return _response(Refused(HTTPStatus(error.status_code), cause), error.headers or {})

        return Starlette(routes=routes, exception_handlers={HTTPException: refuse})

    def _predict(self, body: bytes) -> Awaitable[bytes]:
        return self._batcher.submit(items_of(body, self._topics.events))

    async def _labels(self, body: bytes) -> bytes:
        items = items_of(body, self._topics.labels)
        read = self._read_labels(items.records)
        for record, cause in read.rejected:
            raise items.refusal(record, cause)
        if any(len(record.value or b"") > _MAX_LABEL_BYTES for record in read.records):
            raise Refused(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"a label has over {_MAX_LABEL_BYTES:,} bytes")
        # The key keeps an event's corrections in order.
        for record, id in zip(read.records, read.labels.ids, strict=True):
            record.key = id.encode()
        stored = self._link.send_labels(read.records)
        try:
            await asyncio.wait_for(asyncio.wrap_future(stored), self._patience)
        except NotDelivered as error:
            raise Refused(HTTPStatus.SERVICE_UNAVAILABLE, str(error)) from None
        except TimeoutError:
            raise Refused(HTTPStatus.SERVICE_UNAVAILABLE, str(NotDelivered.after(self._patience))) from None
        if self._pace:
            await self._pace.after_storing(len(items.records))
        return b'{"accepted":%d}' % len(items.records)

    def _page(self, path: str, page: Callable[[], web.Response]) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            try:
                check_token(dict(request.scope["headers"]), None if path in PROBES else self.token)
            except Refused as refused:
                # This is what makes a browser ask for a password.
                return _response(refused, {"WWW-Authenticate": 'Basic realm="stream-cp"'})
            body, content_type, status = await run_in_threadpool(page)
            return Response(body, status, {**web.HEADERS, "Content-Type": content_type})

        return endpoint


class _Post:
    """A route that takes a body. It is plain ASGI, as request and response objects would cost more than the model."""

    def __init__(self, api: Api, handle: Callable[[bytes], Awaitable[bytes]]) -> None:
        self._api, self._handle = api, handle

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        api, headers, parts = self._api, dict(scope["headers"]), list[bytes]()
        try:
            check_token(headers, api.token)
            check_origin(headers)
            _check_size(int(headers.get(b"content-length", 0)))
            await self._read(receive, parts)
            body = await self._handle(b"".join(parts))
        except Refused as refused:
            api.responses[str(refused.status.value)] += 1
            return await _response(refused)(scope, receive, send)
        finally:
            api.held_bytes -= sum(map(len, parts))
        api.responses["200"] += 1
        length = b"content-length", b"%d" % len(body)
        await send({"type": "http.response.start", "status": 200, "headers": [_JSON, length]})
        return await send({"type": "http.response.body", "body": body})

    async def _read(self, receive: Receive, parts: list[bytes]) -> None:
        api, size, message = self._api, 0, await receive()
        while True:
            if message["type"] == "http.disconnect":
                raise Refused(HTTPStatus.BAD_REQUEST, "the body was cut short")
            parts.append(message.get("body", b""))
            size, api.held_bytes = size + len(parts[-1]), api.held_bytes + len(parts[-1])
            _check_size(size)
            if api.held_bytes > _MAX_HELD_BYTES:
                raise Refused(
                    HTTPStatus.TOO_MANY_REQUESTS, "too many requests are waiting; try again shortly"
                )
            if not message.get("more_body"):
                return
            try:
                message = await asyncio.wait_for(receive(), _BODY_SECONDS)
            except TimeoutError:
                raise Refused(HTTPStatus.REQUEST_TIMEOUT, "the rest of the body did not come") from None


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        cause = f"the body is over the limit of {MAX_BODY_BYTES:,} bytes; send fewer items at once"
        raise Refused(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, cause)


def _response(refused: Refused, headers: Mapping[str, str] = {}) -> Response:
    return Response(refused.body(), refused.status, {**_HEADERS.get(refused.status, {}), **headers}, web.JSON)
