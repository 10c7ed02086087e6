"""The n-grams of a batch of texts, each known by a 64-bit hash.

A text is a bag of *terms*, which are its words and its pairs of neighbouring words. Each term is an n-gram itself,
and a word also has the runs of 2 to 5 characters within it. Terms repeat a lot in a batch, so the n-grams are listed
once for each different term, and the much larger matrix of texts × n-grams is never made.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import count
from typing import Any, NamedTuple, Self

import numpy as np
from xxhash import xxh3_64_intdigest

from stream_cp.maths.arrays import Floats, Ints, Texts
from stream_cp.model.text.words import words

_LONGEST_RUN = 5
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
"""Odd, with well mixed bits. Products wrap around at 64 bits."""
_ROWS_AT_ONCE = 1024


def sparse(values: Floats, rows: Ints, columns: Ints, shape: tuple[int, int]) -> Any:
    """The values must be in the order of their rows. Only a model with text pays for importing scipy."""
    from scipy.sparse import csr_array

    ends = rows.searchsorted(np.arange(shape[0] + 1))
    return csr_array((values.astype(np.float32), columns, ends), shape)


class Terms(NamedTuple):
    """The terms of one text column."""

    counts: Any
    """A sparse matrix of texts × terms. A term that comes n times counts 1 + log n."""
    word_count: int
    """The first so many terms are words."""
    keys: Ints
    """The different n-grams, in order."""
    ngrams: Any
    """A sparse matrix of terms × those n-grams."""

    @classmethod
    def of(cls, texts: Iterable[str | None], column: int) -> Self:
        """The same n-gram has another key in each column."""
        index, found, lengths = defaultdict[str, int](count().__next__), list[int](), []
        for each in map(words, texts):
            found += map(index.__getitem__, each)
            lengths.append(len(each))
        codes, rows = np.array(found, np.intp), np.repeat(np.arange(len(lengths)), lengths)
        hashes = np.array([xxh3_64_intdigest(word.encode()) for word in index], np.uint64)
        follows = rows[1:] == rows[:-1]
        pairs, pair_codes = np.unique(
            (hashes[codes[:-1]] * _MULTIPLIER + hashes[codes[1:]])[follows], return_inverse=True
        )
        total = len(hashes) + len(pairs)
        cells = np.concatenate([rows * total + codes, rows[1:][follows] * total + len(hashes) + pair_codes])
        cells, times = np.unique(cells, return_counts=True)
        counts = sparse(1 + np.log(times), cells // total, cells % total, (len(lengths), total))

        runs, owners = _runs(list(index))
        every = np.concatenate([hashes, pairs, *runs]) * _MULTIPLIER + np.uint64(column)
        keys, places = np.unique(every.view(np.int64), return_inverse=True)
        terms = np.concatenate([np.arange(total), *owners])
        order = np.argsort(terms, kind="stable")
        ngrams = sparse(np.ones(len(terms)), terms[order], places[order], (total, len(keys)))
        return cls(counts, len(hashes), keys, ngrams)

    def frequencies(self) -> Ints:
        """For each n-gram, the number of texts that hold it."""
        total = np.zeros(len(self.keys), np.intp)
        for start in range(0, self.counts.shape[0], _ROWS_AT_ONCE):
            held = self.counts[start : start + _ROWS_AT_ONCE] @ self.ngrams
            total += np.bincount(held.indices, minlength=len(total))
        return total

    def mass(self, values: Floats, *, pairs: bool = True) -> Floats:
        """For each text, the sum of these values of its n-grams."""
        of_terms = self.ngrams @ values.astype(np.float32)
        if not pairs:
            of_terms[self.word_count :] = 0
        return np.asarray(self.counts @ of_terms)


def terms_of(categories: Texts, columns: Iterable[int]) -> list[Terms]:
    return [Terms.of(categories[:, column].tolist(), column) for column in columns]


def _runs(found: list[str]) -> tuple[list[Any], list[Ints]]:
    """The hash of each run of characters in these words, with a space around each word; and which word it is in."""
    padded = "".join([f" {word} " for word in found])
    characters = np.frombuffer(padded.encode("utf-32-le"), np.uint32).astype(np.uint64)
    owner = np.repeat(np.arange(len(found)), [len(word) + 2 for word in found])
    rolling, runs, owners = characters, [], []
    for last in range(1, _LONGEST_RUN):
        rolling = rolling[:-1] * _MULTIPLIER + characters[last:]
        within = owner[last:] == owner[: len(rolling)]
        runs.append(rolling[within])
        owners.append(owner[last:][within])
    return runs, owners
