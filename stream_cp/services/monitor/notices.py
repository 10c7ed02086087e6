"""The words of the monitor's alerts: what was seen, what was expected, and what was done."""

import difflib
import shlex
from collections.abc import Sequence
from typing import Literal, NamedTuple

from stream_cp.messages.internal import Alarm
from stream_cp.model.spelling import respellings


class Notice(NamedTuple):
    kind: str
    seen: str
    expected: str
    action: str
    severity: Literal["info", "warning"] = "warning"


def of_alarm(alarm: Alarm, *, tracking: bool, own_scorer: bool) -> Notice:
    if alarm.kind == "shift":
        action = "Nothing is changed until labels show harm. Check what produces these features."
    elif own_scorer:
        action = "Nothing is changed, as the scorer is your own. Calibrate it again, or retrain it."
    elif alarm.kind == "coverage" and tracking:
        action = "Tracking widens the sets to hold coverage, and the recalibrator is asked for a repair."
    elif alarm.kind == "class-coverage":
        action = "The recalibrator is asked for a repair. To promise coverage for each class, train with --mondrian."
    else:
        action = "The recalibrator is asked for a repair."
    return Notice(alarm.kind, alarm.seen, alarm.expected, action)


def selective_labels(evidence: str) -> Notice:
    return Notice(
        "selective-labels",
        evidence,
        "labels for the same share of events, whatever was predicted",
        "Tracking and repair are paused, and reported coverage is biased. Say what silence means with "
        "--unlabelled and --maturity, or label the random events that the scorer's --audit-share flags.",
    )


def labels_trusted() -> Notice:
    seen = "labels no longer depend on what was predicted"
    return Notice("selective-labels", seen, "just that", "Tracking and repair have resumed.", "info")


def review_budget(seen: str, budget: float) -> Notice:
    return Notice(
        "review-budget",
        seen,
        f"at most {budget:.1%}",
        "Nothing is changed, as coverage comes first. `stream-cp evaluate` shows which δ fits the budget.",
    )


def misspelt_class(label: str, classes: Sequence[str]) -> Notice | None:
    """If an unknown class looks like a known one, spelt another way."""
    by_case = {name.casefold(): name for name in classes}
    if known := respellings([label], classes).get(label):
        adapting = f'tracking and repair read it as "{known}"'
    elif near := difflib.get_close_matches(label.casefold(), by_case, n=1, cutoff=0.85):
        known, adapting = by_case[near[0]], "a repair will learn it as a new class"
    else:
        return None
    return Notice(
        "label-mismatch",
        f'a label "{label}", which the model does not know',
        f'perhaps "{known}"',
        f"It is reported as a miss, and {adapting}. If they are one class, give the monitor "
        f"--label-map {shlex.quote(f'{label}={known}')}.",
    )
