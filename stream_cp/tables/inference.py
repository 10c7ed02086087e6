"""From a table to training data: each feature's kind, and the rows that have a label."""

import logging
import re
from collections.abc import Iterable

import polars as pl

from stream_cp.errors import UserError
from stream_cp.model.schema import MAX_CLASSES, MAX_FEATURES, Feature, Labelled, Schema
from stream_cp.settings.tables import Columns
from stream_cp.tables.column import Column
from stream_cp.tables.table import Table

log = logging.getLogger(__name__)

DRESSED_NUMBER = r"^[(+−-]*\p{Sc}?\s?[+−-]?\d+([,.'\s]\d{3})*([.,]\d+)?\s?[%\p{Sc}]?[)-]?$"
"""Such as $5, 12% or 1,234: meant as a number, whether or not it can be read as one."""
VECTOR = r"^\[\s*(-?[.\d]+([eE][+-]?\d+)?|null|NaN|true|false)[,\s\]]"
STRAY_SHARE = 0.05
FEW_VALUES = 10


def infer_schema(table: Table, columns: Columns, ignore: Iterable[str] = ()) -> Schema:
    """Every column is a feature but the label, the id, those dropped and those in `ignore`."""
    named = (columns.label, columns.id, *columns.drop, *ignore)
    left_out = {table.column(name).name for name in named if name is not None}
    forced = {table.column(name).name for name in columns.category}
    kept = [table.column(name) for name in table.columns if name not in left_out]
    kept = [column for column in kept if not _is_margin(column)]
    if not kept:
        raise UserError(f"{table.name} has no column left to use as a feature; add one, or --drop fewer")
    _check_width(table, len(kept))
    features = tuple(Feature(c.name, "category") if c.name in forced else _feature(c) for c in kept)
    _check_width(table, sum(feature.width for feature in features))
    return Schema(features)


def labelled(table: Table, columns: Columns, schema: Schema | None = None) -> Labelled:
    """The rows that have a label. Without a schema they are for training, and must suit a classifier."""
    if columns.label is None:
        some = ", ".join(f'"{name}"' for name in table.columns[:30]) + ", ..." * (len(table.columns) > 30)
        raise UserError(
            f"name the column of {table.name} that holds the true class, with --label; it has {some}"
        )
    has_label = table.column(columns.label).texts().is_not_null().to_numpy()
    if not has_label.any():
        raise UserError(f'{table.name} has no labels in column "{columns.label}"; check --label')
    if not has_label.all():
        first, count = table.place(int(has_label.argmin())), int((~has_label).sum())
        log.warning("Left out %d of %d rows for an empty label; the first is %s", count, len(table), first)
        table = table[has_label]
    if schema is None:
        _check_classes(table.name, table.column(columns.label))
        schema = infer_schema(table, columns)
    return Labelled(schema, table.rows(schema), table.texts(columns.label))


def _is_margin(column: Column) -> bool:
    """No name and no values: a spreadsheet's blank column, or a separator at the end of each line."""
    return bool(re.fullmatch(r"column_\d+", column.name)) and column.texts().is_null().all()


def _check_width(table: Table, width: int) -> None:
    if width > MAX_FEATURES:
        raise UserError(
            f"{table.name} has {width:,} features, counting each element of a vector, and a model takes "
            f"{MAX_FEATURES:,} at most; --drop some, or reduce their dimension"
        )


def _feature(column: Column) -> Feature:
    if isinstance(column.cells.dtype, pl.List):
        return _vector(column)
    numbers, strays = column.readings()
    if not strays.any():
        return Feature(column.name, "number")
    texts = column.texts().filter(strays)
    if (texts.str.contains(VECTOR) & texts.str.ends_with("]")).sum() > (texts != "[]").sum() / 2:
        return _vector(column)
    read = numbers.drop_nulls()
    cells = len(read) + len(texts)
    dressed = texts.str.contains(DRESSED_NUMBER).sum()
    mostly_numbers = len(read) > len(texts)
    # Sizes such as 1, 2, 3 and "4+" are categories: few values, and the text among them is common.
    is_stray = (
        len(texts) <= max(1, STRAY_SHARE * cells) or texts.n_unique() <= 3 < FEW_VALUES < read.n_unique()
    )
    row = strays.arg_true()[0]
    as_category = f'or read the column as categories with --category "{column.name}"'
    if row == 0 and len(texts) == 1:
        as_category += " (if that row is the header, say how many lines lie above it with --skip-rows)"
    if (mostly_numbers and is_stray) or (dressed and len(texts) - dressed <= STRAY_SHARE * cells):
        raise column.error(
            row, f"is not a plain number, in a column of numbers; {column.remedy(row)}, {as_category}"
        )
    if mostly_numbers:
        log.warning("%s", column.error(row, "is not a number, so the whole column is read as categories"))
    return Feature(column.name, "category")


def _vector(column: Column) -> Feature:
    lengths = column.lists().list.len()
    usual = lengths.filter(lengths > 0).mode().sort()
    return Feature(column.name, "vector", usual[-1] if len(usual) else 1)


def _check_classes(table: str, label: Column) -> None:
    classes = label.texts().unique()
    where = f'{table}, column "{label.name}"'
    if len(classes) == 1:
        raise UserError(
            f'{where} has the single class "{classes[0]}"; training needs two or more: check --label'
        )
    numbers, strays = label.readings()
    fractional = not strays.any() and (numbers % 1 > 0).any()
    scattered = len(classes) > 2 * FEW_VALUES and len(classes) > len(numbers) / 2
    if scattered or (fractional and len(classes) > 2 * FEW_VALUES):
        raise UserError(
            f"{where} has {len(classes):,} different values in {len(numbers):,} rows, so it looks continuous "
            "or like an id; give --label a column of classes, or group these values into classes"
        )
    if len(classes) > MAX_CLASSES:
        raise UserError(
            f"{where} has {len(classes):,} classes, and a model takes {MAX_CLASSES:,} at most; "
            "check --label, or merge the rarest"
        )
