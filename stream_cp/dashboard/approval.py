"""The candidate that waits for a person, beside the model that it would replace."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from msgspec import Struct

from stream_cp.adapt.alert import Alert
from stream_cp.model.bundle import Manifest
from stream_cp.store.pointer import Pointer
from stream_cp.store.store import Store


class Side(Struct, frozen=True):
    version: str
    step: str
    created: float
    classes: int
    calibration_rows: int | None
    set_size: float | None
    """At matched coverage, on the rows that the gate compared the two on. A new calibration is not compared."""

    @classmethod
    def of(cls, manifest: Manifest, set_size: float | None) -> Self:
        rows = manifest.quality.get("calibration_rows")
        return cls(manifest.version, manifest.step, manifest.created, len(manifest.classes), rows, set_size)


class Approval(Struct, frozen=True):
    since: float
    reason: str
    live: Side
    candidate: Side
    pinned: bool
    commands: dict[str, str]


def waiting_proposal(alerts: Sequence[Alert], models: Sequence[Pointer]) -> Alert | None:
    """The latest proposal, unless it has been promoted, or the model that it was made from no longer serves."""
    latest = next((alert for alert in reversed(alerts) if alert.kind == "proposal"), None)
    if latest is None or not models or any(model.version == latest.model for model in models):
        return None
    return latest if latest.details.get("champion") == models[-1].version else None


def approval_of(proposal: Alert, live: Pointer, store: Store) -> Approval:
    candidate = store.manifest(proposal.model or "")
    # The commands are pasted into a shell that may be in another folder.
    where = f"--store {shlex.quote(store.url if '://' in store.url else str(Path(store.url).absolute()))}"
    return Approval(
        since=proposal.time,
        reason=candidate.reason,
        live=Side.of(store.manifest(live.version), candidate.quality.get("parent_set_size")),
        candidate=Side.of(candidate, candidate.quality.get("set_size")),
        pinned=live.pinned,
        commands={
            "promote": f"stream-cp models promote {candidate.version} {where}",
            "rollback": f"stream-cp models rollback {where}",
            "unpin": f"stream-cp models unpin {where}",
        },
    )
