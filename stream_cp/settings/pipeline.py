"""A pipeline's name, and the topics that it scopes."""

from typing import Annotated, NamedTuple

from msgspec import Meta

from stream_cp.errors import UserError
from stream_cp.settings.base import Settings

Name = Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{1,200}\Z")]


class Topics(NamedTuple):
    events: str
    predictions: str
    labels: str
    dead_letters: str
    alerts: str
    observations: str
    examples: str
    control: str


class Pipeline(Settings, frozen=True):
    """Topics"""

    name: Annotated[Name, Meta(description="Scopes topics, groups, state and metrics.")] = "stream-cp"
    events_topic: Annotated[Name | None, Meta(description="Default: NAME.events.")] = None
    predictions_topic: Annotated[Name | None, Meta(description="Default: NAME.predictions.")] = None
    labels_topic: Annotated[
        Name | None, Meta(description="Default: NAME.labels. It may be the events topic.")
    ] = None
    dead_letters_topic: Annotated[Name | None, Meta(description="Default: NAME.dead-letters.")] = None
    alerts_topic: Annotated[Name | None, Meta(description="Default: NAME.alerts.")] = None
    observations_topic: Annotated[Name | None, Meta(description="Default: NAME.observations.")] = None
    examples_topic: Annotated[Name | None, Meta(description="Default: NAME.examples.")] = None
    control_topic: Annotated[Name | None, Meta(description="Default: NAME.control.")] = None
    create_topics: Annotated[bool, Meta(description="Create the topics that are missing.")] = True
    partitions: Annotated[int, Meta(ge=1, description="For new events, predictions and labels topics.")] = 6

    def __post_init__(self) -> None:
        names = list(self.topics)
        if self.topics.labels == self.topics.events:
            names.remove(self.topics.labels)
        if shared := [topic for topic in names if names.count(topic) > 1]:
            raise UserError(
                f'the topic "{shared[0]}" is given two jobs; only events and labels can share a topic'
            )

    @property
    def topics(self) -> Topics:
        return Topics(
            *(
                getattr(self, f"{job}_topic") or f"{self.name}.{job.replace('_', '-')}"
                for job in Topics._fields
            )
        )
