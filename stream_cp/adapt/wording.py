"""The words of the monitor's alerts: what was seen, what was expected, and what was done."""

import difflib
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from stream_cp.adapt.alert import Severity
from stream_cp.adapt.handover import Alarm
from stream_cp.adapt.weak_segments import WeakSegment
from stream_cp.model.spelling import respellings
from stream_cp.settings.recipe import TaskName


class Wording(NamedTuple):
    kind: str
    seen: str
    expected: str
    action: str
    severity: Severity = "warning"


def of_alarm(
    alarm: Alarm, *, tracking: bool, own_scorer: bool, frozen_teacher: bool, task: TaskName
) -> Wording:
    """It promises no repair that cannot happen."""
    sets = "intervals" if task == "regression" else "sets"
    if alarm.kind == "shift":
        action = "Nothing is changed until labels show harm. Check what produces these features."
    elif own_scorer:
        action = "Nothing is changed, as the scorer is your own. Calibrate it again, or retrain it."
    elif alarm.kind == "new-class":
        action = f"{_new_class_remedy(frozen_teacher)} If it is a renamed class, set --label-map."
    else:
        action = "The recalibrator is asked for a repair."
        if alarm.kind in ("coverage", "segment-coverage") and tracking:
            action = (
                f"Tracking widens the {sets} to hold coverage, and the recalibrator is asked for a repair."
            )
        if alarm.kind == "class-coverage":
            action += " To promise coverage for each class, train with --mondrian."
        if frozen_teacher:
            action += (
                f" Your own fitted teacher is never refitted, so if the {sets} stay large, fit it on recent rows "
                "and run `stream-cp train` with it."
            )
    return Wording(alarm.kind, alarm.seen, alarm.expected, action)


def _new_class_remedy(frozen_teacher: bool) -> str:
    if frozen_teacher:
        return (
            "Your own fitted teacher cannot learn a class here, so each such event stays a miss until you retrain "
            "your model with that class and run `stream-cp train` with it."
        )
    return (
        "The recalibrator learns the class if its --max-repair is refresh or refit; otherwise each such event "
        "stays a miss until you run `stream-cp train` on rows that hold it."
    )


def selective_labels(evidence: str | None) -> Wording:
    """With no evidence, the news that the pause is over."""
    expected = "labels for the same share of events, whatever was predicted"
    if evidence is None:
        return _resumed("selective-labels", "labels no longer depend on what was predicted", expected)
    action = (
        "Tracking and repair are paused, and reported coverage is biased. Say what a missing label means with "
        "--unlabelled and --maturity, or label the random events that the scorer's --audit-share flags. If many "
        "labels have only just gone missing, first check that they carry the ids of their events."
    )
    return Wording("selective-labels", evidence, expected, action)


def stuck_labels(evidence: str | None, name: str) -> Wording:
    """With no evidence, the news that the pause is over."""
    expected = "labels of several classes, as the events have not changed"
    if evidence is None:
        return _resumed("stuck-labels", "the labels are mixed again, or a person confirmed them", expected)
    action = (
        "Tracking and repair are paused until the labels are mixed again, and reported coverage is not to be "
        "trusted. Check what produces the labels. If the change is real, confirm it by restarting the monitor with "
        f"--confirm-labels {shlex.quote(name)}."
    )
    return Wording("stuck-labels", evidence, expected, action)


def _resumed(kind: str, seen: str, expected: str) -> Wording:
    return Wording(kind, seen, expected, "Tracking and repair have resumed.", "info")


def review_budget(seen: str, budget: float) -> Wording:
    action = (
        "Nothing is changed, as coverage comes first. `stream-cp evaluate` shows which δ fits the budget."
    )
    return Wording("review-budget", seen, f"at most {budget:.1%}", action)


def misspelt_class(label: str, classes: Sequence[str]) -> Wording | None:
    """None unless an unknown class looks like a known one, spelt another way."""
    by_case = {name.casefold(): name for name in classes}
    if known := respellings([label], classes).get(label):
        adapting = f'tracking and repair read it as "{known}"'
    elif near := difflib.get_close_matches(label.casefold(), by_case, n=1, cutoff=0.85):
        known, adapting = by_case[near[0]], "taken for a new class"
    else:
        return None
    return Wording(
        "label-mismatch",
        f'a label "{label}", which the model does not know',
        f'perhaps "{known}"',
        f"It is reported as a miss, and {adapting}. If they are one class, give the monitor "
        f"--label-map {shlex.quote(f'{label}={known}')}.",
    )


def withdrawal(candidate: str, live: str, reason: str) -> Wording:
    action = f"The canary {candidate} is withdrawn, and model {live} answers all events again."
    return Wording(
        "withdrawal",
        reason[:1].lower() + reason[1:].removesuffix("."),
        "a canary no worse than the live model",
        action,
    )


def weak_segment(segment: WeakSegment, delta: float) -> Wording:
    """It is news and no warning, since the promise was made of all events together, and still holds."""
    seen = f"where {segment.description}, coverage was {segment.coverage:.3f} over {segment.rows:,} outcomes"
    action = f"Some events are covered less than others. {segment.remedy}"
    return Wording(
        "weak-segment", seen, f"{1 - delta:.3f}, if it is to hold for that segment", action, "info"
    )
