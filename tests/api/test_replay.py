import json
import re

import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

import stream_cp
from stream_cp import UserError
from tests import pets

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SETTINGS = {"warmup": 400, "teacher": "linear"}


@pytest.fixture
def file(tmp_path):
    return pets.write_csv(tmp_path / "pets.csv", pets.draw(2200, 3, drift_at=900))


@pytest.fixture
def frame(file):
    return pd.read_csv(file)[:600]


def without_random_names(value):
    """Versions and calibrations are named with random digits."""
    return json.loads(
        re.sub(r"\b([0-9a-f]{12}|[0-9a-f]{8})\b(?<!\.\w{8})(?<!\.\w{12})", "", json.dumps(value))
    )


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_it_gives_what_the_command_gives_and_prints_nothing(read, file, run, capfd, monkeypatch):
    flags = ("--label", "pet", "--warmup", 400, "--teacher", "linear", "--json", "--output", "out.jsonl")
    summary = json.loads(run("replay", file, *flags).out)
    messages = list(map(json.loads, (file.parent / "out.jsonl").read_text().splitlines()))
    # On a terminal, the command draws a progress bar.
    monkeypatch.setenv("FORCE_COLOR", "1")
    result = stream_cp.replay(read(file), label="pet", **SETTINGS)
    assert capfd.readouterr() == ("", "")
    assert summary["promotions"] > 0
    assert without_random_names(result.summary) == without_random_names(summary)
    assert without_random_names(result.predictions.to_dict("records")) == without_random_names(messages)


def test_it_writes_a_store_a_report_and_predictions(frame, tmp_path):
    paths = {"store": tmp_path / "store", "report": tmp_path / "page.html", "output": tmp_path / "out.csv"}
    result = stream_cp.replay(frame, "pet", p_values=True, **SETTINGS, **paths)
    assert stream_cp.load(paths["store"]).version == result.predictions["model"].iloc[-1]
    assert "image/svg" in paths["report"].read_text()
    cats = [p["cat"] for p in result.predictions["p_values"]]
    assert pd.read_csv(paths["output"])["p_values.cat"].tolist() == cats


def test_columns_give_ids_and_times(frame):
    sent = pd.Timestamp("2025-01-01") + pd.to_timedelta(frame.index, unit="min")
    timed = frame.assign(key="e" + frame.index.astype(str), sent=sent, told=sent + pd.Timedelta("2h"))
    with pytest.warns(UserWarning, match="200 labels come after the horizon.* a longer horizon"):
        result = stream_cp.replay(
            timed,
            "pet",
            id="key",
            event_time="sent",
            label_time="told",
            horizon=pd.Timedelta("1h"),
            **SETTINGS,
        )
    assert result.predictions["id"].tolist() == timed["key"][400:].tolist()


def test_a_teacher_may_be_an_object(frame):
    X, y = frame[["size", "speed"]], frame["pet"]
    settings = {"warmup": 400, "drop": "coat", "student": "exact"}
    teacher = LogisticRegression().fit(X[:200], y[:200])
    with pytest.raises(UserError, match=r"already fitted.* calibration=\(X, y\)"):
        stream_cp.replay(frame, "pet", teacher=teacher, **settings)
    result = stream_cp.replay(frame, "pet", teacher=teacher, calibration=(X[200:300], y[200:300]), **settings)
    assert result.predictions["prediction"].tolist() == teacher.predict(X[400:]).tolist()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"label": "pett"}, 'no column "pett"; did you mean "pet"'),
        ({"lable_delay": 5}, 'no setting "lable_delay"; did you mean "label_delay"'),
        ({"label_delay": -1}, "label_delay=-1 is not valid"),
        ({"warmup": 600}, "none past warmup 600"),
        ({"label_time": "size"}, "^label_time needs event_time"),
        ({"report": "nowhere/page.html"}, "a folder that exists"),
        ({"frame": [{"size": 1}]}, "a pandas or polars frame, not a list"),
    ],
)
def test_mistakes_are_named_as_arguments(settings, message, frame):
    with pytest.raises(UserError, match=message):
        stream_cp.replay(**{"frame": frame, "label": "pet"} | SETTINGS | settings)
