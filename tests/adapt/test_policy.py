"""The repair policy alone, with plain numbers for the facts."""

from dataclasses import dataclass, field

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_cp.adapt.handover import Alarm
from stream_cp.adapt.parameters import RepairParameters
from stream_cp.adapt.repair.policy import (
    TRANSITIONS,
    CheckRollback,
    Decision,
    PolicyState,
    Recalibrate,
    Refresh,
    RepairPolicy,
    Retrain,
    State,
)
from stream_cp.settings.repair import Repair


@dataclass
class Facts:
    position: int = 0
    calibration: str = "first"
    standing: list = field(default_factory=list)
    small_sets: bool = False
    round_labels, capacity = 250, 50_000
    can_learn, can_refresh, refresh_busy = True, False, False

    def alarms(self):
        return [(alarm, onset) for alarm, onset in self.standing if alarm.calibration == self.calibration]

    def usual_size(self, onset):
        return 1.0

    def can_recalibrate(self, onset):
        return self.position >= onset + 100

    def can_retrain(self, onset):
        return True

    def restored(self, onset, set_size):
        return self.small_sets


class Rig:
    def __init__(self, **repair):
        self.facts, self.settings = Facts(), Repair(**repair)
        self.policy = RepairPolicy(PolicyState(live="1", learnt_until=0), self.settings, RepairParameters())

    def alarm(self, onset, kind="coverage"):
        self.facts.standing.append((Alarm(kind, self.facts.calibration, "seen", "expected"), onset))

    def look(self, position, now=0.0, wanted=(Recalibrate, Retrain, CheckRollback)):
        """The first such command that is due. Any before it are taken to have given no result."""
        self.facts.position = position
        return next(
            (command for command in self.policy.due(self.facts, now) if isinstance(command, wanted)), None
        )

    def conclude(self, kind, step, now=0.0):
        decision = self.policy.decide(kind, step, self.facts.position, now, pinned=False)
        if decision is Decision.PROMOTE:
            self.facts.calibration += "+"
            self.policy.promoted(f"{self.policy.saved.live}+", step, self.facts.position)
        return decision

    def restart(self):
        saved = msgspec.json.decode(msgspec.json.encode(self.policy.saved), type=PolicyState)
        self.policy = RepairPolicy(saved, self.settings, RepairParameters())

    def recovering(self, onset=1000):
        self.alarm(onset)
        assert self.look(onset + 100) == Recalibrate(onset, "seen")
        self.conclude("passed", "seal")
        return self


def test_an_incident_goes_from_an_alarm_through_recalibration_and_retraining_to_its_end():
    rig = Rig()
    rig.alarm(onset=1000)
    assert (rig.look(1050), rig.policy.state) == (None, State.ALARMED)
    assert rig.look(1100) == Recalibrate(1000, "seen")
    assert (rig.conclude("passed", "seal"), rig.policy.state) == (Decision.PROMOTE, State.RECOVERING)
    assert rig.look(2050) is None, "the cool-down"
    assert (rig.look(2100), rig.policy.state) == (Retrain(1000, 1.1, may_refit=True), State.RETRAINING)
    assert (rig.conclude("passed", "refit"), rig.policy.state) == (Decision.PROMOTE, State.RECOVERING)
    assert rig.look(2600) == CheckRollback("1+", 500)
    rig.facts.small_sets = True
    assert (rig.look(3200), rig.policy.state) == (None, State.STEADY)


def test_an_alarm_that_was_answered_opens_no_second_incident_even_after_a_restart():
    rig = Rig(approve=True, max_repair="seal").recovering()
    rig.restart()
    assert (rig.look(50_000), rig.policy.state) == (None, State.RECOVERING)


def test_the_budget_holds_across_a_restart_and_frees_up_after_an_hour():
    rig = Rig(repair_budget=1).recovering()
    assert isinstance(rig.look(3000, now=10), Retrain)
    assert rig.conclude("refused", "refit") is Decision.REJECT
    rig.restart()
    assert rig.look(20_000, now=3609) is None
    assert isinstance(rig.look(20_000, now=3611), Retrain)


def test_each_refusal_doubles_the_wait():
    rig, attempts = Rig().recovering(), []
    for position in range(1100, 40_000, 100):
        if rig.look(position):
            attempts.append(position)
            rig.conclude("refused", "refit")
    assert attempts == [2100, 4100, 8100, 16_100, 32_100]


def test_after_a_failure_it_waits_for_both_labels_and_time_and_then_tries_again():
    rig = Rig()
    rig.alarm(onset=0)
    assert rig.look(100)
    assert (rig.conclude("failed", "seal"), rig.policy.state) == (Decision.REPORT_FAILURE, State.BACKING_OFF)
    assert (rig.look(599, now=100), rig.look(600, now=9)) == (None, None)
    assert rig.look(600, now=10) == Recalibrate(0, "seen")


def test_a_proposal_stops_all_work_until_a_person_answers():
    rig = Rig(approve=True).recovering()
    rig.facts.can_refresh = True
    assert rig.look(1400, wanted=Refresh) == Refresh(onset=1000)
    assert (rig.conclude("passed", "refresh"), rig.policy.state) == (
        Decision.PROPOSE,
        State.AWAITING_APPROVAL,
    )
    assert rig.look(10_000, now=599, wanted=object) is None
    rig.policy.replaced("2", previous="1", position=10_000)
    assert rig.policy.state is State.STEADY


def test_a_model_that_returns_with_an_old_alarm_is_recalibrated_only_on_rows_since_its_return():
    rig = Rig().recovering(onset=1000)
    rig.look(1200)
    rig.facts.calibration = "first"
    rig.policy.rolled_back("1", position=5000)
    assert rig.look(6000) == Recalibrate(5000, "seen")


@pytest.mark.parametrize(
    ("most", "command"), [("seal", None), ("distil", Retrain(1000, 1.1, may_refit=False))]
)
def test_max_repair_caps_the_escalation(most, command):
    assert Rig(max_repair=most).recovering().look(5000) == command


def test_every_state_can_be_reached_and_leads_back_to_steady():
    def reachable(state):
        found = {state}
        while more := {after for each in found for after in TRANSITIONS[each].values()} - found:
            found |= more
        return found

    assert all(reachable(state) == set(State) for state in State)


actions = st.sampled_from(["alarm", "passed", "refused", "failed", "nothing", "replace", "restart", "shrink"])


@settings(max_examples=150)
@given(st.lists(st.tuples(actions, st.sampled_from([50, 700, 4000])), max_size=40), st.booleans())
def test_no_history_leaves_the_table_or_passes_the_budget(history, approve):
    rig, retrainings = Rig(approve=approve, repair_budget=2, cool_down=100), []
    rig.facts.can_refresh = True
    for number, (action, labels) in enumerate(history):
        position = rig.facts.position + labels
        now, wanted = position / 10, () if action == "nothing" else (Recalibrate, Retrain, CheckRollback)
        if action == "alarm":
            rig.alarm(position - 30, kind=str(number))
        elif action == "replace":
            rig.policy.replaced(str(number), None, position)
        elif action == "restart":
            rig.restart()
        rig.facts.small_sets = action == "shrink"
        if command := rig.look(position, now, wanted + (Refresh,) * (action == "passed")):
            step = {Recalibrate: "seal", Refresh: "refresh"}.get(type(command), "refit")
            kind = action if action in ("refused", "failed") else "passed"
            rig.conclude("rollback" if isinstance(command, CheckRollback) else kind, step, now)
            retrainings += [now] * isinstance(command, Retrain)
        assert rig.policy.state is not State.RETRAINING
        assert sum(time > now - 3600 for time in retrainings) <= 2
        assert rig.policy.saved.incident or rig.policy.state not in (State.ALARMED, State.RECOVERING)
