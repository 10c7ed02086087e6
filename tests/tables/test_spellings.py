"""Times, amounts, codes, indexes and labels mean the same from a file, from an event and from Python."""

import json
from datetime import UTC, date, datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import stream_cp
from stream_cp.api.features import RowReader
from stream_cp.errors import UserError
from stream_cp.messages.events import EventReader
from stream_cp.model.encoder import Encoder
from stream_cp.model.schema import Rows, Schema
from stream_cp.model.spelling import as_classes, one_spelling, renamed
from stream_cp.model.times import PARTS, calendar
from stream_cp.settings.scoring import EventFormat
from stream_cp.settings.tables import Columns
from stream_cp.tables.features import feature_records
from stream_cp.tables.inference import infer_schema
from stream_cp.tables.table import Table
from stream_cp.transports.base import Record

MOMENT = datetime(2024, 1, 31, 21, 30, tzinfo=UTC)
MIDNIGHT = MOMENT.replace(hour=0, minute=0)


def column(*cells):
    return Table.from_frame(pl.DataFrame({"x": cells}), "t")


def from_events(schema, *cells):
    records = [Record("", json.dumps({"id": 1, "features": {"x": cell}}).encode()) for cell in cells]
    return EventReader(schema, EventFormat()).read(records)


def first_numbers(*cells):
    """The first number of each cell, which is the same by every way in."""
    schema = infer_schema(table := column(*cells), Columns())
    numbers = table.rows(schema).numbers
    np.testing.assert_array_equal(from_events(schema, *cells).rows.numbers, numbers)
    np.testing.assert_array_equal(RowReader(schema)({"x": cells[0]}).numbers, numbers[:1])
    sent = [record["x"] for record in feature_records(schema, table.rows(schema))]
    np.testing.assert_array_equal(from_events(schema, *sent).rows.numbers, numbers)
    return numbers[:, 0].tolist()


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("2024-01-31T21:30:00", MOMENT),
        ("2024-01-31 23:30:00+02", MOMENT),
        ("2024-01-31T21:30:00.000000Z", MOMENT),
        ("2024-01-31 21:30:00 UTC", MOMENT),
        ("2024/1/31 9:30 PM", MOMENT),
        ("31.01.2024 21:30", MOMENT),
        ("1/31/24 21:30", MOMENT),
        ("Wed, 31 Jan 2024 21:30:00 GMT", MOMENT),
        ("Wed Jan 31 2024 22:30:00 GMT+0100 (Central European Standard Time)", MOMENT),
        ("2024-01-31 16:30 UTC-5", MOMENT),
        ("January 31, 2024", MIDNIGHT),
        ("31-Jan-24", MIDNIGHT),
        ("2024-01-31Z", MIDNIGHT),
        ("21:30", datetime(1970, 1, 1, 21, 30, tzinfo=UTC)),
    ],
)
def test_a_time_is_the_same_however_it_is_spelt(text, moment):
    assert first_numbers(text, text) == [moment.timestamp()] * 2


@given(st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1)))
def test_the_parts_of_a_time_are_the_calendars(moment):
    moment = moment.replace(microsecond=0, tzinfo=UTC)
    parts = dict(zip(PARTS, calendar(np.array([moment.timestamp()]))[0], strict=True))
    found = int(parts["hour"]), parts["weekday"], parts["weekend"], parts["day"], parts["month"]
    assert found == (moment.hour, moment.weekday(), moment.weekday() > 4, moment.day, moment.month)


def test_typed_times_are_read_as_their_text_is():
    schema, shifted = (
        infer_schema(column("2024-01-01"), Columns()),
        MOMENT.astimezone(timezone(timedelta(hours=9))),
    )
    naive, read = MOMENT.replace(tzinfo=None), RowReader(schema)
    for value in (
        shifted,
        naive,
        pd.Timestamp(shifted),
        np.datetime64(naive, "ns"),
        MOMENT.timestamp() * 1000,
    ):
        assert read({"x": value}).numbers[0, 0] == MOMENT.timestamp()
        assert Table.from_frame(pd.DataFrame({"x": [value]})).rows(schema).numbers[0, 0] == MOMENT.timestamp()
    assert column(date(2024, 1, 31)).rows(schema).numbers[0, 0] == MIDNIGHT.timestamp()
    assert np.isnan(read({"x": pd.NaT}).numbers).all()


def test_an_ambiguous_date_is_read_as_in_training_or_else_refused():
    schema, second_of_march = infer_schema(column("31/01/2024"), Columns()), datetime(2024, 3, 2, tzinfo=UTC)
    for rows in (column("02/03/2024").rows(schema), from_events(schema, "02/03/2024").rows):
        assert rows.numbers[0, 0] == second_of_march.timestamp()
    with pytest.raises(UserError, match="--date-order"):
        infer_schema(column("02/03/2024"), Columns())
    causes = from_events(
        infer_schema(column("2024-01-31"), Columns()), "02/03/2024", 19753, "9:30 CST", "soon"
    )
    assert ["must be a time" in cause for _, cause in causes.rejected] == [True] * 4


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["$84,835.00", "-$5", "($1,200)", "$ 0.5", "7"], [84835, -5, -1200, 0.5, 7]),
        (["$84,835", "$950", "$ -"], [84835, 950, 0]),
        (["84.835,50 €", "-3,5 €"], [84835.5, -3.5]),
        (["USD 12.50", "USD 1,000"], [12.5, 1000]),
        (["12%", "0.5 %", "-100%", "0"], [0.12, 0.005, -1, 0]),
    ],
)
def test_amounts_are_numbers(cells, numbers):
    assert first_numbers(*cells) == numbers


@pytest.mark.parametrize(
    ("cells", "cause"),
    [(["$5", "$6", "€5"], "another unit"), (["12%", "5%", "15"], "another unit"), (["1.250 €"], "--decimal")],
)
def test_amounts_that_could_mean_two_things_are_refused(cells, cause):
    with pytest.raises(UserError, match=cause):
        infer_schema(column(*cells), Columns())


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["02134", "75011", "NA"], "category"),
        (["0", "10", "0.5"], "number"),
        (["1.2.10", "1.3.11"], "category"),
        (["EUR100", "EUR200"], "category"),
        (["May", "June"], "category"),
        (["09:00", "12:00"] * 20, "category"),
        (["10-19", "20-29"], "category"),
        (["2024-01-31", "?"], "time"),
    ],
)
def test_what_only_looks_like_a_number_or_a_time_is_a_category(cells, kind):
    assert infer_schema(column(*cells), Columns()).features[0].kind == kind


def test_an_index_that_pandas_saved_is_no_feature(read, tmp_path):
    frame = pd.DataFrame({"a": [1.5, 2.5, 3.5], "index": [1, 1, 2], "y": list("pqp")}, index=[7, 2, 5])
    pd.read_csv(pd.io.common.StringIO(frame.to_csv())).to_parquet(tmp_path / "again")
    frame.rename_axis("customer").to_parquet(tmp_path / "named")
    saved = [
        frame.to_csv(),
        frame.reset_index().to_csv(),
        *((tmp_path / n).read_bytes() for n in ("again", "named")),
    ]
    for content in saved:
        assert [each.name for each in infer_schema(read(content), Columns(label="y")).features] == [
            "a",
            "index",
        ]
    assert infer_schema(read("1.5,p\n2.5,q\n", header="no"), Columns()).features[0].name == "column_1"


@pytest.mark.parametrize(
    ("labels", "classes", "meant"),
    [
        (["true", "FALSE", "1", "f"], ["False", "True"], ["True", "False", "True", "False"]),
        (["1", "2.00", "true"], ["1.0", "2.0", "3.0"], ["1.0", "2.0", "true"]),
        (["4.0", "4", "007", "1.10"], ["7", "1.1"], ["4", "4", "007", "1.10"]),
    ],
)
def test_a_label_means_its_class_however_it_is_spelt(labels, classes, meant):
    assert as_classes(np.array(labels, object), classes).tolist() == meant


def test_spellings_are_merged_in_training_and_in_a_label_map():
    labels = np.array(["1", "1.0", "1", "True", "true", "True"], object)
    assert one_spelling(labels).tolist() == ["1"] * 3 + ["True"] * 3
    assert set(one_spelling(np.array(["True", "0", "1.0", "false"], object))) == {"True", "false"}
    assert renamed(labels, {"1": "one", "TRUE": "yes"}).tolist() == ["one"] * 3 + ["yes"] * 3


def test_a_model_keeps_the_values_that_mean_missing(read):
    text = "x,kind,at,other\n-999,refused,never,1\n2,a,2024-01-31,2\nrefused,b,,3\n"
    table = read(text, missing=("-999", "refused", "never"))
    schema = infer_schema(table, Columns())
    expected = table.rows(schema)
    events = [[-999.0, "refused", "never", 1], [2, "a", "2024-01-31", 2], ["refused", "b", None, 3]]
    for rows in (read(text).rows(schema), Rows.concatenate(list(map(RowReader(schema), events)))):
        np.testing.assert_array_equal(rows.numbers, expected.numbers)
        np.testing.assert_array_equal(rows.categories, expected.categories)
    assert np.isnan(RowReader(Schema(schema.features[:1]))({"x": -999}).numbers).all()
    assert RowReader(schema)([2, "a", None, -999]).numbers[0, -1] == -999


def test_postgresqls_letters_match_json_truth_values():
    letters, words = (
        Rows(np.empty((4, 0)), np.array([each * 2], object).T) for each in (["t", "f"], ["true", "false"])
    )
    encoder = Encoder.fit(letters)
    np.testing.assert_array_equal(encoder(words), encoder(letters))


def calls(rows, seed):
    rng = np.random.default_rng(seed)
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(365 * 86_400, size=rows), unit="s")
    amounts = rng.integers(100_000, size=rows)
    staffed = (times.hour >= 7) & (times.hour < 19) & (amounts > 20_000)
    frame = pd.DataFrame({"at": times.strftime("%Y-%m-%d %H:%M:%S"), "amount": [f"${n:,}" for n in amounts]})
    return frame, staffed ^ (rng.random(rows) < 0.05)


def test_a_model_learns_from_times_and_amounts_and_takes_labels_in_another_spelling(run):
    (X, y), (fresh, truth) = calls(3000, 0), calls(2000, 1)
    X.assign(y=y).to_csv("train.csv")
    fresh.assign(y=truth).to_json("fresh.jsonl", orient="records", lines=True)
    run(
        *["train", "train.csv", "--label", "y", "--store", "s", "--teacher", "boosting", "--student", "exact"]
    )
    found = json.loads(run("evaluate", "fresh.jsonl", "--label", "y", "--store", "s", "--json").out)
    # 5% of the labels are flipped.
    assert found["accuracy"] > 0.95 - 4 * np.sqrt(0.95 * 0.05 / len(truth))
    assert set(found["by_class"]) == {"False", "True"}
    assert json.loads(next(Path("s/models").glob("*/manifest.json")).read_text())["format"] == 2
    fitted = stream_cp.ConformalClassifier("boosting", student="exact").fit(X, y)
    assert (fitted.predict(fresh) == truth).mean() == found["accuracy"]


def test_a_stream_with_a_time_raises_no_shift_alarm_and_no_new_class():
    X, y = calls(6000, 2)
    frame = X.assign(y=[str(each) if n < 1000 else str(each).lower() for n, each in enumerate(y)])
    frame["at"] = pd.date_range("2024-01-01", periods=len(frame), freq="min")
    summary = stream_cp.replay(frame, "y", warmup=1000, teacher="linear", max_repair="none").summary
    assert summary["monitor"]["counts"]["unknown_class"] == 0
    assert not [alert for _, alert in summary["timeline"] if '"at"' in alert["seen"]]
