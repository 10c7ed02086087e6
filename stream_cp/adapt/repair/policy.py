"""The repair policy: a state machine that says which repair is due, and what to do with its result.

An alarm opens an incident. The policy first restores coverage with a new calibration, which is cheap. It then waits
for the sets to shrink to their usual size, and retrains if they do not. The incident ends when they have.

    STEADY ──alarm──► ALARMED ──recalibrated──► RECOVERING ──retrain──► RETRAINING
       ▲                                          │     ▲                   │
       └─────────────────restored─────────────────┘     └──────judged───────┘

Two kinds of work go on beside an incident, in the first three states: refreshes, and the check that a new model is
no worse than the one before. Two more states stop all work for a while: AWAITING_APPROVAL after a candidate was
proposed to a person, and BACKING_OFF after a failure.

The policy trains nothing and reads no clock. Its caller asks `due` for commands, carries them out, asks `decide` what
to do with a result, and reports any change of the live model. All that the policy remembers is its `PolicyState`, which
is plain data. A position in it is a count of examples.
"""

from collections.abc import Iterator
from enum import Enum, StrEnum, auto
from typing import NamedTuple, Protocol, get_args

from msgspec import Struct

from stream_cp.adapt.handover import Alarm
from stream_cp.adapt.parameters import RepairParameters
from stream_cp.model.bundle import Step
from stream_cp.settings.repair import Repair, RepairStep

_HOUR = 3600.0


class State(StrEnum):
    STEADY = "steady"
    """No incident is open."""
    ALARMED = "alarmed"
    """An alarm stands against the live calibration, and the policy waits for the labels to make a new one."""
    RECOVERING = "recovering"
    """A new calibration has been made or proposed, or would not help. The sets may still be too large."""
    RETRAINING = "retraining"
    """A model is being distilled or refitted."""
    AWAITING_APPROVAL = "awaiting-approval"
    BACKING_OFF = "backing-off"


class Event(Enum):
    ALARM = auto()
    RECALIBRATED = auto()
    RETRAIN = auto()
    JUDGED = auto()
    RESTORED = auto()
    """The sets are small again, or more rows could not make them so."""
    PROPOSED = auto()
    FAILED = auto()
    RETRY = auto()
    """A wait is over, and an incident is open."""
    RESUME = auto()
    """A wait is over, and no incident is open."""
    REPLACED = auto()
    """Somebody else has made another model live."""


_IN_EVERY_STATE = {Event.FAILED: State.BACKING_OFF, Event.REPLACED: State.STEADY}
TRANSITIONS: dict[State, dict[Event, State]] = {
    State.STEADY: {
        Event.ALARM: State.ALARMED,
        Event.PROPOSED: State.AWAITING_APPROVAL,
        **_IN_EVERY_STATE,
    },
    State.ALARMED: {
        Event.ALARM: State.ALARMED,
        Event.RECALIBRATED: State.RECOVERING,
        Event.PROPOSED: State.AWAITING_APPROVAL,
        **_IN_EVERY_STATE,
    },
    State.RECOVERING: {
        Event.ALARM: State.ALARMED,
        Event.RETRAIN: State.RETRAINING,
        Event.RESTORED: State.STEADY,
        Event.PROPOSED: State.AWAITING_APPROVAL,
        **_IN_EVERY_STATE,
    },
    State.RETRAINING: {
        Event.JUDGED: State.RECOVERING,
        Event.PROPOSED: State.AWAITING_APPROVAL,
        **_IN_EVERY_STATE,
    },
    State.AWAITING_APPROVAL: {Event.RETRY: State.RECOVERING, Event.RESUME: State.STEADY, **_IN_EVERY_STATE},
    State.BACKING_OFF: {Event.RETRY: State.ALARMED, Event.RESUME: State.STEADY, **_IN_EVERY_STATE},
}


class Incident(Struct):
    """From an alarm until the sets are as small as they were. It outlasts the calibration that it began under."""

    alarm: Alarm
    onset: int
    usual_size: float
    retrain_at: int = 0
    """The position from which this incident has enough new rows for another retraining."""


class RollbackCheck(Struct):
    """The live model is new, and will be compared with this one."""

    previous: str
    done: int = 0


class PolicyState(Struct):
    state: State = State.STEADY
    live: str = ""
    """The version that was live at the last look."""
    learnt_until: int | None = None
    """The live model has learnt no row from this position on. None until some row is known to be later than it."""
    incident: Incident | None = None
    rollback_check: RollbackCheck | None = None
    answered: list[tuple[str, str]] = []
    """The calibration and the kind of each standing alarm that has already opened an incident."""
    earliest_onset: int = 0
    """A model that returns to service may have an old alarm standing. Only the rows since its return count."""
    cool_until: int = 0
    next_attempt_at: int = 0
    """No retraining begins before this position, in whatever incident."""
    attempts: int = 0
    """The retrainings since the last one that passed."""
    retrained: list[float] = []
    """The times of the last hour's retrainings, which `--repair-budget` limits."""
    failures: int = 0
    wait_until: tuple[int, float] = (0, 0.0)
    """The position and the time that must both pass before a wait is over."""
    unreadable_teachers: list[str] = []
    """The latest versions whose teacher was reported as unreadable."""


class Facts(Protocol):
    """What the policy may ask about the live model and the examples. The answers are computed only if it asks."""

    @property
    def position(self) -> int: ...
    @property
    def round_labels(self) -> int: ...
    @property
    def capacity(self) -> int:
        """The most examples that are kept."""

    @property
    def calibration(self) -> str: ...
    @property
    def can_learn(self) -> bool:
        """False for a user's fitted teacher, whose model must not be fitted to new labels."""

    @property
    def can_refresh(self) -> bool: ...
    @property
    def refresh_busy(self) -> bool:
        """Whether refreshing is helping, or has yet to try since the last alarm."""

    def alarms(self) -> list[tuple[Alarm, int]]:
        """Those that stand against the live calibration, each with the position of its onset."""

    def usual_size(self, onset: int) -> float: ...
    def can_recalibrate(self, onset: int) -> bool: ...
    def can_retrain(self, onset: int) -> bool: ...
    def restored(self, onset: int, set_size: float) -> bool: ...


class CheckRollback(NamedTuple):
    previous: str
    rows: int


class Recalibrate(NamedTuple):
    onset: int
    reason: str


class Tighten(NamedTuple):
    """Recalibrate if the calibration has become too cautious."""


class Refresh(NamedTuple):
    """Run a round of the refresh trial, if one is due."""

    onset: int | None
    """That of the open incident."""


class Retrain(NamedTuple):
    onset: int
    set_size: float
    may_refit: bool


Command = CheckRollback | Recalibrate | Tighten | Refresh | Retrain


class Decision(Enum):
    PROMOTE = auto()
    PROPOSE = auto()
    """Store the candidate, and leave it to a person."""
    REJECT = auto()
    ROLL_BACK = auto()
    ADVISE_ROLLBACK = auto()
    REPORT_FAILURE = auto()


class RepairPolicy:
    def __init__(self, saved: PolicyState, settings: Repair, parameters: RepairParameters) -> None:
        self.saved, self._settings, self._parameters = saved, settings, parameters

    @property
    def state(self) -> State:
        return self.saved.state

    def waiting(self, position: int, now: float) -> bool:
        """Whether all work is stopped for now."""
        until_position, until_time = self.saved.wait_until
        stopped = self.state in (State.AWAITING_APPROVAL, State.BACKING_OFF)
        return stopped and (position < until_position or now < until_time)

    def due(self, facts: Facts, now: float) -> Iterator[Command]:
        """The work that is due, most urgent first. Stop at the first command that gives a result."""
        saved = self.saved
        if self.waiting(facts.position, now) or not self._allows("seal"):
            return
        if self.state in (State.AWAITING_APPROVAL, State.BACKING_OFF):
            self._move(Event.RETRY if saved.incident else Event.RESUME)
        self._take_alarms(facts)
        yield from self._rollback_check(facts)
        cool = facts.position >= saved.cool_until
        if cool:
            yield from self._recalibration(facts)
        if self._settings.refresh and self._allows("refresh") and facts.can_learn and facts.can_refresh:
            yield Refresh(saved.incident.onset if saved.incident else None)
        if cool and self.state is State.RECOVERING:
            yield from self._retraining(facts, now)

    def decide(self, kind: str, step: Step, position: int, now: float, *, pinned: bool) -> Decision:
        """What to do with a command's result, given its kind and the step that made it."""
        saved, by_hand = self.saved, self._settings.approve or pinned
        if kind == "failed":
            labels, seconds = self._parameters.failure_wait
            factor = 2 ** min(saved.failures, self._parameters.failure_doublings)
            saved.failures, saved.wait_until = (
                saved.failures + 1,
                (position + factor * labels, now + factor * seconds),
            )
            self._move(Event.FAILED)
            return Decision.REPORT_FAILURE
        if kind == "rollback":
            saved.rollback_check = None
            return Decision.ADVISE_ROLLBACK if by_hand else Decision.ROLL_BACK
        if kind == "passed" and step != "refresh":
            saved.cool_until = position + self._settings.cool_down
        # A proposed calibration is no reason to stop: a model with smaller sets may be proposed soon after it.
        if kind == "passed" and by_hand and step != "seal":
            labels, seconds = self._parameters.approval_wait
            saved.wait_until = position + labels, now + seconds
            self._move(Event.PROPOSED)
        elif self.state is State.RETRAINING:
            self._move(Event.JUDGED)
        if kind == "refused":
            return Decision.REJECT
        return Decision.PROPOSE if by_hand else Decision.PROMOTE

    def promoted(self, version: str, step: Step, learnt_until: int) -> None:
        saved = self.saved
        # A new calibration is the same student, so a rollback still means the student before it.
        if step != "seal":
            saved.rollback_check = RollbackCheck(saved.live)
        if step in ("distil", "refit"):
            saved.attempts = saved.next_attempt_at = 0
        saved.live, saved.learnt_until, saved.failures = version, learnt_until, 0

    def rolled_back(self, version: str, position: int) -> None:
        saved = self.saved
        saved.live, saved.learnt_until, saved.earliest_onset = version, position, position
        saved.cool_until = position + self._settings.cool_down

    def replaced(self, version: str, previous: str | None, position: int) -> None:
        """Somebody else made this version live. `previous` is the model to compare it with, if the loop made it."""
        saved = self.saved
        saved.earliest_onset = position if saved.live else 0
        saved.live, saved.learnt_until, saved.incident, saved.answered = version, None, None, []
        saved.rollback_check = RollbackCheck(previous) if previous else None
        saved.attempts = saved.next_attempt_at = saved.failures = 0
        self._move(Event.REPLACED)

    def _move(self, event: Event) -> None:
        """An event that the table lacks for the present state is a bug, and raises `KeyError`."""
        self.saved.state = TRANSITIONS[self.state][event]

    def _allows(self, step: RepairStep) -> bool:
        return get_args(RepairStep).index(step) <= get_args(RepairStep).index(self._settings.max_repair)

    def _take_alarms(self, facts: Facts) -> None:
        """The monitor repeats an alarm for as long as it stands, and it opens an incident only once."""
        saved, standing = self.saved, facts.alarms()
        for alarm, onset in standing:
            if (alarm.calibration, alarm.kind) not in saved.answered:
                onset = max(onset, saved.earliest_onset)
                usual = min(
                    facts.usual_size(onset), saved.incident.usual_size if saved.incident else float("inf")
                )
                saved.incident = Incident(alarm, onset, usual)
                self._move(Event.ALARM)
        saved.answered = [(alarm.calibration, alarm.kind) for alarm, _ in standing]

    def _rollback_check(self, facts: Facts) -> Iterator[Command]:
        saved, rounds = self.saved, self._parameters.rollback_rounds
        if (check := saved.rollback_check) is None or saved.learnt_until is None or not rounds:
            return
        if facts.position >= saved.learnt_until + (rows := rounds[check.done] * facts.round_labels):
            check.done += 1
            if check.done == len(rounds):
                saved.rollback_check = None
            yield CheckRollback(check.previous, rows)

    def _recalibration(self, facts: Facts) -> Iterator[Command]:
        incident = self.saved.incident
        if self.state is not State.ALARMED or incident is None:
            yield Tighten()
        elif incident.alarm.calibration != facts.calibration:
            # A refresh has brought a calibration of its own.
            self._move(Event.RECALIBRATED)
        elif facts.can_recalibrate(incident.onset):
            self._move(Event.RECALIBRATED)
            yield Recalibrate(incident.onset, incident.alarm.seen)

    def _retraining(self, facts: Facts, now: float) -> Iterator[Command]:
        saved, incident, position, settings = self.saved, self.saved.incident, facts.position, self._settings
        assert incident is not None
        first = incident.onset + self._parameters.retrain_rounds * facts.round_labels
        recent = [time for time in saved.retrained if time > now - _HOUR]
        if position < max(first, incident.retrain_at, saved.next_attempt_at):
            return
        if facts.refresh_busy or not facts.can_retrain(incident.onset):
            return
        set_size = self._parameters.restored_size * incident.usual_size
        # Once the rows of the last attempt filled the window, another attempt would have no more to learn from.
        exhausted = incident.retrain_at - incident.onset >= 2 * facts.capacity
        if exhausted or facts.restored(incident.onset, set_size):
            saved.incident = None
            self._move(Event.RESTORED)
            return
        if not self._allows("distil") or len(recent) >= settings.repair_budget:
            return
        # The next attempt waits for twice the rows, and for twice as long after each refusal.
        incident.retrain_at = position + (position - incident.onset)
        saved.retrained, saved.attempts = [*recent, now], saved.attempts + 1
        saved.next_attempt_at = position + min(settings.cool_down << saved.attempts, facts.capacity)
        self._move(Event.RETRAIN)
        yield Retrain(incident.onset, set_size, facts.can_learn and self._allows("refit"))
        # A caller with a result stops here, and `decide` moves the state. One that comes back had nothing to train.
        self._move(Event.JUDGED)
