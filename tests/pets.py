"""A small made-up world for tests of the services: cats, dogs and foxes, told apart by size, speed and coat."""

from functools import cache

import msgspec
import numpy as np

from stream_cp.model.schema import Feature, Labelled, Rows, Schema
from stream_cp.settings.pipeline import Pipeline
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import Recipe
from stream_cp.store.store import Store
from stream_cp.training.train import train
from stream_cp.transports.base import Record

TOPICS = Pipeline().topics
CLASSES = ("cat", "dog", "fox")
CENTRES = np.array([[-1.5, 0.0], [1.5, 0.0], [0.0, 2.0]])
SCHEMA = Schema((Feature("size", "number"), Feature("coat", "category"), Feature("speed", "number")))
PLAINLY = {
    name: {"size": 3 * x, "coat": "short", "speed": 3 * y - 2}
    for name, (x, y) in zip(CLASSES, CENTRES.tolist(), strict=True)
}
"""Features that leave no doubt."""


def draw(count, seed=0, *, drift_at=None):
    """From `drift_at` on, each class takes the place of the next."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(3, size=count)
    place = truth if drift_at is None else (truth + (np.arange(count) >= drift_at)) % 3
    coats = np.array(["short", "long"], dtype=object)[rng.integers(2, size=(count, 1))]
    rows = Rows((CENTRES[place] + rng.normal(size=(count, 2))).round(4), coats)
    return Labelled(SCHEMA, rows, np.array(CLASSES, dtype=object)[truth])


@cache
def trained(seed=0, **recipe):
    return train(draw(4000, seed), Recipe(teacher="linear", seed=seed, **recipe), Policy())


def stocked(url, **recipe):
    """A store whose live model knows the pets."""
    store, made = Store(str(url)), trained(**recipe)
    store.promote(store.add(made.model, made.provenance, made.teacher).version, reason="trained")
    return store


def write_csv(path, data):
    rows = zip(data.rows.numbers.tolist(), data.rows.categories[:, 0], data.labels, strict=True)
    path.write_text(
        "size,coat,speed,pet\n" + "".join(f"{x},{coat},{y},{pet}\n" for (x, y), coat, pet in rows)
    )
    return path


def event(id, features=PLAINLY["cat"], time=0.0, **fields):
    return Record(TOPICS.events, msgspec.json.encode({"id": id, "features": features}), time=time, **fields)


def label(id, name, time=0.0):
    return Record(TOPICS.labels, msgspec.json.encode({"id": id, "label": name}), time=time)


def on(topic, records):
    return [record for record in records if record.topic == topic]


def decoded(topic, records):
    return [msgspec.json.decode(record.value) for record in on(topic, records)]
