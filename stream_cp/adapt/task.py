"""What the loop needs to know about the kind of thing that is predicted.

After the predictor, the loop works with each true label's score and p-value, whether it was covered, and the size of
the answer. A task supplies those, and says which group each outcome belongs to.
"""

from typing import NamedTuple, Protocol

from stream_cp.maths.arrays import Bools, Floats, Ints, Texts
from stream_cp.maths.scores import ScoreName
from stream_cp.model.calibration import Calibration
from stream_cp.model.observations import Observations, Outcomes
from stream_cp.model.reference import Reference
from stream_cp.model.schema import Schema
from stream_cp.model.segments import SegmentOffsets


class Groups(NamedTuple):
    """A way to divide a batch. Thresholds, alarms and the test for selective labels each go by groups."""

    names: tuple[str, ...]
    members: Ints
    """Each row's position in `names`, or -1 for a row that is in no group."""


class ModelInfo(NamedTuple):
    """What the monitor needs of a model, beyond what its observations say."""

    classes: tuple[str, ...]
    schema: Schema
    calibration: Calibration
    frozen_teacher: bool
    offsets: SegmentOffsets | None = None
    reference: Reference | None = None
    score: ScoreName | None = None

    @property
    def tracked_groups(self) -> tuple[str, ...]:
        """The groups that have thresholds of their own: each class under Mondrian, and else a single one."""
        return self.classes if self.calibration.mondrian else ("",)


class Task(Protocol):
    """One is made for each source of observations."""

    def usable(self, labels: Texts) -> Bools:
        """Which of these labels, which may be None, can be judged."""

    def judge(self, observations: Observations, labels: Texts) -> Outcomes:
        """The outcomes as they are reported."""

    def for_adaptation(self, observations: Observations, outcomes: Outcomes) -> Outcomes:
        """The same outcomes, as tracking, alarms and repair should see them."""

    def tracked_groups(self, outcomes: Outcomes, model: ModelInfo) -> Groups:
        """Whose thresholds each outcome moves."""

    def with_calibrated(self, outcomes: Outcomes, model: ModelInfo) -> Outcomes:
        """The same outcomes, with each label's p-value from the calibration alone, which the detectors read."""

    def prediction_groups(self, observations: Observations) -> dict[str, Groups]:
        """The ways in which getting a label might depend on the prediction."""

    def sets(self, observations: Observations) -> Bools:
        """Events × classes: the sets that were emitted."""

    def sizes(self, observations: Observations) -> Floats:
        """How many classes each set held, or how wide each interval was."""

    def reviewed(self, observations: Observations) -> Bools:
        """Which of the events went to a person."""
