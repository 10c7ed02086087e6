"""What the monitor shows of events that have no labels yet."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from stream_cp.adapt.predictor import Predictor
from stream_cp.model.schema import Labelled, Rows
from stream_cp.settings.labels import Monitoring
from stream_cp.settings.policy import Policy
from stream_cp.settings.repair import Repair
from stream_cp.settings.tracking import Tracking
from stream_cp.simulation.loop import Loop, LoopSettings
from stream_cp.simulation.stream import Stream
from tests import pets

FROZEN = LoopSettings(
    monitoring=Monitoring(window=5000), tracking=Tracking(track=False), repair=Repair(max_repair="none")
)


def seen(store, data, *, labelled=False):
    """The monitor's figures after these events, and their true coverage and accuracy."""
    times, ids = np.arange(len(data), dtype=float), list(map(str, range(len(data))))
    with closing(Loop(store, FROZEN)) as loop:
        for rows, labels, now in Stream(data.schema, data.rows, ids, data.labels, times, times).batches(250):
            loop.answer(data.rows[rows], ids[rows], times[rows])
            loop.turn(labels if labelled else None, now)
        verdicts, truth = loop.predict(data.rows, ids).verdicts, np.searchsorted(pets.CLASSES, data.labels)
        actual = verdicts.sets[np.arange(len(data)), truth].mean(), (verdicts.top == truth).mean()
        return loop.monitor.status().before_labels, verdicts, actual


def hard(seed):
    """Events from where the classes meet. What the features mean has not changed."""
    data = pets.draw(20_000, seed)
    return data[np.hypot(*(data.rows.numbers - [0, 0.5]).T) < 1.3][:5000]


@pytest.fixture
def store(tmp_path):
    return pets.stocked(tmp_path)


def test_the_first_event_is_shown_beside_training(store):
    found, verdicts, _ = seen(store, pets.draw(1, 1))
    assert (found.now.events, found.now.set_size) == (1, verdicts.sets.sum())
    assert found.now.predicted == {pets.CLASSES[verdicts.top[0]]: 1.0}
    assert abs(found.training.predicted["fox"] - 1 / 3) < 4 * np.sqrt(2 / 9 / found.training.events)


def test_the_estimate_follows_a_move_to_harder_events(store):
    found, verdicts, (coverage, accuracy) = seen(store, hard(1))
    reference = store.choose(None).manifest.reference
    assert found.now.set_size == pytest.approx(verdicts.sets.sum(axis=1).mean())
    assert found.now.credibility < found.training.credibility - 0.15
    # The chances come from the calibration rows, of which about a quarter are like these events.
    error = 3 * np.sqrt(0.25 / (found.training.events / 4))
    assert abs(found.estimate.accuracy - accuracy) < error < reference.accuracy - accuracy
    assert abs(found.estimate.coverage - coverage) < abs(reference.coverage - coverage) / 2


def test_the_estimate_is_blind_to_a_change_of_meaning_and_says_so(store):
    found, _, (_, accuracy) = seen(store, pets.draw(3000, 2, drift_at=0))
    assert found.estimate.accuracy > 0.8 > 0.2 > accuracy
    assert not found.estimate.checked
    assert "cannot see a change in what the features mean" in found.estimate.note


@pytest.mark.parametrize("scores_mislead", [False, True])
def test_the_estimate_is_shown_only_while_it_beats_assuming_no_change(store, scores_mislead):
    """Easy and hard stretches take turns. Where the scores mislead, the easy ones have more wrong labels."""
    rng, predictor, parts = np.random.default_rng(0), Predictor(pets.trained().model, Policy()), []
    for seed in range(12):
        part = (hard(seed) if seed % 2 else pets.draw(1000, seed))[:1000]
        if scores_mislead:
            top = predictor(part.rows, [""] * len(part)).scored.top
            shifted = (top + (rng.random(len(part)) < 0.15 * (1 + 2 * (seed % 2 == 0)))) % 3
            part = replace(part, labels=np.array(pets.CLASSES, object)[shifted])
        parts.append(part)
    data = Labelled(
        pets.SCHEMA, Rows.concatenate([p.rows for p in parts]), np.concatenate([p.labels for p in parts])
    )
    assert (seen(store, data, labelled=True)[0].estimate.accuracy is None) == scores_mislead
