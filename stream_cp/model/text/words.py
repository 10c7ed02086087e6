"""Splits text of any script into words. Stored models depend on these rules, so a change needs a new bundle format."""

import re
import unicodedata

UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
"""The scripts that are written without spaces: Thai, Lao, Burmese, Khmer, kana and Han."""
_MARKS = r"\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
"""Accents and vowel signs, which belong to a word although Python does not count them as letters."""
_LONGEST = 24

_ASCII_WORD = re.compile(rf"\w{{1,{_LONGEST}}}|\S")
_WORD = re.compile(rf"([{UNSPACED}]{{2,}})|((?:[^\W{UNSPACED}]|[{_MARKS}]){{1,{_LONGEST}}}|\S)")


def words(text: str | None) -> list[str]:
    """In lower case. A punctuation mark or an emoji is a word of its own, and an empty text is the one word "".

    In a script without spaces, each two neighbouring characters count as a word.
    """
    if not text:
        return [""]
    if text.isascii():
        return _ASCII_WORD.findall(text.lower()) or [""]
    found: list[str] = []
    # Python's strings can hold lone surrogates, which cannot be hashed as UTF-8.
    whole = text.encode(errors="replace").decode()
    for run, word in _WORD.findall(unicodedata.normalize("NFKC", whole).casefold()):
        found += [word] if word else map(str.__add__, run, run[1:])
    return found or [""]
