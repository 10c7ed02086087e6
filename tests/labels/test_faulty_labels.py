"""Labels and timestamps that are wrong, in ways that once made the loop fail in silence."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from stream_cp.services.monitor.merged_reader import MergedReader
from stream_cp.settings.labels import Monitoring
from stream_cp.settings.repair import Repair
from stream_cp.simulation.loop import LoopSettings
from stream_cp.simulation.replay import replay
from stream_cp.transports.base import Topic
from tests.animals import rows, stream_of, trained_store
from tests.in_memory import Services
from tests.pets import TOPICS, decoded, on
from tests.transports.memory import MemoryTransport

HOURS = 3600.0
TRACKING_ALONE = Repair(max_repair="none")


def last(stream, store, **settings):
    *_, result = replay(stream, store, LoopSettings(**settings))
    return result


def stuck_alerts(result):
    return [(at, alert) for at, alert in result.alerts if alert.kind == "stuck-labels"]


def test_one_very_late_label_changes_nothing_about_the_next_drift(tmp_path):
    prompt = stream_of(rows(12_500, 1), rows(2000, 2, turn=1), delay=100)
    late = replace(prompt, label_times=prompt.label_times + 12_000 * (np.arange(len(prompt)) == 10))
    store, monitoring = trained_store(tmp_path), Monitoring(maturity=120.0)
    results = [last(stream, store, monitoring=monitoring, repair=TRACKING_ALONE) for stream in (prompt, late)]
    without, with_it = (result.trace.covered[12_500:].mean() for result in results)
    assert with_it == pytest.approx(without, abs=0.01)
    assert with_it > 0.82


def test_a_few_labels_that_really_are_hours_late_do_not_hold_up_the_others(tmp_path):
    stream = stream_of(rows(7000, 1), rows(3000, 2, turn=1), delay=100)
    stream.label_times[:200] += 6000
    stream.labels[::20] = None
    result = last(stream, trained_store(tmp_path), repair=TRACKING_ALONE)
    assert result.status.labels.p99_delay > 6000
    assert result.status.labels.maturity < 150
    assert np.nanmean(result.trace.covered[7000:]) > 0.85


@pytest.mark.parametrize("wrong", [slice(1000, 1200), slice(0, None, 3)], ids=["200", "a third"])
@pytest.mark.parametrize("hours", [-6, 6])
@pytest.mark.parametrize("topic", [TOPICS.events, TOPICS.labels])
def test_timestamps_from_a_wrong_clock_do_not_stop_adaptation(tmp_path, topic, hours, wrong):
    """The monitor's time comes from its real reader here, as a wrong timestamp could mislead that too."""
    stream, start, wall = stream_of(rows(2500, 1), rows(3000, 2, turn=1), delay=100), 1.7e9, [0.0]
    truth, skewed = stream.labels.copy(), {id.encode() for id in stream.ids[wrong]}
    stream.labels[::20] = None
    transport, topics, sets = MemoryTransport(), (TOPICS.observations, TOPICS.labels), []
    transport.ensure_topics(list(map(Topic, topics)), create=True)
    reader = MergedReader({transport.reader([name], {}): 1000 for name in topics}, {}, 0, lambda: wall[0])
    with closing(Services(trained_store(tmp_path), repairs=False)) as services:
        for _, records, now in stream.records(TOPICS, 50):
            wall[0] = start + now
            for record in records:
                record.time += start + hours * HOURS * (record.topic == topic and record.key in skewed)
            outputs = services.scorer.handle(on(TOPICS.events, records), wall[0])
            sets += [each["set"] for each in decoded(TOPICS.predictions, outputs)]
            transport.writer().send(on(TOPICS.observations, outputs) + on(TOPICS.labels, records))
            services.monitor.handle(reader.poll(), reader.now, wall[0])
            services.scorer.read_control(services.monitor.control())
        status = services.monitor.status()

    covered = np.array([label in found for label, found in zip(truth, sets, strict=True)])
    assert status.labels.maturity < 300
    assert covered[2500:].mean() > 0.85
    assert status.rolling.coverage.value == pytest.approx(covered[-1200:-200].mean(), abs=0.02)


def stuck(parts, name, start, end=None):
    """The stream with each label between two events replaced by one name, and the true classes."""
    stream = stream_of(*parts, delay=100)
    truth = stream.labels.copy()
    stream.labels[start:end] = name
    return stream, truth


@pytest.mark.parametrize(
    ("name", "prior", "start"),
    [
        ("cat", (1, 1, 1, 0), 1000),
        ("unknown", (1, 1, 1, 0), 1000),
        ("cat", (1, 1, 1, 0), 0),
        ("ant", (18, 1, 1, 0), 2000),
    ],
    ids=["a class", "a default value", "from the start", "the commonest class"],
)
def test_labels_that_become_all_one_class_pause_adaptation_and_are_named(tmp_path, name, prior, start):
    stream, truth = stuck([rows(5000, 1, prior=prior)], name, start)
    store, predictions = trained_store(tmp_path, rows(1500, 0, prior=prior)), []
    for result in replay(stream, store):
        predictions += result.predictions

    [(paused_at, alert)] = stuck_alerts(result)
    assert [swap for swap in result.swaps if swap[0] > paused_at] == []
    assert f'"{name}"' in alert.seen
    assert f"--confirm-labels {name}" in alert.action
    assert "all one class" in result.status.paused
    assert np.mean([label in each.set for label, each in zip(truth, predictions, strict=True)][-2000:]) > 0.87
    assert {each.prediction for each in predictions[-2000:]} == {"ant", "bee", "cat"}


def test_a_stray_label_of_another_class_does_not_hide_stuck_labels(tmp_path):
    stream, truth = stuck([rows(5000, 1)], "cat", 1000)
    stream.labels[::50] = truth[::50]
    assert [alert.severity for _, alert in stuck_alerts(last(stream, trained_store(tmp_path)))] == ["warning"]


def test_adaptation_resumes_by_itself_once_the_labels_are_mended(tmp_path):
    stream, _ = stuck([rows(7000, 1)], "cat", 1000, 3000)
    result = last(stream, trained_store(tmp_path))
    (_, paused), (at, resumed) = stuck_alerts(result)
    assert (paused.severity, resumed.severity, result.status.paused) == ("warning", "info", None)
    assert 3100 < at <= 3200
    assert result.trace.size[-1000:].mean() < 1.1


def test_a_person_can_confirm_that_the_labels_are_real(tmp_path):
    stream, _ = stuck([rows(5000, 1)], "cat", 500)
    with closing(Services(trained_store(tmp_path / "store"), state=tmp_path / "state")) as services:
        for batch, records, now in stream.records(TOPICS, 50):
            outputs = services.step(records, now)
            if batch.stop == 1500:
                assert services.monitor.status().paused
                services.settings = LoopSettings(monitoring=Monitoring(confirm_labels=("cat",)))
                services.restart_monitor()
        assert services.monitor.status().paused is None
    assert {each["prediction"] for each in decoded(TOPICS.predictions, outputs)} == {"cat"}


@pytest.mark.parametrize("turn", [0, 1], ids=["predicted rightly", "predicted as another class"])
def test_a_long_run_of_one_class_that_shows_in_the_events_is_not_taken_for_a_fault(tmp_path, turn):
    stream = stream_of(rows(1000, 1), rows(2500, 2, prior=(1, 0, 0, 0), turn=turn))
    assert stuck_alerts(last(stream, trained_store(tmp_path))) == []


def test_labels_that_are_lost_at_random_just_as_the_predictions_change_pause_nothing_for_long(tmp_path):
    stream = stream_of(rows(3000, 1, prior=(10, 1, 1, 0)), rows(4000, 2, prior=(1, 1, 10, 0)), delay=100)
    stream.labels[3000:][np.random.default_rng(0).random(4000) < 0.9] = None
    assert last(stream, trained_store(tmp_path), repair=TRACKING_ALONE).status.paused is None
