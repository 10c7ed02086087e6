"""Fits the weights of a text layer by AdaGrad, which touches only the n-grams that a batch holds."""

from dataclasses import replace
from typing import Any

import numpy as np

from stream_cp.maths.arrays import Floats, Ints
from stream_cp.model.schema import Rows
from stream_cp.model.text.layer import TextLayer

TEXT_RATE = 3.0
_DROPOUT = 0.1
"""The share of a text's terms that each step leaves out, so that no class rests on one word."""


class TextDescent:
    """Trains a copy of a layer on batches of these rows. Call `logits` and `step` in turn."""

    def __init__(self, layer: TextLayer, rows: Rows, rng: np.random.Generator) -> None:
        from scipy.sparse import hstack, vstack

        bags, self._rng = layer.bags(rows), rng
        self._terms = hstack([each.terms for each in bags], "csr")
        self._ngrams = vstack([each.ngrams for each in bags], "csr")
        self.layer = replace(layer, weights=layer.weights.copy())
        self._squares = np.ones(len(layer.keys), np.float32)

    def logits(self, batch: Ints) -> Floats:
        terms = self._terms[batch]
        terms.data *= (self._rng.random(len(terms.data)) >= _DROPOUT) / np.float32(1 - _DROPOUT)
        used, terms = _compact(terms)
        places, ngrams = _compact(self._ngrams[used])
        weights = self.layer.weights[places]
        self._batch = terms, ngrams, places, weights
        return np.asarray(terms @ (ngrams @ weights))

    def step(self, error: Floats, rate: float) -> None:
        """`error` is the gradient of the batch's mean loss by its logits."""
        terms, ngrams, places, weights = self._batch
        gradient = ngrams.T @ (terms.T @ (error * len(error)))
        self._squares[places] += np.einsum("ij,ij->i", gradient, gradient)
        gradient *= (rate / np.sqrt(self._squares[places]))[:, None]
        weights -= gradient
        self.layer.weights[places] = weights


def _compact(matrix: Any) -> tuple[Ints, Any]:
    """The columns of a sparse matrix that are in use, and the matrix with those alone."""
    used = np.zeros(matrix.shape[1], bool)
    used[matrix.indices] = True
    columns, places = np.flatnonzero(used), np.empty(len(used), matrix.indices.dtype)
    places[columns] = np.arange(len(columns))
    return columns, type(matrix)(
        (matrix.data, places[matrix.indices], matrix.indptr), (matrix.shape[0], len(columns))
    )
