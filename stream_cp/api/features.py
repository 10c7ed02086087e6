"""One event's features, given as Python values, as a row that a model reads."""

import reprlib
from contextlib import suppress
from typing import Any

from stream_cp.api import arguments
from stream_cp.errors import UserError
from stream_cp.messages.features import FeatureReader, Values
from stream_cp.messages.values import ABSENT, field, text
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
    def __init__(self, schema: Schema, *, extra: bool = False) -> None:
        self._reader = FeatureReader(schema, extra=extra)
        schema = schema.widened()
        self._numbers = [feature.name for feature in schema.features if feature.kind == "number"]
        self._categories = schema.category_names
        self._is_plain = len(self._numbers) + len(self._categories) == len(schema.features)

    def __call__(self, features: Any) -> Rows:
        """From a dict, or from one array in training order."""
        rows = self._reader.rows([self._values(features)])
        for cause in self._reader.overflows(rows).values():
            raise UserError(cause)
        return rows

    def knows_any(self, features: dict[str, Any]) -> bool:
        """Whether the event has one of the model's features. Reading an event that has none is an error."""
        record = {"features": features, **features}
        return any(field(record, feature.name) is not ABSENT for feature in self._reader.order)

    def missing(self) -> Rows:
        """A row in which every feature is missing."""
        return self([None] * len(self._reader.order))

    def _values(self, features: Any) -> Values:
        # The full reader takes longer than the model does, so it is kept for the records that need it.
        if type(features) is dict and self._is_plain:
            with suppress(LookupError, TypeError, ValueError, OverflowError):
                find = features.__getitem__
                numbers = map(float, map(find, self._numbers))
                return [*numbers, *[text(find(name), name) for name in self._categories]]
        return self._reader.values(arguments.builtin(features))
