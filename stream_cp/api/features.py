"""One event's features, given as Python values, as a row that a model reads."""

import reprlib
from typing import Any

from stream_cp.api import arguments
from stream_cp.engines.base import PYTHON, Engine
from stream_cp.errors import UserError
from stream_cp.messages.features import FeatureReader
from stream_cp.messages.plain_features import checked_row
from stream_cp.messages.values import ABSENT, field
from stream_cp.model.schema import Rows, Schema


def named(x: Any) -> dict[str, Any]:
    """The features under the names that a table would give them. In river, any hashable value can be a name."""
    if not hasattr(x, "items"):
        raise UserError(f"an event's features must be a dict, not {reprlib.repr(x)}")
    features = {str(key).strip(): value for key, value in x.items()}
    if len(features) < len(x):
        raise UserError(f"two features have the same name as text, among {reprlib.repr(list(x.keys()))}")
    return features


class RowReader:
    def __init__(self, schema: Schema, engine: Engine = PYTHON, *, extra: bool = False) -> None:
        self._reader = FeatureReader(schema, extra=extra)
        self._plain = engine.plain_features(self._reader)

    def __call__(self, features: Any) -> Rows:
        """From a dict, or from one array in training order."""
        if type(features) is dict and (rows := self._plain(features)) is not None:
            return rows
        return checked_row(self._reader, self._reader.values(arguments.builtin(features)))

    def knows_any(self, features: dict[str, Any]) -> bool:
        """Whether the event has one of the model's features. Reading an event that has none is an error."""
        record = {"features": features, **features}
        return any(field(record, feature.name) is not ABSENT for feature in self._reader.order)

    def missing(self) -> Rows:
        """A row in which every feature is missing."""
        return self([None] * len(self._reader.order))
