"""What the loop keeps of scored events, before and after their labels come.

These batches travel on the internal topics and are stored in the monitor's state, so each field keeps its released
name there. P-values are in whole millionths.
"""

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from stream_cp.maths.arrays import Floats, Texts
from stream_cp.model.columns import Batch, Columns
from stream_cp.model.intervals import Intervals
from stream_cp.model.trial import Trial
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import TaskName


class Source(Struct, frozen=True):
    """What scored a batch."""

    model: str
    calibration: str = field(name="seal")
    revision: int
    classes: tuple[str, ...]
    policy: Policy
    audit_share: float = 0.0
    thresholds: tuple[float, ...] = ()
    """The largest score that got a class into a set: one for all classes, or one for each."""
    schema: str = ""
    """The digest of the model's schema. Earlier releases sent none."""
    task: TaskName = "classification"


class CandidateAnswers(Batch, frozen=True):
    """What a candidate on trial made of the same events. The columns that `Observations` has too mean the same."""

    trial: Trial
    source: Source
    cause: str
    """Why it could not score an event, if there was one."""
    scores: np.ndarray
    calibrated: np.ndarray
    p: np.ndarray
    top: np.ndarray
    decision: np.ndarray
    scored: np.ndarray
    """False for an event that it could not score. The other columns are then 0."""
    answered: np.ndarray
    """Whether the event got this answer, and not the live model's."""
    segments: np.ndarray | None = None
    intervals: Intervals | None = None


class Observations(Columns, frozen=True):
    """Events from one source, with the live model's answers."""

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
    candidate: CandidateAnswers | None = None
    segments: np.ndarray | None = None
    """Each event's value in each of the model's segment columns, if it has any."""
    intervals: Intervals | None = None
    """Only for regression, whose other columns are of the two sides of its threshold."""

    def predictions(self) -> Texts:
        """Each event's top class."""
        return np.asarray(np.array(self.source.classes, dtype=object)[self.top])

    @property
    def kind(self) -> object:
        """Equal for batches that can be concatenated."""
        tried = self.candidate and (self.candidate.trial, self.candidate.source, self.candidate.cause)
        return self.source, self.numbers.shape[1], self.categories.shape[1], tried

    def of_candidate(self) -> "Observations":
        """The same events, with the candidate's answers in place of the live model's."""
        names = "source", "scores", "calibrated", "p", "top", "decision", "segments", "intervals"
        return replace(self, **{name: getattr(self.candidate, name) for name in names}, candidate=None)


class Outcomes(Columns, frozen=True):
    """Observations from one source, joined to their labels."""

    source: Source
    times: np.ndarray
    numbers: np.ndarray
    categories: np.ndarray
    labels: np.ndarray
    truth: np.ndarray
    """The label's index among the source's classes, or -1 for a class that the model does not know.

    For regression it is 0, as all labels make one group.
    """
    score: np.ndarray
    """The true class's score. This, `calibrated` and `p` are the worst possible for an unknown class."""
    calibrated: np.ndarray = field(name="sealed")
    """The true class's p-value from the calibration table alone."""
    p: np.ndarray
    """The true class's p-value as emitted, before normalisation.

    For regression it is only known between which two tracked levels this lies, so it is their midpoint, or 0 for a
    label that the model took to be impossible. `calibrated` is the same until the task's `with_calibrated` sets it.
    """
    raw_covered: np.ndarray
    raw_size: np.ndarray
    covered: np.ndarray
    size: np.ndarray
    """The classes in the set, or the width of the interval."""
    reviewed: np.ndarray
    cost: np.ndarray
    segments: np.ndarray | None = None
    miss: np.ndarray | None = None
    """For regression, how far the label lies above the interval, or as a negative number below it."""

    @property
    def deltas(self) -> Floats:
        """The δ that was promised for each label's class."""
        return np.asarray(self.source.policy.deltas(self.source.classes, unknown=True)[self.truth])
