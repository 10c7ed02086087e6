"""Avro records, read as the plain values that their JSON would hold, and written from them."""

import io
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import fastavro
import msgspec
from fastavro import _read_py
from fastavro.schema import SchemaParseException, UnknownType

from stream_cp.messages import avro_schema
from stream_cp.messages.values import MAX_DEPTH, TOO_DEEP, BadMessage, check_depth

_BAD_SCHEMA = (SchemaParseException, UnknownType, ValueError, LookupError, TypeError, AttributeError)
_BAD_BYTES = (EOFError, ValueError, LookupError, TypeError, ArithmeticError)
_ANY_VALUES = ("fields", "details")


def reader(
    text: str, references: Sequence[str] = (), *, connect: bool = False
) -> Callable[[bytes], dict[str, Any]]:
    """Reads with the writer's own schema. `references` define the names it uses, each before its first use.

    With `connect`, the logical types of Kafka Connect and Debezium are decoded too.
    """
    named: dict[str, Any] = {}
    try:
        for each in (*references, text):
            schema = avro_schema.parse(each, named, connect=connect)
        if not isinstance(schema, dict) or schema["type"] != "record":
            raise BadMessage("its Avro schema is not a record")
        is_deep = _shape(schema, named, {}).depth > MAX_DEPTH
    except RecursionError as error:
        raise BadMessage(TOO_DEEP) from error
    except BadMessage:
        raise
    except _BAD_SCHEMA as error:
        raise BadMessage(f"its Avro schema is not valid: {error}") from error
    # The compiled reader has no bound on recursion: a long linked list would overflow the C stack.
    decode: Any = _read_py.schemaless_reader if is_deep else fastavro.schemaless_reader

    def read(body: bytes) -> dict[str, Any]:
        source = io.BytesIO(body)
        try:
            record = decode(source, schema)
        except RecursionError as error:
            raise BadMessage(TOO_DEEP) from error
        except _BAD_BYTES as error:
            raise BadMessage(f"not valid Avro: {str(error) or 'it ends too soon'}") from error
        if extra := len(body) - source.tell():
            raise BadMessage(f"not valid Avro: {extra:,} bytes are left after the record")
        if is_deep:
            check_depth(record)
        plain: dict[str, Any] = msgspec.to_builtins(record)
        return plain

    return read


def writer(schema: dict[str, Any]) -> Callable[[Any], bytes]:
    """Writes a struct or a dict, by one of the published schemas."""
    parsed = fastavro.parse_schema(schema)

    def write(message: Any) -> bytes:
        record = msgspec.structs.asdict(message) if isinstance(message, msgspec.Struct) else dict(message)
        for name in _ANY_VALUES:
            if values := record.get(name):
                record[name] = {key: _scalar(value) for key, value in values.items()}
        if "cuts" in record:
            record["cuts"] = msgspec.to_builtins(record["cuts"])
        target = io.BytesIO()
        fastavro.schemaless_writer(target, parsed, record)
        return target.getvalue()

    return write


def _scalar(value: Any) -> Any:
    """Avro has no type for any value, so what its scalars cannot hold goes as JSON text."""
    fits = -(2**63) <= value < 2**63 if isinstance(value, int) else isinstance(value, str | float | None)
    return value if fits else msgspec.json.encode(value).decode()


class _Shape(NamedTuple):
    depth: float
    """How deep a value can nest: without end, if the type is recursive."""
    is_empty: bool = False
    """Whether a value takes no bytes."""


def _shape(schema: Any, named: dict[str, Any], known: dict[str, _Shape]) -> _Shape:
    match schema:
        case str() if schema in named:
            return known.get(schema) or _shape(named[schema], named, known)
        case list():
            return _Shape(max((_shape(branch, named, known).depth for branch in schema), default=0))
        case {"type": "record" | "error", "name": name, "fields": fields}:
            known[name] = _Shape(math.inf)
            parts = [_shape(field["type"], named, known) for field in fields]
            depth = 1 + max((part.depth for part in parts), default=0)
            known[name] = _Shape(depth, all(part.is_empty for part in parts))
            return known[name]
        case {"type": "array", "items": items}:
            item = _shape(items, named, known)
            # Ten bytes could claim 2**62 such items, and no end of the message would stop the reader.
            if item.is_empty:
                raise BadMessage("its Avro schema has an array of items that take no bytes")
            return _Shape(1 + item.depth)
        case {"type": "map", "values": values}:
            return _Shape(1 + _shape(values, named, known).depth)
        case "null" | {"type": "null"} | {"type": "fixed", "size": 0}:
            return _Shape(0, is_empty=True)
    return _Shape(0)
