"""What the dashboard serves: a fixed page, and the one JSON document that the page draws."""

from collections.abc import Sequence
from importlib.resources import files
from typing import NamedTuple

import msgspec

from stream_cp.adapt.status import Status
from stream_cp.adapt.trial_monitor import TrialStatus
from stream_cp.dashboard.history import History
from stream_cp.model.trial import Trial
from stream_cp.services.monitor.problems import Health
from stream_cp.settings.pipeline import Topics
from stream_cp.store.fleet import ScorerReport

_FILES = {
    "/": ("index.html", "text/html"),
    "/dashboard.css": ("dashboard.css", "text/css"),
    "/dashboard.js": ("dashboard.js", "text/javascript"),
    "/headline.js": ("headline.js", "text/javascript"),
    "/timeline.js": ("timeline.js", "text/javascript"),
    "/releases.js": ("releases.js", "text/javascript"),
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
    trial: Trial | None = None
    """The one that the store's pointer names."""
    scorers: Sequence[ScorerReport] = ()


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
    trial = present.trial and TrialStatus.of(present.trial, present.status.trial if present.status else None)
    releases = {"approval": history.approval, "trial": trial, "scorers": present.scorers}
    return msgspec.json.encode({"name": name, **state, "topics": topics, **releases, **past})
