"""Where ramps pay: on the numbers along which the teacher is rough."""

import numpy as np

from stream_cp.model.encoder import Encoder
from stream_cp.model.schema import Rows
from stream_cp.model.teachers.base import Teacher

_SAMPLE = 8_000


def with_ramps(
    encoder: Encoder, teacher: Teacher, rows: Rows, budget: int, rng: np.random.Generator
) -> Encoder:
    """Shares out about `budget` ramps, each number's at its quantiles."""
    if not rows.numbers.shape[1]:
        return encoder
    sample = rows[rng.integers(len(rows), size=min(_SAMPLE, 2 * len(rows)))]
    ordered = np.sort(sample.numbers, axis=0)
    # Each row has one number nudged a few places up or down the order, to a value that some other row has.
    probed, nudged = np.arange(len(sample)), sample.numbers.copy()
    column = probed % ordered.shape[1]
    for index, values in enumerate(ordered.T):
        mine = column == index
        step = rng.choice([-1, 1], mine.sum()) * max(len(sample) // 40, 1)
        place = (
            values.searchsorted(nudged[mine, index]) + values.searchsorted(nudged[mine, index], "right")
        ) // 2
        nudged[mine, index] = values[(place + step).clip(0, len(sample) - 1)]
    change = teacher.predict(Rows(nudged, sample.categories)) - teacher.predict(sample)
    roughness = np.bincount(column, np.square(change).sum(axis=1), ordered.shape[1]) ** 0.5
    shares = budget * roughness / (roughness.sum() or 1)

    scaled = encoder.scaled(sample.numbers)
    columns, starts, ends = [], [], []
    for index, share in enumerate(shares.astype(int).tolist()):
        knots = np.quantile(scaled[:, index], np.linspace(0, 1, share + 1), method="nearest")
        knots = np.unique(knots.round(5))
        if len(knots) > 3:
            columns += [index] * (len(knots) - 1)
            starts += knots[:-1].tolist()
            ends += knots[1:].tolist()
    return encoder.with_ramps(np.array(columns, np.intp), np.array(starts), np.array(ends))
