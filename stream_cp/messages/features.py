"""One event's features, in whatever form they came, as values in the order of `Rows`."""

import math
import re
import reprlib
import struct
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta
from msgspec.structs import astuple

from stream_cp.maths.arrays import Floats, Texts
from stream_cp.messages.values import ABSENT, BadMessage, field, number, seconds, struct_with_keys, text
from stream_cp.model.schema import MAX_MAGNITUDE, MAX_TEXT_LENGTH, MISSING, Feature, Rows, Schema
from stream_cp.model.times import calendar

Values = Sequence[Any]
"""The numbers, times and vectors in training order, then the strings. A time is one number of seconds."""

_NUMBER = re.compile(r"[+-]?\d+(\.\d*)?([eE][+-]?\d+)?")
NOTHING = frozenset(("", *MISSING))


class FeatureReader:
    """With `extra`, it reads the features that a candidate takes beyond those of the live model.

    An event may then lack them all, and an array cannot hold them, as it is in the live model's order.
    """

    def __init__(self, schema: Schema, *, extra: bool = False) -> None:
        self.extra = extra
        self.model_schema, self._segmented = schema, schema.segmenter()
        self.schema = schema = schema.widened()
        self.order = sorted(schema.features, key=lambda feature: feature.is_string)
        self._numeric = [feature for feature in self.order if not feature.is_string]
        self._has_vectors = any(feature.kind == "vector" for feature in self._numeric)
        self._times = {at: feature for at, feature in enumerate(self._numeric) if feature.kind == "time"}
        self._width = sum(map(_given_width, self._numeric))
        self._usual = struct_with_keys(
            [each.name for each in self.order], list(map(decoded_type, self.order))
        )
        self._number_markers = [
            (span, [float(each) for each in feature.missing if _NUMBER.fullmatch(each)])
            for feature, span in schema.layout()
            if feature.missing and feature.kind == "number"
        ]
        self.split = len(self._numeric)
        """Where the categories start, among an event's values."""
        self.only_numbers = all(feature.kind == "number" for feature in self.order)
        self.pack_numbers = struct.Struct(f"{self._width}d").pack
        """Takes a row's numbers as arguments, and raises `struct.error` if one is None."""

    def values(self, features: Any) -> Values:
        """From a record of named features, or one array in training order."""
        if isinstance(features, list | tuple):
            features = self._named(features)
        if self._usual and self.order and type(features) is dict:
            try:
                return self.with_times_read(astuple(msgspec.convert(features, self._usual)))
            except (msgspec.ValidationError, OverflowError):
                pass
        if not isinstance(features, Mapping):
            raise BadMessage(f'"features" must be an object or an array, not {reprlib.repr(features)}')
        # A table of events calls a feature "features.id" if "id" is taken by the event's own.
        record = {"features": features, **features}
        found = [field(record, feature.name) for feature in self.order]
        if not self.extra and all(value is ABSENT for value in found):
            wanted = reprlib.repr([feature.name for feature in self.schema.features])
            raise BadMessage(
                f"none of the model's features: it has {reprlib.repr(list(features))}, not {wanted}"
            )
        return [_checked(feature, value) for feature, value in zip(self.order, found, strict=True)]

    def with_times_read(self, decoded: Values) -> Values:
        """From values of each feature's `decoded_type`, in which a time is still text."""
        values = list(decoded)
        for at, feature in self._times.items():
            values[at] = _checked(feature, values[at])
        return values

    def packed(self, values: Values) -> bytes:
        """An event's numbers, as doubles. Packing each event at once frees its floats while they are in cache."""
        numbers = values[: self.split]
        if self._has_vectors:
            numbers = list(chain.from_iterable(v if type(v) is list else (v,) for v in numbers))
        try:
            return self.pack_numbers(*numbers)
        except struct.error:
            return self.pack_numbers(*[math.nan if number is None else number for number in numbers])

    def rows(self, events: Sequence[Values]) -> Rows:
        return self.assemble(list(map(self.packed, events)), [event[self.split :] for event in events])

    def assemble(self, packed: Sequence[bytes], categories: Sequence[Values]) -> Rows:
        numbers = np.frombuffer(b"".join(packed)).reshape(len(packed), self._width)
        return self.finished(numbers, self.table(len(packed), categories))

    def finished(self, numbers: Floats, table: Texts) -> Rows:
        """The model's rows, from the events' numbers as they were given, and their strings as they are to be."""
        if self._times:
            given = np.split(numbers, np.cumsum(list(map(_given_width, self._numeric)))[:-1], axis=1)
            numbers = np.hstack(
                [calendar(part[:, 0]) if at in self._times else part for at, part in enumerate(given)]
            )
        for span, markers in self._number_markers:
            numbers = np.array(numbers)
            numbers[np.isin(numbers[:, span.start], markers), span] = np.nan
        return self._segmented(Rows(numbers, table))

    def table(self, rows: int, categories: Sequence[Values]) -> Texts:
        """From each event's categories and texts as they were given."""
        if self.split == len(self.order):
            return np.empty((rows, 0), dtype=object)
        texts = [
            None if (found := value.strip() if type(value) is str else text(value, "")) in NOTHING else found
            for row in categories
            for value in row
        ]
        table = np.array(texts, dtype=object).reshape(rows, len(self.order) - self.split)
        for column, feature in enumerate(self.order[self.split :]):
            for row, values in enumerate(categories if feature.missing or feature.not_missing else ()):
                if (found := text(values[column], "")) in (*feature.missing, *feature.not_missing):
                    table[row, column] = None if found in feature.missing else found
            if feature.kind == "text":
                table[:, column] = [each and each[:MAX_TEXT_LENGTH] for each in table[:, column].tolist()]
        return table

    def overflows(self, rows: Rows) -> dict[int, str]:
        """The rows that hold a number too large for any model, each with its cause."""
        too_large = np.abs(rows.numbers) > MAX_MAGNITUDE
        if not np.count_nonzero(too_large):
            return {}
        names = [feature.name for feature in self._numeric for _ in range(feature.width)]
        return {
            row: f'the feature "{names[column]}" overflows: its magnitude is past {MAX_MAGNITUDE:.1e}'
            for row, column in np.argwhere(too_large).tolist()
        }

    def _named(self, array: Values) -> dict[str, Any]:
        if self.extra:
            raise BadMessage("the features are an array, and this model takes others; send them by name")
        features, own = self.schema.features, self.model_schema.features
        # The columns of segments that are no features may follow, or be left out.
        if len(array) in (len(own), sum(map(_given_width, own))):
            features = own
        spread = sum(map(_given_width, features))
        if len(array) not in (len(features), spread):
            raise BadMessage(f'"features" has {len(array)} values, and the model takes {len(features)}')
        named, start = {}, 0
        for feature in features:
            is_spread = len(array) == spread and _given_width(feature) > 1
            named[feature.name] = array[start : start + feature.width] if is_spread else array[start]
            start += feature.width if is_spread else 1
        return named


def decoded_type(feature: Feature) -> Any:
    """The type that a feature usually has in a message."""
    if feature.kind == "vector":
        return numbers_type(feature.width)
    if feature.is_string:
        return str | int | bool | None
    return str | None if feature.kind == "time" else float | bool | None


def numbers_type(count: int) -> Any:
    return Annotated[list[float | None], Meta(min_length=count, max_length=count)]


def typed_value(feature: Feature) -> Callable[[Any], Any]:
    """A function from any value to one of the feature's `decoded_type`, which raises `BadMessage` if there is none."""
    return partial(text, what=feature.name) if feature.kind == "time" else partial(_checked, feature)


def _given_width(feature: Feature) -> int:
    return feature.width if feature.kind == "vector" else 1


def _checked(feature: Feature, value: Any) -> Any:
    if type(value) is float and feature.kind == "number":
        return value
    what = f'the feature "{feature.name}"'
    if feature.missing and text(value, what) in feature.missing:
        value = None
    if feature.is_string:
        return text(value, what)
    if feature.kind == "number":
        return number(value, what, feature.decimal)
    if feature.kind == "time":
        return seconds(value, what, feature.date_order)
    if value is None or value is ABSENT:
        return [math.nan] * feature.width
    if not isinstance(value, list | tuple) or len(value) != feature.width:
        raise BadMessage(f"{what} must be an array of {feature.width} numbers, not {reprlib.repr(value)}")
    return [number(element, what) for element in value]
