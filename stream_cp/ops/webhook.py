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
from functools import partial
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError

import msgspec

from stream_cp.adapt.alert import Alert
from stream_cp.errors import UserError
from stream_cp.settings.commands import WebhookFormat
from stream_cp.transports.options import strict_check_advice

log = logging.getLogger(__name__)

VARIABLE = "STREAM_CP_WEBHOOK_URL"
WAITING = 100
_PAUSES = (1.0, 5.0, 25.0)
_TIMEOUT_SECONDS, _CLOSING_SECONDS = 10.0, 2.0
_URL = re.compile(
    r"https?://([\w-]{1,63}(\.[\w-]{1,63})*\.?|\[[\da-fA-F:]+\])(:\d{1,5})?([/?][!-~]*)?", re.ASCII
)
_PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_CARD_PART_LENGTH = 1000
"""Teams takes about 28 kB and Google Chat 32 kB. A card has three such parts, of up to six bytes a character."""
_ACTIVE_TEXT = re.compile(r"\{(?=\{)|https?:(?=//)|www(?=\.)", re.IGNORECASE)
"""The start of a web address, which a client may make a link, or of an Adaptive Card's {{DATE()}}."""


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


def _json(alert: Alert, pipeline: str, service: str) -> dict[str, object]:
    # Chat services show `text`, and read angle brackets in it as links and mentions.
    text = html.escape(f"{pipeline}: {alert}", quote=False)
    return msgspec.structs.asdict(alert) | {"pipeline": pipeline, "service": service, "text": text}


def _teams(alert: Alert, pipeline: str, service: str) -> dict[str, object]:
    # A TextBlock would be read as Markdown, and a TextRun is not.
    runs = [
        {"type": "TextRun", "text": _card_title(alert, pipeline, service), "weight": "Bolder"},
        {"type": "TextRun", "text": _card_text(alert)},
    ]
    card = {
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": [{"type": "RichTextBlock", "inlines": [run]} for run in runs],
    }
    attachment = {
        "contentType": "application/vnd.microsoft.card.adaptive",
        "contentUrl": None,
        "content": card,
    }
    return {"type": "message", "attachments": [attachment]}


def _google_chat(alert: Alert, pipeline: str, service: str) -> dict[str, object]:
    # A message's own `text` would be read for markup and mentions. A card's is HTML, which can be escaped.
    title = _card_title(alert, pipeline, service)
    paragraphs = f"<b>{html.escape(title, quote=False)}</b>", html.escape(_card_text(alert), quote=False)
    card = {"sections": [{"widgets": [{"textParagraph": {"text": text}} for text in paragraphs]}]}
    return {"fallbackText": title, "cardsV2": [{"cardId": "alert", "card": card}]}


def _card_title(alert: Alert, pipeline: str, service: str) -> str:
    return _inert(f"{pipeline} {service}: {alert.kind} ({alert.severity})")


def _card_text(alert: Alert) -> str:
    parts = {"seen": alert.seen, "expected": alert.expected, "action": alert.action}
    cut = {name: f"{text[:_CARD_PART_LENGTH]}…" for name, text in parts.items() if text[_CARD_PART_LENGTH:]}
    return _inert(str(msgspec.structs.replace(alert, **cut)))


def _inert(text: str) -> str:
    """Adds a word joiner, which does not show, where a client would otherwise act on the text."""
    return _ACTIVE_TEXT.sub("\\g<0>\N{WORD JOINER}", text)


_BODIES = {"json": _json, "teams": _teams, "google-chat": _google_chat}


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirected POST would become a GET, and lose its alert while seeming to succeed."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class Webhook:
    def __init__(
        self,
        url: str,
        pipeline: str,
        service: str,
        sleep: Callable[[float], object] = time.sleep,
        *,
        format: WebhookFormat = "json",
    ) -> None:
        self._url, self._sleep = url, sleep
        self._body = partial(_BODIES[format], pipeline=pipeline, service=service)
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
        body = msgspec.json.encode(self._body(alert))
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
                fault = strict_check_advice(error) or type(getattr(error, "reason", error)).__name__
            if pause:
                self._sleep(pause)
        return fault
