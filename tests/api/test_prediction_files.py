import csv
import json
import subprocess
import sys

import polars as pl
import pytest

from stream_cp import Prediction, load
from stream_cp.reports.prediction_files import prediction_file


def sure_of(name, id="0"):
    return Prediction(id, "1-0", 0, 0.1, name, {name: 1.0}, 0.5, 1.0, (name,), name)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_predict_writes_a_table_of_the_same_predictions(store, orders, tmp_path, suffix):
    data, output = tmp_path / "orders.csv", tmp_path / f"out.{suffix}"
    orders[0].to_csv(data, index=False)
    flags = ["--store", store, "--output", output, "--p-values", "--rule", "maximality"]
    subprocess.run([sys.executable, "-m", "stream_cp", "predict", data, *flags], check=True)
    table = pl.read_csv(output) if suffix == "csv" else pl.read_parquet(output)
    read = json.loads if suffix == "csv" else list
    expected = load(store, p_values=True, rule="maximality").predict_many(orders[0])
    for row, one in zip(table.to_dicts(), expected, strict=True):
        assert (str(row["id"]), row["decision"], row["belief"]) == (one.id, one.decision, one.belief)
        assert (read(row["set"]), read(row["acts"])) == (one.set, one.acts)
        assert (row["possibility.late"], row["p_values.lost"]) == (
            one.possibility["late"],
            one.p_values["lost"],
        )


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("=1+1", "'=1+1"),
        ("@x", "'@x"),
        ("+1", "'+1"),
        ("-1-1", "'-1-1"),
        ("\t=1", "'\t=1"),
        ("-1", "-1"),
        ('a,"\n=1', 'a,"\n=1'),
    ],
)
def test_no_cell_or_header_of_a_csv_is_a_formula(tmp_path, text, cell):
    with prediction_file(str(tmp_path / "out.csv")) as write:
        write([sure_of(text, id=text)])
    with (tmp_path / "out.csv").open(newline="") as file:
        (row,) = csv.DictReader(file)
    assert row["id"] == row["prediction"] == row["decision"] == cell
    assert json.loads(row["set"]) == [text]
    assert row[f"possibility.{text}"] == "1.0"


def test_a_class_that_appears_late_gets_its_column(tmp_path):
    with prediction_file(str(tmp_path / "out[1].parquet")) as write:
        for batch in ([sure_of("old")], [], [sure_of("=new")]):
            write(batch)
    table = pl.read_parquet(tmp_path / "out[1].parquet", glob=False)
    assert table.select("prediction", "possibility.old", "possibility.=new").rows() == [
        ("old", 1, None),
        ("=new", None, 1),
    ]


def test_no_predictions_make_a_header_alone(tmp_path):
    with prediction_file(str(tmp_path / "out.csv")):
        pass
    assert pl.read_csv(tmp_path / "out.csv").shape == (0, 9)


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.jsonl"])
def test_a_failed_run_leaves_nothing(tmp_path, name):
    def interrupted():
        with prediction_file(str(tmp_path / name)) as write:
            write([sure_of("a")])
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert not list(tmp_path.iterdir())
