import numpy as np
import pytest

from stream_cp.adapt.gate import Bar, Gate, Scores
from stream_cp.maths.scores import Score
from stream_cp.settings.policy import Policy

CLASSES = ("a", "b", "c", "d")
TRUTH = np.arange(800) % 4


def scored(seed, skill, *, sharpness=1, known=4, truth=TRUTH):
    logits = np.random.default_rng(seed).standard_normal((len(truth), 4)) + np.eye(4)[truth] * skill
    odds = np.exp(sharpness * logits[:, :known])
    scores = Score().of_classes(odds / odds.sum(axis=1, keepdims=True))
    return Scores(CLASSES[:known], scores, np.array(CLASSES, object)[truth])


def judge(candidate, rival, bar=Bar.BETTER_REPEATED, *, mondrian=False):
    return Gate(Policy(), mondrian, np.random.default_rng(0)).judge(candidate, rival, bar)


def test_smaller_sets_pass_and_larger_ones_are_clearly_worse():
    assert judge(scored(0, 2), scored(1, 1)).passed
    assert not judge(scored(0, 1), scored(1, 2), Bar.NOT_CLEARLY_WORSE).passed


def test_confidence_alone_wins_nothing():
    verdict = judge(scored(0, 1, sharpness=3), scored(0, 1), Bar.BETTER)
    assert verdict.size == verdict.rival_size
    assert not verdict.passed


def test_an_equal_seldom_passes_by_luck_and_is_never_clearly_worse():
    pairs = [(scored(2 * seed, 1), scored(2 * seed + 1, 1)) for seed in range(40)]
    # At 2.5 standard errors, three passes in 40 have a chance of 0.2%.
    assert sum(judge(*pair).passed for pair in pairs) <= 2
    assert all(judge(*pair, Bar.NOT_CLEARLY_WORSE).passed for pair in pairs)


@pytest.mark.parametrize("bar", Bar)
def test_smaller_sets_that_sacrifice_a_class_are_refused_under_every_bar(bar):
    truth = np.minimum(np.arange(2000) % 31 // 10, 3)
    verdict = judge(scored(0, np.array([3, 3, 3, -1]), truth=truth), scored(1, 1, truth=truth), bar)
    assert verdict.size < 0.6 * verdict.rival_size
    assert (verdict.passed, verdict.harmed) == (False, "d")
    assert 'failed the class "d"' in str(verdict)


def test_a_hard_class_that_the_rival_covers_only_by_having_large_sets_is_not_harmed():
    candidate, rival = scored(0, np.array([5, 5, 5, 1.5])), scored(1, 0.5)
    truth, scores = candidate.of_truth()
    assert (scores[truth == 3] > np.quantile(scores, 0.9)).mean() > 0.3
    assert judge(candidate, rival).passed


def test_under_mondrian_a_rare_class_that_is_lost_costs_every_set():
    truth = np.minimum(np.arange(2000) % 91 // 30, 3)
    blind, sighted = scored(0, np.array([3, 3, 3, -2]), truth=truth), scored(1, 3, truth=truth)
    overall, by_class = (judge(blind, sighted, mondrian=mondrian) for mondrian in (False, True))
    assert overall.size < 1.1 * overall.rival_size
    assert by_class.size > 1.5 * by_class.rival_size


def test_a_model_that_brings_a_new_class_need_only_be_no_worse():
    truth = np.minimum(np.arange(2000) % 151 // 50, 3)
    assert judge(scored(0, 5, truth=truth), scored(0, 5, known=3, truth=truth), Bar.BETTER).passed
    assert not judge(scored(0, 1, truth=truth), scored(0, 5, known=3, truth=truth), Bar.BETTER).passed


def test_labels_of_a_class_that_neither_model_knows_do_not_blind_the_gate():
    good, random = scored(0, 4, known=3), scored(1, 0, known=3)
    assert judge(good, random).passed
    assert not judge(random, good, Bar.NOT_CLEARLY_WORSE).passed
