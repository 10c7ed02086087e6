"""A made-up world for tests of repair: four classes, each of which lifts one of four numbers."""

import numpy as np
from msgspec.structs import replace as revised

from stream_cp.model.schema import Labelled, Rows
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import Recipe
from stream_cp.simulation.stream import Stream
from stream_cp.store.store import Store
from stream_cp.training.train import train
from tests.drifting import SCHEMA

NAMES = np.array(["ant", "bee", "cat", "dog"], dtype=object)


def rows(count, seed, *, turn=0, prior=(1, 1, 1, 0), by_colour=False):
    """Each class lifts one number, and `turn` changes which. With `by_colour`, new categories tell instead."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(4, count, p=np.divide(prior, sum(prior)))
    numbers = rng.standard_normal((count, 4)) + 3 * np.eye(4)[(truth + turn) % 4] * (not by_colour)
    colours = (
        NAMES[truth] + "-coloured" if by_colour else rng.choice(np.array(["red", "blue"], object), count)
    )
    return Labelled(SCHEMA, Rows(numbers, colours[:, None]), NAMES[truth])


def trained_store(path, data=None, frozen=False, **recipe):
    store, made = (
        Store(str(path)),
        train(data or rows(1500, 0), Recipe(**{"teacher": "linear"} | recipe), Policy()),
    )
    provenance = revised(made.provenance, frozen_teacher=frozen)
    store.promote(store.add(made.model, provenance, made.teacher).version, reason="trained")
    return store


def stream_of(*parts, delay=200):
    """One event a second, with each label so many seconds late."""
    labels = np.concatenate([part.labels for part in parts])
    times = np.arange(len(labels), dtype=float)
    features, ids = Rows.concatenate([part.rows for part in parts]), [f"e{n}" for n in range(len(labels))]
    return Stream(SCHEMA, features, ids, labels, times, times + delay)
