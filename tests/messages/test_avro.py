"""Avro that Java's producers write, and that fastavro alone would refuse or alter."""

import io
import json

import fastavro
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stream_cp.messages import avro
from stream_cp.messages.values import BadMessage
from tests.registry.records import body, record

UUID = "6F9619FF-8B86-D011-B42D-00C04FC964FF"
COAT = {"type": "enum", "name": "Coat", "symbols": ["short", "long"]}
FIXED = {"type": "fixed", "name": "Two", "size": 2}


def read(type, data, **field):
    schema = {"type": "record", "name": "Row", "fields": [{"name": "x", "type": type, **field}]}
    return avro.reader(json.dumps(schema))(data)["x"]


def logical(type, name, **more):
    return (type if isinstance(type, dict) else {"type": type}) | {"logicalType": name, **more}


@pytest.mark.parametrize(
    ("type", "default", "value"),
    [
        ("string", None, "a"),
        ("int", "0", 1),
        ("boolean", "false", True),
        ({"type": "double"}, 0, 1.5),
        (["null", "int"], "null", 3),
        ({"type": "array", "items": "int"}, None, [1]),
        ({"type": "map", "values": "int"}, [], {"a": 1}),
        (record("Owner", age="int"), None, {"age": 4}),
        (COAT, None, "long"),
    ],
)
def test_a_default_need_not_match_its_type(type, default, value):
    assert read(type, body(type, value), default=default) == value


def test_defaults_are_ignored_in_nested_types_and_in_references():
    inner = {"type": "record", "name": "Inner", "fields": [{"name": "n", "type": "int", "default": None}]}
    assert read(["null", {"type": "array", "items": inner}], b"\2\2\6\0") == [{"n": 3}]
    assert avro.reader(json.dumps(record("Row", x="Inner")), [json.dumps(inner)])(b"\6") == {"x": {"n": 3}}
    assert read(COAT | {"default": "bald"}, b"\2") == "long"


@pytest.mark.parametrize("text", [UUID, UUID.lower(), UUID.replace("-", ""), f"{{{UUID}}}", "order-17", ""])
def test_a_uuid_stays_as_it_was_written(text):
    assert read(logical("string", "uuid"), body("string", text)) == text


@pytest.mark.parametrize(
    ("type", "data", "value"),
    [
        (logical("string", "varchar"), b"\2a", "a"),
        (logical("string", ["date"]), b"\2a", "a"),
        (logical("string", "date"), b"\2a", "a"),
        (logical("int", "timestamp-millis"), b"\2", 1),
        (logical("string", "decimal", precision=2, scale=5), b"\2a", "a"),
        (logical("long", "decimal", precision="9"), b"\2", 1),
        (logical(FIXED, "duration"), b"\1\2", "AQI="),
        (logical(FIXED, "decimal", precision=5), b"\1\2", "AQI="),
        *(
            (logical("bytes", "decimal", **digits), b"\4\1\2", "AQI=")
            for digits in (
                {},
                {"precision": 0},
                {"precision": -1},
                {"precision": "6"},
                {"precision": 2**70},
                {"precision": 6, "scale": -2},
                {"precision": 6, "scale": "2"},
                {"precision": 2, "scale": 3},
            )
        ),
    ],
)
def test_an_unknown_misplaced_or_invalid_logical_type_is_ignored(type, data, value):
    assert read(type, data) == value


@pytest.mark.parametrize(
    ("type", "name", "number"),
    [
        ("long", "timestamp-millis", 2**63 - 1),
        ("long", "local-timestamp-micros", -(2**63)),
        ("int", "date", 2**31 - 1),
        ("int", "time-millis", 86_400_000),
    ],
)
def test_a_time_that_python_cannot_hold_is_read_as_its_number(type, name, number):
    assert read(logical(type, name), body(type, number)) == number


def test_a_decimal_keeps_the_digits_beyond_its_precision():
    assert read(logical("bytes", "decimal", precision=2, scale=1), body("bytes", b"\x30\x39")) == "1234.5"


def test_an_enum_may_have_letters_of_any_alphabet_and_a_name_may_be_used_as_an_object():
    pair = record("Pair", a=COAT | {"symbols": ["groß", "小"]}, b={"type": "Coat"})
    assert read(pair, b"\0\2") == {"a": "groß", "b": "小"}


@pytest.mark.parametrize("type", ["Nothing", {"type": "Nothing"}, {"type": "array"}, {"type": "enum"}, {}, 5])
def test_a_schema_that_cannot_be_followed_is_still_refused(type):
    with pytest.raises(BadMessage, match="schema is not valid"):
        read(type, b"\0")


@given(st.integers(0, 86_399_999), st.integers(-9999, 9999), st.integers(0, 4))
def test_valid_logical_types_read_as_fastavro_reads_them(number, unscaled, scale):
    longs = ["time-micros", "timestamp-millis", "timestamp-micros"]
    longs += ["local-timestamp-millis", "local-timestamp-micros"]
    digits = unscaled.to_bytes(2, signed=True)
    for type, data in [
        *((logical("long", name), body("long", number)) for name in longs),
        (logical("int", "time-millis"), body("int", number)),
        (logical("int", "date"), body("int", unscaled)),
        (logical(FIXED | {"size": 12}, "duration"), (number % 1000).to_bytes(4, "little") * 3),
        (logical("bytes", "decimal", precision=4, scale=scale), body("bytes", digits)),
        (logical(FIXED, "decimal", precision=4, scale=scale), digits),
    ]:
        assert read(type, data) == msgspec.to_builtins(fastavro.schemaless_reader(io.BytesIO(data), type))
