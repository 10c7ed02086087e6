import numpy as np
import pandas as pd
import polars as pl
import pytest

from stream_cp import ConformalClassifier, UserError, load

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_one_by_one_a_frame_and_the_estimator_agree(store, fitted, orders):
    frame, model = orders[0][:100], load(store, p_values=True)
    many = model.predict_many(frame)
    assert [model.predict_one(row) for row in frame.to_dict("records")] == many
    assert model.predict_many(pl.from_pandas(frame)) == many
    assert [list(each.p_values.values()) for each in many] == fitted.predict_p_values(frame).tolist()
    assert model.predict_many(frame[:0]) == []


@pytest.mark.parametrize(
    "features",
    [
        {"amount": np.float32(1.5), "items": np.int64(3), "shop": np.int64(0)},
        {"shop": 0, "amount": "1.5", "items": 3.0, "other": object()},
        {"amount": np.array(1.5), "items": np.uint8(3), "shop": np.str_("0")},
        pd.Series({"shop": "0", "items": 3, "amount": 1.5}),
        np.array([1.5, 3, 0]),
        (1.5, 3, "0"),
    ],
)
def test_every_spelling_of_an_event_is_the_same_event(store, features):
    model = load(store)
    assert model.predict_one(features, id=np.int64(7)) == model.predict_one(
        {"amount": 1.5, "items": 3, "shop": "0"}, "7"
    )


@pytest.mark.parametrize("gap", [None, np.nan, np.float32("nan"), pd.NA, "?"])
def test_every_spelling_of_a_gap_is_a_missing_value(store, gap):
    model = load(store)
    assert model.predict_one({"amount": gap, "items": 3, "shop": gap}, 1) == model.predict_one(
        {"items": 3}, 1
    )


def test_a_vector_may_be_a_numpy_array(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(100, 4))
    frame = pl.DataFrame({"embedding": vectors})
    ConformalClassifier("linear", student="exact").fit(frame, vectors[:, 0] > 0).save(tmp_path)
    model = load(tmp_path)
    assert model.predict_one({"embedding": vectors[0]}) == model.predict_many(frame[:1])[0]


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"amount": "much", "items": 1, "shop": "north"}, '"amount" must be a number'),
        ({"amount": np.inf, "items": 1, "shop": "north"}, '"amount" overflows'),
        ({"amount": np.ones(2), "items": 1, "shop": "north"}, '"amount" must be a number'),
        ({"price": 1}, "none of the model's features"),
        ([1, 2], "has 2 values"),
    ],
)
def test_a_bad_event_names_its_cause(store, features, message):
    with pytest.raises(UserError, match=message):
        load(store).predict_one(features)


def test_a_version_is_chosen_by_number_and_a_setting_by_its_exact_name(store, fitted):
    newer = fitted.save(store)
    assert load(store, 1).version != load(store).version == newer
    with pytest.raises(UserError, match='did you mean "delta"'):
        load(store, detla=0.1)
