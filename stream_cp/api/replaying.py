"""From a table to a replay: what the command `replay`, the function, the online estimator and `demo` share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
from threadpoolctl import threadpool_limits

from stream_cp.api.training import Caller, train_and_promote, with_read_labels
from stream_cp.errors import UserError
from stream_cp.maths.arrays import Floats
from stream_cp.model.bundle import Bundle
from stream_cp.settings.commands import OptionalStore, Replaying
from stream_cp.settings.given import Given
from stream_cp.settings.labels import Monitoring
from stream_cp.settings.recipe import Recipe
from stream_cp.settings.repair import Repair
from stream_cp.settings.scoring import Output
from stream_cp.settings.tables import Columns
from stream_cp.settings.tracking import Tracking
from stream_cp.simulation.loop import LoopSettings
from stream_cp.simulation.replay import Replay, replay
from stream_cp.simulation.stream import Stream
from stream_cp.store.files import MemoryFiles
from stream_cp.store.store import Store
from stream_cp.tables.table import Table


@contextmanager
def replaying(
    table: Table, given: Given, caller: Caller = Caller()
) -> Iterator[tuple[int, Iterator[Replay]]]:
    """Trains the first model, and gives the number of events to come and the replay's steps."""
    settings, columns, monitoring = given[Replaying], given[Columns], given[Monitoring]
    if len(table) <= (warmup := settings.warmup):
        raise UserError(
            f"{table.name} has {len(table):,} rows, none past --warmup {warmup}; give a smaller one"
        )
    rest = table[warmup:]
    if given[Recipe].task == "regression":
        # An empty label stays so, as the loop itself applies what silence means.
        rest = with_read_labels(
            rest, given.but(unlabelled="ignore"), "regression", caller.warn, keep_rows=True
        )
    times = _event_times(table, settings)[warmup:]
    label_times = _label_times(rest, times, settings)
    if late := np.count_nonzero((label_times - times > monitoring.wait) & np.isfinite(label_times)):
        caller.warn(f"{late} labels come after the horizon, and will not be joined; give a longer --horizon")
    if given[Repair].approve and not given[OptionalStore].store:
        caller.warn(
            "the models that --approve proposes are gone when the replay ends; keep them with --store"
        )
    ids = rest.ids(columns.id, warmup)
    with threadpool_limits(1):
        store = Store(given[OptionalStore].store or MemoryFiles())
        if store.pointer():
            raise UserError(f"{store.url} has a live model, which a replay would replace; give a new --store")
        ignore = [name for name in (settings.event_time, settings.label_time) if name]
        schema = first_model(table[:warmup], store, given, caller, ignore).model.schema
        stream = Stream(schema, rest.rows(schema), ids, rest.texts(str(columns.label)), times, label_times)
        yield len(stream), replay(stream, store, loop_settings(given, settings.train_delay))


def first_model(
    warmup: Table, store: Store, given: Given, caller: Caller, ignore: Iterable[str] = ()
) -> Bundle:
    # A stream is in time order, so by default its first model is split by time.
    return train_and_promote(warmup, store, Given({"ordered": True}).but(**given.values), ignore, caller)[0]


def loop_settings(given: Given, train_delay: int) -> LoopSettings:
    return LoopSettings(given[Output], given[Monitoring], given[Tracking], given[Repair], train_delay)


def _event_times(table: Table, settings: Replaying) -> Floats:
    if settings.event_time is None:
        return np.arange(len(table), dtype=float)
    times = table.times(settings.event_time)
    for row in np.flatnonzero(~(np.diff(times, prepend=-np.inf) >= 0)).tolist():
        fault = "is empty" if np.isnan(times[row]) else "goes back; sort the file by time"
        raise UserError(f'{table.place(row)}: the time in "{settings.event_time}" {fault}')
    return times


def _label_times(table: Table, times: Floats, settings: Replaying) -> Floats:
    """Infinite for a label that never comes."""
    if settings.label_time is None:
        return np.append(times, np.inf)[np.minimum(np.arange(len(times)) + settings.label_delay, len(times))]
    if settings.event_time is None:
        raise UserError("--label-time needs --event-time, to tell how late each label is")
    return np.nan_to_num(table.times(settings.label_time), nan=np.inf)
