"""Distillation: the cheapest network that stays faithful to a teacher."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from stream_cp.maths.arrays import Ints, Texts
from stream_cp.model.encoder import Encoder
from stream_cp.model.network import Network
from stream_cp.model.schema import Labelled, Rows, Schema, class_indices
from stream_cp.model.teachers.base import Teacher
from stream_cp.model.teachers.linear import Linear
from stream_cp.model.teachers.online import Online
from stream_cp.model.teachers.reading import sentence_encoder
from stream_cp.model.text.layer import TextLayer
from stream_cp.training.fidelity import Fidelity, fidelity
from stream_cp.training.fit_network import (
    TransferSet,
    fit_by_descent,
    fit_by_least_squares,
    fit_text_to_teacher,
    with_text,
)
from stream_cp.training.growth import with_categories, with_classes, with_words
from stream_cp.training.ramps import with_ramps
from stream_cp.training.transfer import most_splices, text_length, transfer_set


class _Size(NamedTuple):
    hidden: tuple[int, ...]
    units_a_class: float
    """The least width of a layer, as one much narrower than the output could not span it."""
    most_steps: int
    rate: float

    def widths(self, classes: int) -> list[int]:
        return [max(units, min(int(self.units_a_class * classes), 384)) for units in self.hidden]

    def steps(self, rows: int) -> int:
        return min(max(rows, 400), self.most_steps)


_SMALL = _Size((64, 32), 1, 2_000, 0.01)
_LARGE = _Size((176, 80), 2.5, 8_000, 0.004)
_MAX_RAMPS = 448
_FAITHFUL = Fidelity(r2=0.85, growth=0.015)
_FAITHFUL_IF_LINEAR = Fidelity(r2=0.99, growth=0.005)
"""Stricter, as the next size up costs so little more."""
_VERY_FAITHFUL = Fidelity(r2=0.975, growth=0.015)
"""On unseen rows R² comes out about 0.01 lower than on blends."""
_LARGE_TABLE, _FAITHFUL_IF_LARGE = 2_000, Fidelity(r2=0.93, growth=0.015)
"""From this many rows on, a network without ramps has sets as small as its teacher's at this R².

Ramps would add about 0.015 to R², and cost a scorer a fifth of its speed.
"""
_CLOSER = {
    _Size(hidden=(64, 32), units_a_class=1, most_steps=12_000, rate=0.007): 150_000_000,
    _Size(hidden=(96, 64), units_a_class=2, most_steps=24_000, rate=0.0035): 1_600_000_000,
}
"""The sizes of a thorough distillation, each with its most steps × weights, which bounds the time on a wide table."""
_SCATTERED_PER_ROW = 500
_RAMPS_PER_NUMBER, _MOST_RAMPS = 4, 1_536
"""Trees split somewhere on every element of an embedding, and a few ramps on each add about 0.015 to R²."""
_HELD_OUT_BLENDS = 2_000
_MAX_BLENDS, _MAX_CELLS = 200_000, 30_000_000
_BLENDS_BESIDE_TEXT, _MAX_CHARACTERS = 60_000, 5_000_000
_NO_TRUTH = np.empty(0, np.intp)


def distil(
    teacher: Teacher,
    schema: Schema,
    rows: Rows,
    rng: np.random.Generator,
    validation: Labelled | None = None,
    *,
    thorough: bool = False,
    labels: Texts | None = None,
) -> Network:
    """Validation rows, which the teacher has not seen, let a smaller network prove itself.

    If it is `thorough` and a few seconds have not given a very close network, it goes on for up to about a minute.
    The student of a sentence encoder, which no n-grams could follow closely, learns from the rows' `labels` as well.
    """
    if isinstance(teacher, Linear):
        return teacher.network
    encoder = Encoder.fit(rows, schema.text_columns)
    taught = (
        class_indices(labels, teacher.classes) if labels is not None and sentence_encoder(teacher) else None
    )
    transfer = transfer_set(
        teacher, schema, rows, encoder, _blends(rows, encoder, teacher), rng, truth=taught
    )
    unseen = validation.rows if validation else rows[-_HELD_OUT_BLENDS:]
    if not encoder.width:
        # With text alone there is one kind of network, and nothing to choose.
        return next(_candidates(encoder, lambda: encoder, transfer, len(rows), rng))
    held_out = transfer_set(teacher, schema, unseen, encoder, _HELD_OUT_BLENDS, rng)
    truth = class_indices(validation.labels, teacher.classes) if validation else _NO_TRUTH
    ramped = partial(with_ramps, encoder, teacher, rows, min(len(rows) // 5, _MAX_RAMPS), rng)
    quick = _cheapest(_candidates(encoder, ramped, transfer, len(rows), rng), held_out, truth)
    # A river classifier, or a teacher that reads text, would take minutes over so many blends.
    if not thorough or isinstance(teacher, Online) or encoder.texts:
        return quick
    wanted = _VERY_FAITHFUL if len(rows) < _LARGE_TABLE else _FAITHFUL_IF_LARGE
    closer = _closer_candidates(teacher, schema, rows, encoder, rng)
    return _closest(chain([quick], closer), held_out, truth, wanted)


def text_layer(teacher: Teacher, schema: Schema, rows: Rows, rng: np.random.Generator) -> TextLayer | None:
    """That of a distilled network, for a student that cannot read text itself."""
    return distil(teacher, schema, rows, rng).text if schema.text_columns else None


def distil_logged(
    schema: Schema, transfer: TransferSet, held_out: TransferSet, truth: Ints, rng: np.random.Generator
) -> Network:
    """From logged rows alone, as a teacher that is not here can label no blends."""
    encoder = Encoder.fit(transfer.rows, schema.text_columns)
    # Each row is met only so often, or with no blends the network would memorise them.
    rows = len(transfer) // 2
    if len(transfer) > _MAX_BLENDS:
        transfer = transfer[transfer.draw(_MAX_BLENDS, rng)]
    return _cheapest(_candidates(encoder, lambda: encoder, transfer, rows, rng), held_out, truth)


def redistil(
    live: Network,
    classes: Sequence[str],
    teacher: Teacher,
    schema: Schema,
    rows: Rows,
    rng: np.random.Generator,
) -> Network:
    """From the weights of a live network that has these `classes`, to a network over the teacher's.

    The result needs a new calibration.
    """
    if isinstance(teacher, Linear):
        return teacher.network
    start = with_categories(with_classes(live, classes, teacher.classes), rows)
    transfer = transfer_set(
        teacher, schema, rows, start.encoder, _blends(rows, start.encoder, teacher) // 12, rng
    )
    if start.text:
        return fit_text_to_teacher(with_words(start, rows), transfer, rng)
    if len(start.layers) == 1:
        return fit_by_least_squares(start.encoder, transfer)
    size = _SMALL if live.shape[1:-1] == _SMALL.widths(len(classes)) else _LARGE
    return fit_by_descent(start, transfer, rng, steps=size.steps(len(rows)) // 8, rate=size.rate / 2)


def _candidates(
    encoder: Encoder,
    ramped: Callable[[], Encoder],
    transfer: TransferSet,
    rows: int,
    rng: np.random.Generator,
) -> Iterator[Network]:
    """From the cheapest to serve to the dearest. Each is fitted only if it is asked for."""
    for network in _without_text(encoder, ramped, transfer, rows, rng):
        yield (
            fit_text_to_teacher(with_text(network, transfer.rows), transfer, rng)
            if encoder.texts
            else network
        )


def _without_text(
    encoder: Encoder,
    ramped: Callable[[], Encoder],
    transfer: TransferSet,
    rows: int,
    rng: np.random.Generator,
) -> Iterator[Network]:
    classes = transfer.probabilities.shape[1]
    if len(encoder.heavy):
        # A user's linear model is linear in the raw numbers, not in the compressed ones.
        yield fit_by_least_squares(replace(encoder, heavy=encoder.heavy[:0]), transfer)
    yield fit_by_least_squares(encoder, transfer)
    small = Network.random(encoder, _SMALL.widths(classes), classes, rng)
    yield fit_by_descent(small, transfer, rng, steps=_SMALL.steps(rows), rate=_SMALL.rate)
    large = Network.random(ramped(), _LARGE.widths(classes), classes, rng)
    yield fit_by_descent(large, transfer, rng, steps=_LARGE.steps(rows), rate=_LARGE.rate)


def _closer_candidates(
    teacher: Teacher, schema: Schema, rows: Rows, encoder: Encoder, rng: np.random.Generator
) -> Iterator[Network]:
    """They learn from many scattered blends. With so many, the teacher's probabilities need no softening."""
    classes = len(teacher.classes)
    count = min(_SCATTERED_PER_ROW * len(rows), _MAX_BLENDS, 2 * _MAX_CELLS // (encoder.width + classes))
    transfer = transfer_set(teacher, schema, rows, encoder, count, rng, scattered=True)
    ramps = min(max(_RAMPS_PER_NUMBER * len(encoder.centre), _MAX_RAMPS), _MOST_RAMPS)
    for size, work in _CLOSER.items():
        inputs = encoder if size.hidden == _SMALL.hidden else with_ramps(encoder, teacher, rows, ramps, rng)
        network = Network.random(inputs, size.widths(classes), classes, rng)
        weights = sum(layer.weights.size for layer in network.layers)
        steps = min(size.steps(len(transfer) // 6), max(work // weights, 1_000))
        yield fit_by_descent(network, transfer, rng, steps=steps, rate=size.rate, temperature=1)


def _cheapest(candidates: Iterator[Network], held_out: TransferSet, truth: Ints) -> Network:
    """The first that is faithful, or else the first that is about as good as the best."""
    tried: list[tuple[float, Network]] = []
    for network in candidates:
        found = fidelity(held_out.probabilities, network.predict(held_out.rows), truth)
        if _is_faithful(found, network, _FAITHFUL):
            return network
        tried.append((found.growth + (1 - found.r2) / 2, network))
    least = min(loss for loss, _ in tried)
    return next(network for loss, network in tried if loss <= least + 0.005)


def _closest(candidates: Iterator[Network], held_out: TransferSet, truth: Ints, wanted: Fidelity) -> Network:
    """The first that is as faithful as is wanted, or else the closest. Smaller sets do not make up for R²."""
    tried: list[tuple[float, Network]] = []
    for network in candidates:
        found = fidelity(held_out.probabilities, network.predict(held_out.rows), truth)
        if _is_faithful(found, network, wanted):
            return network
        tried.append((max(found.growth - wanted.growth, 0) + (1 - found.r2), network))
    return min(tried, key=lambda pair: pair[0])[1]


def _is_faithful(found: Fidelity, network: Network, wanted: Fidelity) -> bool:
    wanted = wanted if len(network.layers) > 1 else _FAITHFUL_IF_LINEAR
    return found.r2 >= wanted.r2 and found.growth <= wanted.growth


def _blends(rows: Rows, encoder: Encoder, teacher: Teacher) -> int:
    count = min(max(20 * len(rows), 4_000), _MAX_BLENDS, _MAX_CELLS // (encoder.width + len(teacher.classes)))
    if not encoder.texts:
        return count
    length = text_length(rows, encoder.texts)
    # With text alone, a blend that has no new text would only repeat a row.
    most = _BLENDS_BESIDE_TEXT if encoder.width else most_splices(teacher, length)
    return min(count, most, int(_MAX_CHARACTERS / length))
