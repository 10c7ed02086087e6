import sqlite3
from collections import Counter

import numpy as np

from stream_cp.join.early_labels import EarlyLabels


def test_waiting_labels_match_a_plain_list_through_repeats_expiry_and_restarts():
    rng, sql, counts = np.random.default_rng(0), sqlite3.connect(":memory:"), Counter()
    early, waiting, taken, unmatched = EarlyLabels(sql, counts), [], 0, 0
    for step in range(400):
        keys = rng.integers(300, size=rng.integers(1, 40))
        names = np.array([f"{step}-{n}" for n in range(len(keys))], dtype=object)
        times, awaited = step + rng.normal(0, 3, len(keys)), rng.random(len(keys)) < 0.8
        early.park(keys, names, times, times, awaited)
        waiting += zip(keys.tolist(), names, times.tolist(), awaited.tolist(), strict=True)
        if step % 37 == 0:
            early = EarlyLabels(sql, counts)

        events = rng.choice(300, 30, replace=False)
        found = list(zip(*early.take(events) or (), strict=True))
        assert found == [label[:3] for label in waiting if label[0] in events]
        taken += len(found)
        waiting = [label for label in waiting if label[0] not in events]

        early.expire(step - 10)
        unmatched += sum(label[3] for label in waiting if label[2] < step - 10)
        waiting = [label for label in waiting if label[2] >= step - 10]
        assert counts["labels_unmatched"] == unmatched
        assert counts["labels_waiting"] == sum(label[3] for label in waiting)
    assert min(taken, unmatched) > 1000
