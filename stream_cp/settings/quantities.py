"""Numbers that are written with a unit, such as `90s` or `2GB`."""

import re

from stream_cp.errors import UserError

UNITS: dict[str, dict[str, float]] = {
    "duration": {"": 1, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86_400},
    "size": {"": 1, "b": 1, "kb": 10**3, "mb": 10**6, "gb": 10**9, "tb": 10**12, "mib": 2**20, "gib": 2**30},
}


def quantity(text: str, unit: str) -> float:
    """In seconds for a duration, and in whole bytes for a size. With any other `unit`, it is a plain number."""
    scales = UNITS.get(unit, {"": 1})
    found = re.fullmatch(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?)\s*([a-z]*)\s*", text.lower())
    if not found or found[2] not in scales:
        units = f", with one of the units {', '.join(filter(None, scales))}" if unit in UNITS else ""
        raise UserError(f"write a number{units}")
    value = float(found[1]) * scales[found[2]]
    return round(value) if unit == "size" else value
