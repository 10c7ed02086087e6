"""The columns of a table that `--segment` names, as the segments of a schema."""

from collections.abc import Sequence

from msgspec.structs import replace

from stream_cp.errors import UserError
from stream_cp.model.schema import Feature, Schema, SegmentColumn
from stream_cp.model.segments import MAX_COLUMNS, MAX_SEGMENTS, quartiles, value_names
from stream_cp.settings.tables import Columns
from stream_cp.tables.inference import infer, schema_of
from stream_cp.tables.table import Table


def with_segments(schema: Schema, table: Table, names: Sequence[str], columns: Columns) -> Schema:
    """The schema, with these columns added to its segments. A column need not be one of its features."""
    wanted = [
        name
        for name in dict.fromkeys(table.column(n).name for n in names)
        if name not in schema.segment_names
    ]
    if (count := len(schema.segments) + len(wanted)) > MAX_COLUMNS:
        raise UserError(f"--segment names {count} columns, and the limit is {MAX_COLUMNS}")
    segments, sizes = list(schema.segments), {}
    for name in wanted:
        feature = _feature(schema, table, name, columns)
        rows = table.rows(Schema((feature,)))
        values = (rows.numbers if feature.kind == "number" else rows.categories)[:, 0]
        segments.append(SegmentColumn(feature, quartiles(values) if feature.kind == "number" else None))
        sizes[name] = len(set(value_names(values, segments[-1].cuts).tolist()))
    if (total := sum(sizes.values())) > MAX_SEGMENTS:
        largest = max(sizes, key=sizes.__getitem__)
        raise UserError(
            f'--segment makes {total:,} segments, {sizes[largest]:,} of them from "{largest}", and the limit is '
            f"{MAX_SEGMENTS}; group its values in a new column, and name that"
        )
    return replace(schema, segments=tuple(segments))


def _feature(schema: Schema, table: Table, name: str, columns: Columns) -> Feature:
    if columns.label and table.column(columns.label).name == name:
        raise UserError(
            f'--segment "{name}" is the label, which an event does not have'
            + "; to cover each class, use --mondrian" * (not schema.regression)
        )
    if (feature := next((each for each in schema.features if each.name == name), None)) is None:
        forced = name in (table.column(each).name for each in columns.category)
        [feature] = schema_of(
            table, [Feature(name, "category") if forced else infer(table.column(name))], 1
        ).features
    if feature.kind not in ("number", "category"):
        raise UserError(
            f'--segment "{name}" must hold numbers or categories, and it is a {feature.kind}; '
            "make a column with a few values from it, and name that"
        )
    return feature
