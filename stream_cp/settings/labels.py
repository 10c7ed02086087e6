"""How labels arrive, and what the monitor may conclude from them."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from stream_cp.errors import UserError
from stream_cp.settings.base import DURATION, SIZE, Settings
from stream_cp.settings.policy import Level
from stream_cp.settings.recipe import TaskName
from stream_cp.settings.scoring import Envelope, Place, Places

DAY = 86_400.0
_NUMBER = r"[-+]?\d+(\.\d*)?"


class LabelMap(Settings, frozen=True):
    """Labels"""

    label_map: Annotated[
        dict[str, str], Meta(description="Read one class name as another, as OLD=NEW: to rename or merge.")
    ] = {}
    unlabelled: Annotated[
        str,
        Meta(
            description="What the lack of a label means: ignore, predicted, or class:NAME, which may be a number."
        ),
    ] = "ignore"

    def __post_init__(self) -> None:
        if self.unlabelled not in ("ignore", "predicted") and not self.silent_class:
            raise UserError(f'--unlabelled "{self.unlabelled}" must be ignore, predicted or class:NAME')

    def check_task(self, task: TaskName | None) -> None:
        """A label that was taken to equal its prediction would shrink every interval to a point."""
        if (
            task == "regression"
            and self.unlabelled != "ignore"
            and not re.fullmatch(_NUMBER, self.silent_class or "")
        ):
            raise UserError(
                f'--unlabelled "{self.unlabelled}" does not suit regression; give the number that a missing label '
                "means, as in class:0"
            )

    @property
    def silent_class(self) -> str | None:
        kind, _, name = self.unlabelled.partition(":")
        return name if kind == "class" else None


class LabelFormat(Settings, frozen=True):
    """Labels"""

    label_envelope: Annotated[Envelope | None, Meta(description="What each label is wrapped in.")] = None
    label_filter: Annotated[
        str | None, Meta(description="A JMESPath expression. A message that fails it is skipped and counted.")
    ] = None
    label_id_from: Annotated[
        Places, Meta(description="Where a label has its event's id, in any form that --id-from takes.")
    ] = ("id",)
    label_from: Annotated[Place, Meta(description="Where the label itself is, in those same forms.")] = (
        "label"
    )


class Monitoring(LabelMap, frozen=True):
    """Labels"""

    join: Annotated[
        Literal["once", "latest"],
        Meta(
            description="With `latest`, an id may be scored many times, and a label is for its latest event."
        ),
    ] = "once"
    horizon: Annotated[
        Annotated[float, Meta(gt=0)] | None,
        Meta(
            description="How long an event waits for a label. Default: 1d, or 1.5 × maturity.", extra=DURATION
        ),
    ] = None
    maturity: Annotated[
        Annotated[float, Meta(ge=0)] | None,
        Meta(
            description="The age at which an outcome counts. Default: learnt from the delays.", extra=DURATION
        ),
    ] = None
    disk_budget: Annotated[
        int, Meta(ge=4_000_000, description="The monitor samples events to stay within this.", extra=SIZE)
    ] = 2_000_000_000
    sampled_share: Annotated[
        float,
        Meta(gt=0, le=1, description="The most of the events that it follows, to keep up with many scorers."),
    ] = 1.0
    window: Annotated[int, Meta(ge=10, le=100_000, description="Outcomes in each rolling figure.")] = 1000
    confirm_labels: Annotated[
        tuple[str, ...],
        Meta(description="A class that nearly all labels really are now, so that adaptation does not pause."),
    ] = ()
    review_budget: Annotated[
        Annotated[float, Meta(ge=0, le=1)] | None,
        Meta(description="Alert when more than this share of events goes to review."),
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.unlabelled != "ignore" and self.maturity is None:
            raise UserError(f"--unlabelled {self.unlabelled} needs --maturity: how long until silence counts")
        if self.maturity is not None and self.maturity > self.wait:
            raise UserError(
                "--maturity is longer than --horizon, so events would be dropped before they count"
            )

    @property
    def wait(self) -> float:
        """The horizon in force."""
        return self.horizon or max(DAY, 1.5 * (self.maturity or 0))


class OwnScoring(Settings, frozen=True):
    """Monitoring your own scorer"""

    own_scorer: Annotated[
        bool, Meta(description="Watch the sets or probabilities that your own scorer writes as predictions.")
    ] = False
    delta: Annotated[
        Level | None, Meta(description="The δ that it promises. Otherwise the monitor takes each scorer's.")
    ] = None
    calibration_rows: Annotated[
        int, Meta(ge=10, le=10**7, description="How many rows its sets were calibrated on.")
    ] = 1000
