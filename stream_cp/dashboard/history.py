"""What the dashboard remembers: figures over time, alerts and models. All of it is bounded."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import msgspec

from stream_cp.adapt.alert import Alert
from stream_cp.adapt.status import Status
from stream_cp.dashboard.approval import Approval, approval_of, waiting_proposal
from stream_cp.maths.conformal import Share
from stream_cp.store.pointer import Pointer
from stream_cp.store.store import Store
from stream_cp.transports.base import Partition

log = logging.getLogger(__name__)

KEPT = 100
"""Of alerts, of refreshes, and of other models."""
_DETAIL = ((600, 1), (6 * 3600, 60), (30 * 86_400, 3600))
"""Up to each age, one point in so many seconds. It is the one with the lowest coverage, so a dip is never lost."""


class Point(msgspec.Struct, frozen=True, omit_defaults=True):
    """The counts are running totals, so a rate between any two points is right however many lay between."""

    time: float
    observations: int
    labels: int
    sampled_share: float
    lag: float
    target: float | None = None
    coverage: float | None = None
    low: float | None = None
    high: float | None = None
    set_size: float | None = None
    review_rate: float | None = None

    @classmethod
    def of(cls, status: Status, lag: float, now: float) -> Self:
        figures = {"sampled_share": status.labels.sampled_share, "lag": lag}
        if (rolling := status.rolling) and status.delta is not None:
            coverage = rolling.coverage
            figures |= {"target": 1 - status.delta, "coverage": coverage.value}
            figures |= {"low": coverage.low, "high": coverage.high}
            figures |= {"set_size": rolling.set_size, "review_rate": rolling.review_rate}
        observations, labels = status.counts.get("observations", 0), status.counts.get("labels", 0)
        return cls(
            now, observations, labels, **{name: float(f"{value:.6g}") for name, value in figures.items()}
        )

    def dipped(self, coverage: Share) -> Self:
        """A point just before this one, for a lower coverage that came and went since the point before."""
        figures = {"coverage": coverage.value, "low": coverage.low, "high": coverage.high}
        return msgspec.structs.replace(self, time=self.time - 0.001, **figures)

    @property
    def ceiling(self) -> float:
        """The top of its interval, which a point from only a few outcomes cannot bring down by chance."""
        return 1.0 if self.high is None else self.high


class History(msgspec.Struct):
    """Each list is oldest first, and is only ever replaced whole, so other threads may read it."""

    points: list[Point] = []
    alerts: list[Alert] = []
    models: list[Pointer] = []
    offsets: list[tuple[Partition, int]] = []
    """How far the alerts topic has been read."""
    approval: Approval | None = None

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return msgspec.json.decode(path.read_bytes(), type=cls)
        except FileNotFoundError:
            return cls()
        except (OSError, msgspec.DecodeError, UnicodeDecodeError) as error:
            log.warning("the dashboard's history starts again, as %s cannot be read: %s", path, error)
            return cls()

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".draft")
        draft.write_bytes(msgspec.json.encode(self))
        draft.replace(path)

    def add_point(self, new: Point) -> None:
        slots: dict[tuple[int, float], Point] = {}
        # If the clock was set back, the points that now lie ahead make way.
        for point in (point for point in self.points if point.time < new.time):
            if step := next((step for age, step in _DETAIL if new.time - point.time < age), None):
                slot = step, point.time // step
                if slot not in slots or point.ceiling <= slots[slot].ceiling:
                    slots[slot] = point
        self.points = [*slots.values(), new]

    def add_alerts(self, alerts: Sequence[Alert]) -> None:
        """An alert that was sent again is kept once. The latest proposal stays however old, as it may still wait."""
        every = list({alert.id: alert for alert in (*self.alerts, *alerts)}.values())
        proposals = [alert for alert in every if alert.kind == "proposal"]
        self.alerts = [alert for alert in every[:-KEPT] if alert in proposals[-1:]] + every[-KEPT:]

    def follow(self, store: Store) -> None:
        """Takes models from the live pointer, which also knows of quiet refreshes and changes by hand."""
        self._follow_pointer(live := store.live(), store)
        proposal, known = waiting_proposal(self.alerts, self.models), self.approval
        if not (
            proposal and known and (known.candidate.version, known.pinned) == (proposal.model, live.pinned)
        ):
            self.approval = None
            if proposal:
                self.approval = approval_of(proposal, live, store)

    def _follow_pointer(self, live: Pointer, store: Store) -> None:
        last = self.models[-1] if self.models else None
        if live == last:
            return
        new = [live] if last and live.move == last.move + 1 else store.history()
        models = [*(model for model in self.models if model.move < new[0].move), *new]
        # Refreshes can come every few seconds, and must not push out the repairs.
        refreshes = [model for model in models if model.reason.startswith("refresh:")]
        others = [model for model in models if not model.reason.startswith("refresh:")]
        self.models = sorted(refreshes[-KEPT:] + others[-KEPT:], key=lambda model: model.move)
