import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from stream_cp.model.encoder import Encoder
from stream_cp.model.schema import Rows

ANY_NUMBERS = arrays(np.float32, (12, 3), elements=st.floats(width=32, allow_infinity=False))


def column(values):
    return Rows.of_numbers(np.array(values, dtype=float)[:, None])


def texts(values):
    return Rows(np.empty((len(values), 0)), np.array(values, dtype=object)[:, None])


@settings(max_examples=150)
@given(ANY_NUMBERS, ANY_NUMBERS)
def test_any_numbers_encode_to_modest_finite_float32(known, new):
    encoder = Encoder.fit(Rows.of_numbers(known))
    encoded = encoder(Rows.of_numbers(new))
    assert encoded.dtype == np.float32
    assert (np.abs(encoded) < 100).all()
    np.testing.assert_array_equal(encoded, encoder(Rows.of_numbers(new.astype(np.float64))))


def test_a_missing_number_is_the_median_and_is_flagged_only_if_training_had_gaps():
    assert Encoder.fit(column([1, 2, 3]))(column([np.nan, 2])).tolist() == [[0], [0]]
    assert Encoder.fit(column([1, 2, 3, np.nan]))(column([np.nan, 2])).tolist() == [[0, 1], [0, 0]]


def test_one_wild_value_does_not_flatten_the_rest():
    usual = np.random.default_rng(0).normal(size=500)
    assert Encoder.fit(column([*usual, 1e30]))(column(usual)).std() > 0.5


def test_seconds_apart_survive_in_a_timestamp():
    seconds = 1.8e9 + np.arange(100)
    assert (np.diff(Encoder.fit(column(seconds))(column(seconds))[:, 0]) > 0).all()


def test_rare_and_unseen_categories_set_no_flag_and_are_counted():
    encoder = Encoder.fit(texts(["a", "a", "a", None, None, "rare"]))
    new = texts(["a", None, "rare", "new"])
    assert encoder(new).tolist() == [[1, 0], [0, 1], [0, 0], [0, 0]]
    assert encoder.unseen(new.categories).sum() == 2


def test_a_column_of_ids_adds_nothing_beside_the_others():
    ids = texts([f"id-{row // 2}" for row in range(200)]).categories
    assert Encoder.fit(Rows(np.ones((200, 1)), ids)).width == 1


def test_a_ramp_rises_over_its_stretch():
    encoder = Encoder.fit(column([-1, 1])).with_ramps(np.array([0]), np.array([0.0]), np.array([0.5]))
    assert encoder(column([-1, 0.25, 1]))[:, 1] == pytest.approx([0, 0.5, 1])


@pytest.mark.parametrize(
    ("learnt", "met"), [("3", "3.0"), ("3.0", "3"), ("True", "true"), ("false", "FALSE")]
)
def test_a_whole_number_or_truth_value_is_one_category_however_it_is_written(learnt, met):
    encoder = Encoder.fit(texts([learnt, learnt, "30", "30"]))
    assert encoder(texts([met, "30"])).tolist() == [[1, 0], [0, 1]]
