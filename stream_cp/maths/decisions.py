"""Choosing among acts under a belief function, given the cost of each act for each true class."""

from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from stream_cp.maths.arrays import Bools, Floats
from stream_cp.maths.belief import expected_costs, masses, pignistic

SetRule = Literal["interval-dominance", "maximality", "e-admissibility"]
CostRule = Literal["maximin", "maximax", "hurwicz", "pignistic", SetRule]

SET_RULES: tuple[str, ...] = get_args(SetRule)
_TIE = 1e-9


def decide(possibility: ArrayLike, costs: ArrayLike, rule: CostRule, *, pessimism: float = 0.5) -> Bools:
    """A mask of the acts that a rule keeps, for costs of acts × classes.

    `maximin`, `maximax`, `hurwicz` and `pignistic` keep one act, the first among ties. The other three keep
    every act that they cannot rule out. `pessimism` is the weight that `hurwicz` puts on the upper cost.
    """
    values = np.asarray(possibility, dtype=np.float64)
    rows = values.reshape(-1, values.shape[-1])
    # No rule depends on the unit of cost, and in this one a single tolerance for ties serves.
    matrix = np.asarray(costs, dtype=np.float64)
    matrix = matrix / (np.abs(matrix).max() or 1)
    lower, upper = expected_costs(rows, matrix)
    if rule in SET_RULES:
        kept: Bools = lower <= upper.min(axis=1, keepdims=True) + _TIE
        if rule != "interval-dominance":
            _drop_dominated(kept, rows, matrix)
        if rule == "e-admissibility":
            _drop_inadmissible(kept, rows, matrix)
    elif rule == "pignistic":
        kept = _cheapest(pignistic(rows) @ matrix.T)
    else:
        weight = {"maximin": 1.0, "maximax": 0.0}.get(rule, pessimism)
        kept = _cheapest(weight * upper + (1 - weight) * lower)
    return kept.reshape(*values.shape[:-1], len(matrix))


def _cheapest(cost: Floats) -> Bools:
    first = (cost <= cost.min(axis=1, keepdims=True) + _TIE).argmax(axis=1)
    return np.asarray(np.arange(cost.shape[1]) == first[:, None])


def _drop_dominated(kept: Bools, possibility: Floats, costs: Floats) -> None:
    """Maximality: an act goes if some rival is cheaper under every probability that the beliefs allow."""
    for rival, rival_costs in enumerate(costs):
        # Dominance is transitive, so a rival that has gone need not be asked.
        rows = kept[:, rival] & (kept.sum(axis=1) > 1)
        if rows.any():
            least_excess, _ = expected_costs(possibility[rows], costs - rival_costs)
            kept[rows] &= least_excess <= _TIE


def _drop_inadmissible(kept: Bools, possibility: Floats, costs: Floats) -> None:
    """E-admissibility: an act stays if it is the cheapest under some probability that the beliefs allow."""
    # Of two maximal acts each is somewhere the cheaper, so only three or more leave a doubt.
    for row in np.flatnonzero(kept.sum(axis=1) > 2):
        order, mass = masses(possibility[row])
        tails = np.cumsum(mass[::-1])[::-1]
        acts = np.flatnonzero(kept[row])
        rivals = costs[acts][:, order]
        kept[row, acts] = [_is_somewhere_cheapest(own - rivals, tails) for own in rivals]


def _is_somewhere_cheapest(excess: Floats, tails: Floats) -> bool:
    """Whether some probability, each tail sum within its possibility, makes no excess positive."""
    from scipy.optimize import linprog

    ones = np.ones((len(tails), len(tails)))
    result = linprog(
        np.zeros(len(tails)),
        A_ub=np.vstack([excess, np.triu(ones)]),
        b_ub=np.concatenate([np.full(len(excess), _TIE), tails]),
        A_eq=ones[:1],
        b_eq=[1.0],
    )
    return bool(result.success)
