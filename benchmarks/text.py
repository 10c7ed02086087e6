"""Accuracy, set size, speed and memory on raw text, beside the encoder itself and two cheap peers.

    python -m benchmarks.text DATA_FOLDER WORK_FOLDER [--steps ours peers quality speed] [--rounds 3]

The data folder holds banking77_text.csv.gz and symptom2disease_text.csv.gz. Each is split in file order: 60% to train
on, 20% to calibrate on and 20% to test on. The steps `ours` and `peers` fit the models into the work folder, and the
other two measure them.
"""

import argparse
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import joblib
import msgspec
import numpy as np
import pandas as pd

import stream_cp as cp
from benchmarks import text_peers
from benchmarks.arena import NATIVE, Arena, cpu_seconds
from benchmarks.text_peers import DELTA, ENCODER
from benchmarks.work import control, hardware, ratios, spread
from stream_cp.adapt.predictor import Predictor
from stream_cp.model.schema import Rows, class_indices
from stream_cp.store.store import Store
from stream_cp.training.fidelity import r_squared
from stream_cp.transports.base import Record
from tests.broker import LocalBroker

DATA = ("banking77", "symptom2disease")
OURS = {"default": {}, "encoder-as-teacher": {"encoder": ENCODER}}
EVENTS, SECONDS = 600_000, 3.0


def parts(folder, name):
    table = pd.read_csv(folder / f"{name}_text.csv.gz")
    first, second = len(table) * 6 // 10, len(table) * 8 // 10
    return table[:first], table[first:second], table[second:]


def fit_ours(data, work):
    for name in DATA:
        train, calibrate, _ = parts(data, name)
        for kind, settings in OURS.items():
            began, model = time.process_time(), cp.ConformalClassifier(delta=DELTA, **settings)
            model.fit(train[["text"]], train.label, calibration=(calibrate[["text"]], calibrate.label))
            model.save(work / name / kind)
            print(f"Trained {kind} on {name} in {time.process_time() - began:.0f} CPU-seconds.", flush=True)


def fit_peers(data, work):
    train, calibrate, _ = parts(data, DATA[0])
    for kind, peer in text_peers.PEERS.items():
        joblib.dump(text_peers.fit(peer(), train, calibrate), work / f"{kind}.joblib")


def quality(data, work):
    print("| Data | Model | Accuracy | Coverage | Set size | R² |\n|---|---|---|---|---|---|")

    def line(name, kind, top, sets, truth, r2=""):
        covered, size = sets[np.arange(len(truth)), truth].mean(), np.maximum(sets.sum(axis=1), 1).mean()
        print(f"| {name} | {kind} | {(top == truth).mean():.3f} | {covered:.3f} | {size:.3f} | {r2} |")

    def verdicts(model, policy, test):
        rows = Rows(np.empty((len(test), 0)), test[["text"]].to_numpy(object))
        return Predictor(model, policy)(rows, list(map(str, range(len(test))))).verdicts

    for name in DATA:
        test = parts(data, name)[2]
        for kind in OURS:
            store = Store(str(work / name / kind))
            bundle = store.choose(None)
            truth = class_indices(test.label.to_numpy(object), bundle.model.classes)
            ours, exact = (
                verdicts(each, bundle.manifest.policy, test) for each in (bundle.model, store.exact(bundle))
            )
            line(name, kind, ours.top, ours.sets, truth, f"{r_squared(exact.p, ours.p):.3f}")
        line(name, "the encoder itself", exact.top, exact.sets, truth)
        for kind in text_peers.PEERS if name == DATA[0] else ():
            peer = joblib.load(work / f"{kind}.joblib")
            top, sets = peer.predict(test.text.tolist())
            # As in our own sets, the top class stands in an empty one.
            sets[np.arange(len(top)), top] = True
            line(name, f"{kind} with MAPIE", top, sets, np.searchsorted(peer.classes, test.label))


def measured(arena, contender):
    """Events a CPU-second, from the end of one batch to the end of a later one; and the peak memory in MB."""
    with arena.entered(contender) as (process, pipeline):

        def after_a_batch():
            before = arena.count(pipeline.topics.predictions)
            while arena.count(pipeline.topics.predictions) == before:
                assert process.poll() is None, "a contender has crashed"
                time.sleep(0.01)
            time.sleep(0.05)
            return arena.count(pipeline.topics.predictions), cpu_seconds(process)

        after_a_batch()
        (first, began), until = after_a_batch(), time.monotonic() + SECONDS
        while (last := after_a_batch())[0] < 0.7 * EVENTS and time.monotonic() < until:
            pass
        status = Path(f"/proc/{process.pid}/status").read_text()
        return (last[0] - first) / (last[1] - began), int(status.partition("VmHWM:")[2].split()[0]) / 1024


def speed(data, work, rounds, only):
    # No text comes twice within a batch, so nothing gains from repeats.
    texts, results = parts(data, DATA[0])[2].text.tolist(), defaultdict(list)
    with LocalBroker() as broker, tempfile.TemporaryDirectory() as folder:
        arena = Arena(broker.address, Path(folder), None)
        events = ({"id": f"e{n}", "features": {"text": texts[n % len(texts)]}} for n in range(EVENTS))
        records = [
            Record(arena.topics.events, msgspec.json.encode(each), each["id"].encode()) for each in events
        ]
        arena.send(records[start : start + 5000] for start in range(0, EVENTS, 5000))

        def scorer(kind, *flags):
            def command(pipeline):
                (arena.folder / pipeline.name).symlink_to(store := (work / DATA[0] / kind).resolve())
                arena.send([[control(pipeline.topics, Store(str(store)).choose(None))]])
                return arena.service("score", pipeline, "--delivery", "at-least-once", *flags)

            return command

        def peer(kind):
            start = sys.executable, "-m", "benchmarks.text_peers", work / f"{kind}.joblib", broker.address
            return lambda pipeline: [*start, arena.topics.events, pipeline.topics.predictions]

        field = {kind: scorer(kind) for kind in OURS} | {kind: peer(kind) for kind in text_peers.PEERS}
        field["encoder-as-teacher, confluent"] = scorer("encoder-as-teacher", "--client", "confluent")
        field["default, confluent"] = scorer("default", "--client", "confluent")
        field["default, confluent, native"] = scorer("default", "--client", "confluent", *NATIVE)
        field["default, confluent, native, lingering"] = scorer(
            "default", "--client", "confluent", *NATIVE, "--kafka-option", "linger.ms=20"
        )
        field = {kind: contender for kind, contender in field.items() if kind in (only or field)}
        for _ in range(rounds):
            for kind, contender in field.items():
                results[kind].append(measured(arena, contender))
    print(f"\n{hardware()}. The median of {rounds}, with the range.\n")
    rates = {kind: [rate for rate, _ in runs] for kind, runs in results.items()}
    print("| Contender | Events a CPU-second | Over the encoder's | Peak MB |\n|---|---|---|---|")
    for kind, runs in results.items():
        over = spread(ratios(rates[kind], rates["encoder"]), ".0f") if "encoder" in rates else ""
        print(f"| {kind} | {spread(rates[kind], ',.0f')} | {over} | {max(peak for _, peak in runs):.0f} |")
    if all(engines := [rates.get("default, confluent, native"), rates.get("default, confluent")]):
        print(f"\nThe native engine's rate over the Python engine's: {spread(ratios(*engines))}")


def main():
    steps = {"ours": fit_ours, "peers": fit_peers, "quality": quality}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--steps", nargs="*", choices=[*steps, "speed"], default=[*steps, "speed"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="*", help="the contenders of the step `speed`")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    steps["speed"] = lambda data, work: speed(data, work, arguments.rounds, arguments.only)
    for step in arguments.steps:
        steps[step](arguments.data, arguments.work)


if __name__ == "__main__":
    main()
