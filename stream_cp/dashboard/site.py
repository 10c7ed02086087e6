"""What the dashboard serves: a fixed page, and the one JSON document that the page draws."""

from importlib.resources import files
from typing import NamedTuple

import msgspec

from stream_cp.adapt.status import Status
from stream_cp.dashboard.history import History
from stream_cp.services.monitor.problems import Health
from stream_cp.settings.pipeline import Topics

_FILES = {
    "/": ("index.html", "text/html"),
    "/dashboard.css": ("dashboard.css", "text/css"),
    "/dashboard.js": ("dashboard.js", "text/javascript"),
    "/headline.js": ("headline.js", "text/javascript"),
    "/timeline.js": ("timeline.js", "text/javascript"),
    "/panels.js": ("panels.js", "text/javascript"),
    "/charts.js": ("charts.js", "text/javascript"),
    "/text.js": ("text.js", "text/javascript"),
    "/icon.svg": ("icon.svg", "image/svg+xml"),
}


class Present(NamedTuple):
    role: str
    status: Status | None
    health: Health = Health()
    topics: Topics | None = None
    """None where there is no broker."""


def page() -> dict[str, tuple[bytes, str]]:
    """The content and media type at each path."""
    folder = files("stream_cp.dashboard") / "page"
    return {
        path: ((folder / name).read_bytes(), f"{kind}; charset=utf-8")
        for path, (name, kind) in _FILES.items()
    }


def document(name: str, present: Present, history: History, now: float) -> bytes:
    topics = present.topics and {"events": present.topics.events, "labels": present.topics.labels}
    state = {"role": present.role, "time": now, "health": present.health, "status": present.status}
    past = {"points": history.points, "alerts": history.alerts, "models": history.models}
    return msgspec.json.encode(
        {"name": name, **state, "topics": topics, "approval": history.approval, **past}
    )
