"""What each running scorer serves. A scorer keeps one small file in the store, and writes it again while it lives."""

import logging
import os
import secrets
import socket
import time
from contextlib import suppress

import msgspec

from stream_cp.model.trial import Trial
from stream_cp.store.files import Files

log = logging.getLogger(__name__)

_FOLDER = "scorers"
_POLLS_A_REPORT = 40
"""A report that has not changed is written again after so many looks at the pointer: every 10 seconds in a folder."""
_MISSED_REPORTS = 3
"""A scorer that has missed this many reports is taken for dead."""
_FORGET_SECONDS = 3600.0


class ScorerState(msgspec.Struct, frozen=True):
    model: str
    trial: Trial | None = None
    problem: str | None = None
    """Why the scorer does not do what the pointer says."""


class ScorerReport(ScorerState, frozen=True, kw_only=True):
    scorer: str
    """Its host and its process id."""
    kind: str
    """`score`, `serve` or `connect`."""
    pipeline: str
    time: float


class Fleet:
    def __init__(self, files: Files) -> None:
        self._files = files
        self.interval = _POLLS_A_REPORT * files.poll_seconds

    def running(self, now: float) -> list[ScorerReport]:
        alive = (
            each for each in self._reports().values() if now < each.time + _MISSED_REPORTS * self.interval
        )
        return sorted(alive, key=lambda report: (report.pipeline, report.scorer))

    def write(self, file: str, report: ScorerReport) -> None:
        self._files.replace(f"{_FOLDER}/{file}", msgspec.json.encode(report))

    def remove(self, file: str) -> None:
        self._files.remove(f"{_FOLDER}/{file}")

    def forget_dead(self, now: float) -> None:
        for file, report in self._reports().items():
            if now > report.time + _FORGET_SECONDS:
                self.remove(file)

    def _reports(self) -> dict[str, ScorerReport]:
        reports = {}
        for file in self._files.names(_FOLDER):
            # A scorer may remove its file at any moment.
            with suppress(FileNotFoundError, msgspec.DecodeError, UnicodeDecodeError):
                if file.endswith(".json"):
                    reports[file] = msgspec.json.decode(
                        self._files.read(f"{_FOLDER}/{file}"), type=ScorerReport
                    )
        return reports


class FleetMember:
    """One scorer's report. A scorer that may not write to the store goes on without one."""

    def __init__(self, fleet: Fleet, kind: str, pipeline: str) -> None:
        self._fleet, self._file = fleet, f"{secrets.token_hex(8)}.json"
        self._kind, self._pipeline = kind, pipeline
        self._last: ScorerState | None = None
        self._due, self._warned = 0.0, False

    def report(self, serving: ScorerState) -> None:
        """Call it only while the store is there. In a folder that is not mounted it would start a new store."""
        if serving == self._last and time.monotonic() < self._due:
            return
        first, self._last, self._due = self._last is None, serving, time.monotonic() + self._fleet.interval
        try:
            scorer, said = f"{socket.gethostname()}:{os.getpid()}", msgspec.structs.astuple(serving)
            report = ScorerReport(
                *said, scorer=scorer, kind=self._kind, pipeline=self._pipeline, time=time.time()
            )
            self._fleet.write(self._file, report)
            if first:
                self._fleet.forget_dead(report.time)
        except OSError as error:
            if not self._warned:
                log.warning(
                    "`models list` will not show this scorer, as it cannot write to the store: %s", error
                )
            self._warned = True

    def close(self) -> None:
        with suppress(OSError):
            self._fleet.remove(self._file)
