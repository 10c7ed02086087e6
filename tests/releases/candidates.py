"""Models of the pets that differ in how good they are, in their features and in their classes."""

from functools import cache

import numpy as np

from stream_cp.model.schema import Feature, Labelled, Rows, Schema
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import Recipe
from stream_cp.training.train import train
from tests import pets


@cache
def made(*numbers, classes=pets.CLASSES):
    """A model that takes these numbers. Without "speed" it is clearly worse, and "weight" is in no event."""
    data = pets.draw(3000, 21)
    data = data[np.isin(data.labels, classes)]
    columns = {
        "size": data.rows.numbers[:, 0],
        "speed": data.rows.numbers[:, 1],
        "weight": data.rows.numbers[:, 1],
    }
    schema = Schema(tuple(Feature(name, "number") for name in numbers))
    rows = Rows.of_numbers(np.column_stack([columns[name] for name in numbers]))
    return train(Labelled(schema, rows, data.labels), Recipe(teacher="linear"), Policy())


def staged(store, *numbers, **options):
    trained = made(*numbers, **options)
    return store.add(trained.model, trained.provenance, trained.teacher).version


def miscalibrated(store):
    """It ranks the classes as well as the live model does, but its calibration came from easy rows alone."""
    trained, data = pets.trained(), pets.draw(3000, 22)
    easy = data[trained.model.student.predict(data.rows).max(axis=1) > 0.97]
    model = trained.model.recalibrated(easy, np.random.default_rng(0))
    return store.add(model, trained.provenance).version
