"""What the monitor knows, at one moment."""

from typing import Literal

import msgspec

from stream_cp.adapt.before_labels import RecentAnswers
from stream_cp.adapt.segment_statistics import SegmentRow
from stream_cp.adapt.statistics import Figures
from stream_cp.adapt.trial_monitor import TrialStatus
from stream_cp.adapt.weak_segments import WeakSegment
from stream_cp.maths.conformal import Share
from stream_cp.settings.recipe import TaskName


class LabelStatus(msgspec.Struct, frozen=True, kw_only=True):
    labelled_share: float
    """Among recent mature events; with an audit share, among the audited ones."""
    median_delay: float | None
    p99_delay: float | None
    maturity: float
    known_until: float | None
    """The time of the latest event whose outcome has been counted: coverage says nothing of what came after."""
    sampled_share: float
    disk_bytes: int


class Drift(msgspec.Struct, frozen=True):
    time: float
    features: dict[str, float]
    """Those that left their usual range, each with the share of events that moved."""
    missing: tuple[str, ...] = ()
    """Those among them that did not move to other values, but went missing."""


class Status(msgspec.Struct, frozen=True, kw_only=True):
    model: str | None
    task: TaskName | None = None
    threshold: float | None = None
    delta: float | None
    class_delta: dict[str, float]
    rolling: Figures | None
    rolling_period: tuple[float, float] | None = None
    """The times of the first and the last event that `rolling` is over."""
    rolling_by_class: dict[str, Share] = {}
    """Coverage over those same outcomes, for each class among them."""
    total: Figures | None
    by_class: dict[str, Share]
    """Coverage over each class's own latest outcomes, which for a rare class go much further back."""
    by_level: dict[str, Share]
    by_model: dict[str, Figures]
    labels: LabelStatus
    paused: str | None
    """Why tracking and repair are paused, if they are."""
    paused_by: Literal["selective-labels", "stuck-labels"] | None = None
    watched: bool = True
    """False while the model that serves cannot be read, so that it gets no tracking and no alarms."""
    alarms: list[str]
    """The kinds of alarm that stand against the live calibration."""
    drift: Drift | None
    """The latest, however old: the shift detector soon takes a lasting change for the usual."""
    counts: dict[str, int]
    trial: TrialStatus | None = None
    """The latest trial that scorers have run. It may have ended."""
    events_by_model: dict[str, int] = {}
    """The monitored events that each of the latest models has scored as the live one."""
    segments: list[SegmentRow] = []
    """Over each segment's own latest outcomes."""
    weak_segments: list[WeakSegment] = []
    before_labels: RecentAnswers | None = None

    def __str__(self) -> str:
        if not (rolling := self.rolling):
            return "no outcomes yet"
        coverage = rolling.coverage
        size = f"set size {rolling.set_size:.2f}" if rolling.width is None else f"width {rolling.width:.4g}"
        return (
            f"coverage {coverage.value:.3f} ({coverage.low:.3f} to {coverage.high:.3f}) at δ = {self.delta} over "
            f"{coverage.count} outcomes; {size}; {rolling.review_rate:.1%} reviewed; "
            f"{self.labels.labelled_share:.1%} labelled; model {self.model}"
        )
