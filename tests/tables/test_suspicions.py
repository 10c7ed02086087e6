import numpy as np
import polars as pl
import pytest

from stream_cp.settings.tables import Columns
from stream_cp.tables.inference import labelled
from stream_cp.tables.suspicions import label_mismatch, suspicions
from stream_cp.tables.table import Table

RANDOM = np.random.default_rng(0)
SORTED_CLASSES = np.repeat([0, 1], 100)
NOISE = RANDOM.normal(size=200)


def warnings(x, y=SORTED_CLASSES):
    return suspicions(labelled(Table.from_frame(pl.DataFrame({"x": x, "y": y})), Columns(label="y")))


@pytest.mark.parametrize(
    ("x", "warning"),
    [
        (RANDOM.permutation(200), "--id x"),
        ([f"name {n}" for n in range(200)], "--id x"),
        (np.ones(200), "same value in every row"),
        (np.full(200, np.nan), "is empty"),
        (["lost"] * 100 + ["won"] * 100, "gives the label away"),
        (SORTED_CLASSES * 10 + NOISE, "gives the label away"),
        (["male", "female", "Male", "male"] * 50, 'both "male" and "Male"'),
    ],
)
def test_a_suspect_column_gets_one_warning(x, warning):
    [found] = warnings(x)
    assert warning in found


@pytest.mark.parametrize(
    "x",
    [NOISE, SORTED_CLASSES * 2 + NOISE, RANDOM.integers(10**6, size=200), np.where(NOISE > 1, NOISE, 0)],
    ids=["noise", "a good predictor", "amounts", "mostly ties"],
)
def test_an_honest_column_gets_none(x):
    assert warnings(x) == []


def test_a_rare_class_does_not_make_every_column_a_leak():
    assert warnings(NOISE > 0, np.arange(200) == 7) == []


def test_classes_that_differ_only_in_spelling_are_pointed_out():
    [found] = warnings(NOISE[:9], ["yes", "yes", "Yes.", "A+", "A-", "1.5", "15", "-1", "1"])
    assert "--label-map Yes.=yes" in found


@pytest.mark.parametrize(
    ("labels", "classes", "advice"),
    [
        (
            ["low.", "high."],
            ["high", "low"],
            "end in a full stop; give --label-map low.=low --label-map high.=high",
        ),
        (["YES", "no"], ["no", "yes"], "differ in case; give --label-map YES=yes"),
        (["1,0"], ["0", "1"], "--label-map 1,0=1"),
        (["cat"], ["0", "1"], "--label-map OLD=NEW"),
    ],
)
def test_unknown_labels_come_with_their_cause(labels, classes, advice):
    assert advice in label_mismatch(labels, classes)


def test_known_and_empty_labels_are_no_mismatch():
    assert label_mismatch(["a", None], ["a", "b"]) is None
