import gzip
import io
import json
import re

import pandas as pd
import polars as pl
import pytest

from stream_cp.errors import UserError
from stream_cp.settings.tables import Columns
from stream_cp.tables.features import feature_records
from stream_cp.tables.files import read_table, stream_table
from stream_cp.tables.inference import infer_schema, labelled
from stream_cp.tables.table import Table

CLEAN = "age,city,weight,label\n41,Oslo,70.5,yes\n29,Rome,,no\n35,Oslo,1250.25,no\n58,,61,yes\n"
BODY = CLEAN.split("\n", 1)[1]
VALUES = [[41, "Oslo", 70.5], [29, "Rome", None], [35, "Oslo", 1250.25], [58, None, 61]]
LABELS = ["yes", "no", "no", "yes"]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
EVENTS = [
    {"id": 1, "features": {"age": 41, "home": {"city": "Oslo"}, "new": True, "e": [0.5, 2]}, "label": "a"},
    {"id": 2, "features": {"age": None, "home": {"city": None}, "new": False, "e": None}, "label": "b"},
]
FLAT_EVENTS = [
    {"age": 41, "home.city": "Oslo", "new": 1, "e": [0.5, 2]},
    {"age": None, "home.city": None, "new": 0, "e": None},
]


def features(table, schema=None, **columns):
    schema = schema or infer_schema(table, Columns(**columns))
    return feature_records(schema, table.rows(schema))


def values_and_labels(table, label="label"):
    return [list(row.values()) for row in features(table, label=label)], table.texts(label).tolist()


def parquet(frame):
    frame.write_parquet(file := io.BytesIO())
    return file.getvalue()


def jsonl(records):
    return "".join(json.dumps(record) + "\n" for record in records)


SAVED = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1250", "1.250"),
    "thousands commas": CLEAN.replace("1250.25", '"1,250.25"'),
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "byte-order mark": "\ufeff" + CLEAN,
    "spaces": CLEAN.replace(",", " , "),
    "spaces before quotes": CLEAN.replace(",", ", ").replace("Oslo", '"Oslo"'),
    "question marks": CLEAN.replace(",,", ",?,"),
    "NA": CLEAN.replace(",,", ",NA,"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "title": "Patients, 2024\nward 3\n\n" + CLEAN,
    "padded title": "Patients,,,\nMade on,2024,,\n,,,\n" + CLEAN,
    "separator hint": "sep=;\n" + EUROPEAN,
    "a rule of dashes": CLEAN.replace("41,", "---,---,-,-\n41,"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace(BODY, BODY.replace("\n", ",\n")),
    "trailing separator in the header": CLEAN.replace("label", "label,"),
    "blank first column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "repeated header": CLEAN.replace("35,", "age,city,weight,label\n35,"),
    "upper-case names": CLEAN.replace("label", " LABEL "),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(read, how):
    assert values_and_labels(read(SAVED[how])) == (VALUES, LABELS)


@pytest.mark.parametrize("text", [BODY, "An export\n" + BODY, BODY.replace("\n", ",\n")])
def test_columns_with_no_header_are_named_by_position(read, text):
    assert values_and_labels(read(text), "column_4") == (VALUES, LABELS)
    with pytest.raises(UserError, match="no header, so its columns are column_1 to"):
        read(text).texts("label")


def test_a_sparse_first_row_is_not_taken_for_a_title(read):
    assert len(read("7,,,\n" + BODY)) == 5


def test_the_default_names_of_a_data_frame_are_a_header(read):
    assert read("0,1,2\n5,7,1\n6,3,0\n").columns == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("content", "flag", "settled"),
    [
        (CLEAN.replace("Rome", "Köln").encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
        (CLEAN.encode("utf-16-le"), "--encoding", {"encoding": "utf-16-le"}),
        (CLEAN.replace(",", "~"), "--separator", {"separator": "~"}),
        ("Ward,North,Spring,Final\n" + CLEAN, "no column", {"skip_rows": 1}),
        (CLEAN.replace("70.5", "refused"), "--missing", {"missing": ("refused",)}),
        ("1990,2000,label\n" + "3,4,yes\n5,6,no\n" * 2 + "1,1,\n" * 4, "--header", {"header": "yes"}),
    ],
)
def test_a_flag_settles_what_the_file_leaves_open(read, content, flag, settled):
    with pytest.raises(UserError, match=flag):
        labelled(read(content), Columns(label="label"))
    assert len(labelled(read(content, **settled), Columns(label="label"))) == 4


@pytest.mark.parametrize(
    ("text", "point", "comma"), [("x;y\n1.250;a\n2;b\n", 1.25, 1250), ('x,y\n"1,250",a\n2,b\n', 1250, 1.25)]
)
def test_a_mark_that_could_be_decimal_or_thousands_is_not_guessed(read, text, point, comma):
    with pytest.raises(UserError, match="--decimal point or --decimal comma"):
        features(read(text))
    assert features(read(text, decimal="point"))[0]["x"] == point
    assert features(read(text, decimal="comma"))[0]["x"] == comma


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no rows"),
        ("age,label\n", "no rows"),
        (CLEAN + "\n12,Oslo\n", "line 7 has 2 cells"),
        ("12,Oslo\n" + BODY, "has 4 cells"),
        (CLEAN.replace("Rome", "Rome, Italy"), "line 3 has 5 cells"),
        (CLEAN.replace("no", '"no', 1), "line 3 has a quote"),
        (CLEAN.replace("city", "age"), '2 columns named "age"'),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cannot be read"),
        (b"PAR1 and no more", "cannot be read as Parquet"),
        (b"PK\x03\x04", "workbook"),
        ('{"a": 1}\n\n{"a": ', "line 3 is not one JSON object"),
        ('[{"a": 1}]', "line 1 is not one JSON object"),
        ('{"a": "\\ud800"}', "surrogate"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(read, content, cause):
    with pytest.raises(UserError, match=cause):
        read(content)


def test_a_missing_file_and_an_unknown_encoding_are_named(read, tmp_path):
    with pytest.raises(UserError, match=r"absent\.csv does not exist"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(UserError, match='"klingon" is unknown'):
        read(CLEAN, encoding="klingon")


def test_events_read_alike_from_every_format(read):
    text = 'id,age,home.city,new,e,label\n1,41,Oslo,TRUE,"[0.5, 2]",a\n2,,,false,,b\n'
    frame = pl.DataFrame(EVENTS, strict=False)
    flat = pd.DataFrame(FLAT_EVENTS).assign(id=[1, 2], label=["a", "b"])
    for table in read(text), read(jsonl(EVENTS)), read(parquet(frame)), *map(Table.from_frame, (frame, flat)):
        assert json.dumps(features(table, id="id", label="label")) == json.dumps(FLAT_EVENTS)
        assert table.ids("id") == ["1", "2"]


def test_a_feature_may_share_a_name_with_a_field_of_its_event(read):
    events = [{"id": "e1", "features": {"id": 7}}]
    for table in read(jsonl(events)), Table.from_frame(pl.DataFrame(events)):
        assert features(table, id="id") == [{"features.id": 7}]


LATE = [{"x": n, "y": "a"} for n in range(5)] + [{"x": 0.5, "y": "b", "late": 3}]


@pytest.mark.parametrize(
    "content",
    [
        jsonl(LATE),
        pl.DataFrame(LATE).write_csv().replace(",", ";").replace(".", ","),
        parquet(pl.DataFrame(LATE)),
    ],
    ids=["jsonl", "csv", "parquet"],
)
def test_batches_hold_the_same_values_as_the_whole(read, content):
    whole = read(content)
    schema = infer_schema(whole, Columns())
    batches = list(stream_table(whole.name, batch_rows=2))
    assert [len(batch) for batch in batches] == [2, 2, 2]
    assert [row for batch in batches for row in features(batch, schema)] == features(whole)
    assert batches[2].place(1) == whole.place(5)


@pytest.mark.parametrize(
    ("name", "label", "rows", "numbers", "categories", "classes"),
    [
        ("adult_test.csv.gz", "column_15", 16_281, 6, 8, 2),
        ("bank_additional_full.csv.gz", "y", 41_188, 10, 10, 2),
        ("heart.csv.gz", "HeartDisease", 918, 6, 5, 2),
        ("titanic.csv.gz", "Survived", 891, 6, 5, 2),
        ("symptom2disease.parquet", "label", 1_200, 384, 0, 24),
    ],
)
def test_published_files_read_as_they_are(shared_data, name, label, rows, numbers, categories, classes):
    data = labelled(read_table(shared_data / name), Columns(label=label))
    assert (data.rows.numbers.shape, data.rows.categories.shape) == ((rows, numbers), (rows, categories))
    assert len(set(data.labels)) == classes
