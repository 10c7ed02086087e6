"""A pipeline that an earlier release set up is upgraded one service at a time, on a real broker."""

import numpy as np
import pytest

from stream_cp.transports.base import Record
from tests import pets
from tests.deployed import Deployment, values

pytestmark = pytest.mark.kafka

DATA = pets.draw(9000, 5, drift_at=3000)


def send(deployment, events=(), labels=()):
    topics, rows = deployment.topics, DATA.rows
    features = [
        dict(zip(("size", "speed", "coat"), (*rows.numbers[n].tolist(), rows.categories[n, 0]), strict=True))
        for n in events
    ]
    deployment.send(
        [Record(topics.events, pets.event(n, x).value) for n, x in zip(events, features, strict=True)]
        + [Record(topics.labels, pets.label(n, DATA.labels[n]).value) for n in labels]
    )


def count(monitor, name):
    return (monitor.status() or {"counts": {}})["counts"].get(name)


@pytest.mark.parametrize("order", [("monitor", "score"), ("score", "monitor")], ids="-then-".join)
def test_the_loop_goes_on_from_what_an_earlier_release_stored(kafka, tmp_path, released, order):
    with Deployment(kafka, tmp_path, environment={"STREAM_CP_MATURITY": "1s"}) as deployment:
        table = pets.write_csv(tmp_path / "pets.csv", pets.draw(3000))
        deployment.run("train", table, "--label", "pet", "--teacher", "linear", environment=released)
        deployment.create_topics()
        predictions = deployment.follow(deployment.topics.predictions)
        running = {
            name: deployment.start(name, environment=released) for name in ("score", "monitor", "recalibrate")
        }

        def feed(start, end):
            """The last hundred events always wait for their labels, so each upgrade finds some waiting."""
            send(deployment, range(start, end), range(max(start - 100, 0), end - 100))
            deployment.wait(lambda: count(running["monitor"], "outcomes") == end - 100)
            deployment.wait(lambda: count(running["monitor"], "observations") == end)

        def revision():
            return values(predictions())[-1]["revision"]

        feed(0, 1000)
        feed(1000, 1500)
        # Only the present release writes headers, so this shows that the earlier one is what runs.
        assert not any(record.headers for record in deployment.read_whole(deployment.topics.observations))
        for step, name in enumerate(order):
            before, last_revision, start = running["monitor"].status(), revision(), 1500 + 600 * step
            assert running[name].stop() == 0
            running[name] = deployment.start(name)
            after = deployment.wait(running["monitor"].status)
            for part in ("total", "rolling", "by_class", "counts"):
                assert after[part] == before[part]
            feed(start, start + 300)
            feed(start + 300, start + 600)
            assert revision() > last_revision
        assert "rebuilding" not in deployment.logs(tail=10**9)
        assert "skipped offset" not in deployment.logs(tail=10**9)

        assert running["recalibrate"].stop() == 0
        recalibrator = deployment.start("recalibrate")
        deployment.wait(lambda: recalibrator.role() == "active")
        for start in range(2700, 7200, 500):
            feed(start, start + 500)
        # The classes have changed places, so the sets are small again only once a new model has learnt that.
        deployment.wait(lambda: "refresh" in deployment.run("models", "list"))
        for start in range(7200, 9000, 300):
            feed(start, start + 300)
        answers = values(predictions())
    assert sorted(int(answer["id"]) for answer in answers) == list(range(9000))
    latest = [answer for answer in answers if int(answer["id"]) >= 8000]
    covered = np.mean([DATA.labels[int(answer["id"])] in answer["set"] for answer in latest])
    assert covered > 0.9 - 4 * (0.09 / len(latest)) ** 0.5
    assert np.mean([len(answer["set"]) for answer in latest]) < 1.6
