"""What `replay` does."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from stream_cp.cli.files import print_json, report_draft, spare_data
from stream_cp.cli.making import make
from stream_cp.cli.options import Given
from stream_cp.errors import UserError
from stream_cp.maths.arrays import Floats
from stream_cp.reports.prediction_files import prediction_file
from stream_cp.reports.replay_summary import print_summary, summarise
from stream_cp.reports.terminal import progress, say
from stream_cp.reports.ticker import Ticker
from stream_cp.runner.replay import Replay, replay
from stream_cp.runner.simulation import Loop
from stream_cp.runner.stream import Stream
from stream_cp.settings.commands import AsJson, OptionalStore, OutputFile, Replaying
from stream_cp.settings.labels import Monitoring
from stream_cp.settings.repair import Repair
from stream_cp.settings.scoring import Output
from stream_cp.settings.tables import Columns, TableFormat
from stream_cp.settings.watching import Watching
from stream_cp.store.store import Store
from stream_cp.tables.files import read_table
from stream_cp.tables.table import Table

log = logging.getLogger(__name__)

_LINES = 24


def replay_file(path: str, given: Given) -> None:
    spare_data(path, "--output", given[OutputFile].output)
    with report_draft(path, given) as draft:
        result = _replay_in_view(path, given)
        if given[AsJson].json:
            print_json(summarise(result))
        else:
            say()
            print_summary(summarise(result))
        if draft:
            from stream_cp.reports.replay_page import write_replay

            write_replay(draft, result, given[Replaying], data=Path(path).name)


def _replay_in_view(path: str, given: Given) -> Replay:
    """Replays to the end, showing progress and writing the predictions."""
    table, output, as_json = (
        read_table(path, given[TableFormat]),
        given[OutputFile].output,
        given[AsJson].json,
    )
    with ExitStack() as stack:
        write = stack.enter_context(prediction_file(output)) if output else None
        events, steps = stack.enter_context(replaying(table, given))
        bar = stack.enter_context(progress()) if as_json else None
        task = bar.add_task("Replaying", total=events) if bar else None
        ticker = None if as_json else Ticker(max(events // _LINES, 100))
        for result in steps:
            if write:
                write(result.predictions)
            if ticker:
                ticker.show(result)
            elif bar and task is not None:
                bar.update(task, completed=result.done)
    return result


@contextmanager
def replaying(table: Table, given: Given) -> Iterator[tuple[int, Iterator[Replay]]]:
    """Trains the first model, and gives the number of events to come and the replay's steps."""
    settings, columns, monitoring = given[Replaying], given[Columns], given[Monitoring]
    if len(table) <= (warmup := settings.warmup):
        raise UserError(
            f"{table.name} has {len(table):,} rows, none past --warmup {warmup}; give a smaller one"
        )
    rest = table[warmup:]
    times = _event_times(table, settings)[warmup:]
    label_times = _label_times(rest, times, settings)
    if late := np.count_nonzero((label_times - times > monitoring.wait) & np.isfinite(label_times)):
        log.warning("%d labels come after the horizon, and will not be joined; give a longer --horizon", late)
    if given[Repair].approve and not given[OptionalStore].store:
        log.warning(
            "the models that --approve proposes are gone when the replay ends; keep them with --store"
        )
    ids = rest.ids(columns.id, warmup)
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        store = Store(given[OptionalStore].store or scratch)
        if store.pointer():
            raise UserError(f"{store.url} has a live model, which a replay would replace; give a new --store")
        ignore = [name for name in (settings.event_time, settings.label_time) if name]
        # A stream is in time order, so by default its first model is split by time.
        schema = make(table[:warmup], store, Given({"ordered": True}).but(**given.values), ignore)[
            0
        ].model.schema
        stream = Stream(schema, rest.rows(schema), ids, rest.texts(str(columns.label)), times, label_times)
        loop = Loop({}, given[Output], monitoring, given[Watching], given[Repair], settings.train_delay)
        yield len(stream), replay(stream, store, loop)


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
