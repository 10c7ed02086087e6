"""How a setting is declared.

A setting is a field of a `Settings` struct, annotated with `Meta(description=...)` and its bounds. The field
`label_delay` becomes `--label-delay`, `STREAM_CP_LABEL_DELAY` and the config key `label_delay`. A tuple is a
repeatable flag, and a dict a repeatable `KEY=VALUE` flag. `extra` may hold one of the markers below.
"""

import msgspec

DURATION = {"unit": "duration"}
"""Seconds, written as `90s`, `15m`, `4h` or `30d`."""
SIZE = {"unit": "size"}
"""Bytes, written as `500MB` or `2GB`."""


class Settings(msgspec.Struct, frozen=True):
    """A group of related settings."""
