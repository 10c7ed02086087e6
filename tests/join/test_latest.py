"""`--join latest`: an id is scored many times, and a label is for its latest event before the label."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stream_cp
from stream_cp.join.index import Index
from tests import pets
from tests.pets import PLAINLY, label
from tests.services.test_monitor import Rig


@pytest.fixture
def rig(tmp_path):
    return Rig(pets.stocked(tmp_path / "store"), tmp_path / "state.sqlite", join="latest", maturity=5.0)


@pytest.mark.parametrize("restart", [False, True])
def test_each_label_goes_to_the_latest_event_before_it(rig, restart):
    for at, name in ((0, "cat"), (10, "dog"), (20, "fox")):
        rig.observe("pet", at=at, features=PLAINLY[name])
    if restart:
        rig.restart()
    rig.handle([label("pet", "dog", 15), label("pet", "fox", 20), label("pet", "cat", 9)], 30)
    assert rig.counted == (3, 3)
    assert rig.monitor.counts["repeated_ids"] == 0


def test_a_label_waits_for_the_scorer_and_survives_a_restart(rig):
    rig.observe("pet", at=0, features=PLAINLY["cat"])
    rig.monitor.handle([label("pet", "dog", 11)], 40, complete_until=9)
    rig.restart()
    scored = rig.scorer.handle([pets.event("pet", PLAINLY["dog"], 10)], 10)
    rig.monitor.handle(pets.on(pets.TOPICS.observations, scored), 41, complete_until=9)
    assert rig.counted == (0, 0)
    rig.monitor.handle([], 60, complete_until=math.inf)
    assert (rig.counted, rig.monitor.counts["labels_joined"]) == ((1, 1), 1)


def test_a_label_from_before_every_event_has_none(rig):
    rig.label("pet", "cat", at=1)
    rig.observe("pet", at=2)
    rig.handle([], 50)
    assert (rig.counted, rig.monitor.counts["labels_unmatched"]) == ((0, 0), 1)


entries = st.tuples(st.integers(0, 3), st.integers(0, 6).map(float))


@given(st.lists(st.lists(entries, min_size=1, max_size=6), max_size=6), st.lists(entries, min_size=1))
def test_the_index_finds_what_a_search_of_every_entry_finds(blocks, sought):
    index, every = Index(), []
    for block in blocks:
        keys, times = map(np.array, zip(*block, strict=True))
        index.add(keys, len(every) + np.arange(len(block)), times)
        every += block
    expected = [
        max(((t, place) for place, (k, t) in enumerate(every) if k == key and t <= until), default=(0, -1))[1]
        for key, until in sought
    ]
    assert index.find_latest(*map(np.array, zip(*sought, strict=True))).tolist() == expected


def test_the_online_estimator_joins_a_few_ids_many_times():
    data, model = (
        pets.draw(1200),
        stream_cp.OnlineConformalClassifier(warmup=400, teacher="linear", join="latest"),
    )
    for number, ((size, speed), name) in enumerate(zip(data.rows.numbers.tolist(), data.labels, strict=True)):
        model.answer_one({"size": size, "speed": speed}, id=number % 7)
        model.learn_label(number % 7, name)
    total = model.status()["total"]["coverage"]
    assert total["count"] == 800
    assert total["value"] > 0.9 - 4 * math.sqrt(0.09 / 800)
