"""Shadows and canaries, through the services in one thread."""

import dataclasses
from contextlib import closing
from functools import partial

import numpy as np
import pytest
from msgspec.structs import replace

import stream_cp
from stream_cp.model.trial import Trial
from stream_cp.settings.labels import Monitoring
from stream_cp.settings.tracking import Tracking
from stream_cp.simulation.loop import LoopSettings
from stream_cp.simulation.stream import Stream
from tests import pets
from tests.in_memory import Services
from tests.pets import TOPICS, decoded
from tests.releases.candidates import miscalibrated, staged


class Run:
    def __init__(self, folder, settings=LoopSettings()):
        self.store = pets.stocked(folder / "store")
        self.services = Services(self.store, settings, folder / "state", repairs=False)
        self.live, self.sent, self.alerts = self.store.live().version, 0, []

    def begin(self, version, share=0.0, since=1.0):
        trial = Trial(version, "canary" if share else "shadow", share, since)
        self.store.amend(lambda old: replace(old, trial=trial))
        self.services.live.follow()
        return version

    def send(self, count):
        data, times, public = pets.draw(count, 100 + self.sent), self.sent + np.arange(count, dtype=float), []
        ids, self.sent = [f"e{self.sent + n}" for n in range(count)], self.sent + count
        for _, records, now in Stream(pets.SCHEMA, data.rows, ids, data.labels, times, times).records(
            TOPICS, 50
        ):
            public += self.services.step(records, now)
        self.alerts += decoded(TOPICS.alerts, public)
        self.labels, predictions = data.labels, decoded(TOPICS.predictions, public)
        assert [prediction["id"] for prediction in predictions] == ids
        return predictions

    @property
    def status(self):
        return self.services.monitor.status()

    def close(self):
        self.services.close()


@pytest.fixture
def run(tmp_path):
    with closing(Run(tmp_path)) as run:
        yield run


def without_version(predictions):
    return [prediction | {"model": ""} for prediction in predictions]


@pytest.mark.parametrize("fails", [False, True])
def test_a_shadow_changes_no_answer_even_if_it_fails(run, tmp_path, fails):
    run.begin(staged(run.store, "size"))
    if fails:
        candidate = run.services.live.lineup.candidate.predictor
        candidate.model = dataclasses.replace(candidate.model, student=None)
    with closing(Run(tmp_path / "plain")) as plain:
        assert without_version(run.send(1000)) == without_version(plain.send(1000))
        assert run.status.total == plain.status.total
    trial = run.status.trial
    assert (trial.events, trial.answered, trial.failed) == (1000, 0, 1000 * fails)
    assert (trial.verdict, trial.withdrawn) == ("worse", False)
    assert ("could not score 1,000 of 1,000 events: AttributeError" in trial.reason) == fails


def test_a_canary_answers_its_share_by_id_and_the_headline_is_of_the_answers_given(run, tmp_path):
    canary = run.begin(staged(run.store, "speed", "size"), 0.2)
    predictions = run.send(3000)
    chosen = {each["id"] for each in predictions if each["model"] == canary}
    assert abs(len(chosen) - 600) < 4 * np.sqrt(3000 * 0.2 * 0.8)
    status, covered = (
        run.status,
        [label in each["set"] for each, label in zip(predictions, run.labels, strict=True)],
    )
    assert status.total.coverage.value == pytest.approx(np.mean(covered))
    assert status.total.set_size == pytest.approx(np.mean([len(each["set"]) for each in predictions]))
    assert status.by_model[canary].coverage.count == status.trial.answered == len(chosen)
    assert status.trial.verdict == "undecided"
    assert all(each["revision"] for each in predictions[-100:])
    with closing(Run(tmp_path / "wider")) as wider:
        canary = wider.begin(staged(wider.store, "speed", "size"), 0.5)
        assert chosen < {each["id"] for each in wider.send(3000) if each["model"] == canary}


def test_a_worse_canary_stops_answering_with_one_alert_though_the_pointer_still_names_it(run):
    canary = run.begin(staged(run.store, "size"), 0.3)
    assert canary in {each["model"] for each in run.send(300)}
    run.services.restart_monitor()
    run.send(700)
    run.services.restart_monitor()
    assert {each["model"] for each in run.send(300)} == {run.live}
    [alert] = [alert for alert in run.alerts if alert["kind"] == "withdrawal"]
    assert (alert["model"], alert["severity"]) == (canary, "warning")
    assert "at matched coverage" in alert["seen"]

    # The clock of the machine that begins this trial is behind.
    run.begin(canary, 0.3, since=0.5)
    assert canary in {each["model"] for each in run.send(200)}
    assert run.status.trial.events == 200


def test_each_model_is_tracked_apart(run):
    """The two have the same scores, so only the candidate's own thresholds can bring it to the promised coverage."""
    run.begin(miscalibrated(run.store))
    run.send(6000)
    coverage = run.status.trial.comparison.coverage
    assert abs(coverage.second - coverage.first) < 0.02
    assert abs(run.status.total.raw_coverage.value - 0.9) < 3 * np.sqrt(0.09 / 6000)


def test_without_tracking_a_canary_that_breaks_the_promise_is_withdrawn(tmp_path):
    with closing(Run(tmp_path, LoopSettings(tracking=Tracking(track=False)))) as run:
        run.begin(miscalibrated(run.store), 0.1)
        run.send(2000)
    assert "where 90.0% is promised" in next(a["seen"] for a in run.alerts if a["kind"] == "withdrawal")


def test_a_canary_that_lacks_a_class_is_withdrawn(run):
    run.begin(staged(run.store, "size", "speed", classes=("cat", "dog")), 0.1)
    run.send(1000)
    assert run.status.trial.withdrawn


def test_the_live_model_answers_what_a_canary_cannot_read(run):
    run.begin(staged(run.store, "weight"), 1.0)
    assert {each["model"] for each in run.send(200)} == {run.live}
    assert "none of its features" in next(a["seen"] for a in run.alerts if a["kind"] == "withdrawal")


def test_a_better_model_with_other_features_is_promoted_and_rolled_back(run):
    run.store.promote(weak := staged(run.store, "size"), reason="")
    run.begin(run.live)
    assert {each["model"] for each in run.send(1000)} == {weak}
    assert run.status.trial.verdict == "better"
    for version in (run.live, weak):
        run.store.promote(version, reason="")
        run.services.live.follow()
        assert {each["model"] for each in run.send(500)} == {version}
    assert run.status.counts["outcomes"] == 2000


def test_a_new_feature_that_no_event_has_raises_one_alert(run):
    run.store.promote(staged(run.store, "size", "weight"), reason="")
    run.services.live.follow()
    run.send(600)
    [alert] = [alert for alert in run.alerts if alert["kind"] == "features-absent"]
    assert alert["seen"].endswith('had a value for "weight"')


def test_a_canary_whose_classes_are_spelt_otherwise_is_judged_as_the_headline_counts_it(run):
    made = pets.trained()
    shouting = dataclasses.replace(made.model, classes=tuple(name.upper() for name in pets.CLASSES))
    run.begin(run.store.add(shouting, made.provenance).version, 0.1)
    run.send(600)
    assert "lacks the class of 100% of the labels" in next(
        a["seen"] for a in run.alerts if a["kind"] == "withdrawal"
    )


@pytest.mark.parametrize(("features", "can_read"), [(("speed", "size"), True), (("weight", "size"), False)])
def test_an_array_is_in_the_live_models_order_for_a_candidate_too(run, features, can_read):
    run.store.promote(live := staged(run.store, "size", "speed"), reason="")
    canary = run.begin(staged(run.store, *features), 1.0)
    public = run.services.step([pets.event(n, [4.0, -2.0]) for n in range(100)], 0)
    answers = {(each["model"], each["prediction"]) for each in decoded(TOPICS.predictions, public)}
    assert answers == {(canary if can_read else live, "dog")}
    assert ("send them by name" in run.status.trial.reason) != can_read


def test_a_canary_with_more_features_answers_as_it_would_alone_unless_one_of_those_is_bad(run):
    run.store.promote(live := staged(run.store, "size"), reason="")
    alone = stream_cp.load(run.store.url, run.begin(run.live, 1.0))
    events = [
        *pets.PLAINLY.values(),
        {"size": 0.2},
        {"size": 0.2, "speed": "fast"},
        {"size": 1, "coat": "long"},
    ]
    public = run.services.step([pets.event(n, each) for n, each in enumerate(events)], 0)
    answers = [stream_cp.Prediction(**each) for each in decoded(TOPICS.predictions, public)]
    assert answers.pop(4).model == live
    assert answers == [alone.predict_one(events[n], n) for n in (0, 1, 2, 3, 5)]


def test_late_labels_of_a_model_with_other_features_are_not_learnt_from(tmp_path):
    store = pets.stocked(tmp_path)
    store.promote(staged(store, "size", "speed"), reason="")
    with closing(Services(store, LoopSettings(monitoring=Monitoring(maturity=0)))) as services:
        services.step([pets.event(n, time=1) for n in range(60)], 1)
        store.promote(staged(store, "speed", "size"), reason="")
        services.live.follow()
        services.step(
            [
                each(n, time=2)
                for n in range(60, 160)
                for each in (pets.event, partial(pets.label, name="cat"))
            ],
            2,
        )
        services.step([pets.label(n, "cat", 3) for n in range(60)], 3)
        assert services.monitor.status().counts["outcomes"] == 160
        for _ in range(2):
            rows = services.recalibrator._window.span().numbers
            assert rows.tolist() == [[pets.PLAINLY["cat"]["speed"], pets.PLAINLY["cat"]["size"]]] * 100
            services.restart_recalibrator()
