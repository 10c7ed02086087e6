"""Where in a record an id or a label is: in a field, in the key or in a header."""

import re
from collections.abc import Sequence
from typing import Any

from stream_cp.errors import UserError
from stream_cp.messages.codec import Codec
from stream_cp.messages.envelopes import Unwrapped, connect_value
from stream_cp.messages.values import ABSENT, BadMessage, field, name

KEY, _INTEGER_KEY, _KEY_FIELD, _HEADER = "@key", "@key:integer", "@key.", "@header:"
_INTEGER_BYTES = (4, 8)
_CONTROL = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]")


class Location:
    """`places` were given to `flag`, and are those of `what`. In an envelope, a key may be a record of its own."""

    def __init__(self, places: Sequence[str], flag: str, what: str, codec: Codec, *, enveloped: bool) -> None:
        for place in places:
            is_known = place in (KEY, _INTEGER_KEY) or place.startswith((_KEY_FIELD, _HEADER))
            if place.startswith("@") and not is_known:
                raise UserError(
                    f'{flag} "{place}" must be a field, {KEY}, {_INTEGER_KEY}, {_KEY_FIELD}FIELD or {_HEADER}NAME'
                )
        self._places, self._flag, self._what, self._codec = places, flag, what, codec
        self._enveloped = enveloped
        self.only_field = places[0] if len(places) == 1 and not places[0].startswith("@") else None

    def read(self, key: bytes | None, message: Unwrapped) -> str:
        """Several parts are joined by `|`. A backslash goes before any `|` or backslash within a part."""
        parts = [part for place in self._places for part in self._parts(place, key or b"", message)]
        if len(parts) == 1:
            return parts[0]
        return name("|".join(part.replace("\\", "\\\\").replace("|", "\\|") for part in parts), self._what)

    def _parts(self, place: str, key: bytes, message: Unwrapped) -> list[str]:
        if not place.startswith("@"):
            return [self._field(message.fields, place)]
        if place.startswith(_HEADER):
            return [self._text(dict(message.headers).get(place.removeprefix(_HEADER)) or b"", place)]
        if place == _INTEGER_KEY:
            return [self._integer(key)]
        if place == KEY and not (self._enveloped and key[:1] in (b"{", b'"', b"\0") and not _is_integer(key)):
            return [self._text(key, place)]
        try:
            found = connect_value(key, self._codec)[0]
        except BadMessage as bad:
            raise BadMessage(f"the key is {bad}") from bad
        if place == KEY:
            parts = list(found.values()) if isinstance(found, dict) and found else [found]
        else:
            parts = [field(found, place.removeprefix(_KEY_FIELD)) if isinstance(found, dict) else None]
        return [name(part, f"{self._what} in {place}") for part in parts]

    def _field(self, fields: dict[str, Any], path: str) -> str:
        value = field(fields, path)
        if value is ABSENT and self._enveloped:
            known = ", ".join(list(fields)[:12])[:300]
            raise BadMessage(
                f'{self._what} field "{path}" is missing; set {self._flag}, to one of {known} or {KEY}'
            )
        if value is ABSENT:
            raise BadMessage(
                f'{self._what} field "{path}" is missing or empty; {self._flag} can name another place'
            )
        return name(value, f'{self._what} field "{path}"')

    def _integer(self, key: bytes) -> str:
        if len(key) not in _INTEGER_BYTES:
            raise BadMessage(
                f"the key has {len(key):,} bytes, and an integer has 4 or 8; for text, set {self._flag} {KEY}"
            )
        return str(int.from_bytes(key, signed=True))

    def _text(self, raw: bytes, place: str) -> str:
        could_be_integer, what = len(raw) in _INTEGER_BYTES, f"{self._what} in {place}"
        # The same bytes could be an integer or a small Avro record, so the user has to say which.
        remedy = (
            f"if it is an integer as Kafka's serializers write them, set {self._flag} {_INTEGER_KEY}"
            if could_be_integer and place == KEY
            else "send it as text, or take it from a field"
        )
        if b"\0" in raw or (could_be_integer and _CONTROL.search(raw)):
            raise BadMessage(f"{what} is {len(raw):,} bytes of binary data, not text; {remedy}")
        try:
            return name(raw.decode(), what)
        except UnicodeDecodeError as error:
            raise BadMessage(f"{what} is not valid UTF-8; {remedy}") from error


def _is_integer(key: bytes) -> bool:
    """Four bytes are too few for the registry's wire format, and a schema's id is never 0."""
    return key[:1] == b"\0" and (len(key) == 4 or key[:5] == bytes(5))
