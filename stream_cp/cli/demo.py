"""What `demo` does."""

import logging
import os
import shlex
import shutil
import sys
import time
from pathlib import Path

from stream_cp.cli.options import Given
from stream_cp.cli.replaying import replaying
from stream_cp.reports.replay_summary import print_summary, summarise
from stream_cp.reports.terminal import say
from stream_cp.reports.ticker import Ticker
from stream_cp.runner import demo as digits
from stream_cp.settings.commands import Demo
from stream_cp.tables.table import Table

_EVENTS_PER_SECOND = 200


def run_demo(given: Given) -> None:
    training, stream = digits.digits()
    if folder := given[Demo].save:
        Path(folder).mkdir(parents=True, exist_ok=True)
        training.write_csv(Path(folder, "train.csv"))
        stream.write_csv(Path(folder, "stream.csv"))
        return say(f"Wrote train.csv and stream.csv to {folder}. The label is in the column digit.")
    for line in digits.STORY:
        say(line)
    say("The promise: the true digit is in the predicted set 90% of the time. Labels come 100 events late.")
    say()
    settings = Given({"label": "digit", "warmup": len(training)})
    # The first model's fine points would only distract.
    logging.getLogger("stream_cp.cli.making").setLevel(logging.ERROR)
    with replaying(Table.from_frame(training.vstack(stream)), settings) as (_, steps):
        ticker, began = Ticker(250), time.monotonic()
        for result in steps:
            if sys.stdout.isatty():
                time.sleep(max(began + result.done / _EVENTS_PER_SECOND - time.monotonic(), 0))
            ticker.show(result)
    say()
    print_summary(summarise(result))
    say()
    say("Next, do the same with your own file, its rows in time order:")
    return say(
        f"  {shlex.quote(_command())} replay YOUR_FILE.csv --label YOUR_LABEL --report replay.html", "bold"
    )


def _command() -> str:
    """How this program was started, as it may not be on the path."""
    return (
        "stream-cp"
        if shutil.which("stream-cp") or sys.argv[0].endswith(".py")
        else os.path.relpath(sys.argv[0])
    )
