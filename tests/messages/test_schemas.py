"""The published schemas are true of the real messages, and of the manual's."""

import json
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import msgspec
import pytest

from stream_cp.adapt.alert import Alert
from stream_cp.messages import avro
from stream_cp.messages.predictions import Prediction
from stream_cp.messages.schemas import MESSAGES, schema
from stream_cp.services.scorer.service import Scorer
from stream_cp.settings.scoring import EventFormat, Output
from stream_cp.store.live_model import LiveModel
from stream_cp.transports.base import Record
from tests import pets

DOCS = Path(__file__).parents[2] / "docs"


def through_avro(name, message):
    """The message once it is checked against its JSON Schema, and written and read as Avro."""
    jsonschema.validate(message, schema(name, "json-schema"))
    published = schema(name, "avro")
    found = avro.reader(json.dumps(published))(avro.writer(published)(message))
    return {key: value for key, value in found.items() if key in message or value is not None}


@pytest.mark.parametrize(("name", "struct"), [("prediction", Prediction), ("alert", Alert)])
def test_a_schema_has_the_fields_of_its_struct(name, struct):
    assert tuple(field["name"] for field in schema(name, "avro")["fields"]) == struct.__struct_fields__


@pytest.mark.parametrize("name", MESSAGES)
def test_the_command_prints_each_schema_and_the_manual_names_each_field(run, name):
    printed = json.loads(run("schema", name).out)
    jsonschema.Draft7Validator.check_schema(printed)
    assert json.loads(run("schema", name, "--schema-format", "avro").out) == schema(name, "avro")
    page = (
        DOCS
        / {"own-scorer": "own-scorer.md", "interval-prediction": "regression.md"}.get(name, "messages.md")
    ).read_text()
    assert [field for field in printed["properties"] if not re.search(f'[`"]{field}[`"]', page)] == []


def test_real_predictions_and_alerts_fit_with_every_option_or_none(tmp_path):
    store, seen = pets.stocked(tmp_path, mondrian=True), set()
    events = [
        pets.event("e1"),
        pets.event("e2", {"size": 0, "speed": 0.7}),
        *[Record("events", b"bad")] * 100,
    ]
    policy = {"rule": "interval-dominance", "class_delta": {"fox": 0.05}}
    for overrides, *options in (({},), (policy, EventFormat(copy=("id", "absent")), Output(True, 0.01, 0.5))):
        outputs = Scorer(LiveModel(store, overrides), pets.TOPICS, *options).handle(events, 1.5)
        for name, topic in (("prediction", pets.TOPICS.predictions), ("alert", pets.TOPICS.alerts)):
            for message in pets.decoded(topic, outputs):
                assert through_avro(name, message) == message
                seen |= message.keys()
    assert seen == {*Prediction.__struct_fields__, *Alert.__struct_fields__}


@pytest.mark.parametrize(
    ("page", "names"),
    [("messages.md", ["event", "label", "prediction"]), ("own-scorer.md", ["own-scorer"] * 2)],
)
def test_the_manuals_examples_fit(page, names):
    blocks = re.findall(r"^```json\n(.*?)^```", (DOCS / page).read_text(), re.M | re.S)
    for name, message in zip(names, map(json.loads, blocks), strict=True):
        assert through_avro(name, message) == message


def test_a_copied_value_that_avro_cannot_hold_goes_as_json_text():
    fields = {"a": 1, "b": True, "c": 0.5, "d": [1, {"e": None}], "f": 2**63}
    message = Prediction("e1", "1-a", 0, 0.1, "cat", {"cat": 1.0}, 0.5, 1.0, ["cat"], None, fields=fields)
    found = through_avro("prediction", msgspec.to_builtins(message))["fields"]
    assert json.dumps(found) == json.dumps(fields | {"d": '[1,{"e":null}]', "f": str(2**63)})


def test_plain_json_loads_none_of_the_registrys_libraries():
    code = (
        "import sys, stream_cp.services.scorer.service; from stream_cp.cli import options, wire;"
        "assert wire.scorer_codec(options.Given({}), 'classification') == wire.JSON;"
        "print({'fastavro', 'httpx2', 'confluent_kafka', 'cachetools'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
