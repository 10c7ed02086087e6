"""Who may use the server: a token, if one is set, and no page of another site."""

import base64
import hmac
import os
import re
from collections.abc import Mapping
from http import HTTPStatus

from stream_cp.errors import UserError
from stream_cp.serving.bodies import Refused
from stream_cp.settings.connection import read_secret

VARIABLE = "STREAM_CP_HTTP_TOKEN"


def http_token(path: str | None) -> bytes | None:
    """From the file if one is given, else from the variable. An empty one is an error, and does not mean none."""
    token = read_secret(path, "--http-token-file") if path else os.environ.get(VARIABLE)
    if token is not None and not re.fullmatch(r"[!-~]+", token := token.strip()):
        where = "--http-token-file" if path else VARIABLE
        raise UserError(f"{where} must hold one token, in ASCII and with no spaces")
    return None if token is None else token.encode()


def check_token(headers: Mapping[bytes, bytes], token: bytes | None) -> None:
    """A browser cannot send a bearer token, so for the dashboard the token may also be a password."""
    if token is None:
        return
    scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"basic":
        try:
            given = base64.b64decode(given).partition(b":")[2]
        except ValueError:
            given = b""
    if scheme.lower() not in (b"bearer", b"basic") or not hmac.compare_digest(given.strip(), token):
        raise Refused(HTTPStatus.UNAUTHORIZED, "send the server's token, as Authorization: Bearer TOKEN")


def check_origin(headers: Mapping[bytes, bytes]) -> None:
    """Any web page can make its visitor's browser post plain text to a loopback port, but it cannot post JSON."""
    if b"origin" in headers and not headers.get(b"content-type", b"").lower().startswith(b"application/json"):
        raise Refused(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "a browser must send Content-Type: application/json")
