"""What `demo` does."""

import logging
import os
import shlex
import shutil
import signal
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from stream_cp.api.replaying import replaying
from stream_cp.dashboard.recorder import dashboard_routes
from stream_cp.dashboard.replay_dashboard import ReplayDashboard
from stream_cp.ops.web import serving
from stream_cp.reports.replay_summary import print_summary, summarise
from stream_cp.reports.terminal import say
from stream_cp.reports.ticker import Ticker
from stream_cp.settings.commands import Demo
from stream_cp.settings.given import Given
from stream_cp.simulation import digits
from stream_cp.store.store import Store
from stream_cp.tables.table import Table

_EVENTS_PER_SECOND = 200


def run_demo(given: Given) -> None:
    training, stream = digits.digits()
    if folder := given[Demo].save:
        Path(folder).mkdir(parents=True, exist_ok=True)
        training.write_csv(Path(folder, "train.csv"))
        stream.write_csv(Path(folder, "stream.csv"))
        return say(f"Wrote train.csv and stream.csv to {folder}. The label is in the column digit.")
    table = Table.from_frame(training.vstack(stream))
    with tempfile.TemporaryDirectory() as store:
        if given[Demo].dashboard:
            return _play_on_dashboard(table, store, given[Demo].http_port or 0)
        return _play(table, store, None)


def _play_on_dashboard(table: Table, store: str, port: int) -> None:
    dashboard = ReplayDashboard(Store(store), digits.TRAINING_IMAGES)
    routes = dashboard_routes("demo", dashboard.present, dashboard.history)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with serving("127.0.0.1", port, routes) as address, suppress(KeyboardInterrupt):
        say(f"Watch it at {address}", "bold")
        say()
        _play(table, store, dashboard)
        dashboard.role = "finished"
        say()
        say(f"The dashboard stays at {address} until you press Ctrl-C.")
        while True:
            time.sleep(3600)


def _play(table: Table, store: str, dashboard: ReplayDashboard | None) -> None:
    for line in digits.STORY:
        say(line)
    say("The promise: the true digit is in the predicted set 90% of the time. Labels come 100 events late.")
    say()
    settings = Given({"label": "digit", "warmup": digits.TRAINING_IMAGES, "store": store})
    # The first model's fine points would only distract.
    logging.getLogger("stream_cp.api.training").setLevel(logging.ERROR)
    with replaying(table, settings) as (_, steps):
        ticker, began = Ticker(250), time.monotonic()
        for result in steps:
            lag = time.monotonic() - began - result.done / _EVENTS_PER_SECOND
            if dashboard or sys.stdout.isatty():
                time.sleep(max(-lag, 0))
            ticker.show(result)
            if dashboard:
                dashboard.show(result, time.monotonic() - began, max(lag, 0))
    say()
    print_summary(summarise(result))
    say()
    say("Next, do the same with your own file, its rows in time order:")
    say(f"  {shlex.quote(_command())} replay YOUR_FILE.csv --label YOUR_LABEL --report replay.html", "bold")


def _command() -> str:
    """How this program was started, as it may not be on the path."""
    return (
        "stream-cp"
        if shutil.which("stream-cp") or sys.argv[0].endswith(".py")
        else os.path.relpath(sys.argv[0])
    )
