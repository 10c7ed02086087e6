"""The monitor's view of the model store: the pointer, and what the scorers say that they serve.

It also makes the monitor's only change to the store, which is to end the trial of a canary that was withdrawn. It has a
thread to itself, as a store that is away may take minutes to say so.
"""

import logging
import threading
import time

from msgspec.structs import replace

from stream_cp.adapt.trial_monitor import TrialStatus
from stream_cp.errors import UserError
from stream_cp.model.trial import Trial
from stream_cp.services.monitor.runner import MonitorRunner
from stream_cp.store.fleet import ScorerReport
from stream_cp.store.pointer import Pointer
from stream_cp.store.store import Store

log = logging.getLogger(__name__)

_LEAST_WAIT = 0.5
_LOOKS_A_FLEET = 4
"""Each scorer's report is a request of its own, so they are read at only one look in so many."""


class StoreWatch:
    """Other threads may read its attributes."""

    def __init__(self, store: Store, runner: MonitorRunner) -> None:
        self._store, self._runner = store, runner
        self._wait = max(_LEAST_WAIT, store.poll_seconds)
        self._seen, self._fault = time.monotonic(), "it does not answer"
        self._not_ended: TrialStatus | None = None
        self.live: str | None = None
        """The version that the scorers should serve, if that is known and they are ours."""
        self.trial: Trial | None = None
        self.scorers: list[ScorerReport] = []

    def fault(self, grace: float) -> str | None:
        """Why the store cannot be read, once that has lasted so many seconds."""
        return self._fault if time.monotonic() > self._seen + grace + 2 * self._wait else None

    def run(self, stopping: threading.Event) -> None:
        looks = 0
        while not stopping.wait(self._wait):
            try:
                self._store.check_reachable()
                pointer = self._store.live()
                if not self._runner.own_scorer:
                    pointer = self._end_withdrawn_trial(pointer)
                    self.live, self.trial = pointer.version, pointer.trial
                    if looks % _LOOKS_A_FLEET == 0:
                        running, name = self._store.fleet.running(time.time()), self._runner.pipeline.name
                        self.scorers = [scorer for scorer in running if scorer.pipeline == name]
            except (UserError, OSError) as error:
                self._fault = str(error)
            else:
                self._seen, self._fault, looks = time.monotonic(), "it does not answer", looks + 1

    def _end_withdrawn_trial(self, pointer: Pointer) -> Pointer:
        status = snapshot.status.trial if (snapshot := self._runner.snapshot) else None
        if not (status and status.withdrawn and status.continues(pointer.trial)):
            return pointer

        def ended(old: Pointer) -> Pointer | None:
            reason = f"the canary {status.version} was withdrawn. {status.reason.removesuffix('.')}"
            return replace(old, trial=None, reason=reason) if status.continues(old.trial) else None

        try:
            return self._store.amend(ended, by="monitor") or pointer
        except OSError as error:
            # The scorers have heard on the control topic, so the canary answers nothing meanwhile.
            if not status.continues(self._not_ended):
                log.warning(
                    "the store still names the withdrawn canary; run `stream-cp models withdraw`: %s", error
                )
            self._not_ended = status
            return pointer
