"""The body of a request, as the records that a topic would hold, and the limits that it must keep within."""

from http import HTTPStatus
from typing import NamedTuple

import msgspec

from stream_cp.messages.values import MAX_MESSAGE_BYTES, UNREADABLE, BadMessage, parse_any
from stream_cp.transports.base import Record

MAX_BODY_BYTES = 4_000_000
MAX_ITEMS = 5000

_split = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Refused(Exception):
    """A request gets this status and cause in place of an answer. None of its items is used."""

    def __init__(self, status: HTTPStatus, cause: str, index: int | None = None) -> None:
        super().__init__(cause)
        self.status, self.cause, self.index = status, cause, index

    def body(self) -> bytes:
        where = {} if self.index is None else {"index": self.index}
        return msgspec.json.encode({"error": self.cause, **where})


class Items(NamedTuple):
    """One event or label, or an array of them."""

    records: list[Record]
    is_array: bool

    def refusal(self, record: Record, cause: str) -> Refused:
        status = HTTPStatus.UNPROCESSABLE_ENTITY
        if len(record.value or b"") > MAX_MESSAGE_BYTES:
            status = HTTPStatus.REQUEST_ENTITY_TOO_LARGE
        elif cause.startswith(("not valid", "not JSON")):
            status = HTTPStatus.BAD_REQUEST
        if not self.is_array:
            return Refused(status, cause)
        index = next(index for index, each in enumerate(self.records) if each is record)
        return Refused(status, f"item {index}: {cause}", index)


def items_of(body: bytes, topic: str) -> Items:
    """It reads an array only far enough to find its items."""
    if body[:1] == b"{":
        return Items([Record(topic, body)], False)
    if not (body := body.removeprefix(b"\xef\xbb\xbf").lstrip()):
        raise Refused(HTTPStatus.BAD_REQUEST, "the body is empty; send a JSON object, or an array of them")
    if body[:1] != b"[":
        return Items([Record(topic, body)], False)
    try:
        items = _split(body)
    except UNREADABLE as error:
        raise Refused(HTTPStatus.BAD_REQUEST, _cause(body, error)) from None
    if len(items) > MAX_ITEMS:
        cause = f"too many items: {len(items):,}, and the limit is {MAX_ITEMS:,}"
        raise Refused(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, cause)
    return Items([Record(topic, bytes(item)) for item in items], True)


def _cause(body: bytes, error: Exception) -> str:
    try:
        parse_any(body)
    except BadMessage as bad:
        return str(bad)
    return f"not valid JSON: {error}"
