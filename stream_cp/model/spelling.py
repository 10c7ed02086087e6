"""Other spellings of the name of a class or a category."""

import re
import unicodedata
from collections.abc import Iterable, Sequence


def gist(name: str) -> str:
    """A name less its case and idle punctuation. Signs stay: A+ is not A-, nor 1.5 the same as 15."""
    plain = re.sub(r"^(-?\d+)[.,]0+$", r"\1", unicodedata.normalize("NFKC", name).casefold())
    return re.sub(r"""[\s_'"!]|[.,](?!\d)|(?<=[^\W\d])-(?=\w)""", "", plain)


def respellings(labels: Iterable[str], classes: Sequence[str]) -> dict[str, str]:
    """Those of these unknown labels that have the gist of a class, each with that class."""
    by_gist = {gist(name): name for name in classes}
    return {label: by_gist[gist(label)] for label in labels if gist(label) in by_gist}


def aliases(category: str) -> list[str]:
    """How other programs write the same whole number or truth value."""
    if whole := re.fullmatch(r"(-?\d+)(\.0)?", category):
        return [whole[1], f"{whole[1]}.0"]
    if category.lower() in ("true", "false"):
        return [category.lower(), category.title(), category.upper()]
    return []
