import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_cp.errors import UserError
from stream_cp.messages.events import EventReader
from stream_cp.messages.labels import LabelReader
from stream_cp.model.schema import Feature, Schema
from stream_cp.settings.scoring import EventFormat
from stream_cp.transports.base import Record

SCHEMA = Schema((Feature("age", "number"), Feature("job", "category"), Feature("embedding", "vector", 2)))
GOOD = {"age": 41, "job": "admin.", "embedding": [0.1, 0.7]}
NAN = math.nan


def record(message, **fields):
    return Record(
        "events",
        message if message is None or isinstance(message, bytes) else json.dumps(message).encode(),
        **fields,
    )


def read(*messages, schema=SCHEMA, **format):
    records = [message if isinstance(message, Record) else record(message) for message in messages]
    return EventReader(schema, EventFormat(**format)).read(records)


@pytest.mark.parametrize(
    ("features", "numbers", "category"),
    [
        (GOOD, [41, 0.1, 0.7], "admin."),
        (GOOD | {"other": {"x": [1]}}, [41, 0.1, 0.7], "admin."),
        (GOOD | {"age": "41", "job": " admin. "}, [41, 0.1, 0.7], "admin."),
        (GOOD | {"age": True, "job": 1}, [1, 0.1, 0.7], "1"),
        (GOOD | {"job": 1.0}, [41, 0.1, 0.7], "1"),
        (GOOD | {"age": "?", "job": "NA"}, [NAN, 0.1, 0.7], None),
        (GOOD | {"embedding": [None, 0.7]}, [41, NAN, 0.7], "admin."),
        ({"age": None, "job": None, "embedding": None}, [NAN, NAN, NAN], None),
        ({"job": "admin."}, [NAN, NAN, NAN], "admin."),
        ([41, "admin.", [0.1, 0.7]], [41, 0.1, 0.7], "admin."),
        ([41, "admin.", 0.1, 0.7], [41, 0.1, 0.7], "admin."),
    ],
)
def test_features_are_read_in_each_form(features, numbers, category):
    events = read({"id": "e1", "features": features})
    np.testing.assert_array_equal(events.rows.numbers, [numbers])
    assert events.rows.categories.tolist() == [[category]]


@pytest.mark.parametrize("id", [1, "1", 1.0, " 1"])
def test_the_number_one_and_the_string_are_one_id(id):
    assert read({"id": id, "features": GOOD}).ids == ["1"]
    labels = LabelReader().read([record({"id": id, "label": id})], 0).labels
    assert (labels.ids, labels.names.tolist()) == (["1"], ["1"])


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (b'{"id": "e", "features": {"age"', "not valid JSON"),
        (b'{"id": "e", "features": {"age": NaN}}', "send null"),
        (b'{"id": "e", "features": {"age": 1e999}}', "out of range"),
        (b'{"id": "\xff", "features": {"age": 1}}', "UTF-8"),
        (b"", "not valid JSON"),
        (None, "tombstone"),
        (b"[" * 100_000, "nested more than 32"),
        (b'{"id": "e", "features": {"age": 1, "x": ' + b"[" * 40 + b"]" * 40 + b"}}", "nested more than 32"),
        ({"id": "e", "features": GOOD, "pad": "x" * 900_000}, "too large"),
        ([1, 2], "not a JSON object"),
        ({"features": GOOD}, '"id" is missing'),
        ({"id": "", "features": GOOD}, '"id" is missing'),
        ({"id": ["e"], "features": GOOD}, "string or a number"),
        ({"id": "e" * 1001, "features": GOOD}, "limit is 1,000"),
        ({"id": "e", **GOOD}, "--flat"),
        ({"id": "e", "features": 3}, "object or an array"),
        ({"id": "e", "features": {"AGE": 1}}, "none of the model's features"),
        ({"id": "e", "features": [1, 2]}, "has 2 values"),
        ({"id": "e", "features": GOOD | {"age": "old"}}, '"age" must be a number'),
        ({"id": "e", "features": GOOD | {"age": 1e39}}, '"age" overflows'),
        ({"id": "e", "features": GOOD | {"age": 10**50}}, '"age" overflows'),
        ({"id": "e", "features": GOOD | {"age": "inf"}}, '"age" overflows'),
        ({"id": "e", "features": GOOD | {"job": {}}}, '"job" must be a string'),
        ({"id": "e", "features": GOOD | {"embedding": [1]}}, "array of 2 numbers"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_event_is_rejected_with_its_cause_and_its_neighbours_are_read(message, cause):
    events = read({"id": "a", "features": GOOD}, message, {"id": "b", "features": GOOD | {"age": 2}})
    assert events.ids == ["a", "b"]
    assert events.rows.numbers[:, 0].tolist() == [41, 2]
    [(_, found)] = events.rejected
    assert cause in found


def test_users_events_are_read_as_they_are():
    schema = Schema((Feature("user.age", "number"), Feature("emp.rate", "number")))
    message = {"meta": {"id": 7, "shop": "s1"}, "user": {"age": 3}, "emp.rate": 4}
    events = read(message, schema=schema, flat=True, id_from=("meta.id",), copy=("meta.shop", "absent"))
    assert (events.ids, events.rows.numbers.tolist()) == (["7"], [[3, 4]])
    assert events.copied == [{"meta.shop": "s1", "absent": None}]


def test_flat_events_need_no_features_field():
    events = read({"id": "e", **GOOD}, flat=True)
    assert (events.ids, events.rows.numbers.tolist()) == (["e"], [[41, 0.1, 0.7]])


def test_the_id_can_come_from_the_key_or_a_header():
    keyed = record({"features": GOOD}, key=b"k1", headers=[("request", b"h1")])
    assert read(keyed, id_from=("@key",)).ids == ["k1"]
    assert read(keyed, id_from=("@header:request",)).ids == ["h1"]
    assert "missing" in read(keyed, id_from=("@header:other",)).rejected[0][1]
    with pytest.raises(UserError, match="@header:NAME"):
        read(id_from=("@value",))


def test_a_feature_may_have_any_name():
    schema = Schema((Feature('a "b" \\ c', "number"), Feature("features.id", "number")))
    assert read({"id": "e", "features": {'a "b" \\ c': 5, "id": 6}}, schema=schema).rows.numbers.tolist() == [
        [5, 6]
    ]


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4)
anything = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)
features = st.fixed_dictionaries({name: st.just(value) | scalars | anything for name, value in GOOD.items()})
messages = st.fixed_dictionaries(
    {}, optional={"id": scalars, "features": features | anything, "label": anything}
)


@settings(max_examples=300)
@given(st.lists(messages | anything | st.binary(max_size=20), max_size=5))
def test_every_message_is_read_or_rejected_and_both_paths_agree(batch):
    # Asking for a copied field turns the typed path off.
    typed, general = read(*batch), read(*batch, copy=("x",))
    assert len(typed.ids) + len(typed.rejected) == len(batch)
    assert typed.ids == general.ids
    np.testing.assert_array_equal(typed.rows.numbers, general.rows.numbers)
    assert typed.rows.categories.tolist() == general.rows.categories.tolist()
    assert not np.isinf(typed.rows.numbers).any()
    labels, _, rejected, _ = LabelReader().read([record(message) for message in batch], 0)
    assert len(labels.ids) + len(rejected) == len(batch)


@settings(max_examples=200)
@given(st.data())
def test_a_damaged_event_is_read_or_rejected(data):
    raw = bytearray(json.dumps({"id": "e1", "features": GOOD}).encode())
    raw[data.draw(st.integers(0, len(raw) - 1))] = data.draw(st.integers(0, 255))
    events = read(bytes(raw))
    assert len(events.rows) + len(events.rejected) == 1
