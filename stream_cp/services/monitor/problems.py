"""The problems that a pipeline can have, and the words for each."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Literal, get_args

from msgspec import Struct

from stream_cp.adapt.alert import Alert

Kind = Literal[
    "broker-unreachable",
    "missing-topic",
    "monitor-stopped",
    "no-scorer",
    "scorer-behind",
    "dead-letters",
    "no-events",
    "stuck-labels",
    "selective-labels",
    "low-coverage",
    "no-labels",
    "unmatched-labels",
    "unwatched-model",
    "store-unreachable",
    "old-model",
    "monitor-behind",
    "clock-skew",
]
KINDS: tuple[Kind, ...] = get_args(Kind)
"""A cause comes before its effects, so the first problem makes the best headline."""

_EXPECTED: dict[Kind, str] = {
    "broker-unreachable": "a broker that answers",
    "missing-topic": "every topic of the pipeline",
    "monitor-stopped": "a monitor at work",
    "no-scorer": "an answer to each event",
    "scorer-behind": "scorers that keep up",
    "old-model": "the models that the store names",
    "dead-letters": "messages that can be read",
    "no-events": "a flow of events",
    "low-coverage": "coverage at its target",
    "unmatched-labels": "labels with the ids of scored events",
    "no-labels": "a flow of labels",
    "unwatched-model": "a model that the monitor can read",
    "store-unreachable": "a store with a live model",
    "monitor-behind": "a monitor that keeps up",
    "clock-skew": "timestamps near the present",
}
"""The two kinds that are left out have alerts of their own, from the guards that pause the loop."""


class Problem(Struct, frozen=True):
    kind: Kind
    since: float
    text: str
    """What is wrong, as a sentence."""
    remedy: str
    """What follows from it, and what to do."""

    def alert(self, now: float, *, ended: bool = False) -> Alert | None:
        if self.kind not in _EXPECTED:
            return None
        seen = self.text[:1].lower() + self.text[1:].removesuffix(".")
        return Alert(
            id=f"{self.kind}-{self.since:.0f}{'-ended' if ended else ''}",
            time=now,
            kind=self.kind,
            severity="info" if ended else "warning",
            model=None,
            seen=f"the problem that began at {moment(self.since)} is no longer seen" if ended else seen,
            expected=_EXPECTED[self.kind],
            action=f"The {self.kind} problem has ended." if ended else self.remedy,
            details={"since": self.since},
        )


class Health(Struct, frozen=True):
    ok: bool = True
    problems: tuple[Problem, ...] = ()

    @classmethod
    def of(cls, problems: Sequence[Problem]) -> "Health":
        return cls(not problems, tuple(sorted(problems, key=lambda problem: KINDS.index(problem.kind))))


def moment(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S} UTC"


def span(seconds: float) -> str:
    for size, unit in ((3600, "hours"), (60, "minutes")):
        if seconds >= 1.5 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} seconds"
