"""Finds the rows that must stay on one side of a split: copies of a row, and the rows of a group.

A teacher that has learnt a row knows its copies by heart, so a calibration made from those would promise too much.
But equal rows are not always copies. With few and coarse features, new events repeat the training rows too, and
then the calibration should hold such repeats.
"""

import math
from collections import Counter
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from stream_cp.maths.arrays import Bools, Floats, Ints
from stream_cp.model.schema import Labelled
from stream_cp.model.text.words import words

_FEWEST_DISTINCT = 50
"""A table with fewer different rows is taken to have coarse features, whatever they look like."""
_FEWEST_TEXTS = 500
"""Fewer different texts are taken to come from templates, which new events will repeat too."""
_MOST_COLUMNS = 64
"""So many columns are plenty to tell that a row is unlikely to come twice."""


class Units(NamedTuple):
    of_row: Ints
    """Each row's unit. Units are numbered in the order of their first rows."""
    is_copy: Bools
    """Whether the row is a copy of an earlier one."""

    @property
    def total(self) -> int:
        return int(self.of_row.max(initial=-1)) + 1

    def rows(self, units: Ints, *, copies: bool = False) -> Ints:
        """The rows of these units, in their order."""
        place = np.full(self.total, -1)
        place[units] = np.arange(len(units))
        chosen = np.flatnonzero((place[self.of_row] >= 0) & (copies | ~self.is_copy))
        return chosen[np.argsort(place[self.of_row[chosen]], kind="stable")]


def find_units(data: Labelled) -> Units:
    rows = np.arange(len(data))
    originals = linked = _originals(data)
    if data.groups is not None:
        firsts = np.where(pd.isna(data.groups), rows, _firsts(data.groups))
        links = np.tile(rows, 2), np.concatenate([originals, firsts])
        linked = connected_components(coo_array((np.ones(2 * len(rows)), links), (len(rows),) * 2))[1]
    return Units(pd.factorize(linked)[0], originals != rows)


def fingerprints(data: Labelled, *, with_labels: bool = True) -> Any:
    """A pandas series with a hash of each row."""
    parts = (data.rows.numbers, data.rows.categories, data.labels)[: 2 + with_labels]
    frame = pd.concat(map(pd.DataFrame, parts), axis=1, ignore_index=True)
    return pd.util.hash_pandas_object(frame, index=False)


def _originals(data: Labelled) -> Ints:
    """For each row, the first row of which it is a copy, or else the row itself."""
    rows = np.arange(len(data))
    if not len(rows):
        return rows
    first_with_features, first_equal = (
        _firsts(fingerprints(data, with_labels=each)) for each in (False, True)
    )
    if (first_equal == rows).all():
        return rows
    counts = np.unique_counts(first_equal).counts
    # Where every row stands a multiple of k times, the whole table was copied, however coarse its features are.
    factor = int(np.gcd.reduce(counts)) if len(counts) >= _FEWEST_DISTINCT else 1
    # Each run of k equal rows is then one original and its copies.
    nth = pd.Series(first_equal).groupby(first_equal).cumcount().to_numpy() // factor
    originals = _firsts(first_equal * len(rows) + nth)
    if len(set(first_with_features.tolist())) < _FEWEST_DISTINCT:
        return originals
    # Copies have one label. Equal features with different labels were drawn one by one.
    one_label = ~np.isin(first_with_features, first_with_features[first_equal != first_with_features])
    return np.where(one_label & (_expected_repeats(data) < factor), first_equal, originals)


def _expected_repeats(data: Labelled) -> Floats:
    """How often each row would come by chance, if its columns were independent of one another."""
    columns = [*data.rows.numbers.T, *data.rows.categories.T]
    for at in data.schema.text_columns:
        if len(set(texts := data.rows.categories[:, at].tolist())) >= _FEWEST_TEXTS:
            return np.minimum(_of_columns(columns), len(data) * _chance_of_words(texts))
    return _of_columns(columns)


def _chance_of_words(texts: list[str | None]) -> Floats:
    """Each text's chance if its words were independent. "Thanks" comes again by chance, and a sentence does not."""
    counts = Counter(chain.from_iterable(set(words(text)) for text in texts))
    return np.array(
        [math.prod(counts[word] / len(texts) for word in dict.fromkeys(words(text))) for text in texts]
    )


def _of_columns(columns: list[Any]) -> Floats:
    rows = len(columns[0])
    expected = np.full(rows, float(rows))
    for column in columns[:: 1 + len(columns) // _MOST_COLUMNS]:
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        expected *= np.bincount(codes)[codes] / rows
    return expected


def _firsts(values: Any) -> Ints:
    """For each value, the position at which it first stands."""
    codes = pd.factorize(values, use_na_sentinel=False)[0]
    return np.asarray(np.unique(codes, return_index=True)[1][codes])
