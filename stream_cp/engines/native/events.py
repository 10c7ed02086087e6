"""Reads events natively, and gives each one that the native decoder declines to the Python reader."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import stream_cp_native as native

from stream_cp.engines.native.batch import packed
from stream_cp.messages.events import EventReader, Events
from stream_cp.messages.features import NOTHING
from stream_cp.messages.values import MAX_MESSAGE_BYTES, MAX_NAME_LENGTH
from stream_cp.model.schema import MAX_TEXT_LENGTH, Feature, Rows
from stream_cp.transports.base import Record
from stream_cp.transports.batches import taken


class Layout(NamedTuple):
    """The messages that a native decoder reads. Its columns of strings are the names, and then the other strings."""

    names: Sequence[str]
    """The message's own fields that hold an id or a label."""
    numbers: Sequence[tuple[str, int | None]] = ()
    """Each numeric feature, with its width if it is a vector."""
    strings: Sequence[tuple[str, Sequence[str], int]] = ()
    """Each category or text, with the values that count as missing, and the length that it is cut to."""
    flat: bool = True
    allows_array: bool = False
    allows_absent: bool = False
    most_name_bytes: int = MAX_NAME_LENGTH
    most_bytes: int = MAX_MESSAGE_BYTES


class NativeEventReader(EventReader):
    def read(self, records: Sequence[Record]) -> Events:
        if self._decoder is None:
            return super().read(records)
        numbers, (ids, *strings), declined = self._decoder.decode(packed(records))
        table = np.array(strings, dtype=object).reshape(len(strings), len(ids)).T
        rows, places = self._features.finished(numbers, table), np.arange(len(records))
        if not declined:
            return Events(records, places, ids, rows, [], [], Counter())
        rest = super().read(taken(records, declined))
        places = np.concatenate([np.delete(places, declined), places[declined][rest.places]])
        order, ids = places.argsort(), ids + rest.ids
        return rest._replace(
            records=taken(records, places[order].tolist()),
            places=places[order],
            ids=[ids[at] for at in order.tolist()],
            rows=Rows.concatenate([rows, rest.rows])[order],
        )

    @cached_property
    def _decoder(self) -> native.Decoder | None:
        """None unless events are plain JSON, with their id in one field, and no feature is a time."""
        format, features, id_from = self._format, self._features, self._id.only_field
        if not (self._decode and id_from) or format.envelope or self._filter or self._has_times:
            return None
        numeric, strings = features.order[: features.split], features.order[features.split :]
        # For an absent feature, or a vector that is spread over an array, `FeatureReader.values` takes its general
        # path. That looks for a name with dots in nested records, knows the record itself as "features", and has its
        # own rules for `--missing`. So such events are read natively only if no feature could meet those rules.
        is_simple = not any(
            each.missing or "." in each.name or each.name == "features" for each in features.order
        )
        # Whether `FeatureReader._named` would take one array of all the numbers.
        spreads = (
            is_simple and not strings and all(each.kind == "number" or each.width > 1 for each in numeric)
        )
        layout = Layout(
            names=[id_from],
            numbers=[(each.name, each.width if each.kind == "vector" else None) for each in numeric],
            strings=list(map(_string_rule, strings)),
            flat=self._flat,
            allows_array=not features.extra and (features.only_numbers or spreads),
            allows_absent=is_simple,
        )
        return native.Decoder(layout)


def _string_rule(feature: Feature) -> tuple[str, list[str], int]:
    missing = [*NOTHING.difference(feature.not_missing), *feature.missing]
    return feature.name, missing, MAX_TEXT_LENGTH if feature.kind == "text" else MAX_MESSAGE_BYTES
