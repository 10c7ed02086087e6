"""Models of text, with every teacher and student, through the store and the scorer."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import stream_cp as cp
from stream_cp.model.strangeness import strangeness
from stream_cp.services.scorer.service import Scorer
from stream_cp.store.live_model import LiveModel
from stream_cp.store.store import Store
from stream_cp.training.copies import find_units
from stream_cp.transports.base import Record
from tests.pets import TOPICS, decoded
from tests.text.samples import ODD_TEXTS, frame, in_han, rows, tolerance

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TRAIN, CALIBRATE, FRESH = frame(600, 0), frame(600, 1), frame(1000, 2)
FEATURES = ["message", "channel"]


def fitted(train=TRAIN, features=FEATURES, calibrate=CALIBRATE, **settings):
    model = cp.ConformalClassifier(delta=0.05, **settings)
    return model.fit(train[features], train.intent, calibration=(calibrate[features], calibrate.intent))


def accuracy(store, fresh=FRESH):
    return np.mean([each.prediction for each in cp.load(store).predict_many(fresh)] == fresh.intent)


def tfidf():
    return make_pipeline(make_column_transformer((TfidfVectorizer(), "message")), LogisticRegression(C=10))


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    fitted(features=["message"]).save(folder := tmp_path_factory.mktemp("store"))
    return folder


def test_text_is_learnt_and_covered_and_needs_format_3(store):
    covered = [
        truth in each.set
        for each, truth in zip(cp.load(store).predict_many(FRESH), FRESH.intent, strict=True)
    ]
    assert np.mean(covered) > 0.95 - tolerance(0.05, len(CALIBRATE), len(FRESH))
    assert accuracy(store) > 0.9
    assert Store(str(store)).choose(None).manifest.format == 3


@pytest.mark.parametrize(
    ("teacher", "student"),
    [
        ("linear", "forest"),
        ("forest", "exact"),
        ("boosting", "network"),
        ("online", "exact"),
        (tfidf(), "network"),
    ],
    ids=lambda each: each if isinstance(each, str) else "pipeline",
)
def test_every_teacher_and_student_reads_text(teacher, student, tmp_path):
    gappy = TRAIN.assign(message=TRAIN.message.where(TRAIN.index % 50 > 0))[:300]
    fitted(gappy, calibrate=CALIBRATE[:100], teacher=teacher, student=student).save(tmp_path)
    stored = Store(str(tmp_path))
    bundle, fresh = stored.choose(None), rows(FRESH[:200])

    assert accuracy(tmp_path, FRESH[:200]) > 0.85
    teacher = stored.teacher(bundle.manifest, fresh.rows[:8])
    assert (
        np.mean(np.array(teacher.classes)[teacher.predict(fresh.rows).argmax(axis=1)] == fresh.labels) > 0.85
    )
    assert not bundle.model.student.unseen(fresh.rows.categories).any()


@pytest.mark.parametrize("student", ["network", "exact"])
def test_a_fitted_vectoriser_is_a_teacher_even_of_long_and_empty_texts(student, tmp_path):
    train = TRAIN.copy()
    train.loc[:1, "message"] = ["", "my parcel is late. " * 200 + "my card was charged twice. " * 300]
    teacher = tfidf().fit(train[FEATURES], train.intent)
    fitted(train, teacher=teacher, student=student).save(tmp_path)

    assert accuracy(tmp_path) > teacher.score(FRESH[FEATURES], FRESH.intent) - 0.02
    assert cp.load(tmp_path).predict_one({"message": None, "channel": "chat"}).credibility < 0.2


def test_a_file_with_gaps_suits_a_vectoriser_that_was_fitted_with_them_filled(run, tmp_path):
    train = TRAIN.assign(message=TRAIN.message.where(TRAIN.index % 50 > 0, ""))
    (tmp_path / "teacher.pkl").write_bytes(pickle.dumps(tfidf().fit(train[FEATURES], train.intent)))
    train.to_csv("train.csv", index=False)
    CALIBRATE.to_csv("unseen.csv", index=False)
    teacher = (
        "--teacher",
        "teacher.pkl",
        "--trust-pickle",
        "--calibration",
        "unseen.csv",
        "--student",
        "exact",
    )
    assert run("train", "train.csv", "--label", "intent", "--store", "store", *teacher).error is None
    assert accuracy("store") > 0.9


def test_logged_probabilities_teach_a_student_of_text(run):
    teacher = tfidf().fit(TRAIN[FEATURES], TRAIN.intent)
    logged = pd.DataFrame(teacher.predict_proba(TRAIN[FEATURES]), columns=teacher.classes_).add_prefix("p_")
    TRAIN.join(logged).to_csv("train.csv", index=False)
    CALIBRATE.to_csv("unseen.csv", index=False)
    flags = ("--probabilities", "p_", "--calibration", "unseen.csv")
    assert run("train", "train.csv", "--label", "intent", "--store", "store", *flags).error is None
    assert accuracy("store") > 0.9


def test_two_texts_a_number_and_a_category_each_count():
    def sample(count, seed):
        rng, first, second = np.random.default_rng(seed), frame(count, seed), frame(count, seed + 100)
        amount = rng.normal(size=count)
        votes = (first.intent < "c") * 1 + (second.intent > "c") + (amount > 0) + (first.channel == "chat")
        return first.assign(subject=second.message, amount=amount, intent=np.where(votes >= 2, "yes", "no"))

    features, fresh = [*FEATURES, "subject", "amount"], sample(1000, 2)
    model = fitted(sample(1500, 0), features, sample(100, 1), teacher="linear")
    whole = model.score(fresh[features], fresh.intent)
    assert whole > 0.85
    for name in features:
        shuffled = fresh.assign(**{name: np.roll(fresh[name], 1)})
        assert model.score(shuffled[features], fresh.intent) < whole - 0.05, name


def test_a_text_that_says_nothing_does_not_spoil_a_table_that_needs_trees():
    def sample(count, seed):
        x, y = np.random.default_rng(seed).normal(size=(2, count))
        return frame(count, seed).assign(x=x, y=y, intent=np.where(x * y > 0, "same", "other"))

    features, fresh = ["message", "x", "y"], sample(1000, 2)
    assert fitted(sample(1000, 0), features, sample(100, 1)).score(fresh[features], fresh.intent) > 0.93


def test_a_language_without_spaces_is_learnt_from_a_plain_list():
    model = cp.ConformalClassifier().fit([in_han(text) for text in TRAIN.message], TRAIN.intent)
    assert model.score(FRESH.message.map(in_han), FRESH.intent) > 0.85


def test_the_scorer_answers_any_text_as_it_would_alone(store):
    texts = [*ODD_TEXTS, *FRESH.message[:20]]
    events = [json.dumps({"id": n, "features": {"message": text}}).encode() for n, text in enumerate(texts)]
    scorer = Scorer(LiveModel(Store(str(store))), TOPICS)
    answers = decoded(TOPICS.predictions, scorer.handle([Record(TOPICS.events, each) for each in events], 0))

    alone = [cp.load(store).predict_one({"message": text}) for text in texts]
    assert [each["set"] for each in answers] == [list(each.set) for each in alone]
    assert [each["credibility"] for each in answers] == pytest.approx(
        [each.credibility for each in alone], abs=0.01
    )
    assert [answers[n]["prediction"] for n in (3, 6)] == ["delivery", "delivery"]
    assert scorer.counts["unseen_categories"] == 0


def test_text_like_nothing_in_training_has_a_low_credibility_even_if_one_class_is_the_rule():
    def skewed(table):
        return table.assign(intent=np.where(table.intent == "billing", "billing", "other"))

    model = fitted(skewed(TRAIN), ["message"], skewed(CALIBRATE))
    strange = [
        "qzxv wkjh bnmp",
        "Где моя посылка?",
        "荷物が届きません",
        "Wo bleibt übrigens mein Paket",
        "🎉🎉",
        "",
    ]
    usual = model.predict_p_values(FRESH[["message"]]).max(axis=1)
    assert model.predict_p_values(strange).max() < np.quantile(usual, 0.1)


def test_unfamiliar_text_in_a_file_is_warned_of(store):
    model = Store(str(store)).choose(None).model
    assert list(strangeness(model, rows(FRESH, model.schema).rows)) == []
    [warning] = strangeness(model, rows(FRESH.assign(message=FRESH.message.map(in_han)), model.schema).rows)
    assert "unlike any in training in 1,000 of 1,000 rows" in warning


def test_oversampled_sentences_are_copies_and_a_common_short_message_is_not():
    distinct = frame(900, 0).drop_duplicates("message")[["message", "intent"]]
    thanks = distinct[:1].assign(message="Ok")
    units = find_units(rows(pd.concat([distinct, distinct[:100], *[thanks] * 20])))
    assert np.flatnonzero(units.is_copy).tolist() == list(range(len(distinct), len(distinct) + 100))
    assert not find_units(rows(pd.concat([distinct[:200], distinct[:100]]))).is_copy.any()


def test_one_seed_gives_one_model():
    first, second = (fitted(TRAIN[:100], ["message"]).predict_p_values(FRESH[["message"]]) for _ in range(2))
    assert (first == second).all()


@pytest.mark.parametrize("comes_fitted", [False, True])
def test_a_pipeline_that_starts_with_a_vectoriser_gets_the_texts_themselves(comes_fitted):
    (texts, labels), unseen = (
        (part.message.tolist(), part.intent) for part in (frame(300, 5), frame(200, 6))
    )
    teacher = make_pipeline(TfidfVectorizer(), LogisticRegression())
    model = cp.ConformalClassifier(teacher.fit(texts, labels) if comes_fitted else teacher, student="exact")
    model.fit(texts, labels, calibration=unseen)
    assert (model.predict(unseen[0]) == teacher.fit(texts, labels).predict(unseen[0])).mean() > 0.9
