import numpy as np
import pytest

from stream_cp.errors import UserError
from stream_cp.maths.belief import masses
from stream_cp.maths.decisions import SET_RULES
from stream_cp.model.decider import ABSTAIN, Decider, check_policy
from stream_cp.settings.policy import Policy

CLASSES = ("cat", "dog", "fox")
RULES = ["belief", "maximin", "maximax", "hurwicz", "pignistic", *SET_RULES]
SURE, TORN, STRANGE = [0.8, 0.1, 0.01], [0.6, 0.5, 0.01], [0.03, 0.02, 0.01]


def verdicts(*rows, **policy):
    return Decider(Policy(**policy), CLASSES)(np.zeros(len(rows), int), np.array(rows))


def test_the_default_rule_decides_when_the_set_is_one_class():
    found = verdicts(SURE, TORN)
    assert found.sets.tolist() == [[True, False, False], [True, True, False]]
    assert found.decision.tolist() == [0, ABSTAIN]


def test_when_every_p_value_is_low_the_top_class_stays_unless_credibility_is_asked_for():
    found = verdicts(STRANGE)
    assert (found.sets.tolist(), found.decision[0], found.p[0, 0]) == ([[True, False, False]], 0, 0.03)
    assert masses(found.possibility)[1][0] == pytest.approx([0.98, 0.01, 0.01])
    assert verdicts(STRANGE, SURE, min_credibility=0.05).decision.tolist() == [ABSTAIN, 0]


def test_a_class_with_a_p_value_of_one_does_not_become_the_top_class():
    found = verdicts([0.5, 0.01, 1.0])
    assert (found.top[0], found.possibility.tolist(), found.decision[0]) == (0, [[1, 0.01, 1]], ABSTAIN)


def test_a_class_can_have_a_level_of_its_own():
    assert verdicts(SURE, class_delta={"fox": 0.005}).sets.tolist() == [[True, False, True]]


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("normalisation", ["top", "dempster", "yager"])
def test_a_batch_equals_its_rows_and_no_class_above_the_level_is_left_out(rule, normalisation):
    p = np.random.default_rng(0).random((12, 3)) ** 3
    decider = Decider(Policy(rule=rule, normalisation=normalisation, review_cost=0.2), CLASSES)
    found = decider(p.argmax(axis=1), p)
    assert found.decision.tolist() == [decider(row.argmax(keepdims=True), row[None]).decision[0] for row in p]
    assert found.sets[p > 0.1].all()
    assert (found.kept is not None) == (rule in SET_RULES)


def test_a_rule_that_keeps_several_acts_abstains():
    found = verdicts(SURE, [0.7, 0.6, 0.01], rule="maximality")
    assert found.kept.tolist() == [[True, False, False], [True, True, False]]
    assert found.decision.tolist() == [0, ABSTAIN]


def test_a_review_is_an_act_and_the_price_of_an_abstention():
    decider = Decider(Policy(rule="maximin", review_cost=0.2), CLASSES)
    assert [decider.acts[act] for act in decider(np.zeros(2, int), np.array([SURE, TORN])).decision] == [
        "cat",
        "review",
    ]
    decisions, truth = np.array([0, 0, 0, 3, ABSTAIN]), np.array([0, 1, -1, 0, 0])
    assert decider.realised_costs(decisions, truth).tolist() == [0, 1, 1, 0.2, 0.2]
    assert decider.reviewed(decisions).tolist() == [False, False, False, True, True]
    assert decider.decided_class(decisions).tolist() == [0, 0, 0, -1, -1]
    assert np.isnan(Decider(Policy(), CLASSES).realised_costs(decisions[-1:], truth[-1:]))


def test_a_class_with_no_price_costs_the_star_or_else_the_acts_worst():
    costs = {"keep": {"cat": 0.0, "*": 2.0}, "chase": {"cat": 5.0, "dog": 1.0}}
    assert Decider(Policy(rule="maximin", costs=costs), CLASSES).costs.tolist() == [[0, 2, 2], [5, 1, 5]]


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (Policy(class_delta={"fax": 0.1}), 'did you mean "fox"'),
        (Policy(class_delta={"*": 0.1}), 'no class "\\*"'),
        (Policy(costs={"keep": {"cat": 0.0}}), 'no cost for the class "dog"'),
        (Policy(costs={"keep": {"*": np.inf}}), "finite"),
        (Policy(review_cost=np.nan), "finite"),
    ],
)
def test_a_policy_that_does_not_fit_the_classes_is_refused(policy, message):
    with pytest.raises(UserError, match=message):
        check_policy(policy, CLASSES)
