import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from stream_cp.adapt.handover import Control
from stream_cp.adapt.predictor import Thresholds
from stream_cp.errors import UserError
from stream_cp.model.columns import pack, unpack
from stream_cp.model.observations import Observations
from stream_cp.services.scorer.service import Scorer
from stream_cp.settings.scoring import EventFormat, Output
from stream_cp.simulation.stream import event_records
from stream_cp.store.live_model import LiveModel
from stream_cp.transports.base import Record
from tests import pets
from tests.pets import TOPICS, decoded, event, on


@pytest.fixture
def store(tmp_path):
    return pets.stocked(tmp_path)


@pytest.fixture
def live(store):
    return LiveModel(store)


@pytest.fixture
def scorer(live):
    return Scorer(live, TOPICS)


def events(count):
    return event_records(TOPICS, pets.SCHEMA, pets.draw(count, 1).rows, [f"e{n}" for n in range(count)])


def predictions(scorer, records):
    return decoded(TOPICS.predictions, scorer.handle(records, now=0))


def send_control(scorer, **control):
    scorer.read_control(
        [Record(TOPICS.control, pack(Control(**control))), Record(TOPICS.control, b"garbage")]
    )


@pytest.mark.parametrize("normalisation", ["top", "dempster", "yager"])
def test_a_prediction_is_true_to_its_own_possibilities(store, normalisation):
    found = predictions(Scorer(LiveModel(store, {"normalisation": normalisation}), TOPICS), events(300))
    for prediction in found:
        assert (
            " ".join(prediction)
            == "id model revision delta prediction possibility credibility belief set decision"
        )
        possibility, top = prediction["possibility"], prediction["prediction"]
        assert possibility[top] == 1
        kept = [name for name in possibility if possibility[name] > 0.1]
        assert prediction["set"] == sorted(kept, key=lambda name: (-possibility[name], name != top))
        assert prediction["belief"] == pytest.approx(
            1 - max(p for name, p in possibility.items() if name != top)
        )
        assert prediction["decision"] == (top if kept == [top] else None)
    assert {prediction["decision"] for prediction in found} == {*pets.CLASSES, None}


def test_cut_off_json_between_two_good_events(scorer):
    cut = Record(TOPICS.events, b'{"id": "e2", "feat', partition=3, offset=8)
    outputs = scorer.handle([event("e1"), cut, event("e3")], now=0)
    assert [prediction["id"] for prediction in decoded(TOPICS.predictions, outputs)] == ["e1", "e3"]
    [letter] = on(TOPICS.dead_letters, outputs)
    assert (letter.value, dict(letter.headers)["stream-cp-offset"]) == (cut.value, b"8")


def test_a_batch_is_one_model_call(scorer, monkeypatch):
    student, sizes = type(scorer.predictor.model.student), []
    probabilities = student.predict
    monkeypatch.setattr(
        student, "predict", lambda self, rows: sizes.append(len(rows)) or probabilities(self, rows)
    )
    scorer.handle(events(200), now=0)
    assert sizes == [200]


def test_a_prediction_keeps_the_key_and_the_tracing_headers(scorer):
    headers = [("traceparent", b"00-ab"), ("X-B3-TraceId", b"1"), ("content-type", b"x")]
    [prediction] = on(TOPICS.predictions, scorer.handle([event("e1", key=b"k", headers=headers)], now=0))
    assert (prediction.key, prediction.headers) == (b"k", headers[:2])


def test_an_event_whose_prediction_would_not_fit_is_a_dead_letter(scorer):
    outputs = scorer.handle([event("e1", key=b"k" * 999_900), event("e2")], now=0)
    assert [prediction["id"] for prediction in decoded(TOPICS.predictions, outputs)] == ["e2"]
    assert len(on(TOPICS.dead_letters, outputs)) == 1


def test_a_null_and_an_unseen_category_are_scored_and_counted(scorer):
    [record] = on(
        TOPICS.predictions, scorer.handle([event("e", {"size": None, "coat": "none", "speed": 3e38})], 0)
    )
    assert json.loads(record.value, parse_constant=pytest.fail)["set"]
    assert (scorer.counts["missing_values"], scorer.counts["unseen_categories"]) == (1, 1)


def test_randomised_scores_do_not_depend_on_the_batch(tmp_path):
    scorer = Scorer(
        LiveModel(pets.stocked(tmp_path, score="aps-randomised")), TOPICS, output=Output(p_values=True)
    )

    def p_values(size):
        batches = [events(200)[start : start + size] for start in range(0, 200, size)]
        return [list(found["p_values"].values()) for batch in batches for found in predictions(scorer, batch)]

    step = 1 / (scorer.predictor.model.calibration.rows[0] + 1)
    np.testing.assert_allclose(p_values(1), p_values(64), atol=step + 1e-6)


def test_a_new_model_takes_over_between_batches(store, live, scorer):
    [before] = predictions(scorer, [event("e1")])
    version = store.add(pets.trained(1).model, pets.trained(1).provenance).version
    store.promote(version, reason="")
    live.follow()
    [after] = predictions(scorer, [event("e2")])
    assert before["model"] != after["model"] == version


def test_a_refused_model_raises_one_alert(store, live, scorer):
    store.promote("9-00000000", reason="")
    live.follow()
    [alert] = decoded(TOPICS.alerts, scorer.handle([], now=0) + scorer.handle([event("e1")], now=1))
    assert (alert["kind"], alert["model"]) == ("model-refused", "9-00000000")


@pytest.mark.parametrize(
    ("overrides", "renamed", "cause"),
    [
        (
            {"class_delta": {"fox": 0.01}},
            None,
            "--class-delta needs a model that is calibrated for each class",
        ),
        ({"costs": {"hunt": {"fox": 0, "*": 1}}}, ("cat", "dog", "wolf"), 'no class "fox"'),
    ],
)
def test_a_swap_is_refused_for_whatever_a_start_is(tmp_path, overrides, renamed, cause):
    store, made = pets.stocked(tmp_path, mondrian=True), pets.trained()
    scorer = Scorer(live := LiveModel(store, overrides), TOPICS)
    first, unfit = store.live().version, replace(made.model, classes=renamed or pets.CLASSES)
    store.promote(version := store.add(unfit, made.provenance).version, reason="")

    live.follow()
    outputs = scorer.handle([event("e1")], now=0)

    [alert], [prediction] = decoded(TOPICS.alerts, outputs), decoded(TOPICS.predictions, outputs)
    assert (alert["kind"], alert["model"], prediction["model"]) == ("model-refused", version, first)
    assert cause in alert["seen"]
    with pytest.raises(UserError, match=cause):
        LiveModel(store, overrides)


def test_observations_hold_the_very_numbers_that_were_scored(scorer):
    outputs = scorer.handle([event("e1", {"size": 1_700_000_001, "speed": 0.1})], now=0)
    [record] = on(TOPICS.observations, outputs)
    assert unpack(record.value, Observations).numbers.tolist() == [[1_700_000_001, 0.1]]


def test_thresholds_apply_only_to_their_own_calibration(scorer):
    def wide(calibration):
        return (Thresholds(calibration, 7, np.array([0.1, 0.5]), np.array([[50.0, 40.0]])),)

    send_control(scorer, thresholds=wide("another"))
    assert [(found["revision"], len(found["set"])) for found in predictions(scorer, [event("e")])] == [(0, 1)]
    send_control(scorer, thresholds=wide(scorer.predictor.model.calibration.id))
    assert [(found["revision"], len(found["set"])) for found in predictions(scorer, [event("e")])] == [(7, 3)]


def test_sampling_and_auditing_pick_independent_shares(live):
    scorer = Scorer(live, TOPICS, output=Output(audit_share=0.5))
    send_control(scorer, share=0.5)
    outputs = scorer.handle(events(4000), now=0)
    audited = {found["id"] for found in decoded(TOPICS.predictions, outputs) if found["audit"]}
    [observed] = [set(unpack(record.value, Observations).ids) for record in on(TOPICS.observations, outputs)]
    for picked, share in ((audited, 0.5), (observed, 0.5), (audited & observed, 0.25)):
        assert abs(len(picked) - 4000 * share) < 4 * np.sqrt(4000 * share * (1 - share))


def test_a_sparse_prediction_leaves_out_only_the_negligible(live, scorer):
    sparse = Scorer(live, TOPICS, output=Output(sparse=0.02))
    for whole, short in zip(predictions(scorer, events(100)), predictions(sparse, events(100)), strict=True):
        kept = {name: p for name, p in whole["possibility"].items() if p > 0.02}
        assert short == whole | {"possibility": kept, "sparse": 0.02}


def test_a_rule_that_keeps_several_acts_lists_them(store):
    scorer = Scorer(
        LiveModel(store, {"rule": "maximality", "review_cost": 0.05}), TOPICS, EventFormat(copy=("id",))
    )
    plain, doubtful = predictions(scorer, [event("a"), event("b", {"size": 0, "speed": 0.4})])
    assert (plain["decision"], plain["acts"], plain["fields"]) == ("cat", ["cat"], {"id": "a"})
    assert doubtful["decision"] is None
    assert "review" in doubtful["acts"]


def test_settings_that_name_an_unknown_class_are_refused(store):
    with pytest.raises(UserError, match='did you mean "cat"'):
        LiveModel(store, {"costs": {"adopt": {"cats": 1}}})


def test_a_flood_of_dead_letters_raises_one_alert_and_a_trickle_none(scorer):
    bad, good = Record(TOPICS.events, b"{"), events(98)
    assert not [a for _ in range(100) for a in on(TOPICS.alerts, scorer.handle([*good, bad, bad], now=0))]
    [alert] = [a for now in range(20) for a in decoded(TOPICS.alerts, scorer.handle([bad] * 50, now))]
    assert "not valid JSON" in alert["seen"]


def test_the_command_and_a_scorer_start_without_the_heavy_libraries(store):
    program = f"""
import sys
import stream_cp.cli, stream_cp.services.scorer.runner
from stream_cp.services.scorer.service import Scorer
from stream_cp.settings.pipeline import Pipeline
from stream_cp.store.live_model import LiveModel, Store
Scorer(LiveModel(Store({store.url!r})), Pipeline().topics)
print(*sorted({{"sklearn", "scipy", "river", "matplotlib", "pandas", "polars"}} & sys.modules.keys()))
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout == b"\n"
