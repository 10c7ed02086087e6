import re
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from stream_cp.errors import UserError
from stream_cp.model.schema import Feature, Schema
from stream_cp.tables.table import Table

NUMBER = Schema((Feature("x", "number"),))
VECTOR = Schema((Feature("x", "vector", 2),))
MOMENT = datetime(2024, 1, 31, 9, 30, tzinfo=UTC)


def column(*cells):
    return Table.from_frame(pl.DataFrame({"x": cells}), "t")


def test_ids_and_labels_stay_as_written(read):
    assert read("x,y\n007,a\n 1.50 ,a\nNA,a\nNone,a\n,a\n").texts("x").tolist() == [
        "007",
        "1.50",
        "NA",
        "None",
        None,
    ]
    assert read(f'{{"x": 1.0}}\n{{"x": "1"}}\n{{"x": {2**70}}}\n').ids("x") == ["1", "1", str(2**70)]


def test_a_gap_in_a_data_frame_does_not_rename_its_classes():
    assert Table.from_frame(pd.DataFrame({"x": [1, None, 10]})).texts("x").tolist() == ["1", None, "10"]


def test_without_a_column_an_id_is_a_position():
    assert column("a", "b").ids(None, start=5) == ["5", "6"]


def test_an_empty_id_is_refused():
    with pytest.raises(UserError, match='t, row 2: the id in column "x" is empty'):
        column("a", " ").ids("x")


def test_rows_follow_the_schema_and_ignore_other_columns(read):
    schema = Schema((Feature("b", "number"), Feature("Code", "category"), Feature("a", "number")))
    rows = read("A,extra,code,B\n1,junk,007,2\n").rows(schema)
    assert (rows.numbers.tolist(), rows.categories.tolist()) == ([[2, 1]], [["007"]])


def test_names_that_differ_only_in_case_must_be_given_exactly(read):
    table = read("ab,AB\n1,2\n")
    assert table.texts("AB").tolist() == ["2"]
    with pytest.raises(UserError, match='no column "Ab"'):
        table.texts("Ab")


@pytest.mark.parametrize("cell", ["abc", "inf", "-1e39", "1e999", "1_000", "0x10", "1.2.3"])
def test_a_bad_number_is_named_with_its_line_even_in_a_slice(read, cell):
    table = read(f'x,note\n1,"two\nlines"\n\n2,b\n{cell},c\n')
    with pytest.raises(UserError, match=re.escape(f'data, line 6, column "x": "{cell}"')):
        table[1:].rows(NUMBER)


def test_a_number_can_mark_a_missing_value(read):
    numbers = read("x,y\n-999,a\n-999.0,a\n3,a\n", missing=("-999",)).rows(NUMBER).numbers
    np.testing.assert_array_equal(numbers[:, 0], [np.nan, np.nan, 3])


@pytest.mark.parametrize("cell", ["[1]", "[1, 2, 3]", "[1, a]", "5", "[1, 1e40]", [1.0], [1.0, np.inf]])
def test_a_bad_vector_is_refused(cell):
    good = "[1, 2]" if isinstance(cell, str) else [1.0, 2.0]
    with pytest.raises(UserError, match='t, row 3, column "x"'):
        column(good, None, cell).rows(VECTOR)


def test_a_vector_may_be_missing_in_whole_or_in_part():
    numbers = column("[1, null]", "[]", "NA", None).rows(VECTOR).numbers
    np.testing.assert_array_equal(numbers, [[1, np.nan]] + [[np.nan, np.nan]] * 3)


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31T09:30:00Z",
        "2024-01-31 10:30:00+01:00",
        "2024/01/31 09:30",
        "31.01.2024 09:30",
        "1/31/24 9:30 AM",
        "31 Jan 2024 09:30",
        "January 31, 2024 09:30",
        "20240131093000",
        "1706693400",
        1706693400_000,
        MOMENT,
    ],
)
def test_a_time_reads_the_same_in_any_spelling(cell):
    np.testing.assert_array_equal(column(cell, None).times("x"), [MOMENT.timestamp(), np.nan])


def test_day_and_month_are_never_guessed(read):
    text = "x,y\n01/02/2024,a\n"
    with pytest.raises(UserError, match="--date-order"):
        read(text).times("x")
    february = datetime(2024, 2, 1, tzinfo=UTC).timestamp()
    assert read(text, date_order="day-first").times("x")[0] == february
    assert read(text + "13/02/2024,a\n").times("x")[0] == february
    with pytest.raises(UserError, match=r'"13/02/2024" is not a time'):
        read(text + "13/02/2024,a\n", date_order="month-first").times("x")


@pytest.mark.parametrize("cell", ["now", "09:30", "2024-02-30", "12"])
def test_what_is_not_a_date_is_refused(cell):
    with pytest.raises(UserError, match=f'row 2, column "x": "{cell}" is not a time'):
        column("2024-01-31", cell).times("x")
