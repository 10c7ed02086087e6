"""The prediction message of a regression, built for a whole batch at once."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

import msgspec
import numpy as np

from stream_cp.adapt.predictor import Answers
from stream_cp.maths.arrays import Floats, Texts
from stream_cp.maths.conformal import P_UNITS
from stream_cp.settings.policy import Policy

CUT_LEVELS = (0.5, 0.2, 0.1, 0.05, 0.01)


class Cut(msgspec.Struct, gc=False):
    """The values whose possibility is above a level. A bound that the data cannot support is None."""

    level: float
    low: float | None
    high: float | None


class IntervalPrediction(msgspec.Struct, omit_defaults=True, gc=False):
    id: str
    model: str
    revision: int
    delta: float
    prediction: float
    interval: list[float | None]
    cuts: Sequence[Cut]
    threshold: float | None = None
    belief: float | None = None
    plausibility: float | None = None
    decision: str | None = None
    audit: bool | None = None
    fields: dict[str, Any] | None = None


class _WithThreshold(IntervalPrediction):
    """No decision is empty, so the message always has the field, and it is null for an abstention."""

    decision: str | None = ""


def interval_predictions(
    answers: Answers, version: str, policy: Policy, acts: Texts, *last: Iterable[Any]
) -> list[IntervalPrediction]:
    """`acts` ends with None, and `last` are the columns `audit` and `fields`."""
    intervals, possibility = answers.intervals, answers.verdicts.possibility
    assert intervals is not None
    levels = sorted({*CUT_LEVELS, policy.delta}, reverse=True)
    lows, highs = map(_or_none, intervals.bounds(*levels))
    at_delta = levels.index(policy.delta)
    question: tuple[Iterable[Any], ...] = (repeat(None),) * 4
    if policy.threshold is not None:
        beliefs = np.rint(P_UNITS - P_UNITS * possibility[:, 0]) / P_UNITS
        decisions = acts[answers.verdicts.decision].tolist()
        question = repeat(policy.threshold), beliefs.tolist(), possibility[:, 1].tolist(), decisions
    columns: tuple[Iterable[Any], ...] = (
        answers.ids,
        repeat(version),
        repeat(answers.revision),
        repeat(policy.delta),
        intervals.points.tolist(),
        map(list, zip(lows[at_delta], highs[at_delta], strict=True)),
        zip(*map(map, repeat(Cut), map(repeat, levels), lows, highs), strict=True),
        *question,
        *last,
    )
    return list(map(IntervalPrediction if policy.threshold is None else _WithThreshold, *columns))


def _or_none(bounds: Floats) -> list[list[float | None]]:
    infinite = np.isinf(bounds)
    found: list[list[float | None]] = (
        np.where(infinite, np.array(None), bounds) if infinite.any() else bounds
    ).tolist()
    return found
