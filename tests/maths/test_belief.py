import numpy as np
import pytest

from stream_cp import belief, cut, expected_costs, masses, normalise, pignistic, plausibility
from tests.maths import brute_force

METHODS = ["top", "dempster", "yager"]
P = np.vstack([np.zeros(4), np.full(4, 0.01), np.ones(4), np.random.default_rng(0).random((40, 4)) ** 2])


def test_the_papers_worked_example():
    possibility = normalise([0.875, 0.5, 0.375, 0.125])
    assert cut(possibility, 0.2).tolist() == [True, True, True, False]
    stated = {(1,): 0.5, (1, 2): 0.625, (1, 3): 0.5, (1, 2, 3): 0.875, (1, 2, 4): 0.625}
    assert {subset: belief(possibility, np.isin([1, 2, 3, 4], subset)) for subset in stated} == stated


def test_the_normalisations_are_ordered():
    assert (np.diff([P, *(normalise(P, method) for method in METHODS)], axis=0) >= -1e-12).all()
    assert normalise([0.5, 0.2], "dempster") == pytest.approx([1, 0.4])
    assert normalise([0.5, 0.2], "yager") == pytest.approx([1, 0.7])


@pytest.mark.parametrize("method", METHODS)
class TestEveryNormalisation:
    def test_sets_are_nested_and_never_empty(self, method):
        sets = np.array([cut(normalise(P, method), level) for level in np.linspace(0, 0.999, 30)])
        assert (sets[1:] <= sets[:-1]).all()
        assert sets.any(axis=2).all()

    def test_belief_is_at_most_plausibility(self, method):
        possibility = normalise(P, method)
        for subset in brute_force.subsets(4):
            assert (belief(possibility, subset) <= plausibility(possibility, subset)).all()

    def test_masses_are_a_distribution(self, method):
        _, mass = masses(normalise(P, method))
        assert (mass >= 0).all()
        assert np.allclose(mass.sum(axis=1), 1)

    def test_the_named_top_class_is_fully_possible(self, method):
        assert (normalise(P, method, top=np.full(len(P), 2))[:, 2] == 1).all()

    def test_a_batch_equals_its_rows(self, method):
        assert np.array_equal(pignistic(normalise(P, method)), [pignistic(normalise(p, method)) for p in P])


@pytest.mark.parametrize("classes", [2, 3, 5])
def test_everything_equals_brute_force(classes):
    rng, every = np.random.default_rng(classes), brute_force.subsets(classes)
    for possibility in brute_force.possibilities(rng, 30, classes):
        vertices, costs = brute_force.vertices(possibility), rng.normal(size=(4, classes))
        assert np.allclose(belief(possibility, every), (vertices @ every.T).min(axis=0))
        assert np.allclose(plausibility(possibility, every), (vertices @ every.T).max(axis=0))
        assert np.allclose(pignistic(possibility), brute_force.pignistic(possibility))
        expectations = vertices @ costs.T
        assert np.allclose(
            expected_costs(possibility, costs), [expectations.min(axis=0), expectations.max(axis=0)]
        )
        order, mass = masses(possibility)
        focal = {frozenset(order[: i + 1]): mass[i] for i in range(classes)}
        assert np.allclose(
            [focal.get(frozenset(s.nonzero()[0]), 0) for s in every], brute_force.masses(possibility)
        )
