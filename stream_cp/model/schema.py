"""What a model's features are, and a batch of their raw values."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat, zip_longest
from typing import Literal, Self

import msgspec
import numpy as np
from xxhash import xxh3_64_hexdigest

from stream_cp.maths.arrays import Bools, Floats, Ints, Texts
from stream_cp.model.amounts import DecimalMark
from stream_cp.model.segments import value_names
from stream_cp.model.spelling import as_classes
from stream_cp.model.times import DateOrder
from stream_cp.settings.recipe import TaskName

MAX_FEATURES = 10_000
"""Counting each element of a vector."""
MAX_CLASSES = 1_000
MAX_TEXT_LENGTH = 2_000
"""In characters. A longer text is cut as soon as it is read."""
MAX_MAGNITUDE = float(np.finfo(np.float32).max)
MISSING = ("?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", r"\N")
"""As a feature's value, in a file or an event, each of these is the same as none."""


class Feature(msgspec.Struct, frozen=True, omit_defaults=True):
    """One named input. True and false are the numbers 1 and 0, and a time is the numbers of `times.PARTS`."""

    name: str
    kind: Literal["number", "category", "vector", "time", "text"]
    width: int = 1
    decimal: DecimalMark | None = None
    """The decimal mark that its amounts had in training, if that was a comma."""
    date_order: DateOrder | None = None
    """How its dates such as 01/02/2024 were read in training."""
    missing: tuple[str, ...] = ()
    """The values that `--missing` marked in training, besides `MISSING`."""
    not_missing: tuple[str, ...] = ()
    """Those of `MISSING` that are categories here, because a fitted teacher knows them as such."""

    @property
    def is_string(self) -> bool:
        """Whether its values are in `Rows.categories`."""
        return self.kind in ("category", "text")


class SegmentColumn(msgspec.Struct, frozen=True):
    """A column within each of whose values coverage is promised. It need not be one of the model's features."""

    feature: Feature
    cuts: tuple[float, ...] | None = None
    """For numbers that have many values, their quartiles in training."""


class Schema(msgspec.Struct, frozen=True, omit_defaults=True):
    """The features in training order. No repair changes it."""

    features: tuple[Feature, ...]
    segments: tuple[SegmentColumn, ...] = ()
    task: TaskName = "classification"

    @property
    def regression(self) -> bool:
        return self.task == "regression"

    @property
    def number_width(self) -> int:
        return sum(feature.width for feature in self.features if not feature.is_string)

    @property
    def category_names(self) -> list[str]:
        """The name of each column of `Rows.categories`, texts included."""
        return [feature.name for feature in self.features if feature.is_string]

    @property
    def text_columns(self) -> tuple[int, ...]:
        """Where the texts are in `Rows.categories`."""
        return tuple(span.start for feature, span in self.layout() if feature.kind == "text")

    @property
    def only_text(self) -> bool:
        return all(feature.kind == "text" for feature in self.features)

    @property
    def needs_format_2(self) -> bool:
        """Whether a scorer of bundle format 1 would read these features wrongly, or not at all."""
        return any(
            each.kind == "time" or each.decimal or each.missing or each.not_missing for each in self.features
        )

    @property
    def segment_names(self) -> tuple[str, ...]:
        return tuple(segment.feature.name for segment in self.segments)

    @property
    def digest(self) -> str:
        """It is the same for two schemas just if their rows mean the same."""
        return xxh3_64_hexdigest(msgspec.json.encode(self))

    def widened(self) -> "Schema":
        """All that is read from an event: the features, and then the segments' other columns."""
        features = dict.fromkeys([*self.features, *(segment.feature for segment in self.segments)])
        return Schema(tuple(features), task=self.task)

    def segmenter(self) -> Callable[["Rows"], "Rows"]:
        """A function from rows of the widened schema to rows of this one, with each event's segments."""
        if not self.segments:
            return lambda rows: rows
        starts = {feature: span.start for feature, span in self.widened().layout()}
        columns = [(each.feature.kind == "number", starts[each.feature], each.cuts) for each in self.segments]
        numbers, categories = self.number_width, len(self.category_names)

        def segmented(rows: Rows) -> Rows:
            values = [
                value_names((rows.numbers if is_number else rows.categories)[:, start], cuts)
                for is_number, start, cuts in columns
            ]
            return Rows(rows.numbers[:, :numbers], rows.categories[:, :categories], np.column_stack(values))

        return segmented

    def layout(self) -> Iterator[tuple[Feature, slice]]:
        """Each feature with its columns: in `Rows.categories` for a category or a text, else in `Rows.numbers`."""
        used = {True: 0, False: 0}
        for feature in self.features:
            yield feature, slice(used[feature.is_string], used[feature.is_string] + feature.width)
            used[feature.is_string] += feature.width


@dataclass(frozen=True, slots=True)
class Rows:
    """Raw feature values, one row an event. A missing number is NaN, and a missing category or text None."""

    numbers: Floats
    categories: Texts
    segments: Texts | None = None
    """Each event's segment in each of the schema's segment columns, if it has any."""

    def __setstate__(self, state: list[Texts | Floats | None]) -> None:
        """An estimator that an earlier release pickled holds rows that have no segments."""
        for name, value in zip_longest(self.__slots__, state):
            object.__setattr__(self, name, value)

    @classmethod
    def of_numbers(cls, numbers: Floats) -> Self:
        return cls(numbers, np.empty((len(numbers), 0), dtype=object))

    @classmethod
    def concatenate(cls, parts: Sequence["Rows"]) -> Self:
        segments = [part.segments for part in parts if part.segments is not None]
        return cls(
            np.concatenate([part.numbers for part in parts]),
            np.concatenate([part.categories for part in parts]),
            np.concatenate(segments) if len(segments) == len(parts) else None,
        )

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, which: slice | Ints | Bools) -> "Rows":
        return Rows(
            self.numbers[which],
            self.categories[which],
            None if self.segments is None else self.segments[which],
        )


@dataclass(frozen=True, slots=True)
class Labelled:
    """Rows with each one's label, as text: the name of its true class, or for regression, a number."""

    schema: Schema
    rows: Rows
    labels: Texts
    groups: Texts | None = None
    """Rows with one value stay on one side of a split."""

    def __len__(self) -> int:
        return len(self.labels)

    def truth(self, classes: Sequence[str]) -> Ints:
        """Each label's position among the classes. For regression it is 0, as all labels make one group."""
        return np.zeros(len(self), np.intp) if self.schema.regression else class_indices(self.labels, classes)

    def __getitem__(self, which: slice | Ints | Bools) -> "Labelled":
        groups = None if self.groups is None else self.groups[which]
        return Labelled(self.schema, self.rows[which], self.labels[which], groups)


def class_indices(labels: Texts, classes: Sequence[str]) -> Ints:
    """Each label's position among the classes, or -1 for a class that is not among them."""
    position = {name: index for index, name in enumerate(classes)}
    names = as_classes(labels, classes).tolist()
    return np.fromiter(map(position.get, names, repeat(-1)), np.intp, len(labels))
