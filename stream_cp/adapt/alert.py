"""The public message that says something needs attention, or that the product changed itself."""

from typing import Any, Literal

import msgspec

Severity = Literal["info", "warning"]


class Alert(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    """The same if the alert is sent again."""
    time: float
    kind: str
    severity: Severity = "warning"
    """`info` is news, such as a model that went live; only a `warning` counts as an alert in summaries."""
    model: str | None
    seen: str
    expected: str
    action: str
    """What was done, or what a person should do."""
    details: dict[str, Any] = {}

    def __str__(self) -> str:
        if self.severity == "info":
            return f"{self.action} Why: {self.seen}."
        return f"{self.kind}: {self.seen}; expected {self.expected}. {self.action}"
