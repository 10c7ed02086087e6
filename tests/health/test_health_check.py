"""When a silence is a problem without --stale-after. Each stream is looked at every ten minutes of simulated time."""

import msgspec
import pytest

from stream_cp.services.monitor.backlog import Backlog, BacklogMeter
from stream_cp.services.monitor.health import Facts, HealthCheck, HealthState
from stream_cp.services.monitor.runner import Snapshot
from stream_cp.services.monitor.traffic import Traffic
from stream_cp.settings.labels import DAY, Monitoring
from stream_cp.simulation.loop import LoopSettings, first_status
from tests.pets import TOPICS

HOUR, STEP = 3600, 600
STATUS = first_status(LoopSettings())


def first_named(days, events, labels, *, joins=True, stale_after=None, **settings):
    """When each kind of problem was first named. `events` and `labels` say whether any come at a time."""
    state, first = HealthState.start(0.0), {}
    sent = labelled = 0
    for time in range(STEP, int(days * DAY), STEP):
        sent, labelled = sent + events(time), labelled + labels(time)
        counts = {"observations": sent, "labels": labelled, "labels_joined": labelled * joins}
        snapshot = Snapshot(msgspec.structs.replace(STATUS, counts=counts), 0.0, time)
        # The monitor is restarted before every look.
        state = msgspec.json.decode(msgspec.json.encode(state), type=HealthState)
        check = HealthCheck(state, TOPICS, Monitoring(**settings), stale_after)
        for problem in check.look(Facts(Traffic(sent, sent, 0), snapshot), time):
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


def test_one_stuck_partition_is_found_and_a_transaction_marker_is_not_taken_for_an_event():
    moving, marked, stuck = (("events", number) for number in range(3))
    meter = BacklogMeter(lambda positions: {stuck} & positions.keys())
    for now in range(1, 10):
        backlog = meter.measure({moving: 50 * now, marked: 7}, {moving: 50 * now + 3, marked: 8}, now)
    assert backlog == Backlog(None, 9)
    for now in range(10, 20):
        backlog = meter.measure(
            {moving: 50 * now, marked: 7, stuck: 4}, {moving: 50 * now, marked: 8, stuck: 5}, now
        )
    assert backlog == Backlog(10, 10)


def kinds_after(seconds, traffic, counts, live=None, serving=lambda now: {}, **status):
    """`traffic`, `counts` and `serving` give what is seen at each second."""
    check = HealthCheck(HealthState.start(0.0), TOPICS, Monitoring(), None)
    for now in range(1, seconds):
        seen = msgspec.structs.replace(STATUS, counts=counts(now), events_by_model=serving(now), **status)
        snapshot = Snapshot(seen, 0.0, now)
        problems = check.look(Facts(traffic(now), snapshot, live=live), now)
    return {problem.kind: problem.text for problem in problems}


def flowing(now):
    return Traffic(100 * now, 100 * now, 0)


def counted(now):
    return {"observations": 100 * now, "labels": now, "labels_joined": now}


def test_scorers_that_fall_behind_keep_an_old_model_or_go_unheard_are_named():
    assert kinds_after(400, flowing, counted, "1-a", lambda now: {"1-a": now}) == {}
    assert kinds_after(400, flowing, counted, "2-b", lambda now: {"1-a": now}).keys() == {"old-model"}
    split = kinds_after(400, flowing, counted, "2-b", lambda now: {"1-a": now // 5, "2-b": now})
    assert "Model 1-a is serving" in split["old-model"]
    assert kinds_after(400, flowing, counted, "2-b", lambda now: {"1-a": min(now, 300), "2-b": now}) == {}
    assert kinds_after(400, flowing, lambda now: counted(1)).keys() == {"unwatched-model"}
    slow = kinds_after(400, lambda now: flowing(now)._replace(backlog=Backlog(None, 1)), counted)
    assert slow.keys() == {"scorer-behind"}


def test_a_few_labels_that_are_all_bad_are_not_hidden_by_many_good_events():
    found = kinds_after(
        400,
        lambda now: Traffic(100 * now, 100 * now, 2 * now),
        lambda now: counted(now) | {"dead_letters": now},
    )
    assert found["dead-letters"].startswith("Many recent labels")


def test_dead_letters_from_before_the_monitor_began_are_no_problem():
    assert kinds_after(400, lambda now: Traffic(1000, 800, 200), lambda now: counted(8)) == {}


def test_labels_that_match_no_event_are_named_as_that():
    found = first_named(0.1, always, always, joins=False, stale_after=HOUR)
    assert "have joined an event" in found["no-labels"][1]


@pytest.mark.parametrize(("good_until", "kinds"), [(100, {"unmatched-labels"}), (0, set())])
def test_labels_that_mostly_stop_joining_are_named_unless_they_never_did_join(good_until, kinds):
    def counts(now):
        joined = 100 * min(now, good_until) + 5 * max(now - good_until, 0)
        return counted(now) | {"labels": 100 * now, "labels_joined": joined}

    assert kinds_after(400, flowing, counts).keys() == kinds


def test_under_a_steady_lag_events_are_known_to_be_answered_only_that_long_ago():
    meter, partition, lag = BacklogMeter(set), ("events", 0), 60
    for now in range(1, 300):
        meter.measure({partition: 10 * max(now - lag, 0)}, {partition: 10 * now}, now)
        assert meter.answered_until == max(now - lag, 0)
