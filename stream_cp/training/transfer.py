"""The transfer set: real rows, and blends of neighbouring ones, for the teacher to label.

A teacher has memorised its own rows, so only rows that are new to it show how it will treat events.
"""

from collections import Counter

import numpy as np

from stream_cp.maths.arrays import Floats, Ints, Texts
from stream_cp.model.encoder import Encoder
from stream_cp.model.schema import MAX_TEXT_LENGTH, Rows, Schema
from stream_cp.model.teachers.base import Teacher
from stream_cp.model.teachers.reading import sentence_encoder
from stream_cp.model.times import calendar
from stream_cp.training.fit_network import TransferSet

_MAX_REAL = 60_000
_NEIGHBOURS = 12
_CELL = 1024
"""Neighbours are sought only within cells of at most this many rows, which keeps the search near linear."""
_FEW_VALUES = 32
_STRANGERS = 0.15
"""The share of blends made with any row at all. These teach the space between the clusters."""
_MOST_SWAPPED = 0.7, 0.35
"""The largest share of a scattered blend's values that come from its second row, and from its third."""
_AT_ONCE = 10_000
_SPLICES, _ENCODED_SPLICES, _ENCODED_CHARACTERS = 40_000, 6_000, 400_000


def transfer_set(
    teacher: Teacher,
    schema: Schema,
    rows: Rows,
    encoder: Encoder,
    count: int,
    rng: np.random.Generator,
    *,
    scattered: bool = False,
    truth: Ints | None = None,
) -> TransferSet:
    """The real rows in their order, or a share of them that keeps rare classes, and then `count` blends.

    `scattered` blends lie further from the real rows. They teach more, but only if there are very many of them.
    """
    real = TransferSet(rows, teacher.predict(rows), truth)
    if len(real) > _MAX_REAL:
        real = real[np.unique(real.draw(_MAX_REAL, rng))]
    make = scattered_blends if scattered else blends
    made = make(real.rows, around := real.draw(count, rng), encoder, rng)
    for column in schema.text_columns:
        chosen = around[: most_splices(teacher, text_length(rows, schema.text_columns))]
        made.categories[: len(chosen), column] = _splices(real, column, chosen, rng)
    made = with_calendar(made, schema)
    probabilities = np.concatenate([real.probabilities, teacher.predict(made)])
    truth = None if real.truth is None else np.pad(real.truth, (0, count), constant_values=-1)
    return TransferSet(Rows.concatenate([real.rows, made]), probabilities, truth)


def with_calendar(made: Rows, schema: Schema) -> Rows:
    """The parts of a time were blended one by one, and have to agree with its seconds again."""
    for span in (span for feature, span in schema.layout() if feature.kind == "time"):
        made.numbers[:, span] = calendar(made.numbers[:, span.start])
    return made


def text_length(rows: Rows, columns: tuple[int, ...]) -> float:
    """The characters of text in an average row, and at least 1."""
    return max(sum(map(len, filter(None, rows.categories[:, columns].ravel().tolist()))) / len(rows), 1.0)


def most_splices(teacher: Teacher, length: float) -> int:
    """How many blends may have new texts of this length. A sentence encoder takes milliseconds over each."""
    return min(_ENCODED_SPLICES, int(_ENCODED_CHARACTERS / length)) if sentence_encoder(teacher) else _SPLICES


def _splices(real: TransferSet, column: int, around: Ints, rng: np.random.Generator) -> list[str | None]:
    """The start of each of these rows' texts, and the end of another, which half of the time has the same class."""
    texts, top = real.rows.categories[:, column], real.probabilities.argmax(axis=1)
    by_class, counts = np.argsort(top, kind="stable"), np.bincount(top)
    alike = by_class[counts.cumsum()[top[around]] - 1 - rng.integers(counts[top[around]])]
    partners = np.where(rng.random(len(around)) < 0.5, alike, rng.integers(len(real), size=len(around)))
    pairs = zip(
        texts[around].tolist(), texts[partners].tolist(), rng.random((len(around), 2)).tolist(), strict=True
    )
    return [own and other and _splice(own, other, *cuts) for own, other, cuts in pairs]


def _splice(first: str, second: str, end: float, start: float) -> str:
    """Each is cut between two words, or between two characters if it has no spaces."""
    head, tail = (
        text.split(" ") if " " in text or text.isascii() else list(text) for text in (first, second)
    )
    kept = head[: 1 + int(end * len(head))] + tail[int(start * len(tail)) :]
    return (" " if " " in first + second or first.isascii() else "").join(kept)[:MAX_TEXT_LENGTH]


def blends(rows: Rows, around: Ints, encoder: Encoder, rng: np.random.Generator) -> Rows:
    """One new row near each of `around`. A number with few values is always one that was seen."""
    count = len(around)
    partners = _neighbours(encoder(rows), rng)[around, rng.integers(_NEIGHBOURS, size=count)]
    partners = np.where(rng.random(count) < _STRANGERS, rng.integers(len(rows), size=count), partners)
    reach = rng.uniform(0.1, 0.6, (count, 1)).astype(np.float32)

    swapped = rng.random((count, rows.categories.shape[1])) < reach
    known = _as_if_new(rows.categories, encoder.texts)
    categories = np.where(swapped, known[partners], known[around])

    own, other = rows.numbers[around], rows.numbers[partners]
    numbers = np.where(rng.random(own.shape, np.float32) < reach, other, own)
    sample = np.sort(rows.numbers[:: 1 + len(rows) // 2_000], axis=0)
    smooth = (np.diff(sample, axis=0) > 0).sum(axis=0) >= _FEW_VALUES
    if smooth.any():
        gap = np.abs(own[:, smooth].astype(np.float64) - other[:, smooth])
        gap[np.isnan(gap)] = 0
        moved = numbers[:, smooth] + gap * reach * rng.uniform(-1, 1, gap.shape)
        seen = sample[:, smooth]
        whole = ~(seen % 1 > 0).any(axis=0)
        moved[:, whole] = moved[:, whole].round()
        numbers[:, smooth] = moved.clip(np.nanmin(seen, axis=0), np.nanmax(seen, axis=0))
    return Rows(numbers, categories)


def scattered_blends(rows: Rows, around: Ints, encoder: Encoder, rng: np.random.Generator) -> Rows:
    """A new row takes each value from one of three neighbours, and is then moved as two others differ.

    That move goes along the directions in which the rows really vary, so the result is about as far from every
    training row as a new event is.
    """
    near = np.column_stack([np.arange(len(rows)), _neighbours(encoder(rows), rng)])
    known = _as_if_new(rows.categories, encoder.texts)
    made = Rows(np.empty((len(around), rows.numbers.shape[1])), known[around])
    for start in range(0, len(around), _AT_ONCE):
        own, part = around[start : start + _AT_ONCE], made[start : start + _AT_ONCE]
        second, third, to, away = near[own, rng.integers(_NEIGHBOURS + 1, size=(4, len(own)))]
        second = np.where(rng.random(len(own)) < _STRANGERS, rng.integers(len(rows), size=len(own)), second)
        part.numbers[:] = rows.numbers[own]
        for partners, most in zip((second, third), _MOST_SWAPPED, strict=True):
            share = rng.uniform(most / 5, most, (len(own), 1))
            for values, source in ((part.numbers, rows.numbers), (part.categories, known)):
                np.copyto(values, source[partners], where=rng.random(values.shape, np.float32) < share)
        move = np.nan_to_num(rows.numbers[to] - rows.numbers[away]) * rng.random((len(own), 1))
        part.numbers[:] += move
    for column, real in zip(made.numbers.T, rows.numbers.T, strict=True):
        column[:] = _like(column, np.unique(real[~np.isnan(real)]))
    return made


def _like(numbers: Floats, seen: Floats) -> Floats:
    """Within the range of the sorted values that were seen, and one of them if they are few."""
    if not len(seen):
        return numbers
    if len(seen) < _FEW_VALUES:
        return np.where(np.isnan(numbers), np.nan, seen[((seen[1:] + seen[:-1]) / 2).searchsorted(numbers)])
    return (numbers if (seen % 1).any() else numbers.round()).clip(seen[0], seen[-1])


def _as_if_new(categories: Texts, texts: tuple[int, ...]) -> Texts:
    """In a column such as names, events bring unseen values as often as these rows hold a value only once."""
    renamed = categories.copy()
    for column in (each for at, each in enumerate(renamed.T) if at not in texts):
        counts = Counter(column.tolist())
        once = np.array([value is not None and counts[value] == 1 for value in column.tolist()])
        if once.mean() > 0.1 and once.sum() >= _FEW_VALUES:
            column[once] += " (new)"
    return renamed


def _neighbours(encoded: Floats, rng: np.random.Generator) -> Ints:
    """Some near rows for each row, by halving the rows along random directions."""
    found = np.empty((len(encoded), _NEIGHBOURS), np.intp)
    cells = [np.arange(len(encoded))]
    while cells:
        cell = cells.pop()
        points = encoded[cell]
        if len(cell) > _CELL:
            first, second = points[rng.integers(len(cell), size=2)]
            cells += np.array_split(cell[np.argsort(points @ (first - second), kind="stable")], 2)
            continue
        distance = np.square(points).sum(axis=1) - 2 * points @ points.T
        np.fill_diagonal(distance, np.inf)
        nearest = min(_NEIGHBOURS, max(len(cell) // 4, 1))
        closest = np.argpartition(distance, nearest - 1, axis=1)
        found[cell] = cell[closest[:, np.arange(_NEIGHBOURS) % nearest]]
    return found
