"""What the services tell each other. None of these formats is public."""

import msgspec
import numpy as np

from stream_cp.messages.columns import Columns
from stream_cp.model.schema import Rows
from stream_cp.settings.policy import Policy


class Source(msgspec.Struct, frozen=True):
    """What scored a batch."""

    model: str
    seal: str
    revision: int
    classes: tuple[str, ...]
    policy: Policy
    audit_share: float = 0.0


class Observations(Columns, frozen=True):
    """Scored events, from a scorer to the monitor. P-values are in whole millionths."""

    source: Source
    share: float
    """The sampled share that these events were picked at."""
    times: np.ndarray
    numbers: np.ndarray
    categories: np.ndarray
    scores: np.ndarray
    sealed: np.ndarray
    p: np.ndarray
    top: np.ndarray
    decision: np.ndarray
    audited: np.ndarray

    @property
    def kind(self) -> object:
        """Equal for batches that can be concatenated."""
        return self.source, self.numbers.shape[1], self.categories.shape[1]


class Outcomes(Columns, frozen=True):
    """Observations from one source, joined to their labels. P-values are in whole millionths."""

    source: Source
    times: np.ndarray
    numbers: np.ndarray
    categories: np.ndarray
    labels: np.ndarray
    truth: np.ndarray
    """The label's index among the source's classes, or -1 for a class that the model does not know."""
    score: np.ndarray
    """The true class's score. This, `sealed` and `p` are the worst possible for an unknown class."""
    sealed: np.ndarray
    """The true class's p-value from the seal alone."""
    p: np.ndarray
    """The true class's p-value as emitted, before normalisation."""
    raw_covered: np.ndarray
    raw_size: np.ndarray
    covered: np.ndarray
    size: np.ndarray
    reviewed: np.ndarray
    cost: np.ndarray

    @property
    def rows(self) -> Rows:
        return Rows(self.numbers, self.categories)


class Alarm(msgspec.Struct, frozen=True):
    """A reason to repair a seal. `onset` counts back, in outcomes, to where the trouble seems to begin."""

    kind: str
    seal: str
    seen: str
    expected: str
    onset: int = 0


class Examples(msgspec.Struct, frozen=True):
    """Outcomes that are fit to learn from, in event order, from the monitor to the recalibrator.

    An id that comes again carries a corrected label.
    """

    outcomes: Outcomes
    alarms: tuple[Alarm, ...] = ()
    """Every alarm that stands against the outcomes' seal, repeated until that seal is replaced."""
    tracked: bool = True
    """Whether thresholds are being tracked. A refreshed model has no other guarantee."""


class Thresholds(msgspec.Struct, frozen=True):
    """A seal's tracked score thresholds: a row for each of its tables, a column for each rising level."""

    seal: str
    revision: int
    levels: np.ndarray
    scores: np.ndarray


class Control(msgspec.Struct, frozen=True):
    """A whole snapshot, from the monitor to every scorer."""

    share: float = 1.0
    thresholds: tuple[Thresholds, ...] = ()
    author: str = ""
    """Which monitor state wrote it. A monitor that finds another's name here knows that it is behind."""
