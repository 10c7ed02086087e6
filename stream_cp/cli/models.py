"""The `models` commands: what a store holds and has held, trials, and control by hand."""

import time
from pathlib import Path
from typing import Literal

import click
from msgspec.structs import replace

from stream_cp.adapt.predictor import Predictor
from stream_cp.cli.files import print_json, rows_to_judge
from stream_cp.cli.options import command
from stream_cp.errors import UserError
from stream_cp.model.trial import Trial
from stream_cp.settings.commands import AsJson, Canary, Pinning, Reason, StoreAt
from stream_cp.settings.given import Given
from stream_cp.settings.labels import LabelMap
from stream_cp.settings.policy import Policy
from stream_cp.settings.tables import Columns, TableFormat
from stream_cp.store.pointer import Pointer
from stream_cp.store.store import Store


@click.group()
def models() -> None:
    """See a store's models, try a new one, and choose the one that serves."""


@command(StoreAt, AsJson, name="list")
def _list(given: Given) -> None:
    """List the versions, oldest first, and the scorers that serve each."""
    from stream_cp.reports import store_text

    store = Store(given[StoreAt].store)
    scorers = store.fleet.running(time.time())
    rows = store_text.version_rows(store, scorers)
    return print_json(rows) if given[AsJson].json else store_text.print_versions(rows, scorers)


@command(StoreAt, AsJson)
@click.argument("version", required=False)
def show(version: str | None, given: Given) -> None:
    """Print the manifest of a version, even of a pruned one, or of the live one, as JSON."""
    store = Store(given[StoreAt].store)
    try:
        print_json(store.manifest(store.live().version if version is None else store.find(version)))
    except UserError:
        if version is None or (pruned := store.pruned_manifest(version)) is None:
            raise
        print_json(pruned | {"pruned": True})


@command(StoreAt, AsJson)
def history(given: Given) -> None:
    """List every change of the live model and every trial, oldest first, with who made it and why."""
    from stream_cp.reports import store_text

    store = Store(given[StoreAt].store)
    store.live()
    moves = store.whole_history()
    return print_json(moves) if given[AsJson].json else store_text.print_history(moves)


@command(Columns, StoreAt, Policy, LabelMap, AsJson, TableFormat, without=("group",))
@click.argument("first")
@click.argument("second")
@click.argument("data")
def compare(first: str, second: str, data: str, given: Given) -> None:
    """Judge two versions on one labelled file, which neither was trained on."""
    from stream_cp.reports import comparison
    from stream_cp.tables.files import read_table

    store = Store(given[StoreAt].store)
    bundles = store.choose(first), store.choose(second)
    policy = bundles[0].manifest.policy
    overrides = {"delta": policy.delta, "threshold": policy.threshold} | given.only(Policy)
    table = read_table(data, given[TableFormat])
    comparison.warn_if_seen(bundles, data)
    sides = [
        (Predictor.of(bundle, overrides), *rows_to_judge(table, given, bundle.model)) for bundle in bundles
    ]
    result = comparison.compare(*sides)
    if given[AsJson].json:
        return print_json(result)
    return comparison.print_comparison(result, Path(data).name)


@command(StoreAt, Reason)
@click.argument("version")
def shadow(version: str, given: Given) -> None:
    """Have the scorers run a version beside the live model. Its answers go only to the monitor."""
    _begin_trial(version, "shadow", 0.0, given)


@command(StoreAt, Canary, Reason)
@click.argument("version")
def canary(version: str, given: Given) -> None:
    """Let a version answer a share of the events. The monitor withdraws it if it is clearly worse."""
    _begin_trial(version, "canary", given[Canary].share, given)


@command(StoreAt, Reason)
def withdraw(given: Given) -> None:
    """End the trial, and keep the live model."""
    store = Store(given[StoreAt].store)

    def ended(old: Pointer) -> Pointer:
        if old.trial is None:
            raise UserError(f"{store.url} has no trial to withdraw")
        return replace(
            old, trial=None, reason=_why(f"the {old.trial.mode} {old.trial.version} was withdrawn", given)
        )

    store.amend(ended)
    click.echo(f"The trial has ended. Model {store.live().version} answers all events.")


@command(StoreAt, Pinning, Reason)
@click.argument("version", required=False)
def promote(version: str | None, given: Given) -> None:
    """Make a version live, or else the one on trial. It ends any trial."""
    store = Store(given[StoreAt].store)
    if version is None:
        if (trial := store.live().trial) is None:
            raise UserError(f"{store.url} has no trial, so name the version to promote")
        version = trial.version
    _serve(store, store.find(version), "promoted by hand", given)


@command(StoreAt, Pinning, Reason)
def rollback(given: Given) -> None:
    """Return to the model that served before. It ends any trial."""
    store = Store(given[StoreAt].store)
    if (fallback := store.live().fallback) is None:
        raise UserError(f"{store.url} has no earlier model to return to")
    _serve(store, fallback, "rolled back by hand", given)


@command(StoreAt, Reason)
def unpin(given: Given) -> None:
    """Let the recalibrator replace the live model again."""
    store = Store(given[StoreAt].store)
    store.amend(lambda old: replace(old, pinned=False, reason=_why("unpinned by hand", given)))
    click.echo(f"Model {store.live().version} is live.")


def _serve(store: Store, version: str, what: str, given: Given) -> None:
    store.load(version)
    pointer = store.promote(version, reason=_why(what, given), pinned=given[Pinning].pin)
    pinned = " It is pinned: no repair replaces it until `stream-cp models unpin`." if pointer.pinned else ""
    click.echo(f"Model {version} is live.{pinned}")


def _begin_trial(name: str, mode: Literal["shadow", "canary"], share: float, given: Given) -> None:
    store = Store(given[StoreAt].store)
    version = store.choose(name).version
    new = Trial(version, mode, share, time.time())

    def begun(old: Pointer) -> Pointer:
        if old.version == version:
            raise UserError(
                f"model {version} is the live one; name another, such as one from `train --stage`"
            )
        if old.trial and old.trial.version != version:
            raise UserError(
                f"model {old.trial.version} is on trial; first run `stream-cp models withdraw` or `promote`"
            )
        trial = replace(new, since=old.trial.since) if old.trial else new
        return replace(old, trial=trial, reason=_why(f"{version} runs as a {trial}", given))

    store.amend(begun)
    click.echo(
        f"Model {version} runs as a {new}, beside {store.live().version}. The dashboard shows how the two compare. "
        "End the trial with `stream-cp models promote` or `stream-cp models withdraw`."
    )


def _why(what: str, given: Given) -> str:
    return f"{what}: {reason}" if (reason := given[Reason].reason) else what


for _command in (_list, show, history, compare, shadow, canary, promote, withdraw, rollback, unpin):
    models.add_command(_command)

COMMANDS = (models,)
