"""The join and the counts. Every event here is plainly a cat, so the label "cat" is covered and "dog" is a miss."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_cp.adapt.handover import Examples
from stream_cp.errors import UserError
from stream_cp.model.columns import unpack
from stream_cp.services.monitor.database import Database
from stream_cp.services.monitor.service import MonitorService
from stream_cp.services.scorer.service import Scorer
from stream_cp.settings.labels import Monitoring
from stream_cp.store.live_model import LiveModel
from stream_cp.transports.base import Record
from tests import pets
from tests.pets import TOPICS, decoded, event, label, on


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return pets.stocked(tmp_path_factory.mktemp("store"))


class Rig:
    def __init__(self, store, path=None, **settings):
        self.store, self.path, self.settings = store, path, Monitoring(**({"horizon": 100.0} | settings))
        self.scorer, self.outputs = Scorer(LiveModel(store), TOPICS), []
        self.open()

    def open(self):
        self.database = Database(self.path, self.settings.disk_budget)
        self.monitor = MonitorService(self.database, self.store, TOPICS, self.settings)

    def restart(self, *, commit=True):
        if commit:
            self.monitor.save()
            self.database.commit({}, [])
        self.database.close()
        self.open()

    def observe(self, *ids, at, features=pets.PLAINLY["cat"]):
        self.handle(
            on(TOPICS.observations, self.scorer.handle([event(id, features, at) for id in ids], at)), at
        )

    def label(self, id, name, at):
        self.handle([label(id, name, at)], at)

    def handle(self, records, now):
        self.outputs += self.monitor.handle(records, now)

    @property
    def counted(self):
        """The outcomes, and those of them that were covered."""
        total = self.monitor.status().total
        return (total.coverage.count, round(total.coverage.count * total.coverage.value)) if total else (0, 0)


@pytest.fixture
def rig(store, tmp_path):
    return Rig(store, tmp_path / "state.sqlite")


def test_a_late_label_counts(rig):
    rig.observe("e1", at=0)
    rig.label("e1", "cat", at=50)
    assert rig.counted == (1, 1)


def test_a_label_that_arrives_first_still_counts(rig):
    rig.label("e1", "cat", at=0)
    assert rig.monitor.counts["labels_waiting"] == 1
    rig.observe("e1", at=5)
    assert (rig.counted, rig.monitor.counts["labels_waiting"]) == ((1, 1), 0)


def test_a_label_sent_twice_counts_once(rig):
    rig.observe("e1", at=0)
    rig.label("e1", "cat", at=1)
    rig.label("e1", "cat", at=2)
    assert (rig.counted, rig.monitor.counts["labels_repeated"]) == ((1, 1), 1)


def test_of_two_labels_the_later_wins_even_if_it_is_read_first(rig):
    rig.observe("e1", "e2", at=0)
    rig.handle([label("e1", "cat", 1), label("e2", "dog", 3)], now=3)
    rig.handle([label("e1", "dog", 4), label("e2", "cat", 2)], now=9)
    assert (rig.counted, rig.monitor.counts["labels_corrected"]) == ((2, 0), 1)


def test_a_missing_label_is_no_miss_and_the_labelled_share_is_reported(rig):
    rig.observe("e1", "e2", "e3", "e4", at=0)
    rig.label("e1", "cat", at=10)
    rig.handle([], now=20)
    labels = rig.monitor.status().labels
    assert (rig.counted, labels.labelled_share, labels.known_until) == ((1, 1), 0.25, 0)
    assert labels.median_delay == pytest.approx(10, rel=0.05)


def test_a_label_past_the_horizon_is_reported_and_not_counted(rig):
    rig.observe("e1", at=0)
    rig.handle([], now=120)
    rig.label("e1", "cat", at=150)
    rig.label("never-scored", "cat", at=150)
    rig.handle([], now=300)
    counts = rig.monitor.counts
    assert (rig.counted, counts["labels_past_horizon"], counts["labels_unmatched"]) == ((0, 0), 1, 1)


def test_an_id_that_repeats_is_counted_but_not_joined_until_the_horizon_has_passed(rig):
    rig.observe("e1", "e1", at=0)
    rig.observe("e1", at=1, features=pets.PLAINLY["dog"])
    rig.label("e1", "cat", at=2)
    assert (rig.counted, rig.monitor.counts["repeated_ids"]) == ((1, 1), 2)
    rig.observe("e1", at=150, features=pets.PLAINLY["dog"])
    rig.label("e1", "dog", at=240)
    assert rig.counted == (2, 2)


def test_an_unknown_class_is_a_miss_counted_apart(rig):
    rig.observe("e1", at=0)
    rig.label("e1", "cat.", at=1)
    assert (rig.counted, rig.monitor.counts["unknown_class"]) == ((1, 0), 1)
    assert "--label-map cat.=cat" in decoded(TOPICS.alerts, rig.outputs)[0]["action"]


def test_a_map_renames_and_merges_classes(store):
    rig = Rig(store, label_map={"kitten": "cat", "tom": "cat"})
    rig.observe("e1", "e2", at=0)
    rig.handle([label("e1", "kitten"), label("e2", "tom")], now=1)
    assert rig.counted == (2, 2)


def test_a_misspelt_label_is_reported_as_a_miss_but_never_learnt_as_a_class(rig):
    ids = [f"e{n}" for n in range(300)]
    rig.observe(*ids, at=0)
    rig.handle([label(id, "Cat.") for id in ids], now=1)
    examples = [unpack(record.value, Examples) for record in on(TOPICS.examples, rig.outputs)]
    assert rig.counted == (300, 0)
    assert {name for example in examples for name in example.outcomes.labels} == {"cat"}
    assert [alert["kind"] for alert in decoded(TOPICS.alerts, rig.outputs)] == ["label-mismatch"]


def test_a_bad_label_is_a_dead_letter_and_a_bad_observation_is_skipped(rig):
    rig.observe("e1", at=0)
    rig.handle(
        [Record(TOPICS.labels, b'{"id": "e1"}'), Record(TOPICS.observations, b"?"), label("e1", "cat")], 1
    )
    [letter] = on(TOPICS.dead_letters, rig.outputs)
    assert b'"label" is missing' in dict(letter.headers)["stream-cp-cause"]
    assert rig.counted == (1, 1)


def test_outcomes_wait_until_they_are_mature_and_leave_in_event_order(store):
    rig = Rig(store, maturity=30.0)
    for time in (2, 0, 1):
        rig.observe(f"e{time}", at=time)
    for id in ("e1", "e2", "e0"):
        rig.label(id, "cat", at=10)
    assert rig.counted == (0, 0)
    rig.handle([], now=32)
    examples = [unpack(record.value, Examples) for record in on(TOPICS.examples, rig.outputs)]
    assert [id for example in examples for id in example.outcomes.ids] == ["e0", "e1", "e2"]


@pytest.mark.parametrize(("silence", "covered"), [("predicted", 2), ("class:dog", 0)])
def test_silence_counts_once_an_event_is_mature_and_a_late_label_corrects_it(store, silence, covered):
    rig = Rig(store, maturity=30.0, unlabelled=silence)
    rig.observe("e1", "e2", "e3", at=0)
    rig.label("e1", "fox", at=29)
    assert rig.counted == (0, 0)
    rig.handle([], now=30)
    assert rig.counted == (3, covered)
    rig.handle([label("e2", "cat", 50), label("e3", "fox", 50)], now=50)
    assert rig.counted == (3, 1)


def test_silence_needs_a_maturity():
    with pytest.raises(UserError, match="--maturity"):
        Monitoring(unlabelled="predicted")


@pytest.mark.parametrize(("budget", "alerts"), [(0.05, 1), (0.25, 0)])
def test_a_review_budget_alerts_once_when_it_is_passed(store, budget, alerts):
    rig, doubtful = Rig(store, review_budget=budget), {"size": 0, "speed": 0.4}
    for time in range(30):
        rig.observe(*(f"a{time}-{n}" for n in range(80)), at=time)
        rig.observe(*(f"b{time}-{n}" for n in range(20)), at=time, features=doubtful)
    assert [alert["kind"] for alert in decoded(TOPICS.alerts, rig.outputs)].count("review-budget") == alerts


def test_what_was_not_committed_is_undone_whole(rig):
    rig.observe("e1", at=0)
    rig.restart()
    rig.label("e1", "cat", at=1)
    rig.restart(commit=False)
    assert rig.counted == (0, 0)
    rig.label("e1", "cat", at=1)
    assert rig.counted == (1, 1)


def test_a_newer_state_file_is_refused_by_name(tmp_path):
    newer = Database(tmp_path / "newer", 10**7)
    newer.sql.execute("PRAGMA user_version = 99")
    newer.close()
    with pytest.raises(UserError, match=r"newer.*upgrade"):
        Database(tmp_path / "newer", 10**7)


steps = st.tuples(st.sampled_from(["observe", "cat", "dog", "restart"]), st.sampled_from("abcde"))


@settings(max_examples=60)
@given(st.lists(steps, max_size=25), st.sampled_from([None, 0.0, 5.0]))
def test_in_any_order_and_across_restarts_each_event_counts_once_with_its_last_label(
    store, tmp_path_factory, steps, maturity
):
    rig = Rig(store, tmp_path_factory.mktemp("state") / "state.sqlite", maturity=maturity)
    for time, (step, id) in enumerate(steps):
        if step == "restart":
            rig.restart()
        elif step == "observe":
            rig.observe(id, at=time)
        else:
            rig.label(id, step, at=time)
    rig.handle([], now=500)
    last = {id: step for step, id in steps if step in pets.CLASSES and ("observe", id) in steps}
    assert rig.counted == (len(last), list(last.values()).count("cat"))
    rig.handle([], now=1000)
    tables = ("blocks", "block_rows", "block_keys", "block_marks", "early_blocks")
    assert not np.any(
        [rig.database.sql.execute(f"SELECT count(*) FROM {table}").fetchone() for table in tables]
    )


def test_an_old_event_among_new_ones_gets_its_whole_horizon(rig):
    records = rig.scorer.handle([event("old", time=0), event("new", time=5000)], 5000)
    rig.handle(on(TOPICS.observations, records), 5000)
    rig.label("old", "cat", at=5050)
    rig.label("new", "cat", at=5050)
    assert rig.counted == (2, 2)
