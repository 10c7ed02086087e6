"""The OpenAPI description of the server. An event is described by the features of the model that is live."""

from typing import Any

from stream_cp.messages import schemas
from stream_cp.messages.values import MAX_NAME_LENGTH
from stream_cp.model.libraries import installed_version
from stream_cp.model.schema import MAX_MAGNITUDE, Feature, Schema
from stream_cp.serving.app import LABELS, PREDICT
from stream_cp.serving.bodies import MAX_BODY_BYTES, MAX_ITEMS
from stream_cp.settings.labels import LabelFormat
from stream_cp.settings.scoring import EventFormat

_NAME = {
    "type": ["string", "number", "boolean"],
    "minLength": 1,
    "maxLength": MAX_NAME_LENGTH,
    "pattern": r"[^\s\x1c-\x1f\x85]",
}
_NUMBER = {"type": ["number", "boolean", "null"], "minimum": -MAX_MAGNITUDE, "maximum": MAX_MAGNITUDE}
_REFUSALS = {
    "400": "The body is not JSON.",
    "401": "The server has a token, and the request lacks it.",
    "408": "The body did not come in time.",
    "413": f"The body has over {MAX_BODY_BYTES:,} bytes, or over {MAX_ITEMS:,} items, or an item is too large.",
    "415": "A browser sent something other than JSON.",
    "422": "An item cannot be used. None of the request's items was.",
    "429": "Too much is waiting. Try again after `Retry-After` seconds.",
    "503": "The server has too many connections, or cannot store labels just now. Try again.",
}


def description(
    schema: Schema, format: EventFormat, labels: LabelFormat, *, has_token: bool
) -> dict[str, Any]:
    prediction = schemas.schema(schemas.PREDICTIONS[schema.task], "json-schema")
    label_fields = (*labels.label_id_from, labels.label_from)
    value = {labels.label_from: {"type": "number"}} if schema.regression else {}
    components = {
        "Event": _event(schema, format),
        "Label": _object(dict.fromkeys(label_fields, _NAME) | value, *label_fields),
        "Prediction": {name: value for name, value in prediction.items() if name != "$schema"},
        "Accepted": _object({"accepted": {"type": "integer"}}, "accepted"),
        "Error": _object({"error": {"type": "string"}, "index": {"type": "integer"}}, "error"),
    }
    predict = "Answer an event with a prediction, or an array of events with an array of them."
    label = "Give the true class or value of earlier events. The answer comes once they are stored."
    text = {"content": {"text/plain": {"schema": {"type": "string"}}}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "stream-cp", "version": installed_version("stream-cp") or "0"},
        "paths": {
            PREDICT: _post("predict", predict, "Event", _one_or_many("Prediction")),
            LABELS: _post("labels", label, "Label", _reference("Accepted")),
            "/readyz": {
                "get": {
                    "operationId": "ready",
                    "summary": "Whether the server answers events, and whether they are monitored.",
                    "security": [],
                    "responses": {"200": {"description": "It does.", **text}},
                }
            },
        },
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}] if has_token else [],
    }


def _event(schema: Schema, format: EventFormat) -> dict[str, Any]:
    schema = schema.widened()
    features = _object({feature.name: _feature(feature) for feature in schema.features})
    features |= {
        "description": "By name. One that is null or left out is missing, but at least one must be named.",
        "anyOf": [{"required": [feature.name]} for feature in schema.features],
    }
    ids = dict.fromkeys(format.id_from, _NAME)
    if format.flat:
        return features | {"properties": features["properties"] | ids, "required": list(ids)}
    in_order = [_feature(feature) for feature in schema.features]
    array = {"type": "array", "prefixItems": in_order, "minItems": len(in_order), "maxItems": len(in_order)}
    return _object({**ids, "features": {"anyOf": [features, array]}}, *ids, "features")


def _feature(feature: Feature) -> dict[str, Any]:
    if feature.kind == "number":
        return _NUMBER
    if feature.kind == "vector":
        return {
            "type": ["array", "null"],
            "items": _NUMBER,
            "minItems": feature.width,
            "maxItems": feature.width,
        }
    if feature.kind == "time":
        return {"type": ["string", "null"], "format": "date-time"}
    return {"type": ["string", "number", "boolean", "null"]}


def _post(name: str, summary: str, takes: str, gives: dict[str, Any]) -> dict[str, Any]:
    refusals = {
        status: {"description": why, **_json(_reference("Error"))} for status, why in _REFUSALS.items()
    }
    refusals["503"]["content"] |= {"text/plain": {"schema": {"type": "string"}}}
    operation = {
        "operationId": name,
        "summary": summary,
        "requestBody": {"required": True, **_json(_one_or_many(takes))},
        "responses": {"200": {"description": "Done.", **_json(gives)}, **refusals},
    }
    return {"post": operation}


def _object(properties: dict[str, Any], *required: str) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(required)}


def _one_or_many(name: str) -> dict[str, Any]:
    return {"oneOf": [_reference(name), {"type": "array", "items": _reference(name), "maxItems": MAX_ITEMS}]}


def _reference(name: str) -> dict[str, Any]:
    return {"$ref": f"#/components/schemas/{name}"}


def _json(schema: dict[str, Any]) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}
