"""Envelopes, filters and ids, on hand-made messages. `tests/connect` has those of a real connector."""

import base64
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_cp.checks.envelopes import Survey, suggestions
from stream_cp.errors import UserError
from stream_cp.messages.codec import JSON
from stream_cp.messages.events import EventReader
from stream_cp.messages.labels import LabelReader
from stream_cp.model.schema import Feature, Schema
from stream_cp.settings.labels import LabelFormat
from stream_cp.settings.scoring import EventFormat
from stream_cp.transports.base import Record

SCHEMA = Schema((Feature("amount", "number"), Feature("plan", "category"), Feature("day", "time", 10)))
ROW = {"id": 7, "amount": -3.5, "plan": 10, "day": "2024-01-31"}
CODED = ROW | {"amount": "/qI=", "day": 19753}
COLUMNS = [
    {"field": "id", "type": "int32"},
    {
        "field": "amount",
        "type": "bytes",
        "name": "org.apache.kafka.connect.data.Decimal",
        "parameters": {"scale": "2"},
    },
    {"field": "day", "type": "int32", "name": "io.debezium.time.Date"},
]
ROW_SCHEMA = {"type": "struct", "fields": COLUMNS}
CHANGE_SCHEMA = {"type": "struct", "fields": [ROW_SCHEMA | {"field": name} for name in ("before", "after")]}
CLOUD = {"specversion": "1.0", "id": "c1", "type": "ticket.opened"}


def record(message, key=None, headers=()):
    value, key = (None if each is None else json.dumps(each).encode() for each in (message, key))
    return Record("t", value, key, [(name, text.encode()) for name, text in headers])


def change(row, op="c"):
    return {"before": None, "after": row, "source": {"table": "t"}, "op": op}


def wrapped(payload, schema=CHANGE_SCHEMA):
    return {"schema": schema, "payload": payload}


def read(*messages, **format):
    records = [each if isinstance(each, Record) else record(each) for each in messages]
    return EventReader(SCHEMA, EventFormat(**format)).read(records)


@pytest.mark.parametrize(
    ("envelope", "message"),
    [
        ("debezium", change(ROW)),
        ("debezium", wrapped(change(CODED, "r"))),
        ("debezium", {"payload": change(CODED, "u"), "schema": CHANGE_SCHEMA}),
        ("debezium", wrapped(change(CODED | {"amount": -3.5}))),
        ("debezium", wrapped(change(ROW), None)),
        ("debezium", change(json.dumps(ROW))),
        ("connect", wrapped(CODED, ROW_SCHEMA)),
        ("connect", ROW),
        ("cloudevents", CLOUD | {"data": ROW}),
        ("cloudevents", CLOUD | {"data_base64": base64.b64encode(json.dumps(ROW).encode()).decode()}),
        ("cloudevents", record(ROW, headers=[("ce_specversion", "1.0")])),
    ],
)
def test_the_record_inside_is_read_as_a_flat_event(envelope, message):
    events, plain = read(message, message, envelope=envelope), read(ROW, ROW, flat=True)
    assert (events.ids, events.rejected, events.rows.categories.tolist()) == (["7", "7"], [], [["10"]] * 2)
    np.testing.assert_array_equal(events.rows.numbers, plain.rows.numbers)


@pytest.mark.parametrize(
    ("envelope", "messages"),
    [
        ("debezium", [None, change(None, "d"), wrapped(change(None, "d")), {"op": "t"}, wrapped(None, None)]),
        ("connect", [None, wrapped(None, ROW_SCHEMA), ROW | {"__deleted": "true"}]),
    ],
)
def test_deletes_and_tombstones_are_skipped_and_counted(envelope, messages):
    events = read(*messages, envelope=envelope)
    assert (events.records, events.rejected, events.skipped) == ([], [], {"deleted": len(messages)})


@pytest.mark.parametrize(
    ("message", "format", "cause"),
    [
        (change(ROW | {"amount": "/qI="}), {}, "decimal.handling.mode=double"),
        (change(ROW | {"amount": {"scale": 2, "value": "/qI="}}), {}, "decimal.handling.mode=double"),
        (change(ROW | {"day": 1706693400123}), {}, "time.precision.mode=isostring"),
        (wrapped(change(CODED | {"amount": "?"})), {}, '"amount" does not hold what its schema says'),
        (wrapped(change(ROW), {"type": "struct"}), {}, "not one that Kafka Connect writes"),
        (wrapped(change(ROW), {"name": "io.debezium.time.Date"}), {}, "does not hold what its schema says"),
        (wrapped(change(CODED | {"amount": "A" * 4000})), {}, "too many digits"),
        (change(ROW | {"day": f"1 Jan 24 {'9' * 40}m"}), {}, "must be a time"),
        (change(ROW), {"event_filter": "floor(to_number('NaN'))"}, "--event-filter cannot be applied"),
        (ROW, {}, "the envelope is connect"),
        (change(ROW), {"id_from": ("number",)}, "set --id-from, to one of id, amount"),
        (change(ROW), {"event_filter": "abs(op)"}, "--event-filter cannot be applied"),
        (ROW, {"envelope": "cloudevents"}, "not a CloudEvent"),
        (wrapped(change(ROW)), {"envelope": None}, "set --envelope debezium"),
        (CLOUD | {"data": ROW}, {"envelope": None}, "set --envelope cloudevents"),
    ],
)
def test_a_dead_letter_names_what_to_change(message, format, cause):
    assert cause in read(message, **({"envelope": "debezium"} | format)).rejected[0][1]


@pytest.mark.parametrize(
    ("expression", "kept"),
    [("op == 'c'", ["1", "3"]), ("op != 'c' || after.amount > `0`", ["2", "3"]), ("after.plan", ["1", "2"])],
)
def test_a_filter_sees_the_payload_with_its_decimals_decoded(expression, kept):
    rows = [{"id": 1, "plan": 0}, {"id": 2}, {"id": 3, "amount": "AV4=", "plan": ""}]
    messages = (wrapped(change(CODED | row, op)) for row, op in zip(rows, "cuc", strict=True))
    events = read(*messages, envelope="debezium", event_filter=expression)
    assert (events.ids, events.skipped, len(events.records)) == (kept, {"filtered": 1}, 2)


def test_a_filter_works_on_plain_events_and_on_cloudevents_of_either_mode():
    assert read(ROW, ROW | {"plan": 1}, flat=True, event_filter="plan == `1`").skipped == {"filtered": 1}
    binary = record(ROW, headers=[(f"ce_{name}", value) for name, value in CLOUD.items()])
    format = {"event_filter": "type == 'ticket.opened' && data.plan", "id_from": ("@header:ce_id",)}
    events = read(CLOUD | {"data": ROW}, binary, CLOUD | {"type": "ping"}, envelope="cloudevents", **format)
    assert (events.ids, events.skipped) == (["c1", "c1"], {"filtered": 1})
    ping = Record("t", b"", None, [("ce_specversion", b"1.0"), ("ce_type", b"ping")])
    assert read(ping, envelope="cloudevents", **format).skipped == {"filtered": 1}


def test_a_bad_filter_is_refused_at_the_start():
    with pytest.raises(UserError, match="--label-filter is not valid JMESPath"):
        LabelReader(LabelFormat(label_filter="op = 'u'"))


@pytest.mark.parametrize(
    ("id_from", "key", "id"),
    [
        (("plan", "id"), None, "10|7"),
        (("@key",), {"plan": 10, "id": 7}, "10|7"),
        (("@key",), wrapped({"id": 7}, ROW_SCHEMA), "7"),
        (("@key.id", "@header:shop"), {"plan": 10, "id": 7}, r"7|a\|b"),
        (("@key",), "k1", "k1"),
    ],
)
def test_an_event_and_its_label_get_the_same_id(id_from, key, id):
    message = record(change(ROW | {"queue": True}), key, [("shop", "a|b")])
    format = LabelFormat("debezium", None, id_from, "queue")
    labels = LabelReader(format).read([message], 0).labels
    assert read(message, envelope="debezium", id_from=id_from).ids == labels.ids == [id]
    assert labels.names.tolist() == ["true"]


def test_a_row_whose_label_is_null_has_none_yet():
    messages = [change(ROW | {"queue": None}), change(ROW), change(ROW | {"queue": "x"}, "u"), None]
    found = LabelReader(LabelFormat("debezium", label_from="queue")).read(list(map(record, messages)), 0)
    assert (found.labels.ids, found.skipped) == (["7"], {"unlabelled": 1, "deleted": 1})
    assert "set --label-from" in found.rejected[0][1]


def test_a_label_can_be_in_a_header():
    reader = LabelReader(LabelFormat(label_id_from=("order.number",), label_from="@header:verdict"))
    labels = reader.read([record({"order": {"number": 7}}, headers=[("verdict", "fraud")])], 0).labels
    assert (labels.ids, labels.names.tolist()) == (["7"], ["fraud"])


anything = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["type", "fields", "op"]), inner)
    ),
    max_leaves=4,
)
rows = st.fixed_dictionaries({key: st.sampled_from([ROW[key], CODED[key]]) | anything for key in ROW})
changes = st.builds(change, rows | anything, st.sampled_from("cud") | anything)


@given(
    st.lists(changes | st.builds(wrapped, changes, st.just(CHANGE_SCHEMA) | anything) | anything, max_size=4)
)
def test_every_message_has_one_fate_and_both_paths_agree(messages):
    # Copying a field makes every event take the general path.
    typed, general = (
        read(*messages, envelope="debezium", event_filter="op == 'c'", copy=c) for c in ((), ("id",))
    )
    assert len(typed.ids) + len(typed.rejected) + typed.skipped.total() == len(messages)
    assert typed.ids == general.ids
    np.testing.assert_array_equal(typed.rows.numbers, general.rows.numbers)
    np.testing.assert_array_equal(typed.rows.categories, general.rows.categories)
    for envelope in ("connect", "cloudevents"):
        events = read(*messages, *(CLOUD | {"data": each} for each in messages), envelope=envelope)
        assert len(events.ids) + len(events.rejected) + events.skipped.total() == 2 * len(messages)


@pytest.mark.parametrize(
    ("event", "label", "filters"),
    [
        (
            lambda row: CLOUD | {"data": row},
            lambda row: CLOUD | {"type": "routed", "data": row},
            ("type == 'ticket.opened'", "type == 'routed'"),
        ),
        (
            lambda row: wrapped(row | {"__op": "c"}, None),
            lambda row: wrapped(row | {"__op": "u"}, None),
            ("__op == 'c'", "__op == 'u'"),
        ),
    ],
    ids=["cloudevents", "flattened changes"],
)
def test_check_suggests_the_id_the_label_and_the_filters(event, label, filters):
    messages = [event({"ticket_id": 1, "amount": 2}), label({"ticket_id": 1, "queue": "sales"})]
    survey = Survey(list(map(record, messages)), JSON)
    of_events, of_labels = suggestions(
        survey, survey, EventFormat(), LabelFormat(), ["sales", "fault"], one_topic=True
    )
    assert of_events.text.endswith(f'--id-from ticket_id --event-filter "{filters[0]}"')
    assert of_labels.text.endswith(
        f'--label-id-from ticket_id --label-from queue --label-filter "{filters[1]}"'
    )
