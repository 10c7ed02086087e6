from dataclasses import replace
from functools import cache
from typing import get_args

import numpy as np
import pytest

from stream_cp.maths.scores import Score, ScoreName
from stream_cp.model.network import Layer, Network
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import Recipe
from stream_cp.tables.files import read_table
from stream_cp.tables.inference import Columns, labelled
from stream_cp.training.train import train
from tests.training.samples import blobs, checkers, p_values, tolerance, true_p_values

DELTAS = (0.01, 0.05, 0.1, 0.2, 0.5)


@cache
def students(classes):
    trained = train(blobs(500, classes), Recipe(teacher="forest"), Policy())
    model = trained.model
    useless = Network.random(model.student.encoder, [8], classes, np.random.default_rng(0))
    blank = Layer(np.zeros((useless.shape[0], classes), np.float32), np.arange(classes, dtype=np.float32))
    return {
        "network": model,
        "exact": trained.exact,
        "useless": replace(model, student=useless),
        "constant": replace(model, student=replace(useless, layers=(blank,))),
    }


@pytest.mark.parametrize("student", ["network", "exact", "useless", "constant"])
@pytest.mark.parametrize("classes", [2, 10])
@pytest.mark.parametrize("score", get_args(ScoreName))
def test_every_score_covers_at_every_level(score, classes, student):
    model, rng = replace(students(classes)[student], score=Score(score)), np.random.default_rng(1)
    calibrations, rows, events = 20, 199, 400
    p = np.concatenate(
        [
            true_p_values(
                model.recalibrated(blobs(rows, classes, 100 + run), rng), blobs(events, classes, 200 + run)
            )
            for run in range(calibrations)
        ]
    )
    for delta in DELTAS:
        # Ids repeat between runs, and so do the draws of a randomised score.
        counted = events if model.score.randomised else calibrations * events
        assert (p > delta).mean() >= 1 - delta - tolerance(delta, calibrations * rows, counted)


def test_train_covers_as_often_as_it_promises_and_no_more():
    runs = [train(blobs(400, seed=seed), Recipe(teacher="linear", seed=seed), Policy()) for seed in range(60)]
    p = np.concatenate([true_p_values(run.model, blobs(500, seed=1000 + i)) for i, run in enumerate(runs)])
    for delta in DELTAS:
        assert (p > delta).mean() == pytest.approx(1 - delta, abs=tolerance(delta, 60 * 100, len(p)))


@pytest.mark.parametrize("score", get_args(ScoreName))
def test_mondrian_covers_each_class(score):
    shares = [0.85, 0.1, 0.05]
    recipe = Recipe(teacher="linear", score=score, mondrian=True)
    model = train(
        blobs(1000, shares=shares), recipe, Policy(), calibration=blobs(20_000, 3, 1, shares=shares)
    ).model
    events = blobs(6000, seed=2)
    p = true_p_values(model, events)
    for name, rows in zip(model.classes, model.calibration.rows, strict=True):
        mine = p[events.labels == name]
        for delta in DELTAS:
            assert (mine > delta).mean() >= 1 - delta - tolerance(delta, rows, len(mine))


@pytest.mark.parametrize("student", ["network", "exact"])
def test_a_teacher_that_is_always_certain_gives_single_classes_and_keeps_coverage(student):
    from sklearn.tree import DecisionTreeClassifier

    trained = train(blobs(800, apart=6), Recipe(student=student), Policy(), teacher=DecisionTreeClassifier())
    events = blobs(2000, seed=1, apart=6)
    assert set(trained.exact.student.predict(events.rows).ravel()) == {0, 1}
    assert (p_values(trained.model, events) > 0.1).sum(axis=1).max() == 1
    assert (true_p_values(trained.model, events) > 0.1).mean() >= 0.9 - tolerance(0.1, 200, 2000)


@pytest.mark.parametrize("score", get_args(ScoreName))
@pytest.mark.parametrize("student", ["network", "exact"])
def test_events_get_the_same_p_values_alone_as_in_a_batch(score, student):
    model = replace(students(10)[student], score=Score(score))
    model = model.recalibrated(blobs(999, 10, 5), np.random.default_rng(0))
    rows, ids = blobs(64, 10, 6).rows, [f"e{row}" for row in range(64)]
    alone = np.concatenate([model(rows[row : row + 1], [ids[row]]).calibrated for row in range(64)])
    np.testing.assert_allclose(alone, model(rows, ids).calibrated, atol=1.01 / 1000)


def test_the_calibration_rows_reach_nothing_that_is_fitted():
    data, recipe = checkers(600), Recipe(ordered=True)
    changed = checkers(600)
    changed.rows.numbers[450:] = 1e6
    changed.labels[450:] = "True"
    first, second = train(data, recipe, Policy()), train(changed, recipe, Policy())
    assert first.model.student.dump() == second.model.student.dump()
    assert not np.array_equal(first.model.calibration.knots[0], second.model.calibration.knots[0])


@pytest.mark.parametrize(
    ("file", "label", "most"),
    [
        ("titanic.csv.gz", "Survived", 700),
        ("heart.csv.gz", "HeartDisease", 700),
        ("letter.csv.gz", "label", 1200),
        ("bank_additional_full.csv.gz", "y", 2000),
    ],
)
def test_real_files_as_published_are_covered(shared_data, file, label, most):
    data = labelled(read_table(shared_data / file), Columns(label=label))
    data = data[np.random.default_rng(0).permutation(len(data))]
    model, events = train(data[:most], Recipe(), Policy()).model, data[most:]
    for delta in (0.05, 0.1):
        coverage = (true_p_values(model, events) > delta).mean()
        assert coverage == pytest.approx(
            1 - delta, abs=tolerance(delta, model.calibration.rows[0], len(events))
        )
