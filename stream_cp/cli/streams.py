"""The commands for streams: `demo`, `replay`, `send`, `explain`, `dead-letters` and `schema`."""

import json

import click

from stream_cp.cli.options import command
from stream_cp.messages import schemas
from stream_cp.settings.commands import (
    AsJson,
    Demo,
    MonitorState,
    OptionalStore,
    OutputFile,
    OwnTeacher,
    Replaying,
    Report,
    Sending,
)
from stream_cp.settings.connection import Connection
from stream_cp.settings.given import Given
from stream_cp.settings.labels import LabelFormat, Monitoring
from stream_cp.settings.pipeline import Pipeline
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import Recipe
from stream_cp.settings.registry import Registry, SchemaLanguage, Writing
from stream_cp.settings.repair import Repair
from stream_cp.settings.scoring import Output
from stream_cp.settings.tables import Columns, Segmenting, TableFormat
from stream_cp.settings.tracking import Tracking


@command(Demo)
def demo(given: Given) -> None:
    """Watch drift break a model, and the loop repair it. Needs no broker."""
    from stream_cp.cli.demo import run_demo

    run_demo(given)


@command(
    *(
        Columns,
        Segmenting,
        Replaying,
        AsJson,
        Report,
        OutputFile,
        OptionalStore,
        Recipe,
        OwnTeacher,
        Policy,
        Output,
    ),
    *(Monitoring, Tracking, Repair, TableFormat),
)
@click.argument("data")
def replay(data: str, given: Given) -> None:
    """Train on a file's first rows, and run the whole loop over the rest."""
    from stream_cp.cli import replaying

    replaying.replay_file(data, given)


@command(
    Columns, Sending, OptionalStore, Pipeline, Connection, Registry, Writing, TableFormat, without=("group",)
)
@click.argument("data")
def send(data: str, given: Given) -> None:
    """Feed a file's events, and its labels late, to Kafka.

    With --store, the columns are read as that model's features, and the labels are checked against its classes.
    """
    from stream_cp.cli import sending

    sending.send_file(data, given)


@command(
    *(OptionalStore, MonitorState, AsJson, LabelFormat, Monitoring, Pipeline, Connection, Registry),
    without=(
        *(name for name in Monitoring.__struct_fields__ if name not in ("join", "label_map")),
        "create_topics",
        "partitions",
    ),
)
@click.argument("id")
def explain(id: str, given: Given) -> None:
    """Show what was answered for an event, by which model and thresholds, and its label and outcome.

    It reads the pipeline's topics: from --bootstrap-servers, or else from the --state of a `serve` that has no broker.
    With --store, it also shows the event's features.
    """
    from stream_cp.cli import explaining

    explaining.explain_event(id, given)


@command(SchemaLanguage)
@click.argument("message", type=click.Choice(list(schemas.MESSAGES)))
def schema(message: str, given: Given) -> None:
    """Print the JSON Schema or the Avro schema of a public message."""
    click.echo(json.dumps(schemas.schema(message, given[SchemaLanguage].schema_format), indent=2))


@click.group("dead-letters")
def dead_letters() -> None:
    """See the messages that were refused, and send them again."""


@command(Pipeline, Connection, name="list")
def _list(given: Given) -> None:
    """Print each dead letter, with its cause, as JSON Lines."""
    from stream_cp.cli import sending

    sending.list_dead_letters(given)


@command(Pipeline, Connection, name="resend")
def _resend(given: Given) -> None:
    """Send each dead letter back to its topic, once. One that is still bad becomes a new dead letter."""
    from stream_cp.cli import sending

    sending.resend_dead_letters(given)


dead_letters.add_command(_list)
dead_letters.add_command(_resend)

COMMANDS = (demo, replay, send, explain, dead_letters, schema)
