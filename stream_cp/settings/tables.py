"""How a data file is written, and the part each of its columns plays."""

from typing import Annotated, Literal

from msgspec import Meta

from stream_cp.settings.base import Settings


class TableFormat(Settings, frozen=True):
    """Data files"""

    separator: Annotated[
        str | None,
        Meta(description="The character between cells, or `tab`. By default, found from the file."),
    ] = None
    decimal: Annotated[
        Literal["point", "comma"] | None,
        Meta(description="The decimal mark. By default, found from the file."),
    ] = None
    header: Annotated[
        Literal["yes", "no"] | None,
        Meta(description="Whether the first row names the columns. By default, found from the file."),
    ] = None
    skip_rows: Annotated[
        Annotated[int, Meta(ge=0)] | None,
        Meta(description="How many lines lie above the table. By default, found from the file."),
    ] = None
    encoding: Annotated[str, Meta(description="The text encoding, such as cp1252 or utf-16.")] = "utf-8-sig"
    sheet: Annotated[str | None, Meta(description="The sheet to read, if a workbook has several.")] = None
    missing: Annotated[
        tuple[str, ...], Meta(description="A feature value that means missing, besides empty, ? and NA.")
    ] = ()
    date_order: Annotated[
        Literal["day-first", "month-first"] | None, Meta(description="How to read a time such as 01/02/2024.")
    ] = None


class Columns(Settings, frozen=True):
    """Columns"""

    label: Annotated[str | None, Meta(description="The column that holds each row's true class.")] = None
    id: Annotated[str | None, Meta(description="The column that holds each row's id.")] = None
    drop: Annotated[tuple[str, ...], Meta(description="A column to leave out of the features.")] = ()
    category: Annotated[
        tuple[str, ...],
        Meta(description="A column to read as categories, though it looks like numbers or times."),
    ] = ()
    group: Annotated[
        str | None, Meta(description="Rows with one value in this column stay on one side of every split.")
    ] = None
    text: Annotated[
        tuple[str, ...], Meta(description="A column to read as text, though it does not look like sentences.")
    ] = ()


class Segmenting(Settings, frozen=True):
    """Columns"""

    segment: Annotated[
        tuple[str, ...],
        Meta(
            description="Promise coverage within each value of this column, or each quartile of a numeric one."
        ),
    ] = ()
