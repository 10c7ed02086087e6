"""When a silence is a problem without --stale-after. Each stream is looked at every ten minutes of simulated time."""

import msgspec
import pytest

from stream_cp.services.monitor.health import Facts, HealthCheck, HealthState, Traffic
from stream_cp.services.monitor.runner import Snapshot
from stream_cp.settings.labels import DAY, Monitoring
from stream_cp.simulation.loop import LoopSettings, first_status
from tests.pets import TOPICS

HOUR, STEP = 3600, 600
STATUS = first_status(LoopSettings())


def first_named(
    days, events, labels, *, answered=lambda time: True, joins=True, stale_after=None, **settings
):
    """When each kind of problem was first named. `events` and `labels` say whether any come at a time."""
    state, first = HealthState.start(0.0), {}
    sent = scored = labelled = 0
    for time in range(STEP, int(days * DAY), STEP):
        sent, labelled = sent + events(time), labelled + labels(time)
        scored = sent if answered(time) else scored
        counts = {"observations": scored, "labels": labelled, "labels_joined": labelled * joins}
        snapshot = Snapshot(msgspec.structs.replace(STATUS, counts=counts), 0.0, time)
        # The monitor is restarted before every look.
        state = msgspec.json.decode(msgspec.json.encode(state), type=HealthState)
        check = HealthCheck(state, TOPICS, Monitoring(**settings), stale_after)
        for problem in check.look(Facts(Traffic(sent, scored, labelled, 0), snapshot), time):
            first.setdefault(problem.kind, (time, problem.text))
    return first


def always(time):
    return True


def office_hours(time):
    return time // DAY % 7 < 5 and 8 * HOUR <= time % DAY < 18 * HOUR


@pytest.mark.parametrize(
    "events",
    [
        lambda time: time % (7 * HOUR) == 0,
        lambda time: time % DAY == 2 * HOUR,
        lambda time: time % DAY < 8 * HOUR,
    ],
    ids=["every seven hours", "a nightly batch", "by day"],
)
def test_a_quiet_stream_is_no_problem(events):
    assert first_named(20, events, events) == {}


def test_a_stream_that_rests_at_weekends_is_no_problem():
    assert first_named(30, office_hours, office_hours) == {}


@pytest.mark.parametrize("settings", [{"horizon": 45 * DAY}, {"maturity": 31 * DAY}])
@pytest.mark.parametrize(
    "labels",
    [lambda time: time > 30 * DAY, lambda time: time % (30 * DAY) == 0],
    ids=["steadily", "in batches"],
)
def test_labels_that_take_a_month_are_no_problem(labels, settings):
    assert first_named(130, always, labels, **settings) == {}


def test_the_first_labels_get_their_maturity_on_top_of_stale_after():
    assert first_named(32, always, lambda time: time > 30 * DAY, maturity=30 * DAY, stale_after=HOUR) == {}


@pytest.mark.parametrize("kind", ["no-events", "no-labels"])
def test_a_steady_stream_that_stops_is_named_within_about_an_hour_even_after_an_earlier_outage(kind):
    def flows(time):
        return not 0.2 * DAY < time < 0.9 * DAY and time < 5 * DAY

    found = first_named(6, flows if kind == "no-events" else always, flows)
    assert list(found) == [kind]
    assert 5 * DAY + HOUR <= found[kind][0] <= 5 * DAY + HOUR + 2 * STEP


def test_events_without_answers_need_no_history():
    found = first_named(0.1, always, lambda time: False, answered=lambda time: time < HOUR)
    assert {kind: time for kind, (time, _) in found.items()} == {"no-scorer": HOUR + STEP}


def test_labels_that_match_no_event_are_named_as_that():
    found = first_named(0.1, always, always, joins=False, stale_after=HOUR)
    assert "have joined an event" in found["no-labels"][1]
