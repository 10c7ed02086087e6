"""What the dashboard serves: a fixed page, and the one JSON document that the page draws."""

from importlib.resources import files

import msgspec

from stream_cp.adapt.status import Status
from stream_cp.dashboard.history import History

_FILES = {
    "/": ("index.html", "text/html"),
    "/dashboard.css": ("dashboard.css", "text/css"),
    "/dashboard.js": ("dashboard.js", "text/javascript"),
    "/charts.js": ("charts.js", "text/javascript"),
    "/text.js": ("text.js", "text/javascript"),
    "/icon.svg": ("icon.svg", "image/svg+xml"),
}


def page() -> dict[str, tuple[bytes, str]]:
    """The content and media type at each path."""
    folder = files("stream_cp.dashboard") / "page"
    return {
        path: ((folder / name).read_bytes(), f"{kind}; charset=utf-8")
        for path, (name, kind) in _FILES.items()
    }


def document(name: str, role: str, status: Status | None, history: History, now: float) -> bytes:
    past = {"points": history.points, "alerts": history.alerts, "models": history.models}
    return msgspec.json.encode({"name": name, "role": role, "time": now, "status": status, **past})
