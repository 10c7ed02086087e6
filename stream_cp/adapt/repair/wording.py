"""The words of the alerts that a repair can end in."""

import shlex

from stream_cp.adapt.alert import Alert, Severity
from stream_cp.adapt.repair.context import Result
from stream_cp.adapt.repair.retraining import UnreadableTeacher

_MADE = {"seal": "recalibrated", "distil": "distilled again", "refresh": "refreshed", "refit": "refitted"}
_GOAL = "coverage at its target, with small sets or intervals"


def teacher_unreadable(teacher: UnreadableTeacher, live: str, now: float) -> Alert:
    lost = (
        "Distilling is skipped until a refit stores a new teacher."
        if teacher.refittable
        else "Distilling and refitting are skipped."
    )
    return Alert(
        id=f"teacher-unreadable-{teacher.version}",
        time=now,
        kind="teacher-unreadable",
        model=live,
        seen=teacher.cause,
        expected="a stored teacher that can be opened",
        action=f"Model {live} goes on serving, and recalibration and refresh go on. {lost} Give the recalibrator "
        "the libraries and files that the teacher was stored with, or run `stream-cp train` again.",
        details={"champion": live, "teacher_in": teacher.version},
    )


class RepairAlerts:
    """The alerts for one result. `live` is the version that served while the result was made."""

    def __init__(self, result: Result, live: str, store: str, now: float) -> None:
        self._result, self._live, self._store, self._now = result, live, store, now
        self._made = _MADE.get(result.step, "trained")

    def promotion(self, version: str) -> Alert:
        action = f"Model {version}, {self._made}, is live in place of {self._live}."
        return self._alert("promotion", "info", version, _GOAL, action)

    def proposal(self, version: str, *, pinned: bool) -> Alert:
        why = "the live model is pinned" if pinned else "repairs need approval"
        action = (
            f"Model {version}, {self._made}, is stored but not live, as {why}. "
            f"To serve it: {self._promote(version)}"
        )
        return self._alert("proposal", "warning", version, _GOAL, action)

    def refusal(self) -> Alert:
        action = f"A candidate was {self._made} and refused; {self._live} goes on serving."
        return self._alert(
            "refusal", "info", self._live, "smaller sets or intervals, with no class clearly worse", action
        )

    def failure(self) -> Alert:
        action = "The live model goes on serving, and the repair will be tried again later."
        return self._alert("repair-failed", "warning", self._live, "a new model", action)

    def bug(self) -> Alert:
        action = (
            "This is a bug in stream-cp, and not a fault in your data. Please report it, with the traceback from "
            "the recalibrator's log. The recalibrator exits, and the live model goes on serving."
        )
        return self._alert("internal-error", "warning", self._live, "no error", action)

    def rollback(self, *, done: bool) -> Alert:
        version = self._result.previous
        action = (
            f"Model {version} is live again." if done else f"To return to {version}: {self._promote(version)}"
        )
        return self._alert("rollback", "warning", self._live, f"a model no worse than {version}", action)

    def _promote(self, version: str) -> str:
        return f"stream-cp models promote {version} --store {shlex.quote(self._store)}"

    def _alert(self, kind: str, severity: Severity, model: str, expected: str, action: str) -> Alert:
        result = self._result
        return Alert(
            id=f"{kind}-{model}" if result.model else f"{kind}-{model}-{self._now:.0f}",
            time=self._now,
            kind=kind,
            severity=severity,
            model=model or None,
            seen=result.reason,
            expected=expected,
            action=action,
            details={"step": result.step, "champion": self._live, **result.quality},
        )
