import gzip
import io
from datetime import datetime

import numpy as np
import pytest
from openpyxl import Workbook

from stream_cp.errors import UserError
from stream_cp.settings.tables import Columns
from stream_cp.tables.inference import labelled

CSV = "price,zip code,at,y\n1.5,02134,2024-01-31 09:30:00,up\n,75011,2024-02-01 00:00:00,down\n"
ARFF = """% Prices
@RELATION prices

@attribute price integer
@attribute 'zip code' {02134,75011}
@attribute at DATE "yyyy-MM-dd HH:mm:ss"
@attribute y {up, down}

@data
1.5,02134,'2024-01-31 09:30:00',up,
% A comment
?,75011,'2024-02-01 00:00:00',down,
"""


def workbook(*other_sheets):
    book = Workbook()
    book.active.title = "Prices"
    for row in (["Exported prices"], [], ["price", "zip code", "at", "y"]):
        book.active.append(row)
    book.active.append([1.5, 2134, datetime(2024, 1, 31, 9, 30), "up"])
    book.active.append([None, 75011, datetime(2024, 2, 1), "down"])
    book.active["B4"].number_format = "00000"
    book.create_sheet("Empty")
    for name in other_sheets:
        book.create_sheet(name).append(["a note"])
    book.save(saved := io.BytesIO())
    return saved.getvalue()


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (ARFF, {}),
        (gzip.compress(ARFF.encode()), {}),
        (workbook(), {}),
        (workbook("Notes"), {"sheet": "Prices"}),
    ],
    ids=["arff", "gzipped", "workbook", "chosen sheet"],
)
def test_it_gives_what_the_csv_gives(read, content, flags):
    found, clean = (labelled(table, Columns(label="y")) for table in (read(content, **flags), read(CSV)))
    assert (found.schema, found.labels.tolist()) == (clean.schema, clean.labels.tolist())
    np.testing.assert_array_equal(found.rows.numbers, clean.rows.numbers)
    np.testing.assert_array_equal(found.rows.categories, clean.rows.categories)


def test_a_sparse_arff_row_is_filled_with_zeros(read):
    header = "@relation r\n@attribute a real\n@attribute day {1,2}\n@attribute y {n,p}\n@data\n"
    data = labelled(read(header + "{0 2.5, 2 p}\n{1 2}\n"), Columns(label="y"))
    found = data.rows.numbers.tolist(), data.rows.categories.tolist(), data.labels.tolist()
    assert found == ([[2.5], [0]], [["1"], ["2"]], ["p", "n"])


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        (workbook("Notes"), {}, '"Prices", "Notes"; choose one with --sheet'),
        (workbook(), {"sheet": "Price"}, 'did you mean "Prices"'),
        (workbook()[:500], {}, "not a whole .xlsx"),
        (ARFF + "1,2\n", {}, "not valid ARFF.*line 13"),
        (ARFF.replace("up,\n", "100%,\n"), {}, "not valid ARFF.*100%"),
        (ARFF.replace("integer", "relational"), {}, "not valid ARFF.*line 4"),
    ],
    ids=range(6),
)
def test_a_file_that_cannot_be_read_says_why(read, content, flags, cause):
    with pytest.raises(UserError, match=cause):
        read(content, **flags)


def test_a_decimal_mark_applies_to_text_and_leaves_numbers_alone(read):
    book = Workbook()
    for row in (["x"], [1.234], ["2,5"]):
        book.active.append(row)
    book.save(saved := io.BytesIO())
    assert read(saved.getvalue(), decimal="comma").column("x").numbers().ravel().tolist() == [1.234, 2.5]
