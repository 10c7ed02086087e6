"""What `send` and `dead-letters` do."""

import logging
import secrets
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager

import click
import msgspec
import numpy as np

from stream_cp.cli.wire import encoders
from stream_cp.errors import UserError
from stream_cp.messages import dead_letters
from stream_cp.ops.dead_letters import read_dead_letters, resend, unsent_from
from stream_cp.ops.topics import ensure_topics
from stream_cp.reports.terminal import progress, say
from stream_cp.settings.commands import OptionalStore, Sending
from stream_cp.settings.connection import Connection
from stream_cp.settings.given import Given
from stream_cp.settings.pipeline import Pipeline
from stream_cp.settings.tables import Columns, TableFormat
from stream_cp.simulation.feed import feed
from stream_cp.simulation.stream import Stream
from stream_cp.store.store import Store
from stream_cp.tables.files import read_table
from stream_cp.tables.inference import infer_schema
from stream_cp.tables.numeric_labels import with_numeric_labels
from stream_cp.tables.suspicions import label_mismatch
from stream_cp.transports.base import Interrupted, Transport
from stream_cp.transports.connect import connect

log = logging.getLogger(__name__)


def send_file(path: str, given: Given) -> None:
    stream, topics = _stream(path, given), given[Pipeline].topics
    framed = encoders(given, event=topics.events, label=topics.labels)
    with _connected(given, "feed") as transport, closing(transport.writer()) as writer, progress() as bar:
        task = bar.add_task("Sending", total=len(stream))
        for sent in feed(stream, writer, topics, given[Sending].rate, framed):
            bar.update(task, completed=sent)
    labels = len(stream) - stream.labels.tolist().count(None)
    say(f"Sent {len(stream):,} events to {topics.events}, and {labels:,} labels to {topics.labels}.")


def _stream(path: str, given: Given) -> Stream:
    table, columns = read_table(path, given[TableFormat]), given[Columns]
    labels = table.texts(columns.label) if columns.label else np.full(len(table), None, dtype=object)
    if url := given[OptionalStore].store:
        store = Store(url)
        manifest = store.manifest(store.live().version)
        schema = manifest.schema.widened()
        if schema.regression and columns.label:
            labels = with_numeric_labels(table, columns.label, log.warning, keep_rows=True).texts(
                columns.label
            )
        elif mismatch := label_mismatch(labels.tolist(), manifest.classes):
            log.warning("%s (on the monitor)", mismatch)
    else:
        schema = infer_schema(table, columns)
    run = secrets.token_hex(4)
    ids = table.ids(columns.id) if columns.id else [f"{run}-{position}" for position in table.ids(None)]
    order = np.arange(len(table), dtype=float)
    return Stream(schema, table.rows(schema), ids, labels, order, order + given[Sending].label_delay)


def list_dead_letters(given: Given) -> None:
    with _with_dead_letters(given) as transport:
        unsent = unsent_from(transport, given[Pipeline])
        for letters in read_dead_letters(transport, given[Pipeline].topics.dead_letters):
            lines = [
                {**dead_letters.described(r), "resent": r.offset < unsent.get((r.topic, r.partition), 0)}
                for r in letters
            ]
            click.echo(msgspec.json.Encoder().encode_lines(lines), nl=False)


def resend_dead_letters(given: Given) -> None:
    with _with_dead_letters(given) as transport:
        sent, skipped = resend(transport, given[Pipeline])
    say(
        f"Sent {sent:,} messages again."
        + (f" Left {skipped:,} that were too large to keep whole." if skipped else "")
    )


def _with_dead_letters(given: Given) -> AbstractContextManager[Transport]:
    """A mistyped --name must not look like a pipeline with no dead letters."""
    return _connected(given.but(create_topics=False), "dead letters")


@contextmanager
def _connected(given: Given, job: str) -> Iterator[Transport]:
    transport = connect(given[Connection])
    ensure_topics(transport, given[Pipeline], job)
    try:
        yield transport
    except Interrupted as error:
        raise UserError(f"the broker stopped answering before all was done: {error}") from error
