"""Where a scorer's CPU goes, in microseconds an event, as it works through a backlog on a real broker.

python -m benchmarks.stages [--rounds 5] [--client confluent] [--engine native] [--one-by-one]

With `--one-by-one`, the native engine is left out of the client, which makes a Python object of each record.
"""

import argparse
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

from threadpoolctl import threadpool_limits

from benchmarks.arena import Arena
from benchmarks.work import DIGITS, control, hardware, spread
from stream_cp.adapt.lineup import LineupAnswers
from stream_cp.adapt.predictor import Predictor
from stream_cp.engines.choice import chosen_engine
from stream_cp.model.network import Network
from stream_cp.ops.lifecycle import Lifecycle
from stream_cp.services.scorer.event_readers import EventReaders
from stream_cp.services.scorer.runner import run_scorer
from stream_cp.services.scorer.service import Scorer
from stream_cp.settings.connection import Connection
from stream_cp.settings.scoring import Delivery, EngineChoice
from stream_cp.store.live_model import LiveModel
from stream_cp.store.store import Store
from stream_cp.transports.connect import connect
from stream_cp.transports.writer import KafkaMember
from tests.broker import LocalBroker

EVENTS, WARM_UP = 600_000, 60_000
STAGES = {
    "Taking events from the client": [(KafkaMember, "poll")],
    "Decoding and checking JSON": [(EventReaders, "read")],
    "The network": [(Network, "predict")],
    "Scores, p-values and decisions": [(Predictor, "__call__")],
    "Writing predictions": [(Scorer, "handle")],
    "Writing observations": [(LineupAnswers, "observations"), (Scorer, "_observations")],
    "Handing records to the client": [(KafkaMember, "send"), (KafkaMember, "commit")],
}
REST, ALL = "The client's own threads, and the rest", "All"


def measure(arena, engine, transport):
    """Each stage's time, less that of the stages that it calls."""
    pipeline, lifecycle, spent, callers = (
        arena.new_pipeline(events_topic=arena.topics.events),
        Lifecycle(),
        Counter(),
        [],
    )
    store = arena.folder / pipeline.name
    arena.send([[control(pipeline.topics, DIGITS.stock(store, teacher="forest"))]])
    live = LiveModel(Store(str(store)))
    scorer, marks = Scorer(live, pipeline.topics, engine=engine), []

    def timed(stage, method):
        def call(*arguments):
            if not callers and scorer.counts["events"] >= (0.9 * EVENTS if marks else WARM_UP):
                marks.append(Counter(spent, **{ALL: time.process_time()}, events=scorer.counts["events"]))
                if len(marks) > 1:
                    lifecycle.stopping.set()
            began = time.thread_time()
            callers.append(stage)
            result = method(*arguments)
            spent[callers.pop()] += (took := time.thread_time() - began)
            spent.subtract(dict.fromkeys(callers[-1:], took))
            return result

        return call

    with ExitStack() as stack:
        for stage, methods in STAGES.items():
            for owner, name in methods:
                stack.enter_context(patch.object(owner, name, timed(stage, getattr(owner, name))))
        run_scorer(scorer, live, transport, pipeline, Delivery(), lifecycle)
    used = marks[1] - marks[0]
    used[REST] = used[ALL] - sum(used[stage] for stage in STAGES)
    return {stage: used[stage] / used["events"] * 1e6 for stage in (*STAGES, REST, ALL)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--client", default="confluent", choices=["kafka-python", "confluent"])
    parser.add_argument("--engine", default="python", choices=["python", "native"])
    parser.add_argument("--one-by-one", action="store_true")
    arguments = parser.parse_args()
    with LocalBroker() as broker, tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        arena = Arena(broker.address, Path(folder), DIGITS)
        arena.fill(EVENTS)
        engine, connection = (
            chosen_engine(EngineChoice(arguments.engine)),
            Connection(arena.address, arguments.client),
        )
        transport = (connect if arguments.one_by_one else engine.connect)(connection)
        rounds = [measure(arena, engine, transport) for _ in range(arguments.rounds)]
    print(
        f"{hardware()}, {arguments.client}, {engine.name} engine. The median of {arguments.rounds}, with the range.\n"
    )
    print("| Stage | µs an event |\n|---|---|")
    for stage in rounds[0]:
        print(f"| {stage} | {spread([each[stage] for each in rounds], '.2f')} |")


if __name__ == "__main__":
    main()
