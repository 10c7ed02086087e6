"""The loops that stream_cp is measured against, each as a good engineer would write it.

    python -m benchmarks.contenders NAME BROKER EVENTS_TOPIC OUTPUT_TOPIC FEATURES CLASSES

Each makes one model call an event or batch, keeps the event's key, and delivers at least once.
"""

import gc
import json
import struct
import sys
import time
import uuid

import msgspec
import numpy as np
from msgspec.structs import astuple
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import RandomForestClassifier

from benchmarks.work import DIGITS

BATCH, DELTA, COMMIT_SECONDS = 500, 0.1, 0.1


class Given(ClassifierMixin, BaseEstimator):
    """Hands MAPIE probabilities that were already computed, or it would call the forest twice."""

    def fit(self, probabilities, truth):
        self.classes_, self.n_features_in_ = np.unique(truth), probabilities.shape[1]
        return self

    def predict_proba(self, probabilities):
        return probabilities

    def predict(self, probabilities):
        return probabilities.argmax(axis=1)


def forest():
    """A 100-tree forest, with its probabilities on calibration rows and their true classes."""
    data = DIGITS.draw(DIGITS.rows, 0)
    numbers, truth, cut = data.rows.numbers, data.labels.astype(int), len(data) * 3 // 4
    model = RandomForestClassifier(100, random_state=0).fit(numbers[:cut], truth[:cut])
    return model, model.predict_proba(numbers[cut:]), truth[cut:]


def mapie():
    """A function from rows to their top classes and sets."""
    from mapie.classification import SplitConformalClassifier

    model, probabilities, truth = forest()
    conformal = SplitConformalClassifier(Given().fit(probabilities, truth), confidence_level=1 - DELTA)
    conformal.conformalize(probabilities, truth)
    return lambda rows: conformal.predict_set(model.predict_proba(rows))


def mapie_messages(names):
    predict = mapie()

    def messages(events):
        tops, sets = predict(np.array([[event["features"][name] for name in names] for event in events]))
        for event, top, members in zip(events, tops.tolist(), sets[:, :, 0], strict=True):
            kept = [str(index) for index in np.flatnonzero(members)]
            decision = kept[0] if len(kept) == 1 else None
            yield {
                "id": event["id"],
                "delta": DELTA,
                "prediction": str(top),
                "set": kept,
                "decision": decision,
            }

    return messages


def typed_decoder(names):
    """A function from messages to their ids and a matrix."""
    features = msgspec.defstruct("Features", [(name, float) for name in names], gc=False)
    decode = msgspec.json.Decoder(
        msgspec.defstruct("Event", [("id", str), ("features", features)], gc=False)
    ).decode
    pack = struct.Struct(f"{len(names)}d").pack

    def decoded(values):
        ids, packed = [], []
        for event in map(decode, values):
            ids.append(event.id)
            packed.append(pack(*astuple(event.features)))
        return ids, np.frombuffer(b"".join(packed)).reshape(len(ids), -1)

    return decoded


def fixed_answer(names, classes):
    decode = typed_decoder(names)
    possibility = {str(index): 0.012345 if index else 1.0 for index in range(classes)}
    head = {"id": "e123456", "model": "1-9f2c41d7", "revision": 1, "delta": DELTA, "prediction": "0"}
    tail = {"credibility": 0.623456, "belief": 0.987655, "set": ["0"], "decision": "0"}
    message = msgspec.json.encode(head | {"possibility": possibility} | tail)
    return lambda values: [message] * len(decode(values)[0])


def hand_tuned_answer(names, classes):
    decode, encode, (model, probabilities, truth) = (
        typed_decoder(names),
        msgspec.json.Encoder().encode,
        forest(),
    )
    least = np.quantile(probabilities[np.arange(len(truth)), truth], DELTA, method="lower")
    labels = [str(index) for index in range(classes)]

    def answer(values):
        ids, rows = decode(values)
        chances = model.predict_proba(rows)
        for id, top, members in zip(
            ids, chances.argmax(axis=1).tolist(), (chances >= least).tolist(), strict=True
        ):
            kept = [label for label, member in zip(labels, members, strict=True) if member]
            decision = kept[0] if len(kept) == 1 else None
            yield encode(
                {"id": id, "delta": DELTA, "prediction": labels[top], "set": kept, "decision": decision}
            )

    return answer


def mapie_answer(names, _):
    messages = mapie_messages(names)
    return lambda values: [
        json.dumps(message).encode() for message in messages(list(map(json.loads, values)))
    ]


def confluent_loop(answer, broker, source, sink):
    from confluent_kafka import Consumer, Producer

    common = {"bootstrap.servers": broker, "socket.nagle.disable": True}
    fetching = {"fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": 100, "queued.max.messages.kbytes": 16_384}
    offsets = {"group.id": uuid.uuid4().hex, "auto.offset.reset": "earliest", "enable.auto.commit": False}
    consumer = Consumer(common | fetching | offsets)
    producer = Producer(
        common | {"enable.idempotence": True, "linger.ms": 2, "delivery.report.only.error": True}
    )
    consumer.subscribe([source])
    due = 0
    while True:
        if not (batch := consumer.consume(BATCH, 0) or consumer.consume(1, 0.1)):
            continue
        for message, value in zip(batch, answer([message.value() for message in batch]), strict=True):
            producer.produce(sink, value, message.key())
        producer.poll(0)
        if time.monotonic() > due:
            producer.flush()
            consumer.commit(asynchronous=True)
            due = time.monotonic() + COMMIT_SECONDS


def kafka_python_loop(answer, broker, source, sink):
    from kafka import KafkaConsumer, KafkaProducer

    common = {"bootstrap_servers": broker, "metrics_enabled": False}
    offsets = {"group_id": uuid.uuid4().hex, "auto_offset_reset": "earliest", "enable_auto_commit": False}
    consumer = KafkaConsumer(source, fetch_max_wait_ms=50, **common, **offsets)
    producer = KafkaProducer(batch_size=256 * 1024, **common)
    due = 0
    while True:
        if not (batch := [record for records in consumer.poll(1000, BATCH).values() for record in records]):
            continue
        for record, value in zip(batch, answer([record.value for record in batch]), strict=True):
            producer.send(sink, value, record.key)
        if time.monotonic() > due:
            producer.flush()
            consumer.commit_async()
            due = time.monotonic() + COMMIT_SECONDS


def quix(names, broker, source, sink):
    from quixstreams import Application

    messages = mapie_messages(names)
    app = Application(broker, consumer_group=uuid.uuid4().hex, auto_offset_reset="earliest", loglevel="ERROR")
    app.dataframe(app.topic(source)).apply(lambda event: next(messages([event]))).to_topic(app.topic(sink))
    app.run()


LOOPS = {
    "mapie-batches": (kafka_python_loop, mapie_answer),
    "hand-tuned": (confluent_loop, hand_tuned_answer),
    "ceiling-confluent": (confluent_loop, fixed_answer),
    "ceiling-kafka-python": (kafka_python_loop, fixed_answer),
}


def main(name, broker, source, sink, features, classes):
    names = [f"f{column}" for column in range(int(features))]
    gc.set_threshold(100_000)
    if name == "quix":
        return quix(names, broker, source, sink)
    loop, answer = LOOPS[name]
    return loop(answer(names, int(classes)), broker, source, sink)


if __name__ == "__main__":
    main(*sys.argv[1:])
