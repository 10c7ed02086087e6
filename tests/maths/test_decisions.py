from itertools import combinations

import numpy as np
import pytest

from stream_cp import decide
from tests.maths import brute_force

ONE_ACT = ["maximin", "maximax", "hurwicz", "pignistic"]
SEVERAL = ["e-admissibility", "maximality", "interval-dominance"]
TIE = 1e-9


def cases(classes):
    rng = np.random.default_rng(classes)
    for row, possibility in enumerate(brute_force.possibilities(rng, 30, classes)):
        yield possibility, rng.normal(size=(5, classes)) if row % 3 else rng.integers(4, size=(5, classes))


def admissible(possibility, costs):
    """With no solver: where an act is cheapest is a polytope, so if there is such a place, it has a corner."""
    classes = len(possibility)
    subsets = brute_force.subsets(classes)[1:-1]
    limits = np.append((subsets * possibility).max(axis=1), np.zeros(len(costs) + classes))
    kept = []
    for own in costs:
        walls = np.vstack([subsets, own - costs, -np.eye(classes)])
        meeting = np.array(list(combinations(range(len(walls)), classes - 1)))
        left = np.concatenate([walls[meeting], np.ones((len(meeting), 1, classes))], axis=1)
        right = np.column_stack([limits[meeting], np.ones(len(meeting))])
        solvable = np.abs(np.linalg.det(left)) > TIE
        corners = np.linalg.solve(left[solvable], right[solvable, :, None])[..., 0]
        kept.append((corners @ walls.T <= limits + TIE).all(axis=1).any())
    return np.array(kept)


def by_definition(possibility, costs, rule):
    expected = brute_force.vertices(possibility) @ costs.T
    lower, upper = expected.min(axis=0), expected.max(axis=0)
    if rule == "interval-dominance":
        return lower <= upper.min() + TIE
    if rule == "maximality":
        return ~(expected[:, :, None] > expected[:, None, :] + TIE).all(axis=0).any(axis=1)
    if rule == "e-admissibility":
        return admissible(possibility, costs)
    cost = {
        "maximin": upper,
        "maximax": lower,
        "hurwicz": 0.3 * upper + 0.7 * lower,
        "pignistic": costs @ brute_force.pignistic(possibility),
    }[rule]
    return np.arange(len(costs)) == cost.round(9).argmin()


@pytest.mark.parametrize("rule", ONE_ACT + SEVERAL)
class TestEveryRule:
    @pytest.mark.parametrize("classes", [2, 3, 4])
    def test_it_equals_brute_force(self, rule, classes):
        for possibility, costs in cases(classes):
            assert np.array_equal(
                decide(possibility, costs, rule, pessimism=0.3), by_definition(possibility, costs, rule)
            )

    def test_a_batch_equals_its_rows_in_any_unit_of_cost(self, rule):
        rng = np.random.default_rng(0)
        rows, costs = brute_force.possibilities(rng, 12, 3), rng.random((4, 3))
        assert np.array_equal(
            decide(rows, costs * 1e-12, rule), [decide(row, costs * 1e12, rule) for row in rows]
        )

    def test_certainty_picks_the_cheapest_act(self, rule):
        assert decide([0, 1], [[0, 3], [5, 1], [2, 2]], rule).tolist() == [False, True, False]


def test_the_rules_that_keep_several_acts_are_nested_and_never_empty():
    for possibility, costs in cases(3):
        narrow, middle, wide = (decide(possibility, costs, rule) for rule in SEVERAL)
        assert narrow.any()
        assert (narrow <= middle).all()
        assert (middle <= wide).all()


@pytest.mark.parametrize(("hedge", "kept"), [(0.4, True), (0.6, False)])
def test_an_act_that_is_cheapest_only_between_the_vertices_is_e_admissible(hedge, kept):
    costs = [[0, 1], [1, 0], [hedge, hedge]]
    assert decide([1, 1], costs, "maximality").all()
    assert decide([1, 1], costs, "e-admissibility").tolist() == [True, True, kept]
