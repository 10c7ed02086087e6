"""A model judged on labelled rows, with the reports that its task has."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec import Struct

from stream_cp.adapt.predictor import Predictor
from stream_cp.model.model import Model
from stream_cp.model.schema import Labelled
from stream_cp.reports import evaluation, evaluation_text, interval_evaluation, interval_text


class _WritePage(Protocol):
    def __call__(self, path: Path, *, model: str, data: str) -> None: ...


class Judged(NamedTuple):
    result: Struct
    print: Callable[[], None]
    print_choices: Callable[[], None]
    """What other values of δ would give."""
    write_page: _WritePage


def judge(predictor: Predictor, exact: Model | None, rows: Labelled, ids: list[str]) -> Judged:
    """`exact` is the calibrated teacher of a classifier, if it is at hand. Charts are imported only for a page."""
    if predictor.model.schema.regression:
        answers = predictor(rows.rows, ids)
        figures = interval_evaluation.evaluate(predictor, answers, rows)

        def write_intervals(path: Path, *, model: str, data: str) -> None:
            from stream_cp.reports.interval_page import write_evaluation

            write_evaluation(path, answers, rows, figures, model=model, data=data)

        shown = (
            partial(interval_text.print_evaluation, figures),
            partial(interval_text.print_choices, figures),
        )
        return Judged(figures, *shown, write_intervals)

    trial = evaluation.Trial.run(predictor.model, exact, predictor.decider, rows, ids)
    result = evaluation.evaluate(trial)

    def write_sets(path: Path, *, model: str, data: str) -> None:
        from stream_cp.reports.evaluation_page import write_evaluation

        write_evaluation(path, trial, result, model=model, data=data)

    choices = partial(evaluation_text.print_choices, result, of_teacher=exact is not None)
    return Judged(result, partial(evaluation_text.print_evaluation, result), choices, write_sets)
