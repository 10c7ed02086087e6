"""How the public messages are written on the wire."""

from collections.abc import Callable
from typing import Any, NamedTuple

from stream_cp.messages import predictions, values
from stream_cp.transports.base import Record


class Codec(NamedTuple):
    parse: Callable[[Record], dict[str, Any]]
    """An event or a label as plain values. Raises `BadMessage` if the message is at fault, else `Interrupted`."""
    encode: Callable[[predictions.Prediction], bytes]


JSON = Codec(lambda record: values.parse(record.value), predictions.encode)
