"""The words of the recalibrator's alerts."""

import shlex
from typing import Literal

from stream_cp.messages.alerts import Alert
from stream_cp.services.recalibrator.challenger import Challenger
from stream_cp.store.pointer import Pointer

_MADE = {"seal": "sealed again", "distil": "distilled again", "refresh": "refreshed", "refit": "refitted"}
_GOAL = "coverage at its target, with small sets"


class Notices:
    """The alerts that one challenger to the model at `pointer` can end in."""

    def __init__(self, challenger: Challenger, pointer: Pointer, now: float) -> None:
        self._challenger, self._pointer, self._now = challenger, pointer, now
        self._made = _MADE.get(challenger.step, "trained")

    def promotion(self, version: str) -> Alert:
        action = f"Model {version}, {self._made}, is live in place of {self._pointer.version}."
        return self._alert("promotion", "info", version, _GOAL, action)

    def proposal(self, version: str, store: str) -> Alert:
        why = "the live model is pinned" if self._pointer.pinned else "repairs need approval"
        command = f"stream-cp models promote {version} --store {shlex.quote(store)}"
        action = f"Model {version}, {self._made}, is stored but not live, as {why}. To serve it: {command}"
        return self._alert("proposal", "warning", version, _GOAL, action)

    def refusal(self) -> Alert:
        action = f"A challenger was {self._made} and refused; {self._pointer.version} goes on serving."
        expected = "smaller sets, with no class clearly worse"
        return self._alert("refusal", "info", self._pointer.version, expected, action)

    def failure(self) -> Alert:
        action = f"Model {self._pointer.version} goes on serving, and the repair will be tried again later."
        return self._alert("repair-failed", "warning", self._pointer.version, "a new model", action)

    def rollback(self, version: str, store: str, *, done: bool) -> Alert:
        command = f"stream-cp models promote {version} --store {shlex.quote(store)}"
        action = f"Model {version} is live again." if done else f"To return to {version}: {command}"
        expected = f"sets no larger than those of {version}"
        return self._alert("rollback", "warning", self._pointer.version, expected, action)

    def _alert(
        self, kind: str, severity: Literal["info", "warning"], model: str, expected: str, action: str
    ) -> Alert:
        challenger = self._challenger
        return Alert(
            id=f"{kind}-{model}" if challenger.model else f"{kind}-{model}-{self._now:.0f}",
            time=self._now,
            kind=kind,
            severity=severity,
            model=model,
            seen=challenger.reason,
            expected=expected,
            action=action,
            details={"step": challenger.step, "champion": self._pointer.version, **challenger.quality},
        )
