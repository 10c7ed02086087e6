"""A replay as it happens: a line for each stretch of events, with alerts and new models in between."""

from stream_cp.reports.replay_summary import mean
from stream_cp.reports.terminal import amount, say
from stream_cp.simulation.replay import Replay

_BAR = 24


class Ticker:
    def __init__(self, every: int, *, widths: bool = False) -> None:
        self._every, self._widths = every, widths
        self._events = self._alerts = 0
        size = "width" if widths else "set size"
        say(
            f"{'events':>7}  {'coverage':<{_BAR + 6}} {size:>8}  {'never updated':>13}  model",
            "bold",
        )

    def show(self, replay: Replay) -> None:
        if replay.done - self._events < self._every:
            return
        rows = slice(self._events, replay.done)
        coverage, size, unrepaired = (
            mean(values[rows]) or 0
            for values in (replay.trace.covered, replay.trace.size, replay.never_updated.covered)
        )
        shown = amount(size) if self._widths else f"{size:.2f}"
        bar = ("█" * round(coverage * _BAR)).ljust(_BAR, "·")
        line = f"{replay.done:>7,}  {bar} {coverage:5.2f} {shown:>8}  {unrepaired:13.2f}  {replay.model}"
        say(line, "red" if coverage < 1 - 2 * replay.delta else "green")
        for _, alert in replay.alerts[self._alerts :]:
            is_alarm = alert.severity == "warning"
            say(f"{'ALERT' if is_alarm else 'NEWS':>7}  {alert}", "yellow" if is_alarm else "cyan")
        self._events, self._alerts = replay.done, len(replay.alerts)
