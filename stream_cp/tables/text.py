"""Tells a column of sentences from one of categories, names or ids."""

import polars as pl

from stream_cp.model.text.words import UNSPACED
from stream_cp.tables.column import Column

_SAMPLE = 5_000
_FEW_VALUES, _MANY_VALUES = 10, 50
_PHRASE_WORDS, _SENTENCE_WORDS = 3, 6
_WORD = rf"(?:^|\s)\p{{P}}?[[\p{{L}}\p{{M}}]--[{UNSPACED}]]+(?:['’-]\p{{L}}+)*\b"


def holds_text(column: Column) -> bool:
    """Sentences with many different values, or phrases of a few words that seldom repeat and are not names."""
    if column.cells.dtype != pl.String:
        return False
    values = column.categories().drop_nulls()
    distinct = values.unique(maintain_order=True)
    if len(distinct) <= _FEW_VALUES:
        return False
    sample = distinct.gather_every(1 + len(distinct) // _SAMPLE)
    spaced = int(sample.str.count_matches(_WORD).sum())
    # In a script without spaces, a word has about two characters.
    words = spaced + int(sample.str.count_matches(f"[{UNSPACED}]").sum()) / 2
    seldom_repeats = len(distinct) > len(values) / 5
    if words >= _SENTENCE_WORDS * len(sample):
        return seldom_repeats or len(distinct) > _MANY_VALUES
    capitalised = int(sample.str.count_matches(r"(?:^|\s)\p{P}?\p{Lu}\p{Ll}").sum())
    return words >= _PHRASE_WORDS * len(sample) and seldom_repeats and capitalised < 0.7 * words
