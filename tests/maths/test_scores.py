from typing import get_args

import numpy as np
import pytest

from stream_cp.maths.scores import SCORE_LIMIT, Score, ScoreName

every_score = pytest.mark.parametrize("score", [*map(Score, get_args(ScoreName))], ids=get_args(ScoreName))
AWKWARD = np.array([[0, 0, 1, 0], [0.7, 0.3, 0, 0], [0.25] * 4, [0.4, 0.4, 0.1, 0.1]])
ROWS = np.vstack([AWKWARD, np.random.default_rng(0).dirichlet([0.3] * 4, 50)])
DRAWS = np.random.default_rng(1).random(len(ROWS))


def test_the_ratio_score_is_the_log_of_the_papers():
    assert np.exp(Score().of_classes([[0.6, 0.3, 0.2, 0.1]]))[0] == pytest.approx([0.5, 2, 3, 6])


def test_raps_is_aps_plus_a_penalty_for_each_late_rank():
    scores = Score("raps", penalty=0.05, free_ranks=1).of_classes([[0.2, 0.5, 0.3]])[0]
    assert 1 / (1 + np.exp(-scores)) == pytest.approx([0.8 + 0.1, 0, 0.5 + 0.05], abs=1e-9)


@every_score
def test_scores_are_bounded_even_at_zero_and_one(score):
    assert (np.abs(score.of_classes(ROWS, DRAWS)) < SCORE_LIMIT).all()


@every_score
def test_a_more_probable_class_is_never_stranger(score):
    scores = score.of_classes(ROWS, DRAWS)
    at_least_as_probable = ROWS[:, :, None] >= ROWS[:, None, :]
    assert (scores[:, :, None] <= scores[:, None, :] + 1e-9)[at_least_as_probable].all()


@every_score
def test_the_order_of_the_classes_does_not_matter(score):
    assert np.allclose(score.of_classes(ROWS[:, ::-1], DRAWS)[:, ::-1], score.of_classes(ROWS, DRAWS))


@every_score
def test_a_batch_equals_its_rows(score):
    rows = [score.of_classes(ROWS[[i]], DRAWS[[i]])[0] for i in range(len(ROWS))]
    assert np.allclose(score.of_classes(ROWS, DRAWS), rows, rtol=0, atol=1e-12)


@every_score
def test_a_draw_never_lowers_a_score(score):
    assert (score.of_classes(ROWS, DRAWS) >= score.of_classes(ROWS)).all()


@every_score
def test_an_unknown_class_scores_worst(score):
    assert score.of_truth(ROWS[:1], np.array([-1]), DRAWS[:1]) == SCORE_LIMIT
