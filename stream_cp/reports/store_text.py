"""What a store holds and has held, as `models list` and `models history` show it."""

import itertools
from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec import Struct
from msgspec.structs import astuple

from stream_cp.errors import UserError
from stream_cp.reports.terminal import say, table
from stream_cp.store.fleet import ScorerReport
from stream_cp.store.pointer import Pointer
from stream_cp.store.store import Store


class VersionRow(Struct, frozen=True):
    version: str
    role: str
    created: str
    step: str
    parent: str
    reason: str
    scorers: list[ScorerReport]
    """Those that run it, as the live model or on trial."""


def version_rows(store: Store, scorers: Sequence[ScorerReport]) -> list[VersionRow]:
    versions = store.versions()
    roles = _roles(store.pointer() if versions else store.live())
    rows = []
    for version in versions:
        try:
            manifest = store.manifest(version)
            made = timestamp(manifest.created), str(manifest.step), manifest.parent or "", manifest.reason
        except UserError as error:
            made = "", "", "", str(error)
        running = [each for each in scorers if version in (each.model, each.trial and each.trial.version)]
        rows.append(VersionRow(version, roles.get(version, ""), *made, running))
    return rows


def print_versions(rows: Sequence[VersionRow], scorers: Sequence[ScorerReport]) -> None:
    header = ["Version", "Role", "Created", "Step", "Parent", "Reason", "Scorers"]
    table(header, [[*astuple(row)[:-1], len(row.scorers) or ""] for row in rows], left=6)
    for each in scorers:
        trial = f", and {each.trial.version} as a {each.trial}" if each.trial else ""
        problem = f" It cannot follow the pointer: {each.problem}." if each.problem else ""
        said = f"The scorer {each.scorer} ({each.kind}, pipeline {each.pipeline}) serves {each.model}{trial}."
        say(said + problem, "red" if problem else "")


def print_history(moves: Sequence[Pointer]) -> None:
    """Refreshes that follow one another share a line."""
    rows = []
    for refreshes, run in itertools.groupby(moves, lambda move: move.reason.startswith("refresh:")):
        alike = list(run)
        for move in alike[-1:] if refreshes else alike:
            reason = move.reason
            if refreshes and len(alike) > 1:
                reason = f"{len(alike):,} refreshes, from {alike[0].version} at {timestamp(alike[0].time)}"
            live = move.version + ", pinned" * move.pinned
            rows.append([timestamp(move.time), live, move.by or "not recorded", reason])
    table(["Time", "Live model", "By", "Why"], rows, left=4)


def timestamp(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="seconds")


def _roles(pointer: Pointer | None) -> dict[str | None, str]:
    if pointer is None:
        return {}
    roles = {pointer.fallback: "fallback", pointer.version: "live" + ", pinned" * pointer.pinned}
    if pointer.trial:
        roles[pointer.trial.version] = str(pointer.trial)
    return roles
