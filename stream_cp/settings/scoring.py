"""How events are read, and what a prediction holds."""

from typing import Annotated, Literal

from msgspec import Meta

from stream_cp.settings.base import Settings

Envelope = Literal["debezium", "connect", "cloudevents"]
Place = Annotated[str, Meta(min_length=1)]
"""Where in a record a value is: a field, the key or a header."""
Places = Annotated[tuple[Place, ...], Meta(min_length=1)]


class EventFormat(Settings, frozen=True):
    """Events"""

    envelope: Annotated[
        Envelope | None, Meta(description="What each event is wrapped in. The record inside is flat.")
    ] = None
    event_filter: Annotated[
        str | None, Meta(description="A JMESPath expression. A message that fails it is skipped and counted.")
    ] = None
    flat: Annotated[
        bool, Meta(description='Features are the fields of the event, not of its "features".')
    ] = False
    id_from: Annotated[
        Places,
        Meta(
            description="A field (dots go into nested records), @key, @key:integer, @key.FIELD or @header:NAME. "
            "Repeat it for an id of several parts.",
        ),
    ] = ("id",)
    copy: Annotated[
        tuple[str, ...], Meta(description='A field to copy into the prediction\'s "fields".')
    ] = ()


class Output(Settings, frozen=True):
    """Predictions"""

    p_values: Annotated[bool, Meta(description="Add the p-values from before normalisation.")] = False
    sparse: Annotated[
        float, Meta(ge=0, lt=1, description="Leave out possibilities at or below this, unless in the set.")
    ] = 0.0
    audit_share: Annotated[
        float,
        Meta(ge=0, le=1, description="Flag this random share for labelling; the monitor trusts those alone."),
    ] = 0.0


class Delivery(Settings, frozen=True):
    """Delivery"""

    delivery: Annotated[
        Literal["exactly-once", "at-least-once"], Meta(description="Whether to score in Kafka transactions.")
    ] = "at-least-once"
    batch_size: Annotated[int, Meta(ge=1, le=100_000, description="The most events in one model call.")] = (
        4000
    )


class EngineChoice(Settings, frozen=True):
    """Process"""

    engine: Annotated[
        Literal["auto", "python", "native"],
        Meta(description="What does the work. `auto` is native if stream-cp-native is installed."),
    ] = "auto"
