"""Posts alerts to a webhook, from a thread of its own. The URL may hold a secret, so no message repeats it."""

import html
import logging
import os
import queue
import re
import threading
import time
import urllib.request
from collections import Counter
from collections.abc import Callable
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError

import msgspec

from stream_cp.adapt.alert import Alert
from stream_cp.errors import UserError

log = logging.getLogger(__name__)

VARIABLE = "STREAM_CP_WEBHOOK_URL"
WAITING = 100
_PAUSES = (1.0, 5.0, 25.0)
_TIMEOUT_SECONDS, _CLOSING_SECONDS = 10.0, 2.0
_URL = re.compile(
    r"https?://([\w-]{1,63}(\.[\w-]{1,63})*\.?|\[[\da-fA-F:]+\])(:\d{1,5})?([/?][!-~]*)?", re.ASCII
)
_PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


def webhook_url(path: str | None) -> str | None:
    """From the file if one is given, else from the variable."""
    try:
        url = (Path(path).read_text("utf-8", "replace") if path else os.environ.get(VARIABLE, "")).strip()
    except OSError as error:
        raise UserError(f"cannot read the file given as --webhook-url-file: {error.strerror}") from None
    if (path or url) and not _URL.fullmatch(url):
        raise UserError(
            f"{'--webhook-url-file' if path else VARIABLE} must hold one URL such as https://HOST/PATH, "
            "in ASCII, with no spaces and no user name"
        )
    return url or None


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirected POST would become a GET, and lose its alert while seeming to succeed."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class Webhook:
    def __init__(
        self, url: str, pipeline: str, service: str, sleep: Callable[[float], object] = time.sleep
    ) -> None:
        self._url, self._sender, self._sleep = url, {"pipeline": pipeline, "service": service}, sleep
        self._opener = urllib.request.build_opener(_NoRedirects)
        self._waiting: queue.SimpleQueue[Alert | None] = queue.SimpleQueue()
        self.counts: Counter[str] = Counter()
        self._thread = threading.Thread(target=self._run, name="webhook", daemon=True)
        self._thread.start()

    def post(self, alert: Alert) -> None:
        """Never waits."""
        if self._waiting.qsize() < WAITING:
            self._waiting.put(alert)
        else:
            self.counts["dropped"] += 1
            log.warning("the webhook is %d alerts behind, and will not get %s", WAITING, alert.id)

    def close(self) -> None:
        """Gives what is waiting a moment to go."""
        self._waiting.put(None)
        self._thread.join(_CLOSING_SECONDS)

    def _run(self) -> None:
        while alert := self._waiting.get():
            if fault := self._deliver(alert):
                log.warning("the webhook did not take alert %s: %s", alert.id, fault)
            self.counts["failed" if fault else "sent"] += 1

    def _deliver(self, alert: Alert) -> str | None:
        """The last fault, unless an attempt succeeded."""
        # Chat services show `text`, and read angle brackets in it as links and mentions.
        text = html.escape(f"{self._sender['pipeline']}: {alert}", quote=False)
        body = msgspec.json.encode(msgspec.structs.asdict(alert) | self._sender | {"text": text})
        headers = {"Content-Type": "application/json", "User-Agent": "stream-cp"}
        for pause in (*_PAUSES, None):
            try:
                self._opener.open(
                    urllib.request.Request(self._url, body, headers), timeout=_TIMEOUT_SECONDS
                ).close()
                return None
            except HTTPError as error:
                error.close()
                fault = f"it answered {error.code}"
                if error.code < HTTPStatus.INTERNAL_SERVER_ERROR and error.code not in _PASSING:
                    break
            except (OSError, HTTPException, ValueError) as error:
                # The error's own words may quote the URL.
                fault = type(getattr(error, "reason", error)).__name__
            if pause:
                self._sleep(pause)
        return fault
