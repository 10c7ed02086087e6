"""Both engines get the same events, good and bad, and must give the same records."""

import copy
import json
from functools import cache

import msgspec
import numpy as np
import pytest

import stream_cp
from benchmarks.work import control
from stream_cp.engines.base import PYTHON
from stream_cp.messages.internal import read_internal
from stream_cp.model.observations import Observations
from stream_cp.model.schema import Feature, Labelled, Rows, Schema, SegmentColumn
from stream_cp.services.scorer.service import Scorer
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import Recipe
from stream_cp.settings.scoring import EventFormat, Output
from stream_cp.store.live_model import LiveModel
from stream_cp.store.store import Store
from stream_cp.tables.features import feature_records
from stream_cp.training.train import train
from tests import pets
from tests.engines import messy
from tests.engines.installed import engine_named
from tests.pets import TOPICS, decoded, on
from tests.text import samples

EVENTS = 3000
ROUNDING = 5e-3
"""Rounding can move a score past a knot of the calibration, and a p-value by one step of about 1 / 300."""


def numbers(count, seed):
    """A vector, a number with a long tail and gaps, and classes whose names JSON has to escape."""
    rng, data = np.random.default_rng(seed), pets.draw(count, seed)
    tail = np.where(rng.random(count) < 0.1, np.nan, rng.lognormal(0, 3, count))
    names = {"cat": 'say "cat"', "dog": "chien\\é", "fox": "🦊\n"}
    schema = Schema((Feature("place", "vector", 2), Feature("a_long_name_for_the_amount", "number")))
    labels = np.array([names[label] for label in data.labels], dtype=object)
    return Labelled(schema, Rows.of_numbers(np.column_stack([data.rows.numbers, tail])), labels)


def marked(count, seed):
    """Its own values for missing, a dot in a name, and segments."""
    data, coat = pets.draw(count, seed), Feature("coat", "category", missing=("long",), not_missing=("NA",))
    features = Feature("body.size", "number", missing=("-999",)), coat, Feature("speed", "number")
    schema = Schema(features, (SegmentColumn(coat),))
    return Labelled(schema, schema.segmenter()(data.rows), data.labels)


def texts(count, seed):
    frame = samples.frame(count, seed)
    frame.iloc[1::50, 0] = frame.iloc[1::50, 0].map(samples.in_han)
    return samples.rows(frame)


def amounts(count, seed):
    data = pets.draw(count, seed)
    labels = data.rows.numbers.sum(axis=1) + np.random.default_rng(seed).normal(size=count)
    return Labelled(
        Schema(data.schema.features, task="regression"), data.rows, labels.astype(str).astype(object)
    )


MODELS = {
    "pets": (pets.draw, {}),
    "mondrian": (pets.draw, {"mondrian": True, "score": "aps"}),
    "exact": (pets.draw, {"student": "exact"}),
    "numbers": (numbers, {"teacher": "forest"}),
    "marked": (marked, {}),
    "texts": (texts, {}),
    "amounts": (amounts, {"task": "regression"}),
}
CASES = [
    *((model, {}) for model in MODELS),
    ("pets", {"flat": True, "p_values": True, "audit_share": 0.3, "normalisation": "dempster"}),
    ("pets", {"sparse": 0.2, "p_values": True, "rule": "hurwicz", "review_cost": 0.2}),
    ("pets", {"rule": "maximality", "copy": ("id",), "min_credibility": 0.3}),
    ("mondrian", {"class_delta": {"fox": 0.02}}),
    ("numbers", {"as_array": True}),
]


@cache
def trained(model):
    draw, recipe = MODELS[model]
    return train(draw(1500, 0), Recipe(**{"teacher": "linear"} | recipe), Policy())


def stocked(model, folder):
    store, made = Store(str(folder)), trained(model)
    store.promote(store.add(made.model, made.provenance, made.teacher).version, reason="trained")
    return store


def features_of(model, count):
    data = MODELS[model][0](count, 1)
    return msgspec.json.decode(msgspec.json.encode(feature_records(data.schema, data.rows)))


def only(kind, settings):
    return {name: value for name, value in settings.items() if name in kind.__struct_fields__}


def assert_same_predictions(ours, theirs):
    """Nearly all are identical. In the others a number differs by rounding, which may change a set."""
    assert [each["id"] for each in ours] == [each["id"] for each in theirs]
    differing = [(a, b) for a, b in zip(ours, theirs, strict=True) if a != b]
    for a, b in differing:
        assert np.allclose(list(_numbers(a)), list(_numbers(b)), rtol=1e-4, atol=ROUNDING), (a, b)
    assert sum(_words(a) != _words(b) for a, b in differing) <= len(ours) // 1000


def _numbers(value):
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _numbers(each)
    elif isinstance(value, float):
        yield value


def _words(prediction):
    return [(name, None if any(True for _ in _numbers(each)) else each) for name, each in prediction.items()]


@pytest.mark.parametrize("tracked", [False, True], ids=["calibrated", "tracked"])
@pytest.mark.parametrize(("model", "settings"), CASES, ids=str)
def test_scorers_give_the_same_predictions_dead_letters_and_observations(tmp_path, model, settings, tracked):
    native, store, features = engine_named("native"), stocked(model, tmp_path), features_of(model, EVENTS)
    if settings.get("as_array"):
        features = [[*each["place"], each.get("a_long_name_for_the_amount")] for each in features]
    messages = [
        {"id": n if n % 7 else f"e{n}"} | (each if settings.get("flat") else {"features": each})
        for n, each in enumerate(features)
    ]
    events = messy.records(TOPICS.events, messages, seed=CASES.index((model, settings)) * 2 + tracked)

    def outputs(engine):
        format, output = EventFormat(**only(EventFormat, settings)), Output(**only(Output, settings))
        scorer = Scorer(LiveModel(store, only(Policy, settings)), TOPICS, format, output, engine=engine)
        scorer.read_control([control(TOPICS, store.choose(None))] * tracked)
        return [
            each
            for batch in (events[:1], events[1:500], events[500:])
            for each in scorer.handle(batch, 2000.0)
        ]

    def addressed(records):
        return [(each.key, list(each.headers)) for each in on(TOPICS.predictions, records)]

    def observed(records):
        parts = [read_internal(each, Observations) for each in on(TOPICS.observations, records)]
        whole = Observations.concatenate(parts)
        return whole.ids, whole.times, whole.numbers, whole.categories, whole.audited

    ours, theirs = outputs(native), outputs(PYTHON)
    assert EVENTS / 20 < len(on(TOPICS.dead_letters, theirs)) < EVENTS / 2
    assert on(TOPICS.dead_letters, ours) == on(TOPICS.dead_letters, theirs)
    assert addressed(ours) == addressed(theirs)
    assert_same_predictions(decoded(TOPICS.predictions, ours), decoded(TOPICS.predictions, theirs))
    np.testing.assert_equal(observed(ours), observed(theirs))


@pytest.mark.parametrize("model", MODELS)
def test_the_native_decoder_takes_good_events_itself(model, monkeypatch):
    """Otherwise the test above would compare the Python engine with itself."""
    reader = engine_named("native").event_reader(trained(model).model.schema.widened(), EventFormat())
    monkeypatch.delattr(PYTHON.event_reader, "read")
    events = [pets.event(n, each) for n, each in enumerate(features_of(model, 100))]
    assert len(reader.read(events).ids) == 100


@pytest.mark.parametrize("seed", range(3))
def test_label_readers_give_the_same_labels_and_dead_letters(seed):
    messages = [{"id": n if n % 2 else f"e{n}", "label": ["cat", 1, " é "][n % 3]} for n in range(EVENTS)]
    records = messy.records(TOPICS.labels, messages, seed)
    ours, theirs = (engine_named(name).label_reader().read(records, 5.0) for name in ("native", "python"))
    assert 0 < len(theirs.rejected) < EVENTS / 2
    assert [(each.offset, cause) for each, cause in ours.rejected] == [
        (each.offset, cause) for each, cause in theirs.rejected
    ]
    assert [each.offset for each in ours.records] == [each.offset for each in theirs.records]
    np.testing.assert_equal(list(map(np.array, ours.labels)), list(map(np.array, theirs.labels)))


@pytest.mark.parametrize("model", MODELS)
def test_loaded_models_predict_the_same_one_at_a_time(tmp_path, model):
    engine_named("native")
    store, features = stocked(model, tmp_path), features_of(model, 300)
    odd = [json.loads(value) for value in messy.ODD_VALUES[:13]] + ["", "NA", "1.5", [1, 2], float("inf")]
    odd += [10**400, 2**70, 1e39, float("nan"), np.float32(1.5)]
    features += [features[0] | {name: value} for name in features[0] for value in odd] + [{}, [1.0, 2.0, 3.0]]

    def answers(engine):
        loaded, predictions, errors = (
            stream_cp.load(store.url, engine=engine, p_values=model != "amounts"),
            [],
            [],
        )
        for n, each in enumerate(features):
            try:
                predictions.append(json.loads(msgspec.json.encode(loaded.predict_one(each, n))))
            except stream_cp.UserError as error:
                errors.append((n, str(error)))
        return predictions, errors

    (ours, our_errors), (theirs, their_errors) = answers("native"), answers("python")
    assert our_errors == their_errors != []
    assert_same_predictions(ours, theirs)


@pytest.mark.parametrize("model", MODELS)
def test_a_loaded_model_can_be_copied_after_it_has_predicted(tmp_path, model):
    engine_named("native")
    loaded, features = (
        stream_cp.load(stocked(model, tmp_path).url, engine="native"),
        features_of(model, 100)[0],
    )
    before = loaded.predict_one(features, "a")
    assert copy.deepcopy(loaded).predict_one(features, "a") == before
