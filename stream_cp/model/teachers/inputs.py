"""The columns that a user's classifier takes, and how to make them from rows."""

from collections.abc import Collection, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from msgspec import Struct
from msgspec.structs import replace

from stream_cp.errors import UserError
from stream_cp.maths.arrays import Bools, Floats, Texts
from stream_cp.model.packed import pack, unpack
from stream_cp.model.schema import Rows, Schema
from stream_cp.model.spelling import plain
from stream_cp.model.teachers.raw import as_value, element_names

ISO_FORMAT = "%Y-%m-%dT%H:%M:%S"


class Input(Struct, frozen=True, omit_defaults=True):
    """One column, as the classifier knows it."""

    name: str
    feature: str
    dtype: str = "float64"
    """The name of its pandas type."""
    element: int | None = 0
    """Which of the feature's numbers it holds. None stands for a whole vector, as an array in each cell."""
    scale: float = 1.0
    """100 for a classifier that knows 12% as 12."""
    time_format: str | None = None
    """For a time that the classifier takes as text."""
    values: tuple[tuple[str | None, Any], ...] = ()
    """Each category in its plain spelling, with the classifier's own value for it. None is a missing one."""
    typed: bool = False
    """Whether any other category is passed as the number or truth value that it spells."""
    levels: tuple[Any, ...] | None = None
    """The categories of the `category` type, in order. Some classifiers go by their positions."""
    ordered: bool = False

    def of_categories(self, texts: Texts) -> Any:
        known, found = dict(self.values), {}
        for text in set(texts.tolist()):
            unknown = np.nan if text is None else as_value(text) if self.typed else text
            found[text] = known.get(text and plain(text), unknown)
        column = pd.Series([found[text] for text in texts.tolist()], dtype=object)
        if self.levels is not None:
            codes = {level: code for code, level in enumerate(self.levels)}
            return pd.Categorical.from_codes(
                [codes.get(each, -1) for each in column], self.levels, self.ordered
            )
        if self.dtype in ("object", "category", "str", "string"):
            return column.astype(self.dtype)
        return column.infer_objects()

    def of_numbers(self, numbers: Floats) -> Any:
        if self.element is None:
            return pd.Series(list(numbers), dtype=object)
        column = numbers[:, self.element]
        if self.time_format or self.dtype.startswith("datetime64"):
            return self._of_seconds(column)
        column = column * self.scale
        if self.dtype == "float64" or (self.is_whole and not self.fits(numbers).all()):
            return column
        return pd.Series(column).astype(self.dtype)

    @property
    def is_whole(self) -> bool:
        return self.dtype.lower().startswith(("int", "uint", "bool"))

    def fits(self, numbers: Floats) -> Bools:
        """Which rows a column of whole numbers or truth values can hold."""
        column, kind = numbers[:, self.element or 0] * self.scale, self.dtype.lower()
        low, high = (0, 1) if kind.startswith("bool") else (np.iinfo(kind).min, np.iinfo(kind).max)
        # Of pandas' types, those that can hold a gap are `boolean` and the ones with a capital.
        gaps = np.isnan(column) & (self.dtype == "boolean" or self.dtype != kind)
        return np.asarray(gaps | ((column == np.trunc(column)) & (low <= column) & (column <= high)))

    def _of_seconds(self, seconds: Floats) -> Any:
        times = pd.to_datetime(pd.Series(np.rint(seconds * 1e6)).astype("Int64"), unit="us", utc=True)
        if self.time_format:
            return times.dt.strftime(self.time_format).astype(self.dtype)
        return (times if "," in self.dtype else times.dt.tz_localize(None)).astype(self.dtype)


class Inputs(Struct, frozen=True):
    columns: tuple[Input, ...]
    as_array: bool = False
    """For a classifier that was fitted on an array, and not on a frame."""

    @classmethod
    def of_schema(
        cls, schema: Schema, text_type: str, typed: Collection[str] = (), *, times_as_text: bool = False
    ) -> Self:
        """Every feature under its own name, with categories of this pandas type."""
        columns = []
        for feature in schema.features:
            name = feature.name
            if feature.kind == "text" and text_type == "object":
                # A vectoriser refuses NaN.
                columns.append(Input(name, name, text_type, values=((None, ""),)))
            elif feature.is_string:
                kind = "float64" if name in typed and text_type == "object" else text_type
                columns.append(Input(name, name, kind, typed=name in typed))
            elif feature.kind == "time" and times_as_text:
                columns.append(Input(name, name, "object", time_format=ISO_FORMAT))
            else:
                columns += [Input(each, name, element=at) for at, each in enumerate(element_names(feature))]
        return cls(tuple(columns))

    def with_levels_of(self, schema: Schema, rows: Rows) -> Self:
        """With each `category` type fixed as these rows have it, so that a code means the same in every batch."""
        seen = dict(zip(schema.category_names, rows.categories.T.tolist(), strict=True))
        columns = []
        for each in self.columns:
            if each.dtype == "category":
                levels = tuple(sorted(set(seen[each.feature]) - {None}))
                each = replace(each, levels=levels, values=tuple((plain(level), level) for level in levels))
            columns.append(each)
        return replace(self, columns=tuple(columns))

    def named(self, names: Sequence[str]) -> Self:
        """Only these columns, in this order, if it has them all."""
        by_name = {each.name: each for each in self.columns}
        if not names or not by_name.keys() >= set(names):
            return self
        return replace(self, columns=tuple(by_name[name] for name in names))

    def frame(self, schema: Schema, rows: Rows) -> Any:
        places, columns = {feature.name: (feature, span) for feature, span in schema.layout()}, {}
        for each in self.columns:
            feature, span = places[each.feature]
            columns[each.name] = (
                each.of_categories(rows.categories[:, span.start])
                if feature.is_string
                else each.of_numbers(rows.numbers[:, span].astype(np.float64, copy=False))
            )
        return pd.DataFrame(columns)

    def misfits(self, schema: Schema, rows: Rows) -> Bools:
        """The rows that would change the type of a column, as a gap turns integers into floats."""
        places = {feature.name: (feature, span) for feature, span in schema.layout()}
        misfits = np.zeros(len(rows), bool)
        for each in (each for each in self.columns if each.is_whole):
            feature, span = places[each.feature]
            if feature.is_string:
                misfits |= np.equal(rows.categories[:, span.start], np.array(None))
            else:
                misfits |= ~each.fits(rows.numbers[:, span])
        return misfits

    def dump(self) -> bytes:
        """Raises `UserError` if a category is of a type that cannot be stored."""
        return pack(self._converted(_stored))

    @classmethod
    def load(cls, data: bytes) -> Self:
        return unpack(data, cls)._converted(
            lambda value: pd.Interval(*value) if isinstance(value, list) else value
        )

    def _converted(self, convert: Any) -> Self:
        columns = (
            replace(
                each,
                values=tuple((text, convert(value)) for text, value in each.values),
                levels=each.levels and tuple(map(convert, each.levels)),
            )
            for each in self.columns
        )
        return replace(self, columns=tuple(columns))


def _stored(value: Any) -> Any:
    if isinstance(value, pd.Interval):
        return [_stored(value.left), _stored(value.right), value.closed]
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, str | int | float | None):
        raise UserError(
            f"the teacher has a category of the type {type(value).__name__}, which cannot be stored"
        )
    return value
