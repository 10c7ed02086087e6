import numpy as np
from msgspec.structs import replace

from stream_cp.dashboard.history import KEPT, History, Point
from stream_cp.store.store import Store

DAY = 86_400


def at(*times):
    history = History()
    for time in times:
        history.add_point(Point(time, 0, 0, 1.0, 0.0))
    return [point.time for point in history.points]


def test_older_points_are_thinned_and_the_oldest_dropped():
    end = 40 * DAY
    times = np.array(
        at(*range(0, end - 7200, 3000), *range(end - 7200, end - 700, 20), *range(end - 700, end + 1))
    )
    assert end - 30 * DAY < times[0] < end - 29 * DAY
    assert times[-600:].tolist() == list(range(end - 599, end + 1))
    assert np.diff(times[(times > end - 7000) & (times < end - 700)]).tolist() == [60] * 104
    assert len(times) < 600 + 360 + 720


def test_a_dip_of_one_second_survives_a_month_at_its_true_time():
    history, dip = History(), 1234
    for time in (*range(1200, 1300), *range(1300, 29 * DAY, 1800)):
        coverage = 0.6 if time == dip else 0.9
        history.add_point(Point(time, 0, 0, 1.0, 0.0, 0.9, coverage, coverage - 0.02, coverage + 0.02))
    assert [(point.time, point.coverage) for point in history.points if point.time < 3600] == [(dip, 0.6)]


def test_points_stay_in_order_when_the_clock_is_set_back():
    assert at(10, 11, 12, 13, 11.5) == [10, 11, 11.5]


def test_an_alert_sent_twice_is_kept_once_and_only_the_latest_are_kept(watched):
    history, alerts = History(), [replace(watched[1].alerts[0], id=str(n)) for n in range(KEPT + 5)]
    history.add_alerts(alerts)
    history.add_alerts(alerts[-3:])
    assert history.alerts == alerts[5:]


def test_every_move_is_noted_and_refreshes_do_not_push_out_the_rest(tmp_path):
    store, history = Store(str(tmp_path)), History()
    for reasons in (
        ["trained"],
        ["refit: coverage fell"],
        ["refresh: it helps"] * (KEPT + 5),
        ["by hand"],
        [],
    ):
        for reason in reasons:
            store.promote("1-00000000", reason=reason)
        history.follow(store)
    expected = ["trained", "refit: coverage fell", *["refresh: it helps"] * KEPT, "by hand"]
    assert [model.reason for model in history.models] == expected


def test_a_saved_history_loads_as_it_was(watched, tmp_path):
    watched[1].save(tmp_path / "new" / "pets.history")
    assert History.load(tmp_path / "new" / "pets.history") == watched[1]


def test_a_history_that_was_cut_off_starts_again_with_a_warning(tmp_path, caplog):
    (tmp_path / "pets.history").write_text('{"points": [{"ti')
    assert History.load(tmp_path / "pets.history") == History()
    assert "starts again" in caplog.text
