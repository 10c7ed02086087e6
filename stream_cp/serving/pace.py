"""Slows the senders of labels to the pace at which a loop with no broker can learn from them.

A client that replays history can send hours of labels in a second. Without this, the stream would be over before the
loop had repaired anything. Events are never slowed, and nor are labels that come at a pace that the loop can follow.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable

_UNLEARNT_LABELS = 100
"""So many may wait to be learnt. The loop then reacts about as fast as it does in `replay`."""
_LONGEST_WAIT = 1.0
_GIVE_UP_SECONDS = 10.0
"""A loop that is this far behind is in a long training, or has stopped. Waiting would then only hold clients up."""
_START_SECONDS = 60.0
"""Waiting is not given up this soon after the start. On a busy machine, the recalibrator is slow to start."""


class Pace:
    """`caught_up` gives a time such that the loop has learnt all the labels that were stored before it."""

    def __init__(self, caught_up: Callable[[], float]) -> None:
        self._caught_up = caught_up
        self._stored: deque[tuple[float, int]] = deque()
        self._unlearnt = 0
        self._may_give_up_at = time.time() + _START_SECONDS

    async def after_storing(self, labels: int) -> None:
        began = time.time()
        self._stored.append((began, labels))
        self._unlearnt += labels
        while (now := time.time()) < began + _LONGEST_WAIT:
            until = self._caught_up()
            if now > self._may_give_up_at and until < now - _GIVE_UP_SECONDS:
                until = now
            while self._stored and self._stored[0][0] <= until:
                self._unlearnt -= self._stored.popleft()[1]
            if self._unlearnt <= _UNLEARNT_LABELS:
                return
            await asyncio.sleep(0.005)
