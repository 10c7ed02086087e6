"""One line of the report."""

from typing import Literal

from msgspec import Struct

Level = Literal["ok", "warning", "error"]


class Finding(Struct, frozen=True):
    subject: str
    level: Level
    """An `error` means that `run` would not work. A `warning` means that it would, but not as well as it should."""
    text: str
