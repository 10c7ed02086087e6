"""The part of a network that reads text: a weight for each n-gram and class, applied to TF-IDF values."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from stream_cp.maths.arrays import Floats, Ints
from stream_cp.model.schema import Rows
from stream_cp.model.text.ngrams import Terms, sparse, terms_of

_FEWEST_TO_GROW = 2
"""The texts that must hold a new n-gram. Otherwise a stream's ids and typing errors would soon fill the layer."""
_MOST_WEIGHTS, _FEWEST_NGRAMS, _MOST_NGRAMS = 6_000_000, 16_000, 200_000
_SAMPLE_ROWS, _BLOCK = 30_000, 1024
_RARE_TEXTS = 0.01
"""Doubt begins where a text is less familiar than all but this share of the training texts were."""
_FAMILIAR_ENOUGH = 0.5
"""It never begins above this, or a model of very uniform texts would doubt each one that has a new word."""
_LEAST_TRUST = 1e-3
"""Not 0, so that the classes keep their order."""


class Bags(NamedTuple):
    """The TF-IDF values of one text column, as the product of two sparse matrices."""

    terms: Any
    """Texts × terms, scaled so that each text has about the length 1."""
    ngrams: Any
    """Terms × the layer's n-grams."""
    known: Floats
    unknown: Floats
    """For each text, the squared IDF of its words' n-grams that the layer knows, and of those that it does not."""


@dataclass(frozen=True, eq=False)
class TextLayer:
    columns: tuple[int, ...]
    """Where the texts are in `Rows.categories`."""
    keys: Ints
    """The n-grams that it knows, in order."""
    idf: Floats
    weights: Floats
    """N-grams × classes."""
    unknown_idf: float
    familiar: float
    """The familiarity from which a text is trusted fully."""

    def __post_init__(self) -> None:
        if self.weights.ndim != 2 or not self.keys.shape == self.idf.shape == self.weights.shape[:1]:
            raise ValueError("its n-grams and their weights do not fit together")

    @classmethod
    def blank(cls, rows: Rows, columns: tuple[int, ...], classes: int) -> Self:
        """With the commonest n-grams of these rows, and all weights 0."""
        sample = rows[:: 1 + len(rows) // _SAMPLE_ROWS]
        every = terms_of(sample.categories, columns)
        counts = [terms.frequencies() for terms in every]
        keys, seen = np.concatenate([terms.keys for terms in every]), np.concatenate(counts)
        kept = _commonest(seen, _capacity(classes), 1)
        kept = kept[np.argsort(keys[kept])]
        idf, unknown_idf = _idf(seen[kept], len(sample)), float(_idf(np.zeros(1), len(sample))[0])
        # A training text is judged as a new one would be: without the n-grams that are known only thanks to it.
        least, known, unknown = (
            seen[kept].min(initial=len(sample)),
            np.zeros(len(sample)),
            np.zeros(len(sample)),
        )
        for terms, count in zip(every, counts, strict=True):
            known += terms.mass((count > least) * _idf(count, len(sample)) ** 2, pairs=False)
            unknown += terms.mass((count <= least) * unknown_idf**2, pairs=False)
        familiar = min(float(np.quantile(known / (known + unknown), _RARE_TEXTS)), _FAMILIAR_ENOUGH)
        return cls(
            columns, keys[kept], idf, np.zeros((len(kept), classes), np.float32), unknown_idf, familiar
        )

    def grown(self, rows: Rows) -> Self:
        """With the new n-grams of these rows, at weight 0. Once it is full, they replace those that weigh least."""
        every = terms_of(rows.categories, self.columns)
        keys = np.concatenate([terms.keys for terms in every])
        seen = np.concatenate([terms.frequencies() * (self._places(terms.keys) < 0) for terms in every])
        capacity = _capacity(self.weights.shape[1])
        new = _commonest(seen, max(capacity - len(self.keys), capacity // 10), _FEWEST_TO_GROW)
        if not len(new):
            return self
        old = np.argsort(-np.ptp(self.weights, axis=1), kind="stable")[: capacity - len(new)]
        keys = np.concatenate([self.keys[old], keys[new]])
        idf, order = np.concatenate([self.idf[old], _idf(seen[new], len(rows))]), np.argsort(keys)
        weights = np.pad(self.weights[old], ((0, len(new)), (0, 0)))
        return replace(self, keys=keys[order], idf=idf[order], weights=weights[order])

    def bags(self, rows: Rows) -> list[Bags]:
        return list(map(self._bags, terms_of(rows.categories, self.columns)))

    def logits(self, bags: list[Bags]) -> Floats:
        return np.asarray(sum(each.terms @ (each.ngrams @ self.weights) for each in bags))

    def scores(self, rows: Rows) -> Floats:
        """The logits of any number of rows."""
        blocks = (rows[start : start + _BLOCK] for start in range(0, max(len(rows), 1), _BLOCK))
        return np.concatenate([self.logits(self.bags(block)) for block in blocks])

    def trust(self, rows: Rows, bags: list[Bags], *, alone: bool) -> Floats:
        """1 for text like that of training, falling to nearly 0 where it is half as familiar as that ever was.

        Beside other features, an empty text is only a missing value. If the texts are `alone`, it says nothing.
        """
        written = rows.categories[:, self.columns].astype(bool).T | alone
        known = (written * [each.known for each in bags]).sum(axis=0)
        total = known + (written * [each.unknown for each in bags]).sum(axis=0)
        enough = self.familiar * total
        ratio = np.divide(known, enough, out=np.ones(len(rows)), where=enough > 0)
        return np.asarray((2 * ratio - 1).clip(_LEAST_TRUST, 1))

    def _places(self, keys: Ints) -> Ints:
        """-1 for an n-gram that it does not know."""
        if not len(self.keys):
            return np.full(len(keys), -1)
        places = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[places] == keys, places, -1)

    def _bags(self, terms: Terms) -> Bags:
        places = self._places(terms.keys)
        idf, is_known = np.zeros(len(places), np.float32), places >= 0
        idf[is_known] = self.idf[places[is_known]]
        counts, ngrams = terms.counts, terms.ngrams
        known = terms.mass(idf**2, pairs=False)
        unknown = terms.mass(~is_known * self.unknown_idf**2, pairs=False)
        # The terms are taken to share no n-gram, which makes a text's length a sum over them.
        rows = np.repeat(np.arange(len(known)), np.diff(counts.indptr))
        lengths = np.sqrt(np.bincount(rows, counts.data**2 * (ngrams @ idf**2)[counts.indices]))
        scaled = sparse(counts.data / np.maximum(lengths, 1)[rows], rows, counts.indices, counts.shape)
        kept = is_known[ngrams.indices]
        columns, ends = ngrams.indices[kept], np.concatenate([[0], kept.cumsum()])[ngrams.indptr]
        values = ngrams.data[kept] * idf[columns], places[columns], ends
        return Bags(scaled, type(ngrams)(values, (ngrams.shape[0], len(self.keys))), known, unknown)


def _capacity(classes: int) -> int:
    return min(max(_MOST_WEIGHTS // classes, _FEWEST_NGRAMS), _MOST_NGRAMS)


def _commonest(seen: Ints, most: int, fewest: int) -> Ints:
    return np.argsort(-seen, kind="stable")[: min(most, np.count_nonzero(seen >= fewest))]


def _idf(seen: Any, texts: int) -> Floats:
    return np.asarray(1 + np.log((1 + texts) / (1 + seen)), np.float32)
