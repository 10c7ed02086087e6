"""Chooses a form for each column, by asking the classifier about a sample of the rows in each of them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stream_cp.errors import UserError
from stream_cp.maths.arrays import Floats

_STANDARD_ERRORS = 3
"""How much better another form must do than the likeliest. A wrong form can do a little better by chance."""


class Answers(NamedTuple):
    outputs: Floats
    losses: Floats
    """One for each row."""


def choose_forms(samples: Sequence[list[Any]], ask: Callable[[list[Any]], Answers]) -> list[int]:
    """The number of a form for each column.

    `samples` has each column in each of its forms, the likeliest first. `ask` gives the classifier one form of each
    column, and raises `UserError` if it fails on them.
    """
    distinct = list(map(_distinct, samples))

    def tried(chosen: list[int], reverse: int | None = None) -> Answers | None:
        columns = [samples[at][form] for at, form in enumerate(chosen)]
        if reverse is not None:
            columns[reverse] = columns[reverse][::-1].reset_index(drop=True)
        try:
            return ask(columns)
        except UserError:
            return None

    # With two columns in a wrong form, the classifier fails whichever one is changed. So until it answers, all the
    # columns move on together: first to their second forms, then to their third, and so on.
    starts = [
        [max(f for f in forms if f <= rank) for forms in distinct] for rank in range(max(map(len, samples)))
    ]
    chosen, best = next(((each, found) for each in starts if (found := tried(each))), (starts[0], None))

    def recognised(chosen: list[int], at: int, answers: Answers | None) -> bool:
        """If reversing a column changes no answer, the classifier does not know its values in this form."""
        return answers is not None and not _same(answers, tried(chosen, reverse=at))

    for at in (at for at, forms in enumerate(distinct) if len(forms) > 1):
        options = [[*chosen[:at], form, *chosen[at + 1 :]] for form in distinct[at]]
        answered = [(each, found) for each in options if (found := tried(each))]
        usable = [(each, found) for each, found in answered if recognised(each, at, found)] or answered[:1]
        for place, (each, found) in enumerate(usable):
            if not place or (best and _clearly_better(found, best)):
                chosen, best = each, found
    return chosen


def _same(first: Answers | None, second: Answers | None) -> bool:
    return first is not None and second is not None and np.allclose(first.outputs, second.outputs, atol=1e-6)


def _clearly_better(found: Answers, rival: Answers) -> bool:
    gains = rival.losses - found.losses
    return bool(gains.mean() > _STANDARD_ERRORS * gains.std() / len(gains) ** 0.5 + 1e-6)


def _distinct(forms: list[Any]) -> list[int]:
    """The numbers of the forms that differ from every earlier one."""

    def equal(first: Any, second: Any) -> bool:
        if pd.api.types.is_numeric_dtype(first) and pd.api.types.is_numeric_dtype(second):
            first, second = first.astype(float), second.astype(float)
        return bool(first.equals(second))

    return [at for at, form in enumerate(forms) if not any(equal(form, earlier) for earlier in forms[:at])]
