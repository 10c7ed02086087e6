"""How the public messages are written on the wire."""

from collections.abc import Callable
from typing import Any, NamedTuple

from stream_cp.messages import predictions, values
from stream_cp.transports.base import Record


class Codec(NamedTuple):
    parse: Callable[[Record], dict[str, Any]]
    """An event or a label as plain values. Raises `BadMessage` if the message is at fault, else `Interrupted`."""
    encode: Callable[[predictions.AnyPrediction], bytes]
    parse_connect: Callable[[Record], dict[str, Any]]
    """The same as `parse`, but it also decodes the logical types of Kafka Connect that an Avro schema names."""


def _parse(record: Record) -> dict[str, Any]:
    return values.parse(record.value)


JSON = Codec(_parse, predictions.encode, _parse)
