"""Repair, in the whole loop."""

from dataclasses import replace
from itertools import groupby
from types import SimpleNamespace

import numpy as np
import pytest
from msgspec.structs import replace as revised

from stream_cp.adapt.handover import Examples
from stream_cp.adapt.parameters import Parameters
from stream_cp.adapt.repair import refresh, retraining
from stream_cp.adapt.repair.window import Window
from stream_cp.errors import UserError
from stream_cp.model.network import Layer
from stream_cp.model.schema import Labelled, Rows
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import Recipe
from stream_cp.settings.repair import Repair
from stream_cp.settings.tracking import Tracking
from stream_cp.simulation.loop import LoopSettings
from stream_cp.simulation.replay import replay
from stream_cp.training.fine_tune import fine_tuned
from stream_cp.training.train import train
from tests.animals import NAMES, rows, stream_of, trained_store
from tests.drifting import SCHEMA, Simulation


def steps(store, *parts, tracking=Tracking(), train_delay=0, **repair):
    settings = LoopSettings(tracking=tracking, repair=Repair(**repair), train_delay=train_delay)
    return replay(stream_of(*parts), store, settings)


def run(*arguments, **settings):
    *_, result = steps(*arguments, **settings)
    return result


def made(result):
    """The repair steps that were used, in order."""
    return [step for step, _ in groupby(step for _, _, step in result.swaps)]


def alerts(result, kind):
    return [alert for _, alert in result.alerts if alert.kind == kind]


def recovered(result):
    # Three standard errors of a calibration made from 250 rows.
    return result.trace.covered[-600:].mean() > 0.84 and result.trace.size[-600:].mean() < 1.25


TURNED = rows(700, 1), rows(3000, 2, turn=1)


def test_without_drift_nothing_is_said_and_nothing_changes(tmp_path):
    result = run(trained_store(tmp_path), rows(6000, 1))
    assert (result.alerts, result.swaps) == ([], [])


@pytest.mark.parametrize("train_delay", [0, 200])
def test_after_a_sudden_drift_a_calibration_restores_coverage_and_a_refresh_small_sets(tmp_path, train_delay):
    store = trained_store(tmp_path)
    result = run(store, *TURNED, train_delay=train_delay, keep_versions=2)

    assert made(result)[0] == "seal"
    assert set(made(result)) == {"seal", "refresh"}
    assert recovered(result)
    assert len(alerts(result, "promotion")) <= 4 < len(result.swaps)
    kept = [store.manifest(version) for version in store.versions()]
    assert len(kept) <= 6
    assert {manifest.guarantee for manifest in kept if manifest.step == "refresh"} == {"tracking"}


@pytest.mark.parametrize(
    "recipe",
    [
        {},
        {"student": "exact"},
        {"student": "forest"},
        {"mondrian": True},
        {"teacher": "online", "student": "exact"},
    ],
    ids=str,
)
def test_without_refresh_the_teacher_is_refitted(tmp_path, recipe):
    store = trained_store(tmp_path, rows(600, 0), **recipe)
    result = run(store, *TURNED, refresh=False)

    assert made(result)[:2] == ["seal", "refit"]
    assert recovered(result)
    assert store.load(store.live().version).manifest.guarantee == "seal"


def test_with_tracking_off_every_model_has_a_calibration_of_its_own(tmp_path):
    result = run(trained_store(tmp_path), *TURNED, tracking=Tracking(track=False))
    assert made(result) == ["seal", "refit"]
    assert recovered(result)


@pytest.mark.parametrize(
    ("frozen", "settings", "expected"),
    [
        (False, {"max_repair": "none"}, []),
        (False, {"max_repair": "seal"}, ["seal"]),
        (False, {"refresh": False, "repair_budget": 0}, ["seal"]),
        (True, {}, ["seal"]),
    ],
)
def test_a_model_that_may_not_learn_keeps_coverage_with_large_sets(tmp_path, frozen, settings, expected):
    result = run(trained_store(tmp_path, frozen=frozen), *TURNED, **settings)

    assert made(result) == expected
    assert result.trace.covered[-1000:].mean() > 0.87
    assert result.trace.size[-1000:].mean() > 2


def test_a_student_that_has_lost_touch_with_a_frozen_teacher_is_distilled_again(tmp_path):
    store = trained_store(tmp_path, frozen=True)
    good = store.load(store.live().version)
    [layer] = good.model.student.layers
    # Blind to the second and third numbers, the student does well only while the first class stands alone.
    blind = replace(
        good.model.student, layers=(layer._replace(weights=layer.weights * (np.arange(6) == 0)[:, None]),)
    )
    model = replace(good.model, student=blind).recalibrated(
        rows(500, 3, prior=(1, 0, 0, 0)), np.random.default_rng(0)
    )
    store.promote(store.add(model, good.manifest).version, reason="trained")

    result = run(store, rows(700, 1, prior=(1, 0, 0, 0)), rows(3000, 2))

    assert made(result)[:2] == ["seal", "distil"]
    assert recovered(result)


@pytest.mark.parametrize("refreshing", [True, False])
def test_a_new_class_is_learnt(tmp_path, refreshing):
    store = trained_store(tmp_path)
    result = run(store, rows(500, 1), rows(3500, 2, prior=(1, 1, 1, 1)), refresh=refreshing)

    assert store.manifest(store.live().version).classes == tuple(NAMES)
    assert recovered(result)


def test_new_categories_are_learnt(tmp_path):
    assert recovered(run(trained_store(tmp_path), rows(500, 1), rows(2500, 2, by_colour=True)))


def test_a_rare_class_that_drifts_is_repaired_under_mondrian(tmp_path):
    prior = (49, 49, 2, 0)
    store, later = (
        trained_store(tmp_path, rows(8000, 0, prior=prior), mondrian=True),
        rows(9000, 2, prior=prior),
    )
    rare = later.labels == "cat"
    later.rows.numbers[rare] += [0, 0, -3, 3]

    result = run(store, rows(1000, 1, prior=prior), later)

    assert result.trace.covered[-4000:][rare[-4000:]].mean() > 0.8
    assert result.trace.size[-1000:].mean() < 1.25


def test_a_candidate_with_no_smaller_sets_is_refused(tmp_path):
    noisy = rows(3000, 2)
    noisy.labels[::3] = np.random.default_rng(0).choice(NAMES[:3], 1000)

    result = run(trained_store(tmp_path), rows(700, 1), noisy, refresh=False)

    assert made(result) == ["seal"]
    assert 1 <= len(alerts(result, "refusal")) <= 2


def failing(error):
    def fail(*_):
        raise error

    return fail


def test_data_that_cannot_be_learnt_leaves_the_live_model_serving(tmp_path, monkeypatch):
    monkeypatch.setattr(retraining, "refit_teacher", failing(UserError("the teacher cannot read these rows")))
    result = run(trained_store(tmp_path), *TURNED, refresh=False)

    assert made(result) == ["seal"]
    assert "cannot read these rows" in alerts(result, "repair-failed")[0].seen
    assert len(alerts(result, "repair-failed")) <= 2


@pytest.mark.parametrize(
    "bug", [ValueError("shapes not aligned"), ZeroDivisionError(), KeyError("x")], ids=repr
)
def test_a_bug_during_training_is_raised_and_not_taken_for_bad_data(tmp_path, monkeypatch, bug):
    monkeypatch.setattr(retraining, "refit_teacher", failing(bug))
    with pytest.raises(type(bug)):
        run(trained_store(tmp_path), *TURNED, refresh=False)


def test_a_refresh_whose_newest_weights_harm_a_class_never_goes_live(tmp_path, monkeypatch):
    def forgetting_a_class(*arguments):
        network = fine_tuned(*arguments)
        *hidden, (weights, bias) = network.layers
        return replace(network, layers=(*hidden, Layer(weights, bias - np.float32([0, 0, 30]))))

    # The learner's record earns it a win, and the damage is done only in the round that would go live.
    store, prior = trained_store(tmp_path), (10, 10, 1.5, 0)
    drifted = rows(3000, 2, prior=prior)
    drifted.rows.numbers[drifted.labels != "cat"] = drifted.rows.numbers[drifted.labels != "cat"][
        :, [1, 0, 2, 3]
    ]
    for result in steps(store, rows(700, 1, prior=prior), drifted, max_repair="refresh", repair_budget=0):
        if "refresh" in made(result):
            monkeypatch.setattr(refresh, "fine_tuned", forgetting_a_class)

    assert 'failed the class "cat"' in alerts(result, "refusal")[0].seen
    assert result.trace.covered[-1500:][drifted.labels[-1500:] == "cat"].mean() > 0.6


def test_repairs_learn_from_digits_that_float32_would_lose(tmp_path):
    def shifted(data):
        return replace(data, rows=Rows(data.rows.numbers + 1.7e9, data.rows.categories))

    assert recovered(run(trained_store(tmp_path, shifted(rows(1500, 0))), *map(shifted, TURNED)))


@pytest.mark.parametrize(
    ("frozen", "words"), [(True, "until you retrain your model"), (False, "learns the class if")]
)
def test_the_alert_of_a_new_class_promises_only_what_can_happen(tmp_path, frozen, words):
    result = run(trained_store(tmp_path, frozen=frozen), rows(800, 2, prior=(1, 1, 1, 1)))
    [alert] = alerts(result, "new-class")
    assert words in alert.action
    assert "stream-cp train" in alert.action


@pytest.mark.parametrize("pinned", [False, True], ids=["approval", "pinned"])
def test_where_a_person_decides_candidates_are_only_proposed(tmp_path, pinned):
    store = trained_store(tmp_path)
    first = store.promote(store.live().version, reason="by hand", pinned=pinned)
    result = run(store, *TURNED, approve=not pinned)

    assert store.live() == first
    proposals = alerts(result, "proposal")
    assert 2 <= len(proposals) <= 3
    for proposal in proposals:
        assert f"stream-cp models promote {proposal.model} --store {tmp_path}" in proposal.action
        assert store.load(proposal.model).manifest.parent == first.version


def test_a_model_promoted_by_somebody_else_is_followed_even_during_a_training(tmp_path):
    store = trained_store(tmp_path)
    theirs = train(rows(1500, 5, turn=1), Recipe(teacher="linear"), Policy())
    version = store.add(theirs.model, theirs.provenance, theirs.teacher).version
    for result in steps(store, *TURNED, rows(1000, 3, turn=2), train_delay=400):
        if result.done == 1200:
            store.promote(version, reason="theirs")

    moves = store.history()
    assert [move.reason for move in moves[:2]] == ["trained", "theirs"]
    assert store.manifest(moves[2].version).parent == version


def test_a_new_model_whose_own_outcomes_are_clearly_worse_is_rolled_back(tmp_path):
    result = run(trained_store(tmp_path), rows(700, 1), rows(1500, 2, turn=1), rows(2000, 3), refresh=False)

    [rollback] = alerts(result, "rollback")
    assert made(result)[:3] == ["seal", "refit", "seal"]
    versions = [version for _, version, _ in result.swaps]
    before = versions[[step for _, _, step in result.swaps].index("refit") - 1]
    assert versions[versions.index(rollback.model) + 1] == before


def test_the_window_keeps_the_latest_rows_and_takes_corrections():
    window, outcomes = Window(1000), Simulation(0).run(5000)
    outcomes = revised(outcomes, ids=np.arange(5000).astype(str).astype(object))
    for start in range(0, 5000, 70):
        window.add(Examples(outcomes[start : start + 70]))
    window.add(Examples(revised(outcomes[4500:4501], labels=np.array(["corrected"], object))))

    assert window.span().ids.tolist() == outcomes.ids[-1000:].tolist()
    assert window.span(4500).labels[0] == "corrected"


def test_a_correction_to_a_row_that_has_left_the_window_is_not_a_new_row():
    window, outcomes = Window(500), Simulation(0).run(5000, batch=5000)
    outcomes = revised(outcomes, ids=np.arange(5000).astype(str).astype(object))
    for start in range(0, 5000, 250):
        window.add(Examples(outcomes[start : start + 250]))
    corrected = outcomes[np.array([0, 1, 4999])]
    window.add(Examples(revised(corrected, labels=np.full(3, "other", object)), corrections=True))
    assert (window.end, window.span().labels.tolist().count("other")) == (5000, 1)


def test_a_learner_that_starts_after_an_alarm_keeps_a_few_rows_of_each_absent_class():
    labels = np.array(["ant", "bee", "cat"] * 200 + ["dog"] + ["ant"] * 150 + ["cat"] * 150, object)
    data = Labelled(SCHEMA, Rows(np.arange(len(labels))[:, None] * np.ones(4), labels[:, None]), labels)
    context = SimpleNamespace(
        data=lambda: data,
        parameters=Parameters(),
        model=SimpleNamespace(classes=tuple(NAMES)),
        window=SimpleNamespace(start=1000),
    )

    kept = refresh._rows_since(context, 1601)

    # A dog was always rare, so it is not absent merely because none has come.
    assert kept.rows.numbers[:, 0].tolist() == [*range(451, 600, 3), *range(601, 901)]
