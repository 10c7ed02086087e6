import json

import numpy as np
import pandas as pd
import pytest

from stream_cp.tables.inference import check_classes
from stream_cp.tables.table import Table
from tests.regression.deliveries import LABEL, deliveries, error

TRAIN = ("train", "train.csv", "--label", LABEL, "--task", "regression", "--teacher", "linear")
EVALUATE = ("evaluate", "test.csv", "--label", LABEL, "--store", "store")
TEST = deliveries(3000, 1)


@pytest.fixture(autouse=True)
def files(tmp_path):
    deliveries(1500, 4).to_csv(tmp_path / "train.csv", index=False)
    TEST.to_csv(tmp_path / "test.csv", index=False)


def test_evaluate_agrees_with_a_count_of_the_predictions(run, store, tmp_path):
    given = "--store", "store", "--threshold", 30, "--delta", 0.15
    messages = [json.loads(line) for line in run("predict", "test.csv", *given).out.splitlines()]
    result = json.loads(run("evaluate", "test.csv", "--label", LABEL, *given, "--json").out)
    (low, high), values = np.array([each["interval"] for each in messages]).T, TEST[LABEL]

    fields = "id model revision delta prediction interval cuts threshold belief plausibility decision"
    assert {tuple(each) for each in messages} == {tuple(fields.split())}
    assert [cut["level"] for cut in messages[0]["cuts"]] == [0.5, 0.2, 0.15, 0.1, 0.05, 0.01]
    assert result["coverage"] == ((low <= values) & (values <= high)).mean()
    assert result["missed_above"] == (values > high).mean()
    assert result["width"] == pytest.approx((high - low).mean())
    distance = np.maximum(low - values, 0) + np.maximum(values - high, 0)
    assert result["interval_score"] == pytest.approx(result["width"] + 2 / 0.15 * distance.mean())
    assert result["decisions"]["abstention_rate"] == np.mean([each["decision"] is None for each in messages])

    run("predict", "test.csv", *given, "--output", "out.csv")
    assert pd.read_csv(tmp_path / "out.csv")["high.0.15"].to_numpy() == pytest.approx(high)
    assert "Missed above" in run(*EVALUATE, "--threshold", 30, "--report", "page.html").out
    assert "Intervals and labels" in (tmp_path / "page.html").read_text()


def test_a_bound_that_the_rows_cannot_support_is_null(run, tmp_path):
    few = deliveries(100, 2)
    few.assign(minutes=few[LABEL] - 30).to_csv(tmp_path / "train.csv", index=False)
    assert "Interval score" in run(*TRAIN, "--store", "few").out
    message = json.loads(run("predict", "train.csv", "--store", "few").out.splitlines()[0])

    assert list(message)[-1] == "cuts"
    assert [cut["low"] is None and cut["high"] is None for cut in message["cuts"]] == [False] * 4 + [True]
    given = "evaluate", "train.csv", "--label", LABEL, "--store", "few", "--delta", 0.01
    assert json.loads(run(*given, "--json").out)["width"] is None
    assert "unbounded" in run(*given, "--report", "page.html").out


def test_segments_hold_for_a_column_that_the_model_does_not_see(run):
    def by_vehicle(store, *flags):
        run(*TRAIN, "--drop", "vehicle", "--store", store, *flags)
        found = run(*EVALUATE[:-1], store, "--segment", "vehicle", "--json")
        return [each["coverage"] for each in json.loads(found.out)["segments"]]

    bicycle, car = by_vehicle("segmented", "--segment", "vehicle")
    assert np.diff(by_vehicle("plain")) > error(900, 2100)
    assert abs(bicycle - 0.9) < error(110, 900)
    assert abs(car - 0.9) < error(260, 2100)


def test_replay_reports_widths_and_tracks_each_segment(run, tmp_path):
    given = "replay", "test.csv", *TRAIN[2:], "--warmup", 600, "--drop", "vehicle", "--segment", "vehicle"
    summary = json.loads(run(*given, "--json", "--report", "page.html").out)

    assert summary["interval_score"] > summary["width"] > 0
    assert summary["missed_above"] + summary["missed_below"] == pytest.approx(1 - summary["coverage"])
    assert [abs(each["coverage"] - 0.9) < error(each["rows"]) for each in summary["segments"]] == [True] * 2
    assert summary["monitor"]["before_labels"]["now"]["prediction"] == pytest.approx(
        TEST[LABEL].median(), rel=0.1
    )
    assert "Missed above" in (tmp_path / "page.html").read_text()


def test_compare_prefers_the_narrower_intervals(run, store):
    run(*TRAIN, "--drop", "km", "--store", "store", "--stage")
    result = json.loads(run("models", "compare", "1", "2", *EVALUATE[1:], "--json").out)
    assert result["better"] == result["first"]
    assert "wide against" in result["verdict"]


def test_logged_predictions_are_a_teacher(run, tmp_path):
    for name, frame in {"train": deliveries(1000, 0), "unseen": deliveries(400, 2)}.items():
        frame.assign(guess=11 + 3 * frame.km).to_csv(tmp_path / f"{name}.csv", index=False)
    run(*TRAIN[:-2], "--probabilities", "guess", "--calibration", "unseen.csv", "--store", "store")
    points = [
        json.loads(line)["prediction"]
        for line in run("predict", "test.csv", "--store", "store").out.splitlines()
    ]
    assert np.abs(points - (11 + 3 * TEST.km)).mean() < 0.3


def test_labels_with_a_decimal_comma_or_a_unit_give_the_clean_files_result(run, store, tmp_path):
    clean, frame = (
        json.loads(run(*EVALUATE, "--json").out),
        TEST.astype(str).map(lambda cell: cell.replace(".", ",")),
    )
    frame.assign(minutes=frame[LABEL] + " €").to_csv(tmp_path / "test.csv", index=False, sep=";")
    assert json.loads(run(*EVALUATE, "--json").out) == clean


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ((*TRAIN[:4], "--store", "new"), "give --task regression"),
        ((*TRAIN, "--mondrian", "--store", "new"), "--mondrian is for classes"),
        ((*TRAIN[:3], "vehicle", *TRAIN[4:], "--store", "new"), "is not a finite number"),
        ((*TRAIN[:3], "vehicle", "--store", "store"), "holds models for regression"),
        ((*TRAIN[:3], "vehicle", "--threshold", 1, "--store", "new"), "--threshold is for regression"),
        (
            ("replay", "test.csv", *TRAIN[2:], "--unlabelled", "predicted", "--maturity", "1m"),
            "does not suit regression",
        ),
        (
            ("replay", "test.csv", *TRAIN[2:], "--unlabelled", "class:none", "--maturity", "1m"),
            "does not suit regression",
        ),
        ((*EVALUATE, "--min-credibility", 0.1), "--min-credibility is for classes"),
    ],
)
def test_what_does_not_suit_the_task_is_refused(run, store, command, cause):
    assert cause in run(*command).error


def test_counts_that_are_taken_for_classes_get_a_warning_and_codes_do_not(caplog):
    rng = np.random.default_rng(0)
    table = Table.from_frame(
        pd.DataFrame({"code": rng.integers(80, size=3000), "count": rng.geometric(0.03, 3000)})
    )
    check_classes("rows", table.column("code"))
    assert not caplog.text
    check_classes("rows", table.column("count"))
    assert "give --task regression" in caplog.text
