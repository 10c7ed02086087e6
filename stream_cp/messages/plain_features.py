"""One event's features from a dict of plain values. The full reader takes longer than the model does."""

from contextlib import suppress
from typing import Any

from stream_cp.errors import UserError
from stream_cp.messages.features import FeatureReader, Values
from stream_cp.messages.values import text
from stream_cp.model.schema import Rows

NOT_PLAIN = LookupError, TypeError, ValueError, OverflowError


class PlainFeatures:
    def __init__(self, reader: FeatureReader) -> None:
        self._reader, features = reader, reader.schema.features
        self._numbers = [feature.name for feature in features if feature.kind == "number"]
        self._categories = reader.schema.category_names
        self._is_plain = len(self._numbers) + len(self._categories) == len(features)

    def __call__(self, features: dict[Any, Any]) -> Rows | None:
        """None for an event that needs the full reader."""
        values = None
        if self._is_plain:
            with suppress(*NOT_PLAIN):
                values = [*map(float, map(features.__getitem__, self._numbers)), *self._strings(features)]
        return None if values is None else checked_row(self._reader, values)

    def _strings(self, features: dict[Any, Any]) -> Values:
        return [text(features[name], name) for name in self._categories]


def checked_row(reader: FeatureReader, values: Values) -> Rows:
    rows = reader.rows([values])
    for cause in reader.overflows(rows).values():
        raise UserError(cause)
    return rows
