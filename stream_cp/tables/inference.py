"""From a table to training data: each feature's kind, and the rows that have a label."""

import logging
import re
from collections.abc import Iterable

import polars as pl
from msgspec.structs import replace

from stream_cp.errors import UserError
from stream_cp.model.amounts import PERCENT
from stream_cp.model.schema import MAX_CLASSES, MAX_FEATURES, Feature, Labelled, Schema
from stream_cp.model.spelling import one_spelling, plain
from stream_cp.model.times import PARTS, TIME_OF_DAY
from stream_cp.settings.recipe import TaskName
from stream_cp.settings.tables import Columns
from stream_cp.tables.column import Column
from stream_cp.tables.table import Table
from stream_cp.tables.text import holds_text
from stream_cp.tables.times import STRAY_SHARE, date_order, holds_times

log = logging.getLogger(__name__)

DRESSED_NUMBER = r"^[(+−-]*\p{Sc}?\s?[+−-]?\d+([,.'\s]\d{3})*([.,]\d+)?\s?[%\p{Sc}]?[)-]?$"
"""Such as $5, 12% or 1,234: meant as a number, whether or not it can be read as one."""
VECTOR = r"^\[\s*(-?[.\d]+([eE][+-]?\d+)?|null|NaN|true|false)[,\s\]]"
SAVED_INDEX = r"Unnamed: 0(\.\d+)*|__index_level_\d+__"
"""What pandas calls an index without a name, once it has been through a file."""
FEW_VALUES = 10


def infer_schema(table: Table, columns: Columns, ignore: Iterable[str] = ()) -> Schema:
    forced = forced_features(table, columns)
    kept = [column for column in candidates(table, columns, ignore) if not is_saved_index(table, column)]
    return schema_of(table, (forced.get(column.name) or infer(column) for column in kept), len(kept))


def forced_features(table: Table, columns: Columns) -> dict[str, Feature]:
    """The columns whose kind the user has named."""
    categories, texts = (
        {table.column(name).name for name in names} for names in (columns.category, columns.text)
    )
    for name in sorted(categories & texts):
        raise UserError(f'column "{name}" is named with both --category and --text; choose one')
    return {name: Feature(name, "text" if name in texts else "category") for name in categories | texts}


def candidates(table: Table, columns: Columns, ignore: Iterable[str] = ()) -> list[Column]:
    """Every column but the label, the id, the group, those dropped and those in `ignore`."""
    named = (columns.label, columns.id, columns.group, *columns.drop, *ignore)
    left_out = {table.column(name).name for name in named if name is not None}
    kept = (table.column(name) for name in table.columns if name not in left_out)
    return [column for column in kept if not _is_margin(column)]


def schema_of(table: Table, features: Iterable[Feature], count: int) -> Schema:
    """`count` is the number of features, so that too many are refused before any is worked out."""
    if not count:
        raise UserError(f"{table.name} has no column left to use as a feature; add one, or --drop fewer")
    _check_width(table, count)
    schema = Schema(tuple(_with_markers(table, feature) for feature in features))
    _check_width(table, sum(feature.width for feature in schema.features))
    return schema


def is_saved_index(table: Table, column: Column) -> bool:
    if column.name in table.index or re.fullmatch(SAVED_INDEX, column.name):
        return True
    if column.name not in ("index", "level_0") or table.columns.index(column.name) > len(table.index):
        return False
    # `reset_index` gives the first column one of these names, but a column of the user's own may have it too.
    texts = column.texts()
    if is_index := bool(texts.str.contains(r"^\d+$").all()) and texts.n_unique() == len(texts):
        log.warning(
            'column "%s" is taken for a saved index, and left out; rename it if it is a feature', column.name
        )
    return is_index


def with_labels(table: Table, columns: Columns) -> Table:
    """The rows that have a label."""
    if columns.label is None:
        some = ", ".join(f'"{name}"' for name in table.columns[:30]) + ", ..." * (len(table.columns) > 30)
        raise UserError(f"name the column of {table.name} that holds the label, with --label; it has {some}")
    has_label = table.column(columns.label).texts().is_not_null().to_numpy()
    if not has_label.any():
        raise UserError(f'{table.name} has no labels in column "{columns.label}"; check --label')
    if has_label.all():
        return table
    first, count = table.place(int(has_label.argmin())), int((~has_label).sum())
    log.warning("Left out %d of %d rows for an empty label; the first is %s", count, len(table), first)
    return table[has_label]


def labelled(
    table: Table, columns: Columns, schema: Schema | None = None, task: TaskName = "classification"
) -> Labelled:
    """The rows that have a label. Without a schema they are for training, and must suit the task."""
    table, label = with_labels(table, columns), str(columns.label)
    if schema is None:
        if task == "classification":
            check_classes(table.name, table.column(label))
        schema = replace(infer_schema(table, columns), task=task)
    groups = table.texts(columns.group) if columns.group and table.has(columns.group) else None
    return Labelled(schema, table.rows(schema), one_spelling(table.texts(label)), groups)


def _with_markers(table: Table, feature: Feature) -> Feature:
    """With those values of --missing that its column holds, so that events are read in the same way."""
    column = table.column(feature.name)
    if not column.format.missing or feature.kind == "vector":
        return feature
    cells = {plain(text) for text in column.texts().drop_nulls().unique()}
    return replace(feature, missing=tuple(each for each in column.format.missing if plain(each) in cells))


def _is_margin(column: Column) -> bool:
    """No name and no values: a spreadsheet's blank column, or a separator at the end of each line."""
    return bool(re.fullmatch(r"column_\d+", column.name)) and column.texts().is_null().all()


def _check_width(table: Table, width: int) -> None:
    if width > MAX_FEATURES:
        raise UserError(
            f"{table.name} has {width:,} features, counting each element of a vector, and a model takes "
            f"{MAX_FEATURES:,} at most; --drop some, or reduce their dimension"
        )


def infer(column: Column) -> Feature:
    """The kind of feature that a column's cells show it to be."""
    if vector := vector_of(column):
        return vector
    if column.cells.dtype in (pl.Categorical, pl.Enum):
        return Feature(column.name, "category")
    numbers, strays = column.readings()
    if not strays.any():
        return Feature(column.name, "category") if holds_codes(column) else number_of(column)
    if holds_times(column) and not _holds_slots(column):
        return time_of(column)
    if strays.sum() > numbers.count() and holds_text(column):
        return Feature(column.name, "text")
    texts = column.texts().filter(strays)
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


def _holds_slots(column: Column) -> bool:
    """A few times of day that come again and again, such as delivery slots."""
    texts = column.categories().drop_nulls()
    few = texts.n_unique() <= min(FEW_VALUES, len(texts) / FEW_VALUES)
    return few and bool(texts.str.contains(TIME_OF_DAY).all())


def holds_codes(column: Column) -> bool:
    """Whole numbers of which some have a leading zero, as postcodes do."""
    if column.cells.dtype != pl.String or not column.cells.str.contains(r"^\s*0\d").any():
        return False
    return bool(column.categories().str.contains(r"^\d+$").all())


def number_of(column: Column) -> Feature:
    if not (amounts := column.amounts()):
        return Feature(column.name, "number")
    texts, (numbers, _) = column.texts(), column.readings()
    units = pl.Series([amounts[text].unit if text in amounts else None for text in texts], dtype=pl.String)
    usual = units.drop_nulls().mode().min()
    # A plain number among sums of money is one too, but among percentages 12 could be 12% or 1,200%.
    others = (units != usual).fill_null((numbers != 0) & (usual == PERCENT))
    column.refuse(
        others, f'is in another unit than the "{usual!s}" of the cells around it; write them all in one'
    )
    if usual == PERCENT:
        log.warning(
            'column "%s" holds percentages, so an event must give 12%% as "12%%" or as 0.12', column.name
        )
    comma = column.format.decimal == "comma" or any(each.value("point") is None for each in amounts.values())
    return Feature(column.name, "number", decimal="comma" if comma else None)


def time_of(column: Column) -> Feature:
    return Feature(column.name, "time", len(PARTS), date_order=date_order(column))


def vector_of(column: Column) -> Feature | None:
    if not isinstance(column.cells.dtype, pl.List):
        if column.cells.dtype != pl.String or not column.cells.str.contains("[", literal=True).any():
            return None
        texts = column.texts().filter(column.readings()[1])
        if (texts.str.contains(VECTOR) & texts.str.ends_with("]")).sum() <= (texts != "[]").sum() / 2:
            return None
    lengths = column.lists().list.len()
    usual = lengths.filter(lengths > 0).mode().sort()
    return Feature(column.name, "vector", usual[-1] if len(usual) else 1)


def check_classes(table: str, label: Column) -> None:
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
            "or like an id; to predict a number, give --task regression, or else give --label a column of classes"
        )
    if len(classes) > MAX_CLASSES:
        raise UserError(
            f"{where} has {len(classes):,} classes, and a model takes {MAX_CLASSES:,} at most; "
            "check --label, or merge the rarest"
            + ", or to predict a number, give --task regression"
            * (not strays.any())
        )
    # Classes may have numbers as their codes, so this is no refusal.
    rare = (label.texts().unique_counts() < FEW_VALUES).sum()
    if not strays.any() and len(classes) > 5 * FEW_VALUES and rare > len(classes) / 5:
        log.warning(
            "%s has %d different numbers, many of them rare, and each is taken for a class; "
            "if it is a quantity, give --task regression",
            where,
            len(classes),
        )
