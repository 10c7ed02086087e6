import ssl
import subprocess
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import msgspec
import numpy as np
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_cp.errors import UserError
from stream_cp.messages import avro, schemas
from stream_cp.messages.codec import JSON
from stream_cp.messages.events import EventReader
from stream_cp.messages.registry import SchemaRegistry
from stream_cp.messages.values import BadMessage
from stream_cp.services.monitor.own_scorer import OwnScorer
from stream_cp.settings.labels import OwnScoring
from stream_cp.settings.registry import Registry
from stream_cp.settings.scoring import EventFormat
from stream_cp.transports.base import Interrupted, Record
from tests import pets
from tests.programs import program
from tests.registry.records import LABEL, PET, body, deserialized, framed, record
from tests.registry.servers import HTTP, Proxy, register

pytestmark = pytest.mark.xdist_group("platform")

CAT = {"id": "e1", "features": {"size": 1.0, "coat": "short", "speed": 2.0}}
EVENT = schemas.schema("event", "json-schema")
CHAIN = record("Chain", next=["null", "Chain"])
LOGICAL = record(
    "Logical",
    id={"type": "string", "logicalType": "uuid"},
    price={"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2},
    at={"type": "long", "logicalType": "timestamp-millis"},
    day={"type": "int", "logicalType": "date"},
    coat={"type": "enum", "name": "Coat", "symbols": ["short", "long"]},
    owner=["null", record("Owner", age=["null", "int", "string"])],
    marks={"type": "map", "values": {"type": "array", "items": "float"}},
    raw="bytes",
)
RICH = {
    "id": uuid.UUID(int=7),
    "price": Decimal("12.50"),
    "at": datetime(2024, 1, 31, 9, 30, tzinfo=UTC),
    "day": date(2024, 1, 31),
    "coat": "long",
    "owner": {"age": 41},
    "marks": {"a": [0.5]},
    "raw": b"\xff",
}


@pytest.fixture(scope="module")
def registry(url):
    return SchemaRegistry(Registry(url), 60)


def read(registry, *values, **format):
    reader = EventReader(pets.SCHEMA, EventFormat(**format), JSON._replace(parse=registry.parse))
    return reader.read([Record("events", value) for value in values])


def test_plain_json_json_schema_and_avro_mix_on_one_topic(url, registry):
    serializer = AvroSerializer(
        SchemaRegistryClient({"url": url}),
        msgspec.json.encode(PET).decode(),
        conf={"subject.name.strategy.type": "TOPIC"},
    )
    theirs = serializer(CAT, SerializationContext("mixed", MessageField.VALUE))
    plain = msgspec.json.encode(CAT)
    events = read(registry, plain, theirs, register(url, EVENT, "JSON") + plain)
    assert events.ids == ["e1"] * 3
    assert events.rows.numbers.tolist() == [[1, 2]] * 3
    assert events.rows.categories.tolist() == [["short"]] * 3


def test_a_producer_may_add_drop_reorder_and_retype_fields(url, registry):
    versions = [
        (record("Pet", id="string", size="int", coat="string", speed="float"), {"size": 1, "speed": 2}),
        (
            record("Pet", age="int", speed="double", coat="string", size="long", id="string"),
            {"age": 9, "size": 1, "speed": 2},
        ),
        (record("Pet", id="string", size=["null", "double"], coat="string"), {"size": 1}),
    ]
    values = [
        register(url, schema, subject="pets") + body(schema, {"id": "e", "coat": "long", **fields})
        for schema, fields in versions
    ]
    np.testing.assert_equal(read(registry, *values, flat=True).rows.numbers, [[1, 2], [1, 2], [1, np.nan]])


def test_logical_types_enums_unions_and_nested_records_read_as_their_json_would(url, registry):
    assert registry.parse(Record("events", framed(url, LOGICAL, RICH))) == RICH | {
        "id": "00000000-0000-0000-0000-000000000007",
        "price": "12.50",
        "at": "2024-01-31T09:30:00Z",
        "day": "2024-01-31",
        "raw": "/w==",
    }


def test_a_decimal_is_a_number_nan_is_missing_and_infinity_overflows(url, registry):
    schema = record("Pet", id="long", size=LOGICAL["fields"][1]["type"], speed="double")
    values = [framed(url, schema, {"id": 1, "size": Decimal("1.25"), "speed": x}) for x in (np.nan, np.inf)]
    events = read(registry, *values, flat=True)
    np.testing.assert_equal(events.rows.numbers, [[1.25, np.nan]])
    assert ["overflows" in cause for _, cause in events.rejected] == [True]


def test_a_schema_may_refer_to_others(url, registry):
    def reference(name):
        return {"name": name, "subject": name, "version": 1}

    register(url, record("Size", cm="int"), subject="Size")
    register(url, record("Body", size="Size"), subject="Body", references=[reference("Size")])
    frame = register(
        url, record("Whole", body="Body", tail="Size"), references=map(reference, ("Body", "Size"))
    )
    assert registry.parse(Record("events", frame + b"\2\4")) == {
        "body": {"size": {"cm": 1}},
        "tail": {"cm": 2},
    }


def test_a_recursive_schema_is_read_within_the_limit(url, registry):
    assert registry.parse(Record("events", register(url, CHAIN) + b"\2\0")) == {"next": {"next": None}}


BAD = {
    "an unknown id": (None, b"\0\0\1\0\0x", "schema id 65536: not in the registry"),
    "a negative id": (None, b"\0\xff\xff\xff\xffx", "not in the registry"),
    "half a frame": (None, b"\0\0\0", "not valid JSON"),
    "a tombstone": (None, None, "tombstone"),
    "truncated": ((PET,), body(PET, CAT)[:-3], "not valid Avro"),
    "empty": ((PET,), b"", "not valid Avro"),
    "too long": ((PET,), body(PET, CAT) + b"xx", "2 bytes are left"),
    "not UTF-8": ((LABEL,), b"\2\xff\2a", "not valid Avro"),
    "no such branch": ((CHAIN,), b"\x10", "not valid Avro"),
    "too large": ((PET,), bytes(900_000), "too large"),
    "a little too deep": ((CHAIN,), b"\2" * 32 + b"\0", "nested more than 32"),
    "far too deep": ((CHAIN,), b"\2" * 800_000 + b"\0", "nested more than 32"),
    "endless": ((record("A", a={"type": "array", "items": "null"}),), body("long", 2**62), "take no bytes"),
    "no record": (({"type": "array", "items": "int"},), b"\0", "not a record"),
    "protobuf": (('syntax = "proto3"; message A { string id = 1; }', "PROTOBUF"), b"\0", "it is PROTOBUF"),
    "broken JSON": ((EVENT, "JSON"), b"{", "not valid JSON"),
}


@pytest.mark.parametrize("case", BAD)
def test_a_bad_message_is_rejected_with_its_cause_and_its_neighbours_carry_on(url, registry, case):
    schema, value, cause = BAD[case]
    good = framed(url, PET, CAT)
    events = read(registry, good, register(url, *schema) + value if schema else value, good)
    assert events.ids == ["e1", "e1"]
    [(_, found)] = events.rejected
    assert cause in found


@settings(max_examples=300)
@given(st.integers(0, len(body(LOGICAL, RICH))), st.binary(min_size=1, max_size=10), st.integers(0, 4))
def test_damaged_avro_is_a_bad_message_or_plain_values_and_never_a_crash(start, damage, lost):
    whole = body(LOGICAL, RICH)
    try:
        found = avro.reader(msgspec.json.encode(LOGICAL).decode())(
            whole[:start] + damage + whole[start + lost :]
        )
    except BadMessage:
        return
    assert msgspec.json.decode(msgspec.json.encode(found)).keys() == RICH.keys()


def test_with_no_registry_the_cause_names_the_flag():
    with pytest.raises(BadMessage, match="--registry-url"):
        JSON.parse(Record("events", b"\0\0\0\0\1" + body(PET, CAT)))


@pytest.mark.parametrize("fault", [0, 200, 302, 401, 403, 404, 429, 500, 503])
def test_a_failing_registry_rejects_nothing_and_is_an_error_at_the_start(url, proxy, fault):
    settings = Registry(proxy.url, proxy.USER)
    registry, known = SchemaRegistry(settings, 60), framed(url, PET, CAT)
    new = register(url, EVENT, "JSON") + msgspec.json.encode(CAT)
    read(registry, known)
    proxy.fault = fault
    assert read(registry, known, msgspec.json.encode(CAT)).ids == ["e1", "e1"]
    with pytest.raises(Interrupted, match=proxy.url) as interrupted:
        read(registry, new)
    with pytest.raises(UserError, match=proxy.url) as refused:
        SchemaRegistry(settings, 60)
    assert proxy.LOGIN not in f"{interrupted.value} {refused.value}"
    proxy.fault = None
    assert read(registry, new).ids == ["e1"]


def test_a_flood_of_one_unknown_id_does_not_flood_the_registry(proxy):
    assert (
        len(
            read(
                SchemaRegistry(Registry(proxy.url, proxy.USER), 60),
                *(b"\0\0\1\0\0%d" % n for n in range(200)),
            ).rejected
        )
        == 200
    )
    assert proxy.requests < 10


def test_tls_is_checked_and_a_password_may_come_from_a_file(url, tmp_path):
    certificate, key, password = (str(tmp_path / name) for name in ("ca.pem", "key.pem", "password"))
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=registry -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([program("openssl"), *request.split(), "-out", certificate, "-keyout", key], check=True)
    (tmp_path / "password").write_text(Proxy.PASSWORD + "\n")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with Proxy(url, tls) as proxy:
        registry = SchemaRegistry(Registry(proxy.url, proxy.USER, password, certificate), 60)
        assert read(registry, framed(url, PET, CAT)).ids == ["e1"]
        with pytest.raises(UserError, match="CERTIFICATE_VERIFY_FAILED"):
            SchemaRegistry(Registry(proxy.url, proxy.USER, password), 60)


@pytest.mark.parametrize("format", ["avro", "json-schema"])
def test_a_schema_is_registered_or_looked_up_under_its_topic(url, registry, format):
    topic, label = f"labels-{format}", {"id": "e1", "label": "cat"}
    with pytest.raises(UserError, match=f"stream-cp schema label --schema-format {format}"):
        registry.encoder("label", topic, format, register=False)
    printed = msgspec.json.format(msgspec.json.encode(schemas.schema("label", format))).decode() + "\n"
    kind = "AVRO" if format == "avro" else "JSON"
    HTTP.post(
        f"{url}/subjects/{topic}-value/versions", json={"schema": printed, "schemaType": kind}
    ).raise_for_status()
    value = registry.encoder("label", topic, format, register=False)(label)
    assert deserialized(url, format, [Record(topic, value)]) == [label]


def test_your_own_scorer_may_write_avro(registry):
    encode = registry.encoder("own-scorer", "own", "avro", register=True)
    own = OwnScorer(None, OwnScoring(own_scorer=True), JSON._replace(parse=registry.parse))
    [observations], rejected = own.read([Record("own", encode({"id": "e1", "set": ["cat"]}), time=1)], 1)
    assert (observations.ids.tolist(), rejected) == (["e1"], [])


def test_a_subject_that_holds_an_incompatible_schema_is_named(url, registry):
    register(url, record("Prediction", id="int"), subject="taken-value")
    HTTP.put(f"{url}/config/taken-value", json={"compatibility": "BACKWARD"}).raise_for_status()
    with pytest.raises(UserError, match='"taken-value" refuses the prediction schema'):
        registry.encoder("prediction", "taken", "avro", register=True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--output-format", "avro"], "needs --registry-url"),
        (["--registry-url", "https://alice:hunter2@127.0.0.1"], "with no login in it"),
        (["--registry-url", "URL", "--registry-username", "bob"], "refused access (HTTP 401)"),
        (["--registry-url", "URL", "--registry-ca-file", "ca.pem"], "starts with https://"),
    ],
)
def test_a_mistake_in_the_settings_stops_the_scorer_with_its_cause(run, pets_file, proxy, flags, message):
    error = run("score", "--store", "store", *(proxy.url if flag == "URL" else flag for flag in flags)).error
    assert message in error
    assert "hunter2" not in error
    assert proxy.PASSWORD not in error
