"""What the recalibrator may change, and how often."""

from typing import Annotated, Literal

from msgspec import Meta

from stream_cp.settings.base import DURATION, Settings

RepairStep = Literal["none", "seal", "distil", "refresh", "refit"]


class Repair(Settings, frozen=True):
    """Repair"""

    max_repair: Annotated[
        RepairStep,
        Meta(
            description="The costliest repair step allowed. `seal` only recalibrates. "
            "Up to `distil`, nothing is fitted to new labels."
        ),
    ] = "refit"
    refresh: Annotated[bool, Meta(description="Fine-tune the network on recent labels, where it helps.")] = (
        True
    )
    refresh_interval: Annotated[
        float, Meta(ge=0, description="The least time between refreshes.", extra=DURATION)
    ] = 2.0
    cool_down: Annotated[
        int, Meta(ge=0, description="The labels that a repaired model gets before the next repair.")
    ] = 1000
    repair_budget: Annotated[
        int, Meta(ge=0, description="The most times in an hour that a model is distilled or refitted.")
    ] = 12
    approve: Annotated[bool, Meta(description="Store each candidate, and let a person promote it.")] = False
    keep_versions: Annotated[
        int, Meta(ge=1, description="The versions of each repair step that are kept.")
    ] = 10
    repair_window: Annotated[
        int, Meta(ge=500, description="The most recent labelled events that are kept to learn from.")
    ] = 50_000
