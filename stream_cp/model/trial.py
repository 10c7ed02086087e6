"""A trial: a candidate that scores real traffic beside the live model."""

from typing import Literal

from msgspec import Struct


class Trial(Struct, frozen=True):
    version: str
    mode: Literal["shadow", "canary"]
    share: float
    """The share of events that get the candidate's answer. It is 0 for a shadow."""
    since: float
    """When the candidate was put on trial. It stays the same when a shadow becomes a canary, or the share changes."""

    def continues(self, other: "Trial | None") -> bool:
        """Whether both are stages of one trial, so that the evidence of one counts for the other."""
        return other is not None and (self.version, self.since) == (other.version, other.since)

    def __str__(self) -> str:
        return "shadow" if self.mode == "shadow" else f"canary for {self.share * 100:.4g}% of events"
