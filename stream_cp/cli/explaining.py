"""What `explain` does."""

from stream_cp.cli.files import print_json
from stream_cp.cli.services import local_transport
from stream_cp.cli.wire import monitor_codec
from stream_cp.errors import UserError
from stream_cp.messages.labels import LabelReader
from stream_cp.ops.event_search import search
from stream_cp.reports.explanation import explain, print_explanation
from stream_cp.settings.commands import AsJson, OptionalStore
from stream_cp.settings.connection import Connection
from stream_cp.settings.given import Given
from stream_cp.settings.labels import LabelFormat, Monitoring
from stream_cp.settings.pipeline import Pipeline
from stream_cp.store.store import Store
from stream_cp.transports.base import Interrupted, Transport
from stream_cp.transports.connect import connect


def explain_event(id: str, given: Given) -> None:
    (transport, where), codec, id = _source(given), monitor_codec(given), id.strip()
    try:
        found = search(transport, given[Pipeline].topics, id, codec, LabelReader(given[LabelFormat], codec))
    except Interrupted as error:
        raise UserError(f"cannot read {where}: {error}") from error
    if not any(found):
        raise UserError(
            f'{where} has nothing of "{id}" for the pipeline {given[Pipeline].name}; check the id and --name. '
            "The event may also be older than the topics' retention, or have been refused"
        )
    store = Store(url) if (url := given[OptionalStore].store) else None
    explanation = explain(id, found, given[Monitoring], store)
    return print_json(explanation) if given[AsJson].json else print_explanation(explanation)


def _source(given: Given) -> tuple[Transport, str]:
    """The state of a `serve` that has no broker, if there is one and no broker is named."""
    local = local_transport(given)
    if "bootstrap_servers" not in given.values:
        if local.path.exists():
            return local, str(local.path)
        if "state" in given.values:
            raise UserError(
                f"{local.path} does not exist; check --state and --name, or give --bootstrap-servers"
            )
    return connect(given[Connection]), f"Kafka at {given[Connection].bootstrap_servers}"
