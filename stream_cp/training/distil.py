"""Distillation: the cheapest network that stays faithful to a teacher."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stream_cp.maths.arrays import Floats, Ints
from stream_cp.model.encoder import Encoder
from stream_cp.model.network import Layer, Network
from stream_cp.model.schema import Labelled, Rows, class_indices
from stream_cp.training.adam import descend
from stream_cp.training.fidelity import Judge
from stream_cp.training.growth import with_categories, with_classes
from stream_cp.training.ramps import with_ramps
from stream_cp.training.teachers.base import Teacher, best_power, sharpened
from stream_cp.training.teachers.linear import Linear
from stream_cp.training.transfer import anchors, blends, class_weights

K = dict(T=1.5, rate=0.01, decay=0.01, mult=1.0, big=(192, 96), ramps=256, n=20)
_MAX_ROWS = 60_000
_MAX_CELLS = 30_000_000


@dataclass(frozen=True)
class Lessons:
    """Rows with the teacher's probabilities for them."""

    rows: Rows
    probabilities: Floats

    def __getitem__(self, which: slice | Ints) -> "Lessons":
        return Lessons(self.rows[which], self.probabilities[which])


def distil(
    teacher: Teacher, rows: Rows, rng: np.random.Generator, *, validation: Labelled | None = None
) -> Network:
    if isinstance(teacher, Linear):
        return teacher.network
    encoder = Encoder.fit(rows)
    lessons = _lessons(teacher, rows, encoder, _transfer_size(rows, encoder, len(teacher.classes)), rng)
    if validation is None:
        exam, power = _lessons(teacher, rows, encoder, 2_000, rng), 1.0
    else:
        exam = _lessons(teacher, validation.rows, encoder, 2_000, rng)
        power = best_power(
            teacher.probabilities(validation.rows), class_indices(validation.labels, teacher.classes)
        )
    ramped = lambda: with_ramps(encoder, teacher, rows, K["ramps"], rng)
    return _cheapest(_candidates(encoder, ramped, lessons, _steps(len(rows)), rng), exam, power)


def distil_logged(lessons: Lessons, exam: Lessons, rng: np.random.Generator) -> Network:
    encoder = Encoder.fit(lessons.rows)
    steps = min(_steps(len(lessons.rows)), 100 + len(lessons.rows) // 2)
    return _cheapest(_candidates(encoder, lambda: encoder, lessons, steps, rng), exam, 1.0)


def redistil(
    champion: Network, classes: Sequence[str], teacher: Teacher, rows: Rows, rng: np.random.Generator
) -> Network:
    if isinstance(teacher, Linear):
        return teacher.network
    champion = with_categories(with_classes(champion, classes, teacher.classes), rows)
    size = _transfer_size(rows, champion.encoder, len(teacher.classes)) // 8
    return _taught(
        champion,
        _lessons(teacher, rows, champion.encoder, size, rng),
        _steps(len(rows)) // 8,
        K["rate"] / 4,
        rng,
    )


def _cheapest(candidates: Iterator[Network], exam: Lessons, power: float) -> Network:
    judge = Judge(exam.probabilities, sharpened(exam.probabilities, power))
    tried: list[tuple[float, Network]] = []
    for network in candidates:
        f = judge(network.probabilities(exam.rows))
        if "log" in K:
            K["log"](network, f)
        tried.append((f.shortfall, network))
        if f.shortfall <= (1 if len(network.layers) > 1 else 0.25):
            return network
    least = min(shortfall for shortfall, _ in tried)
    return next(network for shortfall, network in tried if shortfall <= 1.1 * least)


def _candidates(
    encoder: Encoder, ramped: Callable[[], Encoder], lessons: Lessons, steps: int, rng: np.random.Generator
) -> Iterator[Network]:
    classes = lessons.probabilities.shape[1]
    yield _least_squares(encoder, lessons)
    if len(encoder.heavy):
        yield _least_squares(replace(encoder, heavy=encoder.heavy[:0]), lessons)
    small = Network.random(encoder, [max(64, 2 * classes), max(32, classes)], classes, rng)
    yield _taught(small, lessons, steps // 2, K["rate"], rng)
    large = Network.random(
        ramped(), [max(K["big"][0], 3 * classes), max(K["big"][1], 2 * classes)], classes, rng
    )
    yield _taught(large, lessons, steps, K["rate"], rng)


def _least_squares(encoder: Encoder, lessons: Lessons) -> Network:
    """No hidden layer. A linear teacher's log-probabilities are linear, so this recovers it in one step."""
    every = 1 + len(lessons.rows) // max(10_000, 10 * encoder.width)
    encoded = encoder(lessons.rows[::every]).astype(np.float64)
    probabilities = lessons.probabilities[::every]
    logits = np.log(np.maximum(probabilities, 1e-30))
    logits -= logits.mean(axis=1, keepdims=True)
    centre = encoded.mean(axis=0)
    encoded -= centre
    weights = np.linalg.solve(encoded.T @ encoded + 1e-3 * np.eye(encoder.width), encoded.T @ logits)
    bias = logits.mean(axis=0) - centre @ weights
    return Network(encoder, (Layer(weights.astype(np.float32), bias.astype(np.float32)),))


def _taught(network: Network, lessons: Lessons, steps: int, rate: float, rng: np.random.Generator) -> Network:
    T = K["T"]
    lift = np.log(class_weights(lessons.probabilities)).astype(np.float32) / 2
    targets = (lessons.probabilities * np.exp(lift)) ** (1 / T)
    targets = (targets / targets.sum(axis=1, keepdims=True)).astype(np.float32)
    targets[targets < 1e-12] = 0
    *hidden, (weights, bias) = network.layers
    softened = replace(network, layers=(*hidden, Layer(weights / T, (bias + lift) / T)))
    encoded = network.encoder(lessons.rows)
    *hidden, (weights, bias) = descend(
        softened, encoded, targets, rng, steps=steps, rate=rate, decay=K["decay"]
    ).layers
    return replace(network, layers=(*hidden, Layer(weights * T, bias * T - lift)))


def _lessons(teacher: Teacher, rows: Rows, encoder: Encoder, count: int, rng: np.random.Generator) -> Lessons:
    if len(rows) > _MAX_ROWS:
        rows = rows[rng.permutation(len(rows))[:_MAX_ROWS]]
    known = teacher.probabilities(rows)
    made = blends(rows, anchors(known, count, rng), encoder, rng)
    return Lessons(Rows.concatenate([rows, made]), np.concatenate([known, teacher.probabilities(made)]))


def _transfer_size(rows: Rows, encoder: Encoder, classes: int) -> int:
    return min(max(K["n"] * len(rows), 4_000), 200_000, _MAX_CELLS // (encoder.width + classes))


def _steps(rows: int) -> int:
    return int(K["mult"] * min(max(rows, 400), 8_000))
