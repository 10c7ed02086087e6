"""The published schemas. Each message is declared once, and comes out as Avro and as JSON Schema.

A registry knows a schema by its text, so any change here is a new version. A new field must be optional.
That goes for the descriptions too, so they keep the released word "seal" for the calibration table.
"""

from typing import Any, NamedTuple

from stream_cp.settings.registry import SchemaFormat


class _Type(NamedTuple):
    avro: Any
    json: dict[str, Any]


class _Field(NamedTuple):
    name: str
    type: _Type
    doc: str
    required: bool = True


class _Message(NamedTuple):
    title: str
    fields: tuple[_Field, ...]
    closed: bool = False
    """Whether it never has other fields. Only then does a registry let a JSON Schema gain one."""


def _array(items: _Type) -> _Type:
    return _Type({"type": "array", "items": items.avro}, {"type": "array", "items": items.json})


def _map(values: _Type) -> _Type:
    return _Type(
        {"type": "map", "values": values.avro}, {"type": "object", "additionalProperties": values.json}
    )


def _either(*types: _Type) -> _Type:
    return _Type([each.avro for each in types], {"anyOf": [each.json for each in types]})


def _record(name: str, **fields: _Type) -> _Type:
    return _Type(
        {
            "type": "record",
            "name": name,
            "fields": [{"name": key, "type": each.avro} for key, each in fields.items()],
        },
        {
            "type": "object",
            "properties": {key: each.json for key, each in fields.items()},
            "required": list(fields),
        },
    )


_NULL = _Type("null", {"type": "null"})
_BOOLEAN = _Type("boolean", {"type": "boolean"})
_INTEGER = _Type("long", {"type": "integer"})
_NUMBER = _Type("double", {"type": "number"})
_TEXT = _Type("string", {"type": "string"})
_NAME = _Type("string", {"type": ["string", "number", "boolean"]})
_ANY = _Type(["null", "boolean", "long", "double", "string"], {})
_FEATURE = _either(_NULL, _BOOLEAN, _NUMBER, _TEXT, _array(_either(_NULL, _NUMBER)))
# Features may be nested records, which a generic Avro schema cannot name.
_NAMED_FEATURES = _Type(_map(_FEATURE).avro, {"type": "object"})
_FEATURES = _Type(_NAMED_FEATURES.avro, {"type": ["object", "array"]})
_SEVERITY = _Type("string", {"type": "string", "enum": ["info", "warning"]})
_BOUND = _either(_NULL, _NUMBER)
_CUT = _record("Cut", level=_NUMBER, low=_BOUND, high=_BOUND)

PREDICTIONS = {"classification": "prediction", "regression": "interval-prediction"}
"""The message that answers an event, for each task."""
MESSAGES = {
    "event": _Message(
        "Event",
        (
            _Field("id", _NAME, "What the prediction and the label refer to."),
            _Field("features", _FEATURES, "By name. Null, or left out, is a missing value."),
        ),
    ),
    "label": _Message(
        "Label", (_Field("id", _NAME, "The event's id."), _Field("label", _NAME, "The true class."))
    ),
    "prediction": _Message(
        "Prediction",
        (
            _Field("id", _TEXT, "The event's id."),
            _Field("model", _TEXT, "The version that answered."),
            _Field("revision", _INTEGER, "The tracked thresholds; 0 is the seal alone."),
            _Field("delta", _NUMBER, "The share of sets that may miss the true class."),
            _Field("prediction", _TEXT, "The top class."),
            _Field("possibility", _map(_NUMBER), "By class; 1 for the top class."),
            _Field("credibility", _NUMBER, "The top class's p-value, before normalisation."),
            _Field("belief", _NUMBER, "The belief in the top class alone."),
            _Field("set", _array(_TEXT), "From most to least possible."),
            _Field("decision", _either(_NULL, _TEXT), "One act, or null to abstain."),
            _Field("acts", _array(_TEXT), "The acts kept, by a rule that can keep several.", False),
            _Field("p_values", _map(_NUMBER), "By class, before normalisation.", False),
            _Field("class_delta", _map(_NUMBER), "The classes that have a delta of their own.", False),
            _Field("sparse", _NUMBER, "No class that is left out is more possible than this.", False),
            _Field("audit", _BOOLEAN, "Whether the event was drawn for labelling.", False),
            _Field("fields", _map(_ANY), "Copied from the event.", False),
        ),
        closed=True,
    ),
    "interval-prediction": _Message(
        "IntervalPrediction",
        (
            _Field("id", _TEXT, "The event's id."),
            _Field("model", _TEXT, "The version that answered."),
            _Field("revision", _INTEGER, "The tracked thresholds; 0 is the calibration alone."),
            _Field("delta", _NUMBER, "The share of intervals that may miss the true value."),
            _Field("prediction", _NUMBER, "The most possible value."),
            _Field("interval", _array(_BOUND), "The low and the high bound at delta. Null is no bound."),
            _Field("cuts", _array(_CUT), "Nested intervals, from the narrowest to the widest."),
            _Field("threshold", _NUMBER, "The value that the next three fields are about.", False),
            _Field("belief", _NUMBER, "The belief that the value is above the threshold.", False),
            _Field("plausibility", _NUMBER, "The plausibility that it is.", False),
            _Field(
                "decision",
                _Type("string", {"type": ["string", "null"]}),
                "One act, or null to abstain.",
                False,
            ),
            _Field("audit", _BOOLEAN, "Whether the event was drawn for labelling.", False),
            _Field("fields", _map(_ANY), "Copied from the event.", False),
        ),
        closed=True,
    ),
    "alert": _Message(
        "Alert",
        (
            _Field("id", _TEXT, "The same if the alert is sent again."),
            _Field("time", _NUMBER, "Seconds since the epoch."),
            _Field("kind", _TEXT, "What it is about."),
            _Field("severity", _SEVERITY, "warning, or info for news."),
            _Field("model", _either(_NULL, _TEXT), "The version concerned."),
            _Field("seen", _TEXT, "What was seen."),
            _Field("expected", _TEXT, "What was expected."),
            _Field("action", _TEXT, "What was done, or what a person should do."),
            _Field("details", _map(_ANY), "Depends on the kind."),
        ),
        closed=True,
    ),
    "own-scorer": _Message(
        "OwnScorerMessage",
        (
            _Field("id", _NAME, "The event's id."),
            _Field("set", _array(_NAME), "The prediction set. Give this or probabilities.", False),
            _Field("model", _NAME, "The version that made the set.", False),
            _Field("probabilities", _map(_NUMBER), "By class. One that is left out has 0.", False),
            _Field("features", _NAMED_FEATURES, "By name, for the early warning.", False),
        ),
    ),
}


def schema(message: str, format: SchemaFormat) -> dict[str, Any]:
    title, fields, closed = MESSAGES[message]
    if format == "avro":
        return {"type": "record", "name": title, "namespace": "stream_cp", "fields": list(map(_avro, fields))}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": title,
        "type": "object",
        "properties": {field.name: {"description": field.doc, **field.type.json} for field in fields},
        "required": [field.name for field in fields if field.required],
        "additionalProperties": not closed,
    }


def _avro(field: _Field) -> dict[str, Any]:
    if field.required:
        return {"name": field.name, "type": field.type.avro, "doc": field.doc}
    return {"name": field.name, "type": ["null", field.type.avro], "default": None, "doc": field.doc}
