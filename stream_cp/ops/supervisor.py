"""Runs several services, each in a process of its own, and starts one again if it crashes."""

import logging
import multiprocessing
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.process import BaseProcess

from stream_cp.errors import UserError
from stream_cp.transports.background import Background

log = logging.getLogger(__name__)

_USER_ERROR = 78
"""The exit code of a service that could not start with its settings: sysexits' EX_CONFIG."""
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0
"""In seconds. The pause doubles with each crash, and starts again once a service has run for the longest pause."""
_LOOK_SECONDS = 0.2


class StoppedAtWork(UserError):
    """A service that had started met a fault. Its settings did work, so it is worth starting again."""


@dataclass
class _Child:
    name: str
    run: Callable[[], None]
    process: BaseProcess | None = None
    start_at: float = 0.0
    pause: float = _FIRST_PAUSE / 2
    restarted: bool = False

    def tend(self, now: float) -> None:
        """Starts the process if that is due, and notices if it has ended."""
        if self.process is None and now >= self.start_at:
            self.process, self.start_at = (
                multiprocessing.get_context("spawn").Process(target=_main, args=(self.run,)),
                now,
            )
            try:
                self.process.start()
            except OSError as error:
                self._start_later(now, f"could not be started ({error})")
        if self.process is None or (code := self.process.exitcode) is None:
            return
        # Only a first start shows that the settings are wrong. After it, nothing may stop the other services.
        if code == _USER_ERROR and not self.restarted:
            raise UserError(
                f"the {self.name} cannot run, so all the services have stopped; its message is above"
            )
        self._start_later(now, _ending(code))

    def _start_later(self, now: float, what_happened: str) -> None:
        steady = now - self.start_at > _LONGEST_PAUSE
        self.pause = _FIRST_PAUSE if steady else min(2 * self.pause, _LONGEST_PAUSE)
        self.process, self.start_at, self.restarted = None, now + self.pause, True
        log.error("the %s %s, and will be started again in %g s", self.name, what_happened, self.pause)


def _ending(code: int) -> str:
    names = {each.value: each.name for each in signal.Signals}
    return f"was ended by {names.get(-code, f'signal {-code}')}" if code < 0 else f"exited with code {code}"


def supervise(services: Mapping[str, Callable[[], None]]) -> None:
    """Returns after SIGTERM or SIGINT, once every service has stopped. Each function must be importable."""
    signals = list[int]()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, _: signals.append(received))
    _tend(services, lambda: bool(signals))


@contextmanager
def supervising(services: Mapping[str, Callable[[], None]]) -> Iterator[Background]:
    """The same from a thread, for a process that has work of its own. The services stop when the block ends."""
    ended = threading.Event()
    thread = Background("supervisor", lambda _: _tend(services, ended.is_set))
    try:
        yield thread
    finally:
        ended.set()
        thread.wait(None)


def _tend(services: Mapping[str, Callable[[], None]], should_stop: Callable[[], bool]) -> None:
    children = [_Child(name, run) for name, run in services.items()]
    try:
        while not should_stop():
            for child in children:
                child.tend(time.monotonic())
            time.sleep(_LOOK_SECONDS)
    finally:
        running = {child.name: child.process for child in children if child.process}
        for process in running.values():
            process.terminate()
        for process in running.values():
            process.join()
    for name, process in running.items():
        if (code := process.exitcode) and -code not in (signal.SIGTERM, signal.SIGINT):
            raise UserError(f"the {name} did not stop cleanly: it {_ending(code)}")


def _main(run: Callable[[], None]) -> None:
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            signal.raise_signal(signal.SIGTERM)

    threading.Thread(target=end_with_parent, daemon=True).start()
    try:
        run()
    except UserError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1 if isinstance(error, StoppedAtWork) else _USER_ERROR)
