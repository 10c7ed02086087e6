import sqlite3
from collections import Counter
from contextlib import closing

import numpy as np

from stream_cp.join.early_labels import EarlyLabels
from stream_cp.services.monitor.database import Database


def test_waiting_labels_match_a_plain_list_through_repeats_expiry_and_restarts():
    rng, sql, counts = np.random.default_rng(0), sqlite3.connect(":memory:"), Counter()
    early, waiting, taken, unmatched = EarlyLabels(sql, counts), [], 0, 0
    for step in range(400):
        keys = rng.integers(300, size=rng.integers(1, 40 if step % 9 else 300))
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


def test_the_labels_of_a_format_2_state_still_wait_in_their_order(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "state.sqlite"
    labels = [(3 * n, int(rng.integers(50)), f"name {n}", n + 0.5, n % 2, float(n)) for n in range(250)]
    with closing(sqlite3.connect(path)) as old, old:
        old.executescript("""
            PRAGMA user_version = 2;
            CREATE TABLE early (place INTEGER PRIMARY KEY, key INT, label TEXT, time REAL, awaited INT, arrived REAL);
            CREATE INDEX early_by_arrival ON early (arrived);
        """)
        old.executemany("INSERT INTO early VALUES (?, ?, ?, ?, ?, ?)", labels)

    with closing(Database(path, 10**7)) as database:
        early = EarlyLabels(database.sql, counts := Counter(labels_waiting=125))
        early.expire(20)
        assert counts == {"labels_waiting": 115, "labels_unmatched": 10}
        assert list(zip(*early.take(np.arange(50)), strict=True)) == [label[1:4] for label in labels[20:]]
        assert counts["labels_waiting"] == 0
