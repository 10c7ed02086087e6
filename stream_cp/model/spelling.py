"""Other spellings of the name of a class or a category."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from stream_cp.maths.arrays import Texts

_WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))\.0+")
_TRUTH_PAIRS = (("false", "true"), ("0", "1"), ("f", "t"))
"""How JSON, MySQL and PostgreSQL's CSV write a truth value."""


def plain(name: str) -> str:
    """The one spelling of a value that tools write in several ways: True is true, and 1.0 is 1."""
    if name.lower() in ("true", "false"):
        return name.lower()
    return whole[1] if (whole := _WHOLE.fullmatch(name)) else name


def as_classes(labels: Texts, classes: Sequence[str]) -> Texts:
    """Each label as its class is spelt. One that names no class gets its plain spelling, and None stays None."""
    names = labels.tolist()
    if not (others := set(names).difference(classes, [None])):
        return labels
    by_plain = {plain(name): name for name in classes}
    for own in _TRUTH_PAIRS:
        if by_plain.keys() == set(own):
            by_plain = {word: by_plain[own[side]] for pair in _TRUTH_PAIRS for side, word in enumerate(pair)}
    meant = {label: by_plain.get(plain(label), plain(label)) for label in others}
    return np.array([meant.get(label, label) for label in names], dtype=object)


def one_spelling(labels: Texts) -> Texts:
    """With each class in its commonest spelling."""
    commonest = {plain(name): name for name, _ in reversed(Counter(labels.tolist()).most_common())}
    if commonest.keys() == {"false", "true", "0", "1"}:
        del commonest["0"], commonest["1"]
    return as_classes(labels, list(commonest.values()))


def renamed(labels: Texts, label_map: Mapping[str, str]) -> Texts:
    """The map's keys may be spelt in another way than the labels are."""
    if not label_map:
        return labels
    by_plain = {plain(old): new for old, new in label_map.items()}
    new = {old: label_map.get(old, by_plain.get(plain(old), old)) for old in set(labels.tolist()) - {None}}
    return np.array([new.get(label) for label in labels.tolist()], dtype=object)


def gist(name: str) -> str:
    """A name less its case and idle punctuation. Signs stay: A+ is not A-, nor 1.5 the same as 15."""
    folded = re.sub(r"^(-?\d+)[.,]0+$", r"\1", unicodedata.normalize("NFKC", name).casefold())
    return re.sub(r"""[\s_'"!]|[.,](?!\d)|(?<=[^\W\d])-(?=\w)""", "", folded)


def respellings(labels: Iterable[str], classes: Sequence[str]) -> dict[str, str]:
    """Those of these unknown labels that have the gist of a class, each with that class."""
    by_gist = {gist(name): name for name in classes}
    return {label: by_gist[gist(label)] for label in labels if gist(label) in by_gist}


def truth_letters(categories: Collection[str | None]) -> dict[str, str]:
    """If a column's categories are PostgreSQL's `t` and `f`, the word that JSON has for each."""
    return {"true": "t", "false": "f"} if set(categories) - {None} == {"t", "f"} else {}


def aliases(category: str) -> list[str]:
    """How other programs write the same whole number or truth value."""
    if whole := re.fullmatch(r"(-?\d+)(\.0)?", category):
        return [whole[1], f"{whole[1]}.0"]
    if category.lower() in ("true", "false"):
        return [category.lower(), category.title(), category.upper()]
    return []
