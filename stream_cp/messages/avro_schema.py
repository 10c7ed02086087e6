"""Parses a producer's Avro schema as leniently as Java's library does.

fastavro refuses or alters some things that Java's producers write. So it is given only the parts of a schema
that decide how bytes are read. Defaults and aliases are left out, as they matter only to a reader's schema.
"""

import decimal
import json
import math
import struct
from collections.abc import Callable
from typing import Any

import fastavro
from fastavro.read import LOGICAL_READERS

from stream_cp.messages.connect_types import converted, logical_type

_PRIMITIVES = ("null", "boolean", "int", "long", "float", "double", "bytes", "string")
_COMPLEX = ("record", "error", "enum", "array", "map", "fixed")
_TEMPORAL = (
    ("int", "date"),
    ("int", "time-millis"),
    ("long", "time-micros"),
    ("long", "timestamp-millis"),
    ("long", "timestamp-micros"),
    ("long", "local-timestamp-millis"),
    ("long", "local-timestamp-micros"),
    ("fixed", "duration"),
)
"""`uuid` is not converted: it may be an id that labels join on, so it must stay as it was written."""
_CONNECT_KINDS = ("int", "long", "bytes", "record")
_OWN = "stream-cp-"
"""fastavro's table of logical types is shared by the process, so ours go by names of their own."""
_EXACT = decimal.Context(prec=decimal.MAX_PREC)


def parse(text: str, named: dict[str, Any], *, connect: bool = False) -> Any:
    """`named` holds the types that earlier schemas defined, and gains those of this one."""
    schema = fastavro.parse_schema(_reduced(json.loads(text), connect), named)
    for each in named.values():
        if "written_symbols" in each:
            each["symbols"] = each["written_symbols"]
    return schema


def _reduced(schema: Any, connect: bool) -> Any:
    if isinstance(schema, list):
        return [_reduced(branch, connect) for branch in schema]
    if not isinstance(schema, dict):
        return schema
    kind = schema["type"]
    if isinstance(kind, str) and kind not in _PRIMITIVES + _COMPLEX:
        return kind  # Java reads {"type": NAME} as a use of that name.
    kept = {key: schema[key] for key in ("type", "name", "namespace", "size") if key in schema}
    match kind:
        case "record" | "error":
            fields = schema.get("fields", [])
            kept["fields"] = [
                {"name": field["name"], "type": _reduced(field["type"], connect)} for field in fields
            ]
        case "array":
            kept["items"] = _reduced(schema["items"], connect)
        case "map":
            kept["values"] = _reduced(schema["values"], connect)
        case "enum":
            # Java allows the letters of any alphabet in a symbol. fastavro allows only ASCII while it parses.
            kept["written_symbols"] = schema["symbols"]
            kept["symbols"] = [f"s{number}" for number in range(len(schema["symbols"]))]
    return kept | ((connect and _connect_type(schema)) or _logical_type(schema))


def _connect_type(schema: dict[str, Any]) -> dict[str, Any]:
    name, parameters = schema.get("connect.name"), schema.get("connect.parameters") or schema
    if schema["type"] not in _CONNECT_KINDS or logical_type(name, parameters) is None:
        return {}
    return {"logicalType": f"{_OWN}connect", "connect": (name, {"scale": parameters.get("scale")})}


def _read_connect(data: Any, schema: Any, _: object) -> Any:
    return converted(logical_type(*schema["connect"]), data)


def _logical_type(schema: dict[str, Any]) -> dict[str, Any]:
    """The specification has a reader ignore a logical type that is unknown or invalid."""
    name = schema.get("logicalType")
    if (schema["type"], name) in _TEMPORAL:
        return {"logicalType": f"{_OWN}{name}"}
    if name == "decimal" and _is_valid_decimal(schema):
        return {"logicalType": f"{_OWN}decimal", "scale": schema.get("scale", 0)}
    return {}


def _is_valid_decimal(schema: dict[str, Any]) -> bool:
    precision, scale = schema.get("precision"), schema.get("scale", 0)
    if schema["type"] not in ("bytes", "fixed") or type(precision) is not int or type(scale) is not int:
        return False
    most = math.log10(2) * (8 * schema["size"] - 1) if schema["type"] == "fixed" else 2**31 - 1
    return 0 < precision <= most and 0 <= scale <= precision


def _read_decimal(data: bytes, schema: Any, _: object) -> decimal.Decimal:
    """Java keeps any digits beyond the declared precision, which fastavro would round away."""
    return decimal.Decimal(int.from_bytes(data, signed=True)).scaleb(-schema["scale"], _EXACT)


def _or_underlying(convert: Callable[..., Any]) -> Callable[..., Any]:
    """Java's times reach far beyond Python's year 9999, and its largest often stands for "never"."""

    def read(data: Any, *schemas: Any) -> Any:
        try:
            return convert(data, *schemas)
        except (OverflowError, ValueError, struct.error):
            return data

    return read


for _kind, _name in _TEMPORAL:
    LOGICAL_READERS[f"{_kind}-{_OWN}{_name}"] = _or_underlying(LOGICAL_READERS[f"{_kind}-{_name}"])
for _kind in _CONNECT_KINDS:
    LOGICAL_READERS[f"{_kind}-{_OWN}connect"] = _read_connect
for _kind in ("bytes", "fixed"):
    LOGICAL_READERS[f"{_kind}-{_OWN}decimal"] = _read_decimal
