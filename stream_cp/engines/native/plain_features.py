"""Takes one event's numbers out of a dict natively, and gives any other event to the Python reader."""

from functools import cached_property
from typing import Any

import stream_cp_native as native

from stream_cp.engines.native.copying import CachesNative
from stream_cp.messages.plain_features import NOT_PLAIN, PlainFeatures
from stream_cp.model.schema import Rows


class NativePlainFeatures(CachesNative, PlainFeatures):
    def __call__(self, features: dict[Any, Any]) -> Rows | None:
        if not self._is_plain or (numbers := self._named.row(features)) is None:
            return super().__call__(features)
        try:
            strings = self._strings(features)
        except NOT_PLAIN:
            return None
        return self._reader.finished(numbers, self._reader.table(1, [strings]))

    @cached_property
    def _named(self) -> native.NamedNumbers:
        return native.NamedNumbers(self._numbers)
