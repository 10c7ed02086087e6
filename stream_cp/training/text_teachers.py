"""The built-in teachers for rows that hold text, when no sentence encoder reads it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from stream_cp.model.encoder import Encoder
from stream_cp.model.network import Layer, Network
from stream_cp.model.schema import Labelled, class_indices
from stream_cp.model.teachers.base import Teacher, losses
from stream_cp.model.teachers.linear import Linear
from stream_cp.model.teachers.reading import Reader, Reading
from stream_cp.model.text.layer import TextLayer
from stream_cp.training.built_in_teachers import NEVER, fit_linear
from stream_cp.training.fit_network import fit_text, with_text
from stream_cp.training.text_descent import TEXT_RATE

_RATES = (TEXT_RATE, TEXT_RATE / 3, TEXT_RATE / 10, TEXT_RATE / 100)
"""A lower rate keeps the weights smaller, as a penalty would. That suits texts which say little of the label."""
_FOLDS = 3


def fit_linear_with_text(data: Labelled, validation: Labelled, classes: tuple[str, ...], seed: int) -> Linear:
    """Starts from the other features alone, and lowers the rate for as long as that helps on the validation rows."""
    encoder = Encoder.fit(data.rows, data.schema.text_columns)
    start = fit_linear(data, validation, classes).network if encoder.width else _prior(encoder, data, classes)
    start = with_text(start, data.rows)
    tried: list[tuple[float, Linear]] = []
    for rate in _RATES:
        teacher = Linear(classes, _fitted(start, data, classes, seed, rate))
        tried.append((float(losses(teacher, validation).mean()), teacher))
        if len(tried) > 1 and tried[-1][0] > tried[-2][0]:
            break
    return min(tried, key=lambda pair: pair[0])[1]


def fit_stacked(
    data: Labelled, classes: tuple[str, ...], seed: int, fit: Callable[[Labelled, Reader], Teacher]
) -> Reading:
    """`fit` gets, in place of the texts, a score for each class from a linear model of them.

    A row's scores come from a model that has not learnt that row, or the teacher would trust them too much.
    """
    everything, numbers = _text_model(data, classes, seed), np.zeros((len(data), len(classes)))
    # Copies of a text share a fold.
    texts = map(tuple, data.rows.categories[:, data.schema.text_columns].tolist())
    first: dict[tuple[str | None, ...], int] = {}
    folds = (
        np.array([first.setdefault(text, len(first)) if any(text) else row for row, text in enumerate(texts)])
        % _FOLDS
    )
    for fold in range(_FOLDS):
        held = folds == fold
        reader = everything if held.all() else _text_model(data[~held], classes, seed)
        numbers[held] = reader.numbers(data.rows[held])
    return Reading(everything, fit(everything.labelled(data, numbers), everything))


def _text_model(data: Labelled, classes: tuple[str, ...], seed: int) -> Reader:
    columns = data.schema.text_columns
    only_text = replace(data.rows, numbers=data.rows.numbers[:, :0])
    blank = Encoder.fit(only_text, tuple(range(only_text.categories.shape[1])))
    start = replace(_prior(blank, data, classes), text=TextLayer.blank(only_text, columns, len(classes)))
    layer = _fitted(start, replace(data, rows=only_text), classes, seed, _RATES[1]).text
    assert layer is not None
    return Reader(data.schema, layer)


def _prior(encoder: Encoder, data: Labelled, classes: tuple[str, ...]) -> Network:
    counts = np.bincount(class_indices(data.labels, classes), minlength=len(classes))
    bias = np.where(counts > 0, np.log(np.maximum(counts, 1) / len(data)), NEVER).astype(np.float32)
    return Network(encoder, (Layer(np.zeros((encoder.width, len(classes)), np.float32), bias),))


def _fitted(start: Network, data: Labelled, classes: tuple[str, ...], seed: int, rate: float) -> Network:
    targets = np.eye(len(classes), dtype=np.float32)[class_indices(data.labels, classes)]
    return fit_text(start, data.rows, targets, np.random.default_rng(seed), rate)
