"""What `replay` does."""

from contextlib import ExitStack
from pathlib import Path

from stream_cp.api.replaying import replaying
from stream_cp.cli.files import print_json, report_draft, spare_data
from stream_cp.reports.prediction_files import prediction_file
from stream_cp.reports.replay_summary import print_summary, summarise
from stream_cp.reports.terminal import progress, say
from stream_cp.reports.ticker import Ticker
from stream_cp.settings.commands import AsJson, OutputFile, Replaying
from stream_cp.settings.given import Given
from stream_cp.settings.recipe import Recipe
from stream_cp.settings.tables import TableFormat
from stream_cp.simulation.replay import Replay
from stream_cp.tables.files import read_table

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
    """Replays to the end, dashboard progress and writing the predictions."""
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
        ticker = (
            None if as_json else Ticker(max(events // _LINES, 100), widths=given[Recipe].task == "regression")
        )
        for result in steps:
            if write:
                write(result.predictions)
            if ticker:
                ticker.show(result)
            elif bar and task is not None:
                bar.update(task, completed=result.done)
    return result
