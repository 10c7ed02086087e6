from dataclasses import replace

import msgspec
import numpy as np
import pytest

from stream_cp.adapt.feedback import FeedbackState
from stream_cp.maths.conformal import P_UNITS
from stream_cp.settings.policy import Policy
from stream_cp.settings.tracking import Tracking
from tests.drifting import Simulation, labels_to_alarm


def kinds(simulation):
    return [alarm.kind for _, alarm in simulation.alarms]


def within_sampling_error(covered, target):
    return abs(covered.mean() - target) < 3 * np.sqrt(target * (1 - target) / len(covered))


@pytest.mark.parametrize(("classes", "runs"), [(2, 10), (77, 3)])
def test_without_drift_there_is_no_alarm(classes, runs):
    for seed in range(runs):
        simulation = Simulation(seed, classes)
        outcomes = simulation.run(40_000, batch=500, delay=500)
        assert kinds(simulation) == []
        assert within_sampling_error(outcomes.raw_covered, 0.9)


def test_a_fall_in_coverage_to_80_percent_is_caught_within_150_labels():
    assert np.median([labels_to_alarm(seed, 10, 0.8, calm=5000) for seed in range(15)]) <= 150


def test_a_model_that_is_wrong_from_its_first_label_raises_an_alarm():
    simulation = Simulation(0)
    simulation.run(400, flipped=0.4)
    assert kinds(simulation) == ["coverage"]


def test_an_alarm_is_raised_once_and_stands_from_its_onset_until_the_drift_has_passed():
    simulation = Simulation(0)
    simulation.run(3000, delay=0)
    outcomes = simulation.run(6000, delay=0, flipped=0.3)

    assert within_sampling_error(outcomes.raw_covered, 0.9), "tracking hides nothing from the alarms"
    assert kinds(simulation) == ["coverage"]
    assert simulation.standing[0].onset == pytest.approx(6000, abs=100)
    simulation.run(6000, batch=500)
    assert simulation.standing == ()


def test_a_class_that_fails_is_named_while_the_total_looks_fine():
    simulation = Simulation(0, 3, prior=[0.49, 0.49, 0.02])
    simulation.run(20_000, batch=500)
    simulation.run(4000, batch=500, signal=np.array([1.1, 1.1, -1]))

    assert kinds(simulation) == ["class-coverage"]
    assert '"c2"' in simulation.alarms[0][1].seen


def test_sets_that_grow_raise_an_alarm_though_coverage_holds():
    simulation = Simulation(0, 10)
    simulation.run(2000)
    for _ in range(10):
        scores, truth = simulation.draw(100)
        scores[np.arange(100), (truth + 1) % 10] = scores[np.arange(100), (truth + 2) % 10] = -5
        simulation.learn(simulation.score(scores, truth)[1])
    assert kinds(simulation) == ["set-size"]


def test_an_unknown_class_raises_an_alarm_and_leaves_the_thresholds_alone():
    simulation = Simulation(0)
    outcomes = simulation.run(6000, unknown=0.2)

    assert set(kinds(simulation)) == {"new-class", "coverage"}
    assert within_sampling_error(outcomes.raw_covered[outcomes.truth >= 0], 0.9)


def test_the_shift_alarm_names_the_feature_that_moved_and_asks_for_no_repair():
    simulation = Simulation(0)
    simulation.run(1500, batch=50)
    simulation.run(600, batch=50, moved=1.5)

    [(_, alarm)] = simulation.alarms
    assert (alarm.kind, list(simulation.feedback.shifted_features[0]), simulation.standing) == (
        "shift",
        ["c"],
        (),
    )
    assert '"c"' in alarm.seen


def test_a_feature_that_always_moves_soon_stops_being_news():
    simulation = Simulation(0)
    for step in range(60):
        simulation.run(500, batch=50, moved=3 * np.sin(step / 2))
    assert len(simulation.alarms) <= 2


@pytest.mark.parametrize("seed", range(3))
def test_labels_in_bursts_of_ten_thousand_raise_no_alarm_and_upset_no_burst(seed):
    simulation = Simulation(seed, 5, rows=500)
    for _ in range(8):
        _, burst = simulation.score(*simulation.draw(10_000))
        assert burst.raw_covered.mean() > 0.85
        for start in range(0, 10_000, 1000):
            simulation.learn(burst[start : start + 1000])
            simulation.publish()
    assert kinds(simulation) == []


def test_a_class_of_three_in_a_thousand_is_tracked_at_its_own_level():
    policy = Policy(class_delta={"c1": 0.07})
    simulation = Simulation(0, rows=20_000, prior=[0.997, 0.003], mondrian=True, policy=policy)
    simulation.run(60_000, batch=2000, delay=4000)
    assert kinds(simulation) == []

    outcomes = simulation.run(300_000, batch=2000, delay=4000, signal=np.array([1, -1]))

    fraud = outcomes[outcomes.truth == 1]
    assert (fraud.calibrated > 70_000).mean() < 0.5
    assert within_sampling_error(fraud.raw_covered[100:], 0.93)
    assert within_sampling_error(outcomes.raw_covered[outcomes.truth == 0], 0.9)
    assert kinds(simulation) == ["class-coverage", "set-size"]


def test_a_new_calibration_repays_the_misses_of_the_one_before():
    simulation = Simulation(0)
    before = simulation.run(500, delay=400, flipped=0.5)
    for outcomes in simulation.late:
        simulation.learn(outcomes)
    simulation.late.clear()
    simulation.calibration = replace(simulation.calibration, id="another")
    simulation.thresholds = None

    after = simulation.run(8000)

    assert np.concatenate([before.raw_covered, after.raw_covered]).mean() == pytest.approx(0.9, abs=0.006)


def test_a_flood_of_empty_sets_is_stopped_before_its_labels_come():
    simulation = Simulation(0)
    simulation.run(4000, delay=2000)
    # With no signal, many events have no class whose score is within the calibration's threshold at this level.
    level, untracked = 0.3 * P_UNITS, Simulation(0)
    simulation.run(300, delay=2000, signal=0)

    emitted, calibrated = (
        each.score(*each.draw(20_000, signal=0))[0].p.max(axis=1) <= level for each in (simulation, untracked)
    )

    # The floor allows 2.5 standard errors of 256 events, and is itself estimated from them.
    assert emitted.mean() < 0.3 + 5 * np.sqrt(0.21 / 256) < calibrated.mean()


def test_a_revision_is_published_only_after_something_is_learnt():
    simulation = Simulation(0)
    simulation.run(100)
    assert simulation.thresholds is None
    simulation.run(200)
    published = simulation.thresholds
    simulation.run(200, delay=10_000)
    assert simulation.thresholds is published


def test_after_a_loss_of_state_the_next_revision_outranks_the_one_that_scorers_hold():
    simulation = Simulation(0)
    simulation.run(1000)
    held, simulation.state = simulation.thresholds.revision, FeedbackState()
    simulation.restart()
    simulation.run(100)
    assert simulation.thresholds.revision > held


@pytest.mark.parametrize("stragglers", [1, 100])
def test_a_few_very_late_labels_leave_the_feedback_delay_as_it_was(stragglers):
    simulation = Simulation(0)
    _, held_back = simulation.score(*simulation.draw(stragglers))
    simulation.run(20_000, batch=200, delay=200)
    before = simulation.feedback.tracker.feedback_delay
    simulation.learn(held_back)
    assert simulation.feedback.tracker.feedback_delay == before == pytest.approx(400, rel=0.05)


def test_late_outcomes_of_many_earlier_calibrations_never_evict_the_one_that_serves():
    simulation = Simulation(0)
    simulation.run(1500, flipped=0.4)
    published, alarms = simulation.thresholds, simulation.standing
    for number in range(10):
        outcomes = simulation.score(*simulation.draw(10))[1]
        source = msgspec.structs.replace(outcomes.source, calibration=f"earlier{number}")
        simulation.learn(msgspec.structs.replace(outcomes, source=source))
    simulation.publish()
    assert simulation.standing == alarms != ()
    assert simulation.thresholds is published
    assert len(simulation.state.calibrations) == len(simulation.state.tracker.recent) == 4


def test_with_tracking_off_nothing_is_published_but_alarms_are_raised():
    simulation = Simulation(0, settings=Tracking(track=False))
    simulation.run(500, flipped=0.5)
    assert (simulation.thresholds, kinds(simulation)) == (None, ["coverage"])


@pytest.mark.parametrize("batch", [1, 100])
def test_restored_state_goes_on_as_if_nothing_had_happened(batch):
    steady, restarted = (Simulation(0, 4, mondrian=True, policy=Policy(delta=0.125)) for _ in range(2))
    for flipped in (0, 0, 0.6, 0.6):
        for simulation in (steady, restarted):
            simulation.run(min(30 * batch, 400), batch=batch, delay=0, flipped=flipped)
        restarted.restart()

    assert (
        [(at, alarm.seen) for at, alarm in restarted.alarms]
        == [(at, a.seen) for at, a in steady.alarms]
        != []
    )
    assert np.array_equal(restarted.thresholds.scores, steady.thresholds.scores)


def test_the_floor_is_published_while_no_label_comes():
    simulation = Simulation(0)
    simulation.run(1000)
    before = simulation.thresholds
    simulation.run(400, delay=10**6, signal=0)
    assert simulation.thresholds.revision > before.revision
    assert (simulation.thresholds.scores > before.scores).any()


def test_the_onset_of_a_new_class_is_where_it_first_came():
    simulation = Simulation(0)
    simulation.run(3000)
    simulation.run(300, unknown=0.1)
    [alarm] = [alarm for _, alarm in simulation.alarms if alarm.kind == "new-class"]
    assert alarm.onset <= 200
