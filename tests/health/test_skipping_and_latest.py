"""Filters and `--join latest`, on a real broker."""

import time

import pytest

from stream_cp.transports.base import Record
from tests import pets

pytestmark = pytest.mark.kafka


def test_a_filter_that_lets_nothing_through_is_named_and_is_not_taken_for_a_dead_scorer(open_pipeline):
    pipeline = open_pipeline(event_filter="kind == 'order'", delivery="exactly-once").up()
    pipeline.labels = False
    pipeline.feed()
    assert "skipped every message" in pipeline.named("no-events")["text"]
    assert "no-scorer" not in pipeline.problems()
    counted = [line for line in pipeline.scorer.get("/metrics").splitlines() if 'reason="filtered"' in line]
    assert float(counted[0].split()[-1]) > 0


def test_labels_wait_for_a_scorer_that_is_away(open_pipeline):
    pipeline = open_pipeline(join="latest").up()

    def visit(name):
        topics = pipeline.topics
        pipeline.send([Record(topics.events, pets.event(n, pets.PLAINLY[name]).value) for n in range(50)])
        time.sleep(0.01)
        pipeline.send([Record(topics.labels, pets.label(n, name).value) for n in range(50)])

    visit("cat")
    pipeline.wait(lambda: pipeline.count("outcomes") == 50)
    pipeline.scorer.stop()
    visit("dog")
    pipeline.named("no-scorer")
    visit("fox")
    pipeline.start("score")
    pipeline.wait(lambda: pipeline.count("outcomes") == 150)
    assert (pipeline.board()["status"]["total"]["coverage"]["value"], pipeline.count("labels_corrected")) == (
        1,
        0,
    )
