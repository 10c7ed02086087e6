"""Hashes of the data that a model was made from, for its manifest."""

import hashlib
from pathlib import Path

import msgspec
import numpy as np

from stream_cp.maths.arrays import Floats, Texts
from stream_cp.model.bundle import Data
from stream_cp.model.schema import Labelled


def of_file(path: str, rows: int) -> Data:
    """The hash is the one that `sha256sum` prints."""
    with Path(path).open("rb") as file:
        return Data(Path(path).name, rows, hashlib.file_digest(file, "sha256").hexdigest(), "file")


def of_values(name: str, data: Labelled) -> Data:
    digest = hashlib.sha256(np.ascontiguousarray(data.rows.numbers).data)
    digest.update(msgspec.json.encode((data.rows.categories.tolist(), data.labels.tolist())))
    return Data(name, len(data), digest.hexdigest(), "values")


def of_events(ids: Texts, labels: Texts, times: Floats) -> Data:
    """Of the labelled events that a repair drew on. A refresh comes too often for their features to be hashed."""
    digest = hashlib.sha256(msgspec.json.encode((ids.tolist(), labels.tolist())))
    period = (float(times.min()), float(times.max())) if len(times) else None
    return Data("the latest labelled events", len(ids), digest.hexdigest(), "labels", period)
