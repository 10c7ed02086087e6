"""What the monitor hands to the predictors and to repair. On Kafka, these are the control and examples topics."""

from msgspec import Struct, field

from stream_cp.adapt.predictor import Thresholds
from stream_cp.model.observations import Outcomes
from stream_cp.model.trial import Trial


class Control(Struct, frozen=True):
    """A whole snapshot, from the monitor to every predictor."""

    share: float = 1.0
    """The share of events that the monitor wants to observe."""
    thresholds: tuple[Thresholds, ...] = ()
    author: str = ""
    """Which saved state wrote it. A monitor that finds another's name here knows that it is behind."""
    trial_thresholds: tuple[Thresholds, ...] = ()
    """Those of a candidate on trial. They are kept apart, as it may share the live model's calibration."""
    withdrawn: Trial | None = None
    """A canary that must stop answering, even if the store's pointer has not been moved yet."""


class Alarm(Struct, frozen=True):
    """A detector's finding. `onset` counts back, in outcomes, to where the change seems to begin."""

    kind: str
    calibration: str = field(name="seal")
    seen: str
    expected: str
    onset: int = 0


class Examples(Struct, frozen=True):
    """Outcomes that are fit to learn from, in event order. An id that comes again carries a corrected label."""

    outcomes: Outcomes
    alarms: tuple[Alarm, ...] = ()
    """Every alarm that stands against the outcomes' calibration."""
    tracked: bool = True
    """Whether thresholds are being tracked. A refreshed model has no other guarantee."""
    corrections: bool = False
    """Whether these are all events that came before, so that one which is no longer held is not a new event."""
    paused: bool = False
    """The monitor has stopped adapting, and distrusts its latest examples. Repairs wait until more come."""
