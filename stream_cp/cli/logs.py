"""Log lines, on stderr: plain for people, or one JSON object each for machines."""

import logging
from datetime import UTC, datetime

import msgspec

from stream_cp.reports.terminal import printable


class _Json(logging.Formatter):
    def __init__(self, service: str | None) -> None:
        super().__init__()
        self._service = service

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "service": self._service,
            "message": record.getMessage(),
        }
        if alert := getattr(record, "alert", None):
            line["alert"] = alert
        if record.exc_info:
            line["error"] = self.formatException(record.exc_info)
        return msgspec.json.encode(line).decode()


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        # A class name or an id must not be able to forge a line, or steer the terminal.
        return printable(super().formatMessage(record))


def configure(format: str, service: str | None = None) -> None:
    handler = logging.StreamHandler()
    layout = f"%(asctime)s {service} %(levelname)s %(message)s" if service else "%(levelname)s: %(message)s"
    handler.setFormatter(_Json(service) if format == "json" else _Text(layout))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("stream_cp").setLevel(logging.INFO if service else logging.WARNING)
    logging.getLogger("stream_cp.progress").setLevel(logging.INFO)
