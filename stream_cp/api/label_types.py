"""The loop knows each class by its name, which is text. This remembers the Python value that each name came from."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from stream_cp.api import arguments
from stream_cp.model.schema import MAX_CLASSES

_MOST_NAMES = 2 * MAX_CLASSES
"""Labels that are ids by mistake never repeat, so there has to be a limit."""

SavedLabel = tuple[str, str]
"""The numpy dtype, which is empty for one of Python's own types, and the value as JSON."""


class LabelTypes:
    def __init__(self) -> None:
        self.labels: dict[str, Any] = {}

    def add(self, name: str, label: Any) -> None:
        """The first value that a name comes from is the one that is kept."""
        if name not in self.labels and len(self.labels) < _MOST_NAMES:
            self.labels[name] = label

    def __getitem__(self, name: str) -> Any:
        return self.labels.get(name, name)


def dump_labels(labels: Iterable[Any]) -> list[SavedLabel]:
    return [
        (label.dtype.str if isinstance(label, np.generic) else "", json.dumps(arguments.builtin(label)))
        for label in labels
    ]


def load_labels(saved: Iterable[SavedLabel]) -> list[Any]:
    return [np.dtype(dtype).type(json.loads(value)) if dtype else json.loads(value) for dtype, value in saved]
