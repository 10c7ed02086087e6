"""What training reports of a model: its measured quality, and what its user should be warned of."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from stream_cp.maths.arrays import Floats
from stream_cp.maths.conformal import rows_needed
from stream_cp.model.decider import Decider
from stream_cp.model.model import Model
from stream_cp.model.network import Network
from stream_cp.model.schema import Labelled, Rows, class_indices
from stream_cp.model.teachers.base import Teacher
from stream_cp.model.teachers.own import Own
from stream_cp.settings.policy import Policy
from stream_cp.training.baseline import guessing
from stream_cp.training.fidelity import r_squared

_TIMED_BATCH, _MOST_ROWS = 500, 50_000
_REMEDY = "--mondrian covers every class, and --class-delta CLASS=DELTA sets one class's level"


def measure(model: Model, exact: Model | None, data: Labelled, policy: Policy) -> dict[str, Any]:
    """Plain JSON values. Sizes are of {p > δ}, before normalisation. What needs the teacher is None without it."""
    ids, deltas = _ids(data.rows), Decider(policy, model.classes).deltas
    top, _, p, _ = model(data.rows, ids)
    exact_top, _, exact_p, _ = exact(data.rows, ids) if exact else (None,) * 4
    return {
        "rows_measured": len(data),
        "accuracy": float((top == class_indices(data.labels, model.classes)).mean()),
        "network": model.student.shape if isinstance(model.student, Network) else None,
        "r2": None if exact_p is None else r_squared(exact_p, p),
        "top_class_differs": None if exact_top is None else float((top != exact_top).mean()),
        "set_size": _size(p, deltas),
        "exact_set_size": None if exact_p is None else _size(exact_p, deltas),
        "microseconds": _microseconds(model, data.rows),
        "exact_microseconds": _microseconds(exact, data.rows) if exact else None,
    }


def guessing_warning(model: Model, calibration_rows: Labelled, fitted: Teacher | None) -> str | None:
    """`fitted` is a teacher that came fitted. Nothing has learnt the calibration rows, and they are the most."""
    data = calibration_rows[:_MOST_ROWS]
    figures = guessing(model.student.predict(data.rows), class_indices(data.labels, model.classes))
    if figures is None:
        return None
    causes = [
        "the features say nothing of the label",
        "the labels are on the wrong rows",
        "there are too few rows",
    ]
    if any(feature.kind == "category" for feature in model.schema.features):
        causes.append("a column that matters is an id, or is text that was not named with --text")
    if fitted:
        causes = [
            *["the teacher was fitted without column names, on another order of the columns"]
            * (isinstance(fitted, Own) and fitted.by_position),
            "the teacher's outputs are in another order than its classes",
            "it was fitted on values that were scaled or encoded first",
            "it is a model of something else",
        ]
    return (
        f"The model is no better than always guessing the commonest class: {figures}. "
        f"The likely causes are that {'; that '.join(causes[:-1])}; or that {causes[-1]}."
    )


def teacher_warnings(fitted: Teacher | None, data: Labelled) -> Iterator[str]:
    if isinstance(fitted, Own):
        untaught = sorted(set(data.labels.tolist()) - {fitted.classes[column] for column in fitted.columns})
        if untaught:
            yield (
                f'The teacher has no class "{untaught[0]}", which the labels have, so it never predicts it. '
                "If it knows that class by another name, give --classes or --label-map."
            )


def calibration_warnings(model: Model, calibration_rows: Labelled, policy: Policy) -> Iterator[str]:
    """What the calibration rows are too few to promise."""
    counts = np.bincount(class_indices(calibration_rows.labels, model.classes), minlength=len(model.classes))
    needed = np.array([rows_needed(delta) for delta in Decider(policy, model.classes).deltas])
    if absent := _named(model, counts == 0):
        effect = (
            "is in every set" if model.calibration.mondrian else "may be left out of sets more often than δ"
        )
        yield f"The calibration rows hold no {absent}, so such a class {effect}. Add rows of it."
    if not model.calibration.mondrian:
        if len(calibration_rows) < needed[0]:
            yield (
                f"δ = {policy.delta:g} needs at least {needed[0]:,} calibration rows and there are "
                f"{len(calibration_rows):,}, so every set holds every class. Add rows, or raise --delta."
            )
    elif (short := (counts > 0) & (counts < needed)).any():
        yield (
            f"Too few calibration rows of {_named(model, short)}: a class needs {needed[short].max():,} at its δ "
            f"and the scarcest has {counts[short].min():,}, so it is in every set. Add rows, or raise its δ."
        )


def set_warnings(model: Model, calibration_rows: Labelled, policy: Policy) -> Iterator[str]:
    """What the sets will be like. The calibration's own rows are the most there are, and nothing is chosen by this."""
    from scipy.special import bdtrc

    data, decider = calibration_rows[:_MOST_ROWS], Decider(policy, model.classes)
    top, _, p, _ = model(data.rows, _ids(data.rows))
    sets, truth = decider.possibility(top, p) > decider.deltas, class_indices(data.labels, model.classes)
    if (sets.sum(axis=1) == 1).all():
        yield (
            f"δ = {policy.delta:g} allows no abstention: the model errs on {(top != truth).mean():.1%} of rows, so "
            "every set is one class, even for nonsense. Lower --delta, or set --min-credibility."
        )
    if model.calibration.mondrian:
        return
    counts = np.bincount(truth, minlength=len(model.classes))
    misses = np.bincount(truth[~sets[np.arange(len(truth)), truth]], minlength=len(counts))
    failed = (misses > 2 * policy.delta * counts) & (
        bdtrc(misses - 1, counts, policy.delta) < 0.01 / len(counts)
    )
    rare = (counts > 0) & (counts < len(truth) / len(counts) / 10) & ~failed
    if failed.any():
        worst = 1 - (misses[failed] / counts[failed]).max()
        yield f"Coverage holds overall but fails for {_named(model, failed)}, down to {worst:.0%}: {_REMEDY}."
    if rare.any():
        yield f"Overall coverage says little of the rare {_named(model, rare)}: {_REMEDY}."


def student_warnings(quality: dict[str, Any], delta: float) -> Iterator[str]:
    size, exact = quality["set_size"], quality["exact_set_size"]
    # On few rows the two sizes differ by chance, by about this much.
    if exact is not None and size > max(exact, 1) * (1.05 + quality["rows_measured"] ** -0.5):
        yield (
            f"At δ = {delta:g} the student's sets hold {size:.2f} classes and the teacher's {exact:.2f}: "
            "--student exact would serve better, if it is fast enough."
        )


def _named(model: Model, which: Any) -> str:
    names = [f'"{name}"' for name, chosen in zip(model.classes, which, strict=True) if chosen]
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def _size(p: Floats, deltas: Floats) -> float:
    return float((p > deltas).sum(axis=1).mean())


def _ids(rows: Rows) -> list[str]:
    return [str(position) for position in range(len(rows))]


def _microseconds(model: Model, rows: Rows) -> float:
    """For each event of a batch. It is only ever reported, so that one seed gives one model."""
    batch = rows[np.arange(_TIMED_BATCH) % len(rows)]
    ids, spent = _ids(batch), []
    for _ in range(2):
        start = time.perf_counter()
        model(batch, ids)
        spent.append(time.perf_counter() - start)
    return 1e6 * min(spent) / _TIMED_BATCH
