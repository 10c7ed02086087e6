"""Makes the files in this folder. They stand for what users hold, so they are not made again for a later release.

    git worktree add ../released f406781
    PYTHONPATH=../released python tests/upgrade/format_1/make.py

The imports are those of that commit. Its ensembles are cut to a few trees, to keep the files small.
"""

import gzip
import json
import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

import msgspec
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from stream_cp.messages.columns import unpack
from stream_cp.store.champion import Champion
from stream_cp.training.teachers.storing import load_teacher

from stream_cp.messages.codec import JSON
from stream_cp.messages.internal import Control
from stream_cp.services.monitor.database import Database
from stream_cp.services.monitor.own_scorer import OwnScorer
from stream_cp.services.monitor.service import Monitor
from stream_cp.services.scorer import Scorer
from stream_cp.settings.labels import Monitoring, OwnScoring
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import Recipe
from stream_cp.store.store import Store
from stream_cp.training.train import train
from stream_cp.transports.base import Record
from tests import pets

HERE = Path(__file__).parent
TREES = 4
RECIPES = {
    "network-linear": Recipe(teacher="linear"),
    "network-forest": Recipe(teacher="forest"),
    "exact-forest": Recipe(teacher="forest", student="exact"),
    "exact-boosting": Recipe(teacher="boosting", student="exact"),
    "paper-forest": Recipe(teacher="linear", student="forest"),
    "network-online": Recipe(teacher="online"),
    "exact-own": Recipe(student="exact"),
}
EVENTS, WAITING = 1500, 100


class Forest(RandomForestClassifier):
    """It makes a small forest. It is a class because the released code also passes it to `isinstance`."""

    def __new__(cls, _, **settings):
        return RandomForestClassifier(TREES, **settings)


def write(name, value):
    (HERE / name).write_text(json.dumps(msgspec.to_builtins(value), separators=(",", ":")) + "\n")


def make_bundle(name, recipe):
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["coat"]), remainder="passthrough"
    )
    own = make_pipeline(columns, LogisticRegression()) if name == "exact-own" else None
    with (
        patch("stream_cp.training.teachers.trees.RandomForestClassifier", Forest),
        patch(
            "stream_cp.training.teachers.trees.HistGradientBoostingClassifier",
            partial(HistGradientBoostingClassifier, max_iter=TREES),
        ),
        patch(
            "sklearn.ensemble.RandomForestRegressor", lambda _, **rest: RandomForestRegressor(TREES, **rest)
        ),
    ):
        made = train(pets.draw(600), recipe, Policy(), teacher=own)
    store, rows = Store(str(HERE / name)), pets.draw(20, 1).rows
    bundle = store.load(store.add(made.model, made.provenance, made.teacher, made.exact.seal).version)
    store.promote(bundle.version, reason="trained")
    teacher = load_teacher(made.teacher, bundle.manifest.recipe, pets.SCHEMA, pets.CLASSES)
    expected = {
        "student": bundle.model.student.predict(rows).tolist(),
        "p_values": bundle.model(rows, []).sealed.tolist(),
        "teacher": teacher.predict(rows).tolist(),
    }
    write(f"{name}/expected.json", expected)


def make_monitor(name, store):
    """Events come one a second, and their labels 100 seconds later. Without a store, the scorer is a user's own."""
    data, settings = pets.draw(EVENTS, 5, drift_at=1000), Monitoring(horizon=300.0)
    scorer = store and Scorer(Champion(store), pets.TOPICS)
    own = None if store else OwnScorer(None, OwnScoring(own_scorer=True), JSON)

    def scored(numbers, now):
        if own:
            nearest = ((data.rows.numbers[:, None] - pets.CENTRES) ** 2).sum(axis=2).argsort()[:, :2]
            messages = ({"id": n, "set": [pets.CLASSES[k] for k in nearest[n]]} for n in numbers)
            return [Record(pets.TOPICS.predictions, json.dumps(each).encode(), time=now) for each in messages]
        rows = {n: (*data.rows.numbers[n].tolist(), data.rows.categories[n, 0]) for n in numbers}
        events = [
            pets.event(n, dict(zip(("size", "speed", "coat"), x, strict=True)), now) for n, x in rows.items()
        ]
        return pets.on(pets.TOPICS.observations, scorer.handle(events, now))

    def labels(numbers, now):
        return [pets.label(n, data.labels[n], now) for n in numbers if n >= 0]

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "monitor.sqlite"
        database = Database(path, settings.disk_budget)
        monitor, alerts = Monitor(database, store, pets.TOPICS, settings, own=own), []
        for now in range(50, EVENTS + 1, 50):
            late = labels(range(now - 50 - WAITING, now - WAITING), now)
            alerts += pets.on(
                pets.TOPICS.alerts, monitor.handle(scored(range(now - 50, now), now) + late, now)
            )
            if (control := monitor.control()) and scorer:
                scorer.steer(control)
                thresholds = unpack(control[0].value, Control).thresholds
        monitor.handle([pets.label("early", "cat", EVENTS)], EVENTS)
        monitor.save()
        database.put("time", float(EVENTS))
        database.commit({(pets.TOPICS.labels, 0): EVENTS - WAITING}, alerts)
        expected = {"status": monitor.status(), "unsent": [alert.value.decode() for alert in alerts]}
        expected["thresholds"] = [(t.revision, t.scores.tolist()) for t in thresholds] if scorer else []
        monitor.handle(labels(range(EVENTS - WAITING, EVENTS), EVENTS + 100), EVENTS + 100)
        expected["status_after_the_waiting_labels"] = monitor.status()
        database.close()
        (HERE / f"{name}.sqlite.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))
    write(f"{name}.json", expected)


if __name__ == "__main__":
    for name, recipe in RECIPES.items():
        make_bundle(name, recipe)
    make_monitor("monitor", Store(str(HERE / "network-linear")))
    make_monitor("monitor-of-own-scorer", None)
