"""The `models` commands: a store's history, and control by hand."""

from datetime import UTC, datetime

import click

from stream_cp.cli.files import print_json
from stream_cp.cli.options import command
from stream_cp.errors import UserError
from stream_cp.settings.commands import AsJson, Pinning, StoreAt
from stream_cp.settings.given import Given
from stream_cp.store.pointer import Pointer
from stream_cp.store.store import Store


@click.group()
def models() -> None:
    """See a store's models, and choose the one that serves."""


@command(StoreAt, AsJson, name="list")
def _list(given: Given) -> None:
    """List the versions, oldest first."""
    from stream_cp.reports.terminal import table

    store = Store(given[StoreAt].store)
    pointer = store.live()
    rows = [_row(store, version, pointer) for version in store.versions()]
    if given[AsJson].json:
        return print_json(rows)
    return table(
        [name.capitalize() for name in rows[0]] if rows else [], [list(row.values()) for row in rows], left=6
    )


def _row(store: Store, version: str, pointer: Pointer) -> dict[str, str]:
    live = "live, pinned" if pointer.pinned else "live"
    role = {pointer.fallback: "fallback", pointer.version: live}.get(version, "")
    try:
        manifest = store.manifest(version)
    except UserError as error:
        return {
            "version": version,
            "role": role,
            "created": "",
            "step": "",
            "parent": "",
            "reason": str(error),
        }
    created = datetime.fromtimestamp(manifest.created, UTC).isoformat(timespec="seconds")
    made = {
        "created": created,
        "step": manifest.step,
        "parent": manifest.parent or "",
        "reason": manifest.reason,
    }
    return {"version": version, "role": role, **made}


@command(StoreAt, AsJson)
@click.argument("version", required=False)
def show(version: str | None, given: Given) -> None:
    """Print the manifest of a version, or of the live one, as JSON."""
    store = Store(given[StoreAt].store)
    print_json(store.manifest(store.live().version if version is None else store.find(version)))


@command(StoreAt, Pinning)
@click.argument("version")
def promote(version: str, given: Given) -> None:
    """Make a version live."""
    store = Store(given[StoreAt].store)
    _serve(store, store.find(version), "promoted by hand", given)


@command(StoreAt, Pinning)
def rollback(given: Given) -> None:
    """Return to the model that served before."""
    store = Store(given[StoreAt].store)
    if (fallback := store.live().fallback) is None:
        raise UserError(f"{store.url} has no earlier model to return to")
    _serve(store, fallback, "rolled back by hand", given)


@command(StoreAt)
def unpin(given: Given) -> None:
    """Let the recalibrator replace the live model again."""
    store = Store(given[StoreAt].store)
    _serve(store, store.live().version, "unpinned by hand", given.but(pin=False))


def _serve(store: Store, version: str, reason: str, given: Given) -> None:
    store.load(version)
    pointer = store.promote(version, reason=reason, pinned=given[Pinning].pin)
    pinned = " It is pinned: no repair replaces it until `stream-cp models unpin`." if pointer.pinned else ""
    click.echo(f"Model {version} is live.{pinned}")


for _command in (_list, show, promote, rollback, unpin):
    models.add_command(_command)

COMMANDS = (models,)
