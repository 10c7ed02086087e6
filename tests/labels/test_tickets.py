"""The ticket-routing recipe in docs/labels.md, where getting a label depends on the prediction."""

from contextlib import closing

import numpy as np
import pytest

from stream_cp.messages.labels import label_record
from stream_cp.settings.labels import Monitoring
from stream_cp.settings.scoring import Output
from stream_cp.simulation.loop import LoopSettings
from stream_cp.simulation.stream import event_records
from tests import pets
from tests.in_memory import Services
from tests.pets import TOPICS, decoded

BATCH = 200


def route(store, tickets, is_labelled, loop=LoopSettings()):
    """Runs the loop, labelling a batch later those tickets for which `is_labelled(prediction, truth)`."""
    predictions, alerts, labels = [], [], []
    with closing(Services(store, loop)) as services:
        for start in range(0, len(tickets), BATCH):
            batch = tickets[start : start + BATCH]
            events = event_records(
                TOPICS, pets.SCHEMA, batch.rows, list(map(str, range(start, start + BATCH)))
            )
            public = services.step(events + labels, now=float(start))
            pairs = zip(found := decoded(TOPICS.predictions, public), batch.labels, strict=True)
            labels = [
                label_record(TOPICS, one["id"], truth) for one, truth in pairs if is_labelled(one, truth)
            ]
            predictions += found
            alerts += decoded(TOPICS.alerts, public)
        covered = np.array(
            [truth in one["set"] for one, truth in zip(predictions, tickets.labels, strict=True)]
        )
        return predictions, covered, alerts, services.monitor.status()


def sampling_error(*counts):
    return np.sqrt(0.1 * 0.9 * sum(1 / count for count in counts))


@pytest.mark.parametrize(
    "is_labelled",
    [lambda one, _: one["decision"] is None, lambda one, truth: one["prediction"] != truth],
    ids=["only abstentions", "only corrections"],
)
def test_with_selective_labels_the_monitor_alerts_and_nothing_adapts(tmp_path, is_labelled):
    store = pets.stocked(tmp_path)
    predictions, covered, alerts, status = route(store, pets.draw(20_000, 1), is_labelled)
    assert [alert["kind"] for alert in alerts] == ["selective-labels"]
    assert "--audit-share" in alerts[0]["action"]
    assert status.paused
    assert {(one["model"], one["revision"]) for one in predictions} == {(store.live().version, 0)}
    assert covered.mean() >= 0.9 - 3 * sampling_error(len(covered), pets.trained().model.calibration.rows[0])


def test_with_an_audit_share_it_adapts_and_reports_the_true_coverage(tmp_path):
    predictions, covered, alerts, status = route(
        pets.stocked(tmp_path),
        pets.draw(100_000, 2, drift_at=20_000),
        lambda one, _: one["decision"] is None or one["audit"],
        LoopSettings(output=Output(audit_share=0.02)),
    )
    assert "coverage" in {alert["kind"] for alert in alerts}
    assert not status.paused
    reported = status.total.coverage
    assert abs(reported.count - 2000) < 4 * np.sqrt(2000)
    assert abs(reported.value - covered.mean()) < 3 * np.sqrt(covered.var() / reported.count)
    assert covered[20_000:20_200].mean() < 0.5
    assert covered[-30_000:].mean() >= 0.9 - 3 * sampling_error(0.02 * 30_000)
    assert np.mean([len(one["set"]) for one in predictions[-10_000:]]) < 1.6


def test_when_silence_means_right_corrections_are_enough(tmp_path):
    loop = LoopSettings(monitoring=Monitoring(unlabelled="predicted", maturity=2.0 * BATCH))
    _, covered, alerts, status = route(
        pets.stocked(tmp_path), pets.draw(10_000, 3), lambda one, truth: one["prediction"] != truth, loop
    )
    assert not [alert for alert in alerts if alert["severity"] == "warning"]
    assert status.total.coverage.value == pytest.approx(covered[: -2 * BATCH].mean())


def test_labels_for_a_random_tenth_are_trusted(tmp_path):
    rng = np.random.default_rng(0)
    predictions, _, alerts, status = route(
        pets.stocked(tmp_path), pets.draw(20_000, 4), lambda *_: rng.random() < 0.1
    )
    assert not [alert for alert in alerts if alert["severity"] == "warning"]
    assert predictions[-1]["revision"] > 0
    assert status.labels.labelled_share == pytest.approx(0.1, abs=4 * sampling_error(10_000))
