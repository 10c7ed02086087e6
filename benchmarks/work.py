"""The work that the speed benchmarks share: noisy Digits as events of 64 named features, and a wide stream."""

import os
import platform
import statistics
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import msgspec
import numpy as np
from sklearn.datasets import load_digits

from stream_cp.adapt.handover import Control
from stream_cp.adapt.predictor import Thresholds
from stream_cp.adapt.tracker import LEVELS
from stream_cp.messages.internal import control_record
from stream_cp.messages.labels import label_record
from stream_cp.model.schema import Feature, Labelled, Rows, Schema
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import Recipe
from stream_cp.store.store import Store
from stream_cp.tables.features import feature_records
from stream_cp.training.train import train
from stream_cp.transports.base import Record

_POOL = 50_000
_TIMES = {"ts_ms": 1798365493101, "ts_us": 1798365493101223, "ts_ns": 1798365493101223466}
_SOURCE = {
    "version": "3.4.3.Final",
    "connector": "postgresql",
    "name": "shop",
    "snapshot": "false",
    "db": "postgres",
    "sequence": '[null,"22186360"]',
    "schema": "public",
    "table": "digits",
    "txId": 738,
    "lsn": 22186360,
    **_TIMES,
}
_CHANGE = {"source": _SOURCE, "transaction": None, "op": "c", **_TIMES}
_CONTEXT = {"connectorLogicalName": "shop", "taskId": "0", "connectorName": "postgresql", "runId": "0" * 36}
_HEADERS = [(f"__debezium.context.{name}", value.encode()) for name, value in _CONTEXT.items()]


def _change_schema(features):
    def struct(name, example):
        types = {str: "string", float: "double", int: "int64", type(None): "string"}
        fields = [
            struct(key, value)
            if isinstance(value, dict)
            else {"type": types[type(value)], "optional": True, "field": key}
            for key, value in example.items()
        ]
        return {
            "type": "struct",
            "fields": fields,
            "optional": True,
            "name": f"shop.public.digits.{name}",
            "field": name,
        }

    row = {"id": ""} | {feature.name: 0.0 for feature in features}
    return struct("Envelope", {"before": row, "after": row} | _CHANGE)


def _labelled(numbers, truth):
    schema = Schema(tuple(Feature(f"f{column}", "number") for column in range(numbers.shape[1])))
    return Labelled(schema, Rows.of_numbers(numbers.round(4)), truth.astype(str).astype(object))


def digits(count, seed):
    rng, source = np.random.default_rng(seed), load_digits()
    picks = rng.integers(len(source.target), size=count)
    return _labelled(source.data[picks] + rng.normal(0, 4, (count, 64)), source.target[picks])


def wide(count, seed):
    """150 classes and 384 features, like sentence embeddings."""
    rng, centres = np.random.default_rng(seed), np.random.default_rng(0).normal(0, 0.2, (150, 384))
    truth = rng.integers(150, size=count)
    return _labelled((centres[truth] + rng.normal(size=(count, 384))) / 20, truth)


@dataclass(frozen=True)
class Work:
    draw: object
    rows: int

    @cache  # noqa: B019
    def trained(self, **recipe):
        data = self.draw(self.rows, 0)
        if recipe.get("task") == "regression":
            # A little noise keeps the labels from being whole, whose bounds are shorter to write.
            labels = data.labels.astype(float) + np.random.default_rng(0).normal(0, 0.1, len(data))
            data = Labelled(
                Schema(data.schema.features, task="regression"), data.rows, labels.astype(str).astype(object)
            )
        return train(data, Recipe(**recipe), Policy(), thorough=True)

    def stock(self, url, **recipe):
        store, made = Store(str(url)), self.trained(**recipe)
        bundle = store.add(made.model, made.provenance, made.teacher)
        store.promote(bundle.version, reason="trained")
        return bundle

    def changes(self, topics, count, *, with_schema, batch=5000):
        """The same events as inserts, in the shape that Debezium gives them for PostgreSQL, with its headers."""
        features = self.draw(1, 1).schema.features
        prefix = (
            b'{"schema":%s,"payload":' % msgspec.json.encode(_change_schema(features)) if with_schema else b""
        )
        tail = b"}," + msgspec.json.encode(_CHANGE)[1:] + b"}" * with_schema
        for events, _ in self.stream(topics, count, batch):
            for event in events:
                row = event.value.replace(b'"features":{', b"").removesuffix(b"}}")
                event.value, event.headers = prefix + b'{"before":null,"after":' + row + tail, _HEADERS
            yield events

    def stream(self, topics, count, batch=5000):
        """Batches of events with distinct ids, each with its labels. The features come round again."""
        pool = self.draw(min(count + 1, _POOL), 1)
        features = [msgspec.json.encode(named) for named in feature_records(pool.schema, pool.rows)]
        for start in range(0, count, batch):
            picks = [(f"e{n}", n % len(pool)) for n in range(start, min(start + batch, count))]
            yield (
                [
                    Record(
                        topics.events, b'{"id":"%s","features":%s}' % (id.encode(), features[n]), id.encode()
                    )
                    for id, n in picks
                ],
                [label_record(topics, id, pool.labels[n]) for id, n in picks],
            )


DIGITS, WIDE = Work(digits, 5000), Work(wide, 15_000)


def control(topics, bundle, share=1.0):
    """A snapshot such as the monitor sends, so that a scorer serves tracked thresholds."""
    levels, calibration = np.array(LEVELS), bundle.model.calibration
    thresholds = Thresholds(calibration.id, 1, levels, calibration.thresholds(levels), bundle.model.offsets)
    return control_record(Control(share, (thresholds,), trial_thresholds=(thresholds,)), topics.control)


def spread(values, layout=".2f"):
    """The median, with the range."""
    return f"{statistics.median(values):{layout}} ({min(values):{layout}} to {max(values):{layout}})"


def ratios(ours, theirs):
    return [our / their for our, their in zip(ours, theirs, strict=True)]


def hardware():
    cpuinfo = Path("/proc/cpuinfo")
    models = (
        [line for line in cpuinfo.read_text().splitlines() if "model name" in line]
        if cpuinfo.exists()
        else []
    )
    processor = models[0].partition(": ")[2] if models else platform.processor()
    return f"{os.cpu_count()} cores of {processor}, Python {platform.python_version()}"
