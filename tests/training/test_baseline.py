import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom
from sklearn.linear_model import LogisticRegression

import stream_cp
from stream_cp.training.baseline import guessing


@pytest.mark.parametrize("prior", [[0.5, 0.5], [0.9, 0.1], [0.6, 0.3, 0.1], [0.05] * 20])
def test_a_model_that_knows_nothing_is_nearly_always_found_out(prior):
    rng, runs = np.random.default_rng(0), 400
    draws = (
        (rng.dirichlet(np.ones(len(prior)), 500), rng.choice(len(prior), 500, p=prior)) for _ in range(runs)
    )
    assert sum(guessing(*draw) is None for draw in draws) <= binom.ppf(0.999, runs, 0.01)


def test_a_model_that_only_ranks_a_rare_class_well_is_useful():
    rng = np.random.default_rng(1)
    truth = (rng.random(3000) < 0.02).astype(int)
    chance = 0.4 / (1 + np.exp(-rng.normal(size=3000) - 1.5 * truth))
    assert guessing(np.column_stack([1 - chance, chance]), truth) is None


def test_it_is_the_first_line_of_train(run):
    rng = np.random.default_rng(2)
    pd.DataFrame({"a": rng.normal(size=900), "b": 1, "y": rng.integers(2, size=900)}).to_csv(
        "t.csv", index=False
    )
    first, second = run(
        "train", "t.csv", "--label", "y", "--store", "s", "--teacher", "linear"
    ).out.splitlines()[:2]
    assert first.startswith("The model is no better than always guessing the commonest class")
    assert "is live" in second


def test_fit_names_the_order_of_columns_for_a_teacher_without_names():
    rng = np.random.default_rng(3)
    y = rng.integers(2, size=1500)
    X = rng.normal(size=(1500, 3)) * [1, 100, 1] + np.outer(y, [3, 0, 0])
    teacher, swapped = LogisticRegression().fit(X[:500], y[:500]), X[:, [1, 0, 2]]
    with pytest.warns(UserWarning, match="no better than always guessing.*another order of the columns"):
        stream_cp.ConformalClassifier(teacher, student="exact").fit(
            swapped[:500], y[:500], calibration=(swapped[500:], y[500:])
        )
