"""The student of a regression: its centre is distilled from the teacher, and its other knots learn the labels."""

import numpy as np

from stream_cp.maths.arrays import Floats
from stream_cp.model.encoder import Encoder
from stream_cp.model.model import Student
from stream_cp.model.network import Network
from stream_cp.model.scale import Scale
from stream_cp.model.schema import Labelled, Rows
from stream_cp.model.students import AroundTeacher, Exact
from stream_cp.model.target import Target, as_numbers
from stream_cp.model.teachers.base import Teacher
from stream_cp.model.teachers.online import Online
from stream_cp.settings.recipe import Recipe
from stream_cp.training.adam import descend
from stream_cp.training.fit_network import with_text
from stream_cp.training.ramps import with_ramps
from stream_cp.training.regression.targets import TEXT_SHARE, blank_network, label_targets
from stream_cp.training.text_descent import TEXT_RATE
from stream_cp.training.transfer import blends, with_calendar

_HIDDEN = 128, 64
_RATE, _DECAY = 0.004, 0.1
_STEPS = 600, 8_000
"""There is a step for every two rows, within these bounds."""
_MANY_ZEROS = 0.3
_MOST_ROWS, _MOST_ONLINE_ROWS, _MOST_CELLS, _MOST_RAMPS = 60_000, 2_000, 8_000_000, 128


def interval_student(
    teacher: Teacher | None,
    data: Labelled,
    target: Target,
    recipe: Recipe,
    rng: np.random.Generator,
    *,
    frozen: bool = False,
) -> Student:
    """`frozen` is for a teacher that the user fitted, which the centre always follows."""
    # A teacher predicts about the mean, which for a target with many zeros is a value that seldom occurs.
    follows = frozen or recipe.student == "exact" or np.mean(as_numbers(data.labels) == 0) < _MANY_ZEROS
    network = distilled(teacher if follows else None, data, target, rng)
    return (
        AroundTeacher(Exact(teacher, data.rows[:8]), network)
        if teacher and recipe.student == "exact"
        else network
    )


def distilled(
    teacher: Teacher | None,
    data: Labelled,
    target: Target,
    rng: np.random.Generator,
    logged: Floats | None = None,
) -> Network:
    """`logged` are the predictions of a teacher that is not here. With neither, the centre learns the labels too."""
    encoder = Encoder.fit(data.rows, data.schema.text_columns)
    kept = slice(None, None, 1 + len(data) // min(_MOST_ROWS, _MOST_CELLS // (1 + encoder.width)))
    rows, values = data.rows[kept], as_numbers(data.labels[kept])
    scale, steps = Scale.fit(values), int(np.clip(len(rows) // 2, *_STEPS))
    labels, taught = (
        label_targets(values, target, scale, rng),
        np.full(len(rows), np.nan) if logged is None else logged[kept],
    )
    if teacher:
        # A teacher that reads text, or one that learns row by row, would take minutes over more rows.
        if not encoder.texts and not (isinstance(teacher, Online) and len(rows) > _MOST_ONLINE_ROWS):
            # One blend a row is enough. With more, each batch has too few labels to learn the widths from.
            around = np.arange(len(rows))
            made = with_calendar(blends(rows, around, encoder, rng), data.schema)
            encoder = with_ramps(encoder, teacher, rows, min(len(rows) // 50, _MOST_RAMPS), rng)
            rows, labels = Rows.concatenate([rows, made]), np.append(labels, np.full(len(made), np.nan))
        taught = teacher.predict(rows)[:, 0]
    network = blank_network(encoder, _HIDDEN, scale, rng)
    network, targets = (
        with_text(network, rows) if encoder.texts else network,
        np.column_stack([labels, scale.scaled(taught)]),
    )
    return descend(
        network, rows, targets, rng, steps=steps, rate=_RATE, decay=_DECAY, text_rate=TEXT_SHARE * TEXT_RATE
    )
