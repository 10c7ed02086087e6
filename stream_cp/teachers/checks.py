"""Checks that a fitted classifier, as a teacher, answers as its user would expect."""

import shlex
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from stream_cp.errors import UserError
from stream_cp.maths.arrays import Texts
from stream_cp.model.schema import MAX_TEXT_LENGTH, class_indices
from stream_cp.model.teachers.own import Own, as_taken
from stream_cp.model.teachers.raw import blamed
from stream_cp.tables.table import Table

_TOLERANCE = 1e-4
"""Two probabilities may differ by this much, and two values by this share of their mean. It allows for float32."""
_STANDARD_ERRORS = 4


def check_same_answers(teacher: Own, table: Table, frame: Any) -> None:
    """`frame` holds the table's rows as the user has them. Events reach the teacher through its features instead."""
    rows, texts = table.rows(teacher.schema), {f.name for f in teacher.schema.features if f.kind == "text"}
    # Long texts are cut for every model, which is no fault of the teacher's.
    frame = frame.assign(
        **{each.name: frame[each.name].map(_cut) for each in teacher.inputs.columns if each.feature in texts}
    )
    own = teacher.of_frame(frame)
    unit = np.abs(own).mean() if teacher.schema.regression else 1
    differs = np.abs(own - teacher.predict(rows)).max(axis=1) > _TOLERANCE * unit
    if not differs.any():
        return
    row = int(differs.argmax())
    passed = teacher.inputs.frame(teacher.schema, rows[row : row + 1])
    pairs = {name: (frame[name].tolist()[row], passed[name].tolist()[0]) for name in frame}
    changed = [
        f'"{name}" has {a!r}, and it would get {b!r}' for name, (a, b) in pairs.items() if str(a) != str(b)
    ]
    cause = (
        f"{changed[0]}. Write that column so that it needs no such distinction, and fit the teacher on it again"
        if changed
        else "no value has changed. Make sure that its answer to a row is not random, and depends on no other row"
    )
    raise UserError(
        f"the teacher answers {differs.sum():,} of {len(rows):,} rows differently once they are read as events will "
        f"be. In {table.place(row)}, {cause}"
    )


def _cut(text: Any) -> Any:
    return text.strip()[:MAX_TEXT_LENGTH] if isinstance(text, str) else text


def output_warnings(teacher: Own, frame: Any, labels: Texts) -> Iterator[str]:
    """What the teacher's top classes on these rows show of its outputs."""
    estimator, names = teacher.estimator, [teacher.classes[column] for column in teacher.columns]
    top = teacher.of_frame(frame)[:, teacher.columns].argmax(axis=1)
    if hasattr(estimator, "predict") and hasattr(estimator, "classes_"):
        with blamed(estimator):
            predicted = np.ravel(estimator.predict(as_taken(estimator, frame, teacher.inputs.as_array)))
        if (share := np.mean(predicted != np.asarray(estimator.classes_)[top])) > 0.005:
            yield (
                f"The teacher's own predict() differs from its most probable class on {share:.1%} of the rows, as it "
                "does with a threshold of its own. `prediction` is the most probable class. To move decisions, give "
                "--costs and --rule."
            )
    truth = class_indices(labels, names)
    counts = np.zeros((len(names), len(names)))
    np.add.at(counts, (top[truth >= 0], truth[truth >= 0]), 1)
    order = linear_sum_assignment(counts, maximize=True)[1]
    now, then = np.trace(counts), counts[np.arange(len(names)), order].sum()
    if then - now > _STANDARD_ERRORS * counts.sum() ** 0.5:
        yield (
            f"The teacher is right on {now / counts.sum():.0%} of the rows, and would be on {then / counts.sum():.0%} "
            f"with --classes {shlex.quote(','.join(names[at] for at in order))}. Check the order of its outputs."
        )
