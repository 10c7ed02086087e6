"""Class offsets and the floor for novelty, in a tracker that serves a simulated classifier with late labels."""

from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest
from msgspec.structs import replace
from scipy.special import softmax

from stream_cp.adapt.classification import Classification
from stream_cp.adapt.novelty import Moments, Novelty
from stream_cp.adapt.parameters import ClassOffsetParameters, NoveltyParameters, TrackerParameters
from stream_cp.adapt.predictor import Predictor
from stream_cp.adapt.task import ModelInfo
from stream_cp.adapt.tracker import Tracker, TrackerState
from stream_cp.maths.scores import Score
from stream_cp.model.columns import pack, unpack
from stream_cp.model.model import Model, calibrate_student
from stream_cp.model.schema import Feature, Labelled, Rows, Schema
from stream_cp.settings.policy import Policy

CLASSES, SIGNAL, BATCH = ("a", "b", "c", "d"), 1.8, 25
SCHEMA = Schema(tuple(Feature(f"x{n}", "number") for n in range(8)))
# The best classifier for `events` as they are by default. It ignores the last four features.
STUDENT = SimpleNamespace(slack=0, predict=lambda rows: softmax(SIGNAL * rows.numbers[:, :4], axis=1))
WHOLE = TrackerParameters()
NO_OFFSETS = replace(WHOLE, class_offsets=ClassOffsetParameters(most_offset=0))
NO_NOVELTY = replace(WHOLE, novelty=NoveltyParameters(usual_multiple=1e12))


def events(truth, seed=0, moved=0.0):
    numbers = SIGNAL * np.eye(8)[truth] + np.random.default_rng(seed).normal(size=(len(truth), 8)) + moved
    return Labelled(SCHEMA, Rows.of_numbers(numbers), np.array(CLASSES, object)[truth])


def classes(count, seed=1):
    return np.random.default_rng(seed).integers(4, size=count)


def spells(count, length, seed=2):
    """For each event, a class that stays the same for `length` events."""
    return classes(count // length, seed).repeat(length)


def serve(data, parameters=WHOLE, *, delay=100, score="ratio", frozen=False, restarts=False, policy=Policy()):
    """For each event: whether its raw set held the true class, the sizes of that and of the emitted set, and more."""
    rng, score = np.random.default_rng(0), Score(score)
    calibration = calibrate_student(STUDENT, CLASSES, score, events(classes(2000, 8), 9), rng, mondrian=False)
    predictor = Predictor(Model(SCHEMA, CLASSES, STUDENT, score, calibration), policy)
    model, tracker = (
        ModelInfo(CLASSES, SCHEMA, calibration, frozen, score=score.name),
        Tracker(TrackerState(), parameters),
    )
    late, served = deque(), []
    for start in range(0, len(data), BATCH):
        batch, ids = data[start : start + BATCH], [str(start + n) for n in range(BATCH)]
        answers = predictor(batch.rows, ids, tracker.state.published.values())
        observations = answers.observations(predictor.source(answers), np.zeros(BATCH))
        task = Classification(observations.source)
        late.append(outcomes := task.judge(observations, batch.labels))
        top, p = answers.verdicts.top, answers.verdicts.p
        assert (p[np.arange(BATCH), top] == p.max(axis=1)).all()
        changed = top != batch.rows.numbers[:, :4].argmax(axis=1)
        served.append([outcomes.raw_covered, outcomes.size, top == outcomes.truth, changed])
        tracker.observe(observations, model)
        if len(late) * BATCH > delay:
            tracker.learn(due := late.popleft(), task.tracked_groups(due, model), model)
        tracker.update(model)
        if restarts:
            tracker = Tracker(unpack(pack(tracker.state), TrackerState), parameters)
    return SimpleNamespace(
        **dict(zip(("covered", "size", "right", "changed"), np.hstack(served), strict=True))
    )


def near_target(covered):
    return abs(covered.mean() - 0.9) < 3 * np.sqrt(0.09 / len(covered))


COUNT = 6000
# Most events are of one class, and which one changes now and then.
MIX_MOVES = events(
    np.where(np.random.default_rng(3).random(COUNT) < 0.7, spells(COUNT, 1000), classes(COUNT))
)
# The classes stay even, but one of the features that the model reads is too high for a while.
MODEL_LEANS = events(classes(COUNT), moved=1.5 * np.eye(8)[spells(COUNT, 250)])


@pytest.mark.parametrize("data", [MIX_MOVES, MODEL_LEANS], ids=["the mix moves", "the model leans"])
def test_offsets_follow_a_swing_that_is_real_and_undo_one_that_is_not(data):
    served, plain = serve(data), serve(data, NO_OFFSETS)

    assert near_target(served.covered)
    # Each margin is more than five standard errors of the paired difference.
    assert served.size.mean() < plain.size.mean() - 0.05
    assert served.right.mean() > plain.right.mean() + 0.02


@pytest.mark.parametrize("score", ["ratio", "lac"])
def test_a_steady_stream_is_served_as_if_there_were_no_offsets_and_no_novelty(score):
    data = events(classes(5000))
    served, plain = (
        serve(data, each, score=score, delay=600) for each in (WHOLE, replace(WHOLE, most_classes=0))
    )

    assert not served.changed.any()
    assert np.array_equal(served.size, plain.size)


def test_a_model_that_the_user_fitted_keeps_its_own_predictions_and_so_does_one_that_scores_by_rank():
    data = MODEL_LEANS[:2000]
    assert serve(data).changed.any()
    assert not serve(data, frozen=True).changed.any()
    assert not serve(data, score="top-k").changed.any()


def test_a_least_credibility_is_not_defeated_by_offsets_or_by_the_floor_for_novelty():
    data, policy = MODEL_LEANS[:3000], Policy(min_credibility=0.2)
    served, plain = (serve(data, each, policy=policy) for each in (WHOLE, replace(WHOLE, most_classes=0)))
    assert np.array_equal(served.size, plain.size)


def changed_at_3000(move):
    truth, after = classes(5000), (np.arange(5000) >= 3000)[:, None]
    return events(truth, moved=after * move(truth))


def test_a_change_is_answered_before_its_late_labels_come():
    # Each class leaves the feature that the model knows it by, for one that the model ignores.
    data = changed_at_3000(lambda truth: SIGNAL * (np.eye(8)[truth + 4] - np.eye(8)[truth]))
    served, plain = (serve(data, each, delay=1000) for each in (WHOLE, NO_NOVELTY))

    assert plain.covered[3250:4000].mean() < 0.6
    assert served.covered[3250:4000].mean() > 0.8
    assert np.array_equal(served.size[:3000], plain.size[:3000])


def test_a_change_in_features_that_the_model_ignores_costs_next_to_nothing():
    data = changed_at_3000(lambda truth: 5 * np.eye(8)[4:].sum(axis=0))
    served, plain = (serve(data, each, delay=1000) for each in (WHOLE, NO_NOVELTY))

    assert served.size[3000:4000].mean() < 1.1 * plain.size[3000:4000].mean()


def test_restored_state_goes_on_as_if_nothing_had_happened():
    steady, restarted = (serve(MODEL_LEANS[:3000], delay=500, restarts=each) for each in (False, True))

    assert steady.changed.any()
    assert np.array_equal(steady.size, restarted.size)


def test_moments_are_the_same_in_any_batches_and_skip_missing_values():
    rows = np.random.default_rng(5).normal(size=(200, 3)) + np.array([0, 1.7e9, 0])
    rows[::3, 2] = np.nan
    whole, single = Moments().after(rows, 64), Moments()
    for row in rows:
        single = single.after(row[None], 64)

    known, weights = ~np.isnan(rows[:, 2]), np.exp(np.arange(200) / 64)
    assert whole.mean[2] == pytest.approx(np.average(rows[known, 2], weights=weights[known]))
    assert single.mean == pytest.approx(whole.mean)
    assert single.variance == pytest.approx(whole.variance, rel=1e-4)


@pytest.mark.parametrize("value", [0.1, 1.7e9 + 0.1, np.nan, np.inf, -1e300])
def test_a_column_that_never_varies_shows_no_distance(value):
    few, many = (Moments().after(np.full((count, 1), value), 64) for count in (7, 300))
    assert len(few.squared_errors(many)) == 0


@pytest.mark.parametrize("batch", [250, 8000, 32_000])
def test_a_change_at_the_end_of_a_backlog_is_novel_whatever_the_size_of_the_batches(batch):
    rng, novelty, parameters = np.random.default_rng(0), Novelty(), NoveltyParameters()
    numbers, scores = rng.normal(size=(32_000, 20)), rng.normal(size=(32_000, 3))
    novelty.learn(rng.normal(size=(1000, 20)), parameters)
    numbers[-1000:] += 1.5
    for start in range(0, len(numbers), batch):
        novelty.observe(numbers[start : start + batch], scores[start : start + batch], parameters)
    assert novelty.strength == 1
