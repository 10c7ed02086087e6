"""The wire formats that the settings ask for. The registry's libraries load only if one is set."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from stream_cp.errors import UserError
from stream_cp.messages.codec import JSON, Codec
from stream_cp.messages.schemas import PREDICTIONS
from stream_cp.settings.connection import Connection
from stream_cp.settings.given import Given
from stream_cp.settings.pipeline import Pipeline
from stream_cp.settings.recipe import TaskName
from stream_cp.settings.registry import Registry, Writing

if TYPE_CHECKING:
    from stream_cp.messages.registry import SchemaRegistry

Encoders = dict[str, Callable[[Any], bytes]]


def monitor_codec(given: Given) -> Codec:
    if not given[Registry].registry_url:
        return JSON
    registry = _registry(given)
    return JSON._replace(parse=registry.parse, parse_connect=partial(registry.parse, connect=True))


def scorer_codec(given: Given, task: TaskName) -> Codec:
    codec, topic = monitor_codec(given), given[Pipeline].topics.predictions
    return codec._replace(encode=encoders(given, **{PREDICTIONS[task]: topic}).get(topic, codec.encode))


def encoders(given: Given, **topics: str) -> Encoders:
    """From the topic of each kind of message, an encoder for each topic. None for plain JSON."""
    format, register = given[Writing].output_format, given[Writing].register_schemas
    if format == "json":
        return {}
    if not given[Registry].registry_url:
        raise UserError(f"--output-format {format} needs --registry-url")
    registry = _registry(given)
    return {
        topic: registry.encoder(message, topic, format, register=register)
        for message, topic in topics.items()
    }


def _registry(given: Given) -> "SchemaRegistry":
    try:
        from stream_cp.messages.registry import SchemaRegistry
    except ImportError as error:
        raise UserError(f"--registry-url needs the extra stream-cp[registry]: {error}") from None
    return SchemaRegistry(given[Registry], given[Connection].connect_timeout)
