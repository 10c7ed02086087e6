"""What the loop keeps of scored events, before and after their labels come.

These batches travel on the internal topics and are stored in the monitor's state, so each field keeps its released
name there. P-values are in whole millionths.
"""

import numpy as np
from msgspec import Struct, field

from stream_cp.model.columns import Columns
from stream_cp.settings.policy import Policy


class Source(Struct, frozen=True):
    """What scored a batch."""

    model: str
    calibration: str = field(name="seal")
    revision: int
    classes: tuple[str, ...]
    policy: Policy
    audit_share: float = 0.0


class Observations(Columns, frozen=True):
    """Events from one source, with the answers that they were given."""

    source: Source
    share: float
    """The share of all events that these were sampled at."""
    times: np.ndarray
    numbers: np.ndarray
    """The very numbers that the model was given. Repairs learn from these, so they are never rounded."""
    categories: np.ndarray
    scores: np.ndarray
    calibrated: np.ndarray = field(name="sealed")
    """Each class's p-value from the calibration table alone."""
    p: np.ndarray
    """Each class's p-value as emitted, before normalisation."""
    top: np.ndarray
    decision: np.ndarray
    audited: np.ndarray
    scored_at: float = 0.0
    """The scorer's own time, or 0 if that is not known. After a backlog or a backfill it is far past `times`."""
    skew: float = 0.0
    """The seconds by which the clock that stamped some of these events seemed to be ahead, or below 0 behind."""

    @property
    def kind(self) -> object:
        """Equal for batches that can be concatenated."""
        return self.source, self.numbers.shape[1], self.categories.shape[1]


class Outcomes(Columns, frozen=True):
    """Observations from one source, joined to their labels."""

    source: Source
    times: np.ndarray
    numbers: np.ndarray
    categories: np.ndarray
    labels: np.ndarray
    truth: np.ndarray
    """The label's index among the source's classes, or -1 for a class that the model does not know."""
    score: np.ndarray
    """The true class's score. This, `calibrated` and `p` are the worst possible for an unknown class."""
    calibrated: np.ndarray = field(name="sealed")
    """The true class's p-value from the calibration table alone."""
    p: np.ndarray
    """The true class's p-value as emitted, before normalisation."""
    raw_covered: np.ndarray
    raw_size: np.ndarray
    covered: np.ndarray
    size: np.ndarray
    reviewed: np.ndarray
    cost: np.ndarray
