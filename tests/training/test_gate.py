import numpy as np

from stream_cp.maths.scores import Score
from stream_cp.settings.policy import Policy
from stream_cp.adapt.gate import Answers, Gate

CLASSES = ("a", "b", "c", "d")
TRUTH = np.arange(800) % 4


def answers(seed, skill, *, sharpness=1, known=4, truth=TRUTH):
    logits = np.random.default_rng(seed).standard_normal((len(truth), 4)) + np.eye(4)[truth] * skill
    odds = np.exp(sharpness * logits[:, :known])
    scores = Score().of_classes(odds / odds.sum(axis=1, keepdims=True))
    return Answers(CLASSES[:known], scores, np.array(CLASSES, object)[truth])


def gate(challenger, champion, *, mondrian=False):
    return Gate(Policy(), mondrian, np.random.default_rng(0))(challenger, champion)


def test_smaller_sets_pass_and_larger_ones_are_clearly_worse():
    assert gate(answers(0, 2), answers(1, 1)).better(errors=3)
    assert gate(answers(0, 1), answers(1, 2)).clearly_worse


def test_confidence_alone_wins_nothing():
    verdict = gate(answers(0, 1, sharpness=3), answers(0, 1))
    assert verdict.size == verdict.champion_size
    assert not verdict.better(errors=0)


def test_an_equal_seldom_passes_by_luck():
    passes = sum(
        gate(answers(2 * seed, 1), answers(2 * seed + 1, 1)).better(errors=2.5) for seed in range(40)
    )
    assert passes <= 2


def test_smaller_sets_that_sacrifice_a_class_name_it():
    truth = np.minimum(np.arange(2000) % 31 // 10, 3)
    verdict = gate(answers(0, np.array([3, 3, 3, -1]), truth=truth), answers(1, 1, truth=truth))
    assert (verdict.better(errors=3), verdict.harmed) == (True, "d")


def test_under_mondrian_a_rare_class_that_is_lost_costs_every_set():
    truth = np.minimum(np.arange(2000) % 91 // 30, 3)
    blind, sighted = answers(0, np.array([3, 3, 3, -2]), truth=truth), answers(1, 3, truth=truth)
    assert not gate(blind, sighted).clearly_worse
    assert gate(blind, sighted, mondrian=True).clearly_worse


def test_a_model_that_brings_a_new_class_need_only_be_no_worse():
    truth = np.minimum(np.arange(2000) % 151 // 50, 3)
    assert gate(answers(0, 5, truth=truth), answers(0, 5, known=3, truth=truth)).better(errors=1.5)
    assert not gate(answers(0, 1, truth=truth), answers(0, 5, known=3, truth=truth)).better(errors=1.5)
