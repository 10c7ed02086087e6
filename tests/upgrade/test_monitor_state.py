"""The state that an earlier release's monitor left: 100 events wait for labels, and an alarm stands."""

import gzip
import json
import sqlite3
from contextlib import closing

import msgspec
import numpy as np
import pytest

from stream_cp.adapt.handover import Control, Examples
from stream_cp.messages.codec import JSON
from stream_cp.messages.internal import read_internal
from stream_cp.services.monitor import migration
from stream_cp.services.monitor.database import Database
from stream_cp.services.monitor.own_scorer import OwnScorer
from stream_cp.services.monitor.service import MonitorService
from stream_cp.services.scorer.service import Scorer
from stream_cp.settings.labels import Monitoring, OwnScoring
from stream_cp.store.live_model import LiveModel
from stream_cp.store.store import Store
from stream_cp.transports.base import Record
from tests import pets
from tests.pets import TOPICS, decoded, on
from tests.upgrade.stored import FORMAT_1

SETTINGS = Monitoring(horizon=300.0)
STORE = Store(str(FORMAT_1 / "network-linear"))
WAITING = [pets.label(n, name, 1600) for n, name in enumerate(pets.draw(1500, 5, drift_at=1000).labels)][
    1400:
]


class Upgraded:
    def __init__(self, name, folder):
        self.own, self.path = name != "monitor", folder / "monitor.sqlite"
        self.expected = json.loads((FORMAT_1 / f"{name}.json").read_text())
        self.path.write_bytes(gzip.decompress((FORMAT_1 / f"{name}.sqlite.gz").read_bytes()))

    def open(self):
        own = OwnScorer(None, OwnScoring(own_scorer=True), JSON) if self.own else None
        self.database = Database(self.path, SETTINGS.disk_budget)
        self.monitor = MonitorService(self.database, None if own else STORE, TOPICS, SETTINGS, own=own)
        return self

    def restart(self):
        self.monitor.save()
        self.database.commit(self.database.offsets(), [])
        self.database.close()
        self.open()

    def assert_status(self, name):
        """Whatever the earlier release reported is reported again, but for the size of the file."""
        found, expected = json.loads(msgspec.json.encode(self.monitor.status())), self.expected[name]
        found["labels"]["disk_bytes"] = expected["labels"]["disk_bytes"]
        found["counts"] = {key: found["counts"].get(key, 0) for key in expected["counts"]}
        assert {key: found[key] for key in expected} == expected


@pytest.fixture(params=["monitor", "monitor-of-own-scorer"])
def upgraded(request, tmp_path):
    upgraded = Upgraded(request.param, tmp_path).open()
    yield upgraded
    upgraded.database.close()


def test_it_opens_whole_and_again_after_a_restart(upgraded):
    for _ in range(2):
        upgraded.assert_status("status")
        assert upgraded.monitor.status().alarms == ["coverage"]
        assert upgraded.database.offsets() == {(TOPICS.labels, 0): 1400}
        assert [record.value.decode() for record in upgraded.database.unsent()] == upgraded.expected["unsent"]
        [control] = upgraded.monitor.control()
        thresholds = read_internal(control, Control).thresholds
        assert [[each.revision, each.scores.tolist()] for each in thresholds] == upgraded.expected[
            "thresholds"
        ]
        upgraded.restart()


def test_the_waiting_events_get_their_labels_and_the_alarm_is_not_raised_again(upgraded):
    outputs = upgraded.monitor.handle(WAITING, 1600)
    upgraded.assert_status("status_after_the_waiting_labels")
    assert decoded(TOPICS.alerts, outputs) == []
    examples = [read_internal(record, Examples) for record in on(TOPICS.examples, outputs)]
    assert sum(len(each.outcomes) for each in examples) == (0 if upgraded.own else 100)
    if not upgraded.own:
        # The classes changed places 500 labels ago.
        assert [(alarm.kind, alarm.onset) for alarm in examples[-1].alarms] == [("coverage", 500)]


@pytest.mark.parametrize("upgraded", ["monitor-of-own-scorer"], indirect=True)
def test_a_label_that_came_before_the_upgrade_finds_its_event_after_it(upgraded):
    message = Record(TOPICS.predictions, b'{"id": "early", "set": ["cat"]}', time=1600)
    upgraded.monitor.handle([*WAITING, message], 1600)
    counts = upgraded.monitor.status().counts
    assert (counts["labels_waiting"], counts["outcomes"]) == (0, 1501)


@pytest.mark.parametrize("upgraded", ["monitor"], indirect=True)
def test_tracking_goes_on_and_holds_coverage(upgraded):
    scorer, data = Scorer(LiveModel(STORE), TOPICS), pets.draw(3000, 6, drift_at=0)
    predictions, alerts, labels = [], [], WAITING
    for start in range(0, len(data), 100):
        now, numbers = 1600 + start, range(start, start + 100)
        scorer.read_control(upgraded.monitor.control())
        events = [
            pets.event(f"new-{n}", {"size": size, "speed": speed, "coat": data.rows.categories[n, 0]}, now)
            for n, (size, speed) in zip(numbers, data.rows.numbers[numbers].tolist(), strict=True)
        ]
        outputs = scorer.handle(events, now)
        predictions += decoded(TOPICS.predictions, outputs)
        alerts += decoded(
            TOPICS.alerts, upgraded.monitor.handle(on(TOPICS.observations, outputs) + labels, now)
        )
        labels = [pets.label(f"new-{n}", data.labels[n], now + 100) for n in numbers]

    revisions = [prediction["revision"] for prediction in predictions[::100]]
    assert revisions[0] == upgraded.expected["thresholds"][0][0]
    assert revisions == sorted(set(revisions))
    covered = [name in each["set"] for name, each in zip(data.labels, predictions, strict=True)]
    assert np.mean(covered) > 0.9 - 3 * (0.09 / len(data)) ** 0.5
    warnings = [alert for alert in alerts if alert["severity"] == "warning"]
    assert (warnings, upgraded.monitor.status().alarms) == ([], ["coverage"])


def test_a_crash_during_the_migration_leaves_format_1_whole(tmp_path, monkeypatch):
    def killed(sql):
        migration.migrate_from_format_1(sql)
        sql.close()
        raise SystemExit

    upgraded = Upgraded("monitor", tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr("stream_cp.services.monitor.database.migrate_from_format_1", killed)
        with pytest.raises(SystemExit):
            upgraded.open()
    with closing(sqlite3.connect(upgraded.path)) as sql:
        assert sql.execute("PRAGMA user_version").fetchone() == (1,)
    with closing(upgraded.open().database):
        upgraded.assert_status("status")
