"""The streams that the ablation runs on: real ones, and simulated ones whose drift is known."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from benchmarks import drift
from stream_cp.model.schema import Feature, Labelled, Rows, Schema
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import Recipe
from stream_cp.settings.tables import Columns
from stream_cp.simulation.stream import Stream
from stream_cp.store.files import MemoryFiles
from stream_cp.store.store import Store
from stream_cp.tables.inference import labelled
from stream_cp.tables.table import Table
from stream_cp.training.train import train

WARMUP, EVENTS, CHANGE = 2000, 8000, 2000
"""A simulated stream has this many events after its warm-up, and begins to change at event `CHANGE`."""
REAL = {
    "electricity": "electricity",
    "weather": "weather",
    "insects": "insects_gradual_balanced",
    "bank": "bank_additional_full",
}
LATE = tuple(f"late {name}" for name in REAL)
"""The same, with labels 1,000 events late in place of 100."""
SPARSE = tuple(f"sparse {name}" for name in REAL)
"""The same, with a label for one event in ten."""
SIMULATED = ("steady", "abrupt", "gradual", "late", "bursty")
_FEATURES, _CLASSES = 8, 5
_FRAUD_WARMUP, _FRAUD_EVENTS = 100_000, 80_000
_LONGER = {
    "straggler": 24_000,
    "stragglers": 10_000,
    "twice": 18_000,
    "tied": 15_000,
    "selective": 10_000,
}


@dataclass(frozen=True)
class Case:
    stream: Stream
    truth: np.ndarray
    """The true classes, which the stream's labels may differ from."""
    files: dict

    def store(self):
        """A new store, which holds the first model."""
        return Store(MemoryFiles(dict(self.files)))


def _world(seed, moved, signal):
    """Gaussian classes. `moved` says for each event how far their centres have turned to other places, from 0 to 1."""
    rng, moved = np.random.default_rng(seed), np.concatenate([np.zeros(WARMUP), moved])
    # Each class lies along an axis of its own, so that every seed gives an equally hard stream.
    before, after = (np.eye(_FEATURES)[axes] for axes in ([0, 1, 2, 3, 4], [1, 0, 5, 6, 7]))
    truth = rng.integers(_CLASSES, size=len(moved))
    angle = moved[:, None] * np.pi / 2
    numbers = signal * (np.cos(angle) * before[truth] + np.sin(angle) * after[truth])
    schema = Schema(tuple(Feature(f"x{n}", "number") for n in range(_FEATURES)))
    rows = Rows.of_numbers(numbers + rng.normal(size=numbers.shape))
    return Labelled(schema, rows, np.array([f"c{n}" for n in truth], dtype=object))


def _simulated(name, seed):
    """The rows with their true classes, the labels that are sent, when each is sent, and the training settings."""
    events = _LONGER.get(name, EVENTS)
    time, recipe, signal = np.arange(events, dtype=float), {"teacher": "linear"}, 2.2
    after, due = time >= CHANGE, time + 100
    moved = {
        "steady": 0 * time,
        "stuck": 0 * time,
        "fainter": 0 * time,
        "tied": time >= events - 3000,
        "selective": 0 * time,
        "stragglers": time >= 7000,
        "gradual": np.clip((time - CHANGE) / (EVENTS - CHANGE), 0, 1),
        "returning": after & (time < CHANGE + 1500),
        "straggler": time >= events - 3000,
        "twice": 1.0 * (after & (time < 5000)) + 0.6 * (time >= 15_000),
    }.get(name, after)
    if name == "late":
        due = time + 1000
    elif name == "bursty":
        due = (time // 1500 + 1) * 1500
    elif name == "straggler":
        due[10] = events - 3500
    elif name == "stragglers":
        due[:200] += 5000
        due[np.random.default_rng(seed).random(events) < 0.08] = np.inf
    elif name == "fainter":
        due, signal = time + 1000, np.concatenate([np.full(WARMUP, 4.0), np.where(after, 1.5, 4.0)])[:, None]
    data = _world(seed, moved, signal)
    if name == "tied":
        # For a long spell each class has the very same features, so no threshold can miss a tenth of them.
        spell = slice(WARMUP, WARMUP + events - 3000)
        data.rows.numbers[spell] = 6 * np.eye(_FEATURES)[[int(label[1:]) for label in data.labels[spell]]]
    sent = np.where(after, "c0", data.labels[WARMUP:]) if name == "stuck" else data.labels[WARMUP:]
    return data, sent.astype(object), due, recipe


def _fraud(seed):
    """0.3% of the rows are fraud, which shows in two other features from the change on."""
    rng, time = np.random.default_rng(seed), np.arange(-_FRAUD_WARMUP, _FRAUD_EVENTS)
    fraud, numbers = rng.random(len(time)) < 0.003, rng.normal(size=(len(time), 4))
    numbers[fraud & (time < CHANGE), :2] += 2.8
    numbers[fraud & (time >= CHANGE), 2:] += 2.8
    schema = Schema(tuple(Feature(f"x{n}", "number") for n in range(4)))
    return Labelled(schema, Rows.of_numbers(numbers), np.where(fraud, "fraud", "legit").astype(object))


@cache
def _real(folder, name):
    return labelled(Table.from_frame(drift.read(folder, REAL[name], shuffle=False)), Columns(label="label"))


@cache
def case(folder, name, seed):
    warmup = _FRAUD_WARMUP if name == "fraud" else WARMUP
    kind, _, name = name.rpartition(" ")
    if name in (*REAL, "fraud"):
        data = _real(folder, name) if name in REAL else _fraud(seed)
        recipe = {} if name in REAL else {"teacher": "linear", "mondrian": True}
        sent, due = (
            data.labels[warmup:],
            np.arange(len(data) - warmup) + (1000.0 if kind == "late" else 100.0),
        )
        if kind == "sparse":
            due[np.random.default_rng(seed).random(len(due)) >= 0.1] = np.inf
    else:
        data, sent, due, recipe = _simulated(name, seed)
    made = train(data[:warmup], Recipe(ordered=True, seed=seed, **recipe), Policy())
    store = Store(files := MemoryFiles())
    store.promote(store.add(made.model, made.provenance, made.teacher).version, reason="trained")
    rest, times = data[warmup:], np.arange(len(sent), dtype=float)
    stream = Stream(data.schema, rest.rows, [str(n) for n in range(len(sent))], sent, times, due)
    return Case(stream, rest.labels, files.contents)
