from contextlib import closing

import numpy as np
import pytest

from stream_cp.dashboard.history import History, Point
from stream_cp.messages.alerts import read_alert
from stream_cp.model.schema import Labelled, Schema
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import Recipe
from stream_cp.simulation.stream import Stream
from stream_cp.store.store import Store
from stream_cp.training.train import train
from tests import pets
from tests.dashboard.markup import CLASSES, FEATURE, MARKUP
from tests.in_memory import Services
from tests.pets import TOPICS

EVENTS = 2400


def marked_up(data):
    size, *others = data.schema.features
    schema = Schema((type(size)(FEATURE, size.kind), *others))
    names = dict(zip(pets.CLASSES, CLASSES, strict=True))
    return Labelled(schema, data.rows, np.array([names[label] for label in data.labels], dtype=object))


@pytest.fixture(scope="session")
def watched(tmp_path_factory):
    """The monitor's last status and the history of a loop in which every name holds markup, and a feature slips."""
    made = train(marked_up(pets.draw(1500)), Recipe(teacher="linear"), Policy())
    store = Store(str(tmp_path_factory.mktemp("store")), clock=lambda: 0.0)
    store.promote(store.add(made.model, made.provenance, made.teacher).version, reason=f"trained on {MARKUP}")
    data, times, history = marked_up(pets.draw(EVENTS, 1)), np.arange(EVENTS) / 10, History()
    data.rows.numbers[EVENTS // 2 :, 0] += 4
    stream = Stream(
        data.schema, data.rows, [f"{MARKUP}{n}" for n in range(EVENTS)], data.labels, times, times + 2
    )
    with closing(Services(store, repairs=False)) as services:
        for _, records, now in stream.records(TOPICS, 40):
            public = services.step(records, now)
            history.add_alerts([read_alert(record.value) for record in pets.on(TOPICS.alerts, public)])
            history.add_point(Point.of(status := services.monitor.status(), 0.25, now))
    history.follow(store)
    return status, history
