import copy
import itertools
import logging
import pickle
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest
from river import checks, compose, evaluate, feature_extraction, metrics, naive_bayes, preprocessing
from sklearn.linear_model import LogisticRegression

import stream_cp
from stream_cp import OnlineConformalClassifier, UserError
from stream_cp.api import saved
from stream_cp.settings.recipe import Recipe
from stream_cp.training.fit_teacher import refit_teacher
from tests import pets

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

WARMUP, DELAY, DRIFT, EVENTS = 400, 100, 1000, 2610
SETTINGS = {"warmup": WARMUP, "teacher": "linear"}
CAT = pets.PLAINLY["cat"]


@cache
def stream(count=EVENTS, drift_at=None):
    data = pets.draw(count, 3, drift_at=drift_at)
    rows = zip(data.rows.numbers.tolist(), data.rows.categories[:, 0], data.labels, strict=True)
    return [({"size": size, "coat": coat, "speed": speed}, pet) for (size, speed), coat, pet in rows]


def drifting():
    return stream(drift_at=DRIFT)


def feed(model, events, start=0, stop=None, delay=DELAY):
    """Answers each event by its position, and gives each label `delay` events later."""
    answers = []
    for position in range(start, len(events) if stop is None else stop):
        answers.append(model.answer_one(events[position][0], position))
        if position >= delay:
            model.learn_label(position - delay, events[position - delay][1])
    return answers


def taught(events, **settings):
    model = OnlineConformalClassifier(**SETTINGS | settings)
    for x, y in events:
        model.learn_one(x, y)
    return model


@pytest.fixture
def warm():
    return copy.deepcopy(_warm())


@cache
def _warm():
    return taught(stream()[:WARMUP])


def comparable(answers):
    """A version's name ends in random digits, so only its number can be compared."""
    return [a and msgspec.structs.replace(a, model=a.model.partition("-")[0]) for a in answers]


def figures(status):
    return {
        name: value for name, value in status.items() if name not in ("model", "by_model", "events_by_model")
    }


@cache
def unbroken():
    model = OnlineConformalClassifier(**SETTINGS)
    return feed(model, drifting()), model


@cache
def replayed(label_delay):
    frame = pd.DataFrame([x | {"pet": y} for x, y in drifting()])
    return stream_cp.replay(frame, "pet", train_delay=0, label_delay=label_delay, **SETTINGS)


def assert_as_in_replay(answers, predictions):
    """A row's float32 products round differently alone and in a batch, which moves a score by at most the
    network's slack of 2e-4. Scores spread over more than one unit, so under 2 × 2e-4 of the three scores of an
    event lie that near a threshold. Ten times that share bounds the sets that differ."""
    differing = sum(set(a.set) != set(b) for a, b in zip(answers, predictions["set"], strict=True))
    assert differing <= 10 * 3 * 4e-4 * len(answers)
    assert [a.id for a in answers] == predictions["id"].tolist()
    assert [a.revision for a in answers] == predictions["revision"].tolist()


def test_late_labels_give_the_answers_and_status_of_replay():
    model, events, answers = taught(drifting()[:WARMUP]), drifting(), []
    for position in range(WARMUP, EVENTS):
        answers.append(model.answer_one(events[position][0], id=position))
        if position - DELAY >= WARMUP:
            model.learn_label(position - DELAY, events[position - DELAY][1])
    result = replayed(DELAY)
    assert result.summary["promotions"] > 0
    assert_as_in_replay(answers, result.predictions)
    assert figures(model.status()) == figures(result.summary["monitor"])


def test_a_warmup_whose_labels_are_late_loses_no_event():
    answers, model = unbroken()
    assert answers[: WARMUP + DELAY] == [None] * (WARMUP + DELAY)
    assert_as_in_replay(answers[WARMUP + DELAY :], replayed(DELAY).predictions[DELAY:])
    assert figures(model.status()) == figures(replayed(DELAY).summary["monitor"])


def test_progressive_validation_has_the_accuracy_of_replay_with_no_delay():
    accuracy = evaluate.progressive_val_score(
        drifting(), OnlineConformalClassifier(**SETTINGS), metrics.Accuracy()
    )
    right = replayed(0).predictions["prediction"] == [y for _, y in drifting()[WARMUP:]]
    assert accuracy.get() == pytest.approx(right.mean(), abs=1.5 / len(right))


@pytest.mark.parametrize("delay", [None, 50])
def test_it_is_validated_in_a_pipeline_with_rivers_keywords(delay):
    events = [
        (x, y, {"t": datetime(2025, 1, 1) + timedelta(minutes=n), "w": 1.0})
        for n, (x, y) in enumerate(stream(1000))
    ]
    model = OnlineConformalClassifier(**SETTINGS)
    pipeline = (
        (compose.Select("size", "speed") | preprocessing.StandardScaler()) + compose.Select("coat")
    ) | model
    loss = evaluate.progressive_val_score(events, pipeline, metrics.CrossEntropy(), delay=delay)
    # Guessing loses log 3, and the classes overlap so little that a model loses under half of that.
    assert loss.get() < np.log(3) / 2
    assert model.status()["total"]["coverage"]["count"] == 1000 - WARMUP
    assert model.status()["labels"]["known_until"] == events[-1][2]["t"].replace(tzinfo=UTC).timestamp()


def test_a_bag_of_words_may_hold_no_known_word():
    texts = [(f"{y} {x['coat']}", y) for x, y in stream(200)]
    pipeline = feature_extraction.BagOfWords() | OnlineConformalClassifier(warmup=200, teacher="linear")
    for text, y in texts:
        pipeline.learn_one(text, y)
    assert sum(pipeline.predict_proba_one("something else").values()) == pytest.approx(1)
    assert pipeline.predict_one("fox long") == "fox"


def test_rivers_checks_pass():
    params = next(OnlineConformalClassifier._unit_test_params())
    checks.check_estimator(OnlineConformalClassifier(**params))


@pytest.mark.parametrize(
    "check", [checks.clf.check_predict_proba_one, checks.common.check_shuffle_features_no_impact]
)
def test_the_checks_that_are_skipped_pass_after_the_warmup(check, warm, monkeypatch):
    monkeypatch.setattr(OnlineConformalClassifier, "clone", lambda self, _=None: self)
    check(warm, stream()[WARMUP : WARMUP + 300])


def test_a_clone_keeps_the_settings_and_nothing_else():
    model = taught(stream()[:WARMUP], horizon="2h", drop=(), label_map={1: 2}, p_values=True)
    clone = model.clone({"delta": 0.2, "seed": 4})
    expected = {"horizon": 7200, "drop": [], "label_map": {"1": "2"}, "p_values": True, "seed": 4}
    assert clone._get_params() == SETTINGS | expected | {"delta": 0.2}
    assert clone.predict_one(CAT) is None
    assert model.clone(include_attributes=True).predict_one(CAT) == "cat"
    with pytest.raises(AttributeError):
        model.delta = 0.5


def test_saving_resuming_and_looking_change_no_answer(tmp_path):
    """The stops fall in the warm-up, within steps, at the end of a step, and all through the drift."""
    expected, finished = unbroken()
    model, answers = OnlineConformalClassifier(**SETTINGS), []
    stops = [0, 50, 450, 500, 525, *range(700, EVENTS, 137), EVENTS]
    for start, stop in itertools.pairwise(stops):
        answers += feed(model, drifting(), start, stop)
        status = model.status()
        model.predict_one(CAT)
        model.save(tmp_path)
        model = OnlineConformalClassifier.load(tmp_path)
        assert model.status() == status
    assert len({answer.model for answer in answers if answer}) > 2
    assert comparable(answers) == comparable(expected)
    assert figures(model.status()) == figures(finished.status())
    assert [alert["kind"] for alert in model.alerts] == [alert["kind"] for alert in finished.alerts]


@pytest.mark.parametrize(
    ("settings", "delay"),
    [
        ({"mondrian": True, "score": "aps-randomised", "review_cost": 0.3, "rule": "maximin"}, 30),
        ({"keep_versions": 1}, 600),
    ],
)
def test_resuming_is_exact_under_other_settings(settings, delay):
    events = drifting()
    model = OnlineConformalClassifier(**SETTINGS | settings)
    feed(model, events, stop=DRIFT + 10, delay=delay)
    resumed, answers = copy.deepcopy(model), []
    for start in range(DRIFT + 10, len(events), 200):
        resumed = pickle.loads(pickle.dumps(resumed))
        answers += feed(resumed, events, start, start + 200, delay)
    assert answers[-1].model != answers[0].model
    assert comparable(answers) == comparable(feed(model, events, DRIFT + 10, delay=delay))


def test_looking_leaves_the_state_as_it_was(warm, tmp_path):
    feed(warm, stream(), WARMUP, WARMUP + 150, delay=10)
    before = pickle.dumps(warm)
    warm.status(), warm.predict_one(CAT), warm.predict_proba_one(CAT), warm.save(tmp_path)
    assert pickle.dumps(warm) == before


def test_saving_and_loading_use_no_pickle(warm, tmp_path, monkeypatch):
    for name in ("dump", "dumps", "load", "loads", "Pickler", "Unpickler"):
        monkeypatch.delattr(pickle, name)
    warm.save(tmp_path / "new" / "folder")
    assert OnlineConformalClassifier.load(tmp_path / "new" / "folder").predict_one(CAT) == "cat"


def test_an_interrupted_save_leaves_the_earlier_one(warm, tmp_path, monkeypatch):
    warm.save(tmp_path)
    before = warm.status()
    warm.learn_one(CAT, "cat")

    def full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(Path, "replace", full)
    with pytest.raises(UserError, match="No space left"):
        warm.save(tmp_path)
    assert OnlineConformalClassifier.load(tmp_path).status() == before
    assert [path.name for path in tmp_path.iterdir()] == [saved.FILE]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: None, "estimator.msgpack is missing"),
        (lambda data: b"", "corrupt or truncated"),
        (lambda data: data[:-10], "corrupt or truncated"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "checksum differs"),
        (lambda data: msgspec.msgpack.encode({"format": 7}), "format 7, newer than 1; upgrade"),
    ],
)
def test_a_damaged_folder_is_refused_with_its_cause(damage, message, warm, tmp_path):
    warm.save(tmp_path)
    file = tmp_path / saved.FILE
    data = damage(file.read_bytes())
    file.unlink() if data is None else file.write_bytes(data)
    with pytest.raises(UserError, match=message):
        OnlineConformalClassifier.load(tmp_path)


@pytest.mark.parametrize(
    "labels",
    [(False, True), (0, 7), (1.0, 2.5), ("no", "1"), tuple(np.array([0, 1], np.int8)), (np.False_, np.True_)],
    ids=repr,
)
def test_predictions_have_the_type_that_was_learnt(labels, tmp_path):
    model = taught([(x, labels[y == "cat"]) for x, y in stream(100)], warmup=100)
    model.save(tmp_path)
    for each in (model, OnlineConformalClassifier.load(tmp_path)):
        assert (each.predict_one(CAT), type(each.predict_one(CAT))) == (labels[1], type(labels[1]))
        assert {type(label) for label in each.predict_proba_one(CAT)} == {type(labels[0])}
        assert isinstance(each.answer_one(CAT).prediction, str)


def test_a_new_class_is_learnt_with_its_type():
    events = [(x, pets.CLASSES.index(y)) for x, y in stream(3000)]
    model = taught([(x, y) for x, y in events[:900] if y != 2])
    model.learn_one(pets.PLAINLY["fox"], 2)
    assert model.predict_proba_one(pets.PLAINLY["fox"])[2] == 0
    for x, y in events[900:]:
        model.learn_one(x, y)
    assert model.predict_one(pets.PLAINLY["fox"]) == 2


def test_every_kind_of_value_is_read_as_replay_reads_it():
    def features(n, x):
        kinds = {
            0: np.float32(x["size"]),
            (1, "b"): np.bool_(x["speed"] > 1),
            " coat ": None if n % 7 == 1 else x["coat"],
            "vector": np.array([x["size"], x["speed"]]),
            "zone": n % 3,
            "when": datetime(2025, 1, 1) + timedelta(hours=n),
        }
        return kinds | ({} if n % 5 == 1 else {"speed": x["speed"]})

    events = [(features(n, x), y) for n, (x, y) in enumerate(stream(500))]
    settings = {"category": "zone", "drop": "when"}
    frame = pd.DataFrame([{str(key): value for key, value in x.items()} | {"pet": y} for x, y in events])
    expected = stream_cp.replay(frame, "pet", **SETTINGS | settings).predictions
    model = taught(events[:WARMUP], **settings)
    assert_as_in_replay([model.answer_one(x | {"later": 1}) for x, _ in events[WARMUP:]], expected)
    assert model.answer_one({}).prediction in pets.CLASSES


def test_early_repeated_corrected_and_unknown_labels_are_counted(warm):
    warm.learn_label("early", "cat")
    for id in ("early", "repeated", "corrected"):
        warm.answer_one(CAT, id)
    for id, label in [("repeated", "cat"), ("repeated", "cat"), ("corrected", "dog"), ("corrected", "cat")]:
        warm.learn_label(id, label)
    warm.learn_label("unknown", "cat")
    status = warm.status()
    names = ("labels_joined", "labels_repeated", "labels_corrected", "labels_waiting")
    assert [status["counts"][name] for name in names] == [3, 1, 1, 1]
    assert (status["total"]["coverage"]["count"], status["total"]["coverage"]["value"]) == (3, 1)


def test_the_warmup_takes_early_and_corrected_labels(warm):
    model = OnlineConformalClassifier(**SETTINGS)
    model.learn_label("unknown", "cat")
    for id, (x, y) in enumerate(stream()[:WARMUP]):
        model.learn_label(id, "wrong" if id % 2 == 0 else y)
        assert model.answer_one(x, id) is None
        if id % 2 == 0:
            model.learn_label(id, y)
    assert model.predict_proba_one(CAT) == warm.predict_proba_one(CAT) | {"wrong": 0}
    assert model.status()["counts"]["labels_waiting"] == 1


def test_the_status_has_the_same_keys_during_the_warmup(warm):
    model = taught(stream()[:10])
    assert model.status().keys() == warm.status().keys()
    assert (model.status()["model"], model.status()["counts"]["warmup_labels"]) == (None, 10)
    assert (model.predict_one(CAT), model.predict_proba_one(CAT)) == (None, {})


def test_a_burst_of_labels_is_learnt_though_no_event_follows():
    model, events = taught(drifting()[:WARMUP]), drifting()[DRIFT : DRIFT + 500]
    for id, (x, _) in enumerate(events):
        model.answer_one(x, id)
    for id, (_, y) in enumerate(events):
        model.learn_label(id, y)
    assert {"coverage", "promotion"} <= {alert["kind"] for alert in model.alerts}


@pytest.mark.parametrize("settings", [{"horizon": 100}, {"disk_budget": "4MB"}])
def test_unlabelled_events_of_the_warmup_take_bounded_memory(settings):
    model, sizes = OnlineConformalClassifier(**settings), []
    for _ in range(3):
        for _ in range(500):
            model.answer_one({"text": "x" * 10_000})
        sizes.append(len(pickle.dumps(model)))
    assert sizes[2] < 1.01 * sizes[0]


def test_silence_can_be_a_class_in_the_warmup():
    model = OnlineConformalClassifier(**SETTINGS, unlabelled="class:other", maturity=20)
    for id, (x, y) in enumerate(stream(WARMUP + 30)):
        model.answer_one(x, id)
        if y == "cat":
            model.learn_label(id, y)
    assert [model.predict_one(pets.PLAINLY[pet]) for pet in ("cat", "dog")] == ["cat", "other"]


def test_a_warmup_of_one_class_warns_and_goes_on():
    with pytest.warns(UserWarning, match='its labels are all "cat"'):
        model = taught([(x, y) for x, y in stream() if y == "cat"][:100], warmup=100)
    assert 'all "cat"' in model.status()["paused"]
    for x, y in stream(100):
        model.learn_one(x, y)
    assert model.predict_one(pets.PLAINLY["dog"]) == "dog"
    assert model.status()["paused"] is None


def test_a_stray_value_in_the_warmup_is_named_and_outlived():
    events = [*stream()[:9], (CAT | {"size": "big"}, "cat"), *stream()[10:100]]
    with pytest.warns(UserWarning, match='the warm-up, row 10, column "size": "big"'):
        model = taught(events, warmup=100)
    for x, y in stream()[100:125]:
        model.learn_one(x, y)
    assert model.predict_one(CAT) == "cat"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.learn_one([1, 2, 3], "cat"), "must be a dict"),
        (lambda m: m.predict_one(None), "must be a dict"),
        (lambda m: m.learn_one(CAT, None), "the label is missing"),
        (lambda m: m.learn_one(CAT, np.nan), "the label is missing"),
        (lambda m: m.learn_one(CAT | {"size": np.inf}, "new"), '"size" overflows'),
        (lambda m: m.answer_one(CAT | {"size": object()}, 1), '"size" must be a number'),
        (lambda m: m.answer_one(CAT | {1: 1, "1": 2}, 1), "the same name"),
        (lambda m: m.answer_one(CAT, " "), "the id is missing"),
        (lambda m: m.answer_one(CAT, "\ud800"), "not valid Unicode"),
        (lambda m: m.answer_one(CAT | {"coat": "\ud800"}), "not valid Unicode"),
        (lambda m: m.answer_one(CAT, 1, time="noon"), "time must be a datetime"),
        (lambda m: m.answer_one(CAT, 1, time=pd.NaT), "time must be a datetime"),
        (lambda m: m.answer_one(CAT, 1, time=-1e6), "more than the horizon"),
        (lambda m: m.learn_label(1, ["cat"]), "must be a string or a number"),
        (lambda m: setattr(m, "confirm_labels", [None]), "confirm_labels=.None. is not valid"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(call, message, warm):
    feed(warm, stream(), WARMUP, WARMUP + 25)
    for model in (taught(stream()[:10]), warm):
        before = pickle.dumps(model)
        with pytest.raises(UserError, match=message):
            call(model)
        assert pickle.dumps(model) == before


def test_an_event_with_none_of_the_features_is_refused(warm):
    with pytest.raises(UserError, match="none of the model's features"):
        warm.answer_one({"Size": 1})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"warm_up": 10}, 'no setting "warm_up"; did you mean "warmup"'),
        ({"delta": 2}, "delta=2 is not valid"),
        ({"teacher": "forrest"}, '^teacher is .* did you mean "forest"'),
        ({"teacher": LogisticRegression}, "a teacher is a name, a path, or an object"),
        ({"score": "topk"}, 'did you mean "top-k"'),
        ({"horizon": "soon"}, "horizon='soon' is not valid: write a number, with one of the units"),
        ({"unlabelled": "predicted"}, "^unlabelled predicted needs maturity"),
        ({"train_delay": 5}, "trains within the call"),
        ({"calibration": "rows.csv"}, r"a pair \(X, y\)"),
        ({"calibration": ([CAT], ["cat", "dog"])}, "1 rows and 2 labels"),
    ],
)
def test_bad_settings_are_refused_at_once(settings, message):
    with pytest.raises(UserError, match=message):
        OnlineConformalClassifier(**settings)


def test_a_weight_is_not_ignored_in_silence(warm):
    with pytest.warns(UserWarning, match="w is ignored"):
        warm.learn_one(CAT, "cat", w=3)


def test_given_times_set_the_delays(warm):
    start = datetime(2025, 1, 1, tzinfo=UTC)
    warm.answer_one(CAT, "a", time=start)
    warm.learn_label("a", "cat", time=np.datetime64("2025-01-01T01:00"))
    labels = warm.status()["labels"]
    assert labels["known_until"] == start.timestamp()
    assert 3600 <= labels["median_delay"] < 2 * 3600


def test_a_fitted_teacher_needs_calibration_and_is_saved(tmp_path):
    X, y = pd.DataFrame([x for x, _ in stream(600)])[["size", "speed"]], [y for _, y in stream(600)]
    teacher = LogisticRegression().fit(X[:300], y[:300])
    with pytest.raises(UserError, match=r"calibration=\(X, y\)"):
        OnlineConformalClassifier(teacher=teacher)
    model = taught(stream()[:50], warmup=100, teacher=teacher, calibration=(X[300:], y[300:]), drop="coat")
    model.save(tmp_path)
    answers = [feed(m, stream(), 0, 100, delay=0) for m in (model, OnlineConformalClassifier.load(tmp_path))]
    assert comparable(answers[0]) == comparable(answers[1])
    assert model.predict_one(CAT) == "cat"
    assert model.clone().settings["calibration"][1] == y[300:]


def test_a_river_teacher_is_saved_only_after_the_warmup(tmp_path):
    model = taught(stream()[:50], warmup=100, teacher=naive_bayes.GaussianNB(), drop="coat")
    with pytest.raises(UserError, match="save after the warm-up"):
        model.save(tmp_path)
    feed(model, stream(), 0, 100, delay=0)
    model.save(tmp_path)
    assert OnlineConformalClassifier.load(tmp_path).predict_proba_one(CAT) == model.predict_proba_one(CAT)


def test_a_teacher_that_was_not_stored_says_why_it_is_not_refitted():
    with pytest.raises(UserError, match="cannot be fitted again; name a factory"):
        refit_teacher(None, pets.draw(50), Recipe(teacher="own"), pets.CLASSES)


def test_stuck_labels_raise_an_alert_until_they_are_confirmed(warm, caplog, tmp_path):
    with caplog.at_level(logging.WARNING):
        for x, _ in stream()[WARMUP:900]:
            warm.learn_one(x, "cat")
    assert "all one class" in warm.status()["paused"]
    assert any("all one class" in alert["seen"] for alert in warm.alerts)
    assert "confirm_labels" in caplog.text
    warm.save(tmp_path)
    model = OnlineConformalClassifier.load(tmp_path)
    model.mutate({"confirm_labels": ["cat"]})
    for x, _ in stream()[900:950]:
        model.learn_one(x, "cat")
    assert model.status()["paused"] is None
    assert model.clone().confirm_labels == ["cat"]


def test_labels_that_come_before_any_time_still_meet_their_events():
    model = stream_cp.OnlineConformalClassifier()
    for id in range(5):
        model.learn_label(id, "a")
    for id in range(5):
        model.answer_one({"x": id}, id, time=1.7e9 + id)
    assert model.status()["counts"]["warmup_labels"] == 5


def test_a_time_in_milliseconds_is_refused_and_leaves_the_clock_as_it_was():
    model = stream_cp.OnlineConformalClassifier()
    with pytest.raises(stream_cp.UserError, match="milliseconds"):
        model.learn_one({"x": 1}, "a", time=1.7e12)
    model.learn_one({"x": 1}, "a", time=1.7e9)
    assert model.status()["counts"]["warmup_labels"] == 1


def test_a_time_in_a_mistyped_year_is_refused():
    model = stream_cp.OnlineConformalClassifier()
    model.learn_one({"x": 1}, "a", time=1.7e9)
    with pytest.raises(stream_cp.UserError, match="over a year after"):
        model.learn_one({"x": 1}, "a", time=2.7e9)


def test_labels_that_never_meet_their_events_give_a_warning_and_a_longer_horizon_can_be_loaded(tmp_path):
    def feed(model, numbers):
        for n in numbers:
            model.answer_one({"x": n}, n, time=1.7e9 + 3600 * n)
            model.learn_label(n - 48, "a", time=1.7e9 + 3600 * n)
        return model.status()["counts"]["warmup_labels"]

    model = stream_cp.OnlineConformalClassifier()
    with pytest.warns(UserWarning, match="horizon"):
        assert feed(model, range(200)) == 0
    with pytest.raises(AttributeError, match="load"):
        model.horizon = "7d"
    model.save(tmp_path)
    with pytest.warns(UserWarning, match="horizon"):
        assert feed(stream_cp.OnlineConformalClassifier.load(tmp_path, horizon="7d"), range(200, 400)) > 150
