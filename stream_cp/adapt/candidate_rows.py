"""A batch's events as the features of a candidate. Those that the live model has read already are not read again."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from stream_cp.maths.arrays import Ints
from stream_cp.model.schema import Rows, Schema


class CandidateRows(NamedTuple):
    rows: Rows
    places: Ints
    """Where in the batch each row is. An event that could not be read has no row."""
    cause: str = ""
    """Why one of those could not be read."""


class _Plan(NamedTuple):
    extra: Schema
    """What the candidate reads of an event, and the live model's rows do not hold."""
    numbers: list[int]
    categories: list[int]
    """Where the candidate's columns are, once the extra ones follow those of the live model."""
    shares_any: bool
    segmented: Callable[[Rows], Rows]


def candidate_rows(
    rows: Rows, live: Schema, candidate: Schema, read_extra: Callable[[Schema], CandidateRows]
) -> CandidateRows:
    """`rows` has the live model's features."""
    if candidate == live:
        return CandidateRows(rows, np.arange(len(rows)))
    places: Ints = np.arange(len(rows))
    plan, cause = _plan(live, candidate), ""
    numbers, categories = rows.numbers, rows.categories
    if plan.extra.features:
        extra, places, cause = read_extra(plan.extra)
        if not plan.shares_any:
            any_value = ~(
                np.isnan(extra.numbers).all(axis=1) & np.equal(extra.categories, np.array(None)).all(axis=1)
            )
            extra, places = extra[any_value], places[any_value]
            cause = cause or "the event has none of its features" * (not any_value.all())
        numbers, categories = (
            np.hstack([numbers[places], extra.numbers]),
            np.hstack([categories[places], extra.categories]),
        )
    return CandidateRows(
        plan.segmented(Rows(numbers[:, plan.numbers], categories[:, plan.categories])), places, cause
    )


@lru_cache(4)
def _plan(live: Schema, candidate: Schema) -> _Plan:
    wanted, known = candidate.widened().features, set(live.features)
    extra = tuple(feature for feature in wanted if feature not in known)
    spans = dict(Schema(live.features + extra).layout())
    numbers, categories = (
        [
            column
            for each in wanted
            if each.is_string == kind
            for column in range(spans[each].start, spans[each].stop)
        ]
        for kind in (False, True)
    )
    return _Plan(Schema(extra), numbers, categories, len(extra) < len(wanted), candidate.segmenter())
