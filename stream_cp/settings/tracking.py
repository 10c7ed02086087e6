"""How the monitor tracks thresholds and raises alarms."""

from typing import Annotated

from msgspec import Meta

from stream_cp.settings.base import Settings


class Tracking(Settings, frozen=True):
    """Tracking and alarms"""

    track: Annotated[bool, Meta(description="Move the thresholds after each label, to hold coverage.")] = True
    labels_per_false_alarm: Annotated[
        int, Meta(ge=1000, description="Without drift, all alarms together are at most this frequent.")
    ] = 1_000_000
