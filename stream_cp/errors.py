"""The errors that are the user's to fix. Anything else that is raised is a bug."""

import difflib
from collections.abc import Iterable


class UserError(ValueError):
    """Bad input or settings. The message says what was found, where, and what to do."""


def suggestion(found: str, known: Iterable[str]) -> str:
    """The tail of an error about an unknown name: the nearest known one, or else the first few."""
    names = list(known)
    by_case = {name.casefold(): name for name in names}
    if near := difflib.get_close_matches(found.casefold(), by_case, n=1):
        return f'did you mean "{by_case[near[0]]}"?'
    shown = ", ".join(f'"{name}"' for name in names[:12])
    return f"it has {shown}{', ...' if len(names) > 12 else ''}"
