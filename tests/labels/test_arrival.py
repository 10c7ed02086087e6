"""Labels in bursts, grouped by class, and later than the disk can hold."""

from contextlib import closing

import numpy as np
import pytest

from stream_cp.model.schema import Rows, class_indices
from stream_cp.settings.labels import Monitoring
from stream_cp.simulation.loop import LoopSettings
from stream_cp.simulation.replay import replay
from stream_cp.simulation.stream import Stream
from tests import pets
from tests.in_memory import Services
from tests.pets import TOPICS

BURST = 10_000


def stream_of(data, label_times):
    times = np.arange(len(data), dtype=float)
    return Stream(
        data.schema, data.rows, list(map(str, range(len(data)))), data.labels, times, label_times(times)
    )


@pytest.mark.parametrize("arrival", ["in order", "in bursts", "grouped by class"])
def test_without_drift_no_order_of_labels_raises_an_alarm_or_loses_coverage(tmp_path, arrival):
    data = pets.draw(5 * BURST, 7)
    label_times = {
        "in order": lambda times: times + 800,
        "in bursts": lambda times: (times // BURST + 1) * BURST,
        "grouped by class": lambda times: (
            (times // BURST + 1) * BURST + 600 * class_indices(data.labels, pets.CLASSES)
        ),
    }
    *_, result = replay(stream_of(data, label_times[arrival]), pets.stocked(tmp_path))
    assert [alert for _, alert in result.alerts if alert.severity == "warning"] == []
    assert result.status.counts["outcomes"] >= 3 * BURST
    assert result.trace.raw_covered.reshape(-1, BURST).mean(axis=1).min() >= 0.85


def test_with_ten_times_the_budget_in_flight_the_disk_holds_and_sampled_labels_join(tmp_path):
    budget, delay, event_bytes = 4_000_000, 40_000, 1000
    data = pets.draw(4 * delay, 8)
    bulky = Rows(data.rows.numbers, np.full((len(data), 1), "x" * event_bytes, dtype=object))
    stream = stream_of(type(data)(data.schema, bulky, data.labels), lambda times: times + delay)
    assert delay * event_bytes == 10 * budget

    loop, state = (
        LoopSettings(monitoring=Monitoring(horizon=1.25 * delay, disk_budget=budget)),
        tmp_path / "state",
    )
    sizes, kept = [], []
    with closing(Services(pets.stocked(tmp_path / "store"), loop, state / "monitor.sqlite")) as services:
        counts = services.monitor.counts
        for _, records, now in stream.records(TOPICS, 200):
            services.step(records, now)
            sizes.append(sum(file.stat().st_size for file in state.iterdir()))
            kept.append(counts["observations"] - counts["observations_unsampled"])
        share = services.monitor.status().labels.sampled_share

    assert max(sizes) <= budget
    sampled_and_labelled = kept[-1 - delay // 200]
    assert counts["labels_joined"] >= 0.99 * sampled_and_labelled
    assert counts["labels_unmatched"] + counts["labels_waiting"] <= 0.01 * counts["labels_joined"]
    # The share is not needlessly low: the budget is 60% used, and about half of that is ids and page slack.
    assert 1 / 5 < share * 1.25 * delay * event_bytes / budget < 1
