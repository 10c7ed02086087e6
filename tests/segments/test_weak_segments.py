import numpy as np
import pytest
from msgspec.structs import replace
from scipy.stats import binom

from stream_cp.adapt.weak_segments import RISK, WeakSegmentSearch, search
from stream_cp.model.observations import Outcomes, Source
from stream_cp.model.schema import Feature, Rows, Schema
from stream_cp.settings.policy import Policy

SCHEMA = Schema((*(Feature(f"n{n}", "number") for n in range(20)), Feature("home town", "category")))
TOWNS = np.array([f"town {n}" for n in range(15)], object)


def table(seed, count):
    rng = np.random.default_rng(seed)
    return rng, Rows(rng.integers(100, size=(count, 20)).astype(float), rng.choice(TOWNS, (count, 1)))


def in_a_table(seed, count, rate):
    rng, rows = table(seed, count)
    return search(SCHEMA, rows, rng.random(count) < rate(rows), np.full(count, 0.1), rng)


def in_a_stream(seed, count, rate):
    (rng, rows), state = table(seed, count), WeakSegmentSearch().of(SCHEMA)
    blank = Outcomes(np.zeros(count), Source("1", "c", 0, ("a", "b"), Policy()), *[np.zeros(count, int)] * 14)
    every = replace(
        blank, numbers=rows.numbers, categories=rows.categories, covered=rng.random(count) >= rate(rows)
    )
    return [segment for start in range(0, count, 500) for segment in state.learn(every[start : start + 500])]


@pytest.mark.parametrize("find", [in_a_table, in_a_stream])
@pytest.mark.parametrize("rate", [0.11, 0.14])
def test_with_no_weak_segment_at_most_one_run_in_twenty_names_any_even_if_all_are_low(find, rate):
    runs = 150
    assert sum(bool(find(seed, 8000, lambda _: rate)) for seed in range(runs)) <= binom.ppf(0.95, runs, RISK)


@pytest.mark.parametrize("find", [in_a_table, in_a_stream])
def test_a_weak_value_is_named_with_the_flag_that_mends_it(find):
    [found] = find(0, 12_000, lambda rows: np.where(rows.categories[:, 0] == "town 3", 0.3, 0.085))
    assert (found.columns, found.description) == (("home town",), '"home town" is "town 3"')
    assert found.remedy == "Train with --segment 'home town'."
    assert abs(found.coverage - 0.7) < 4 * np.sqrt(0.21 / found.rows)


def test_a_weakness_of_two_features_together_is_named_as_that():
    found = in_a_table(0, 20_000, lambda rows: np.where((rows.numbers[:, 2:4] > 74).all(axis=1), 0.45, 0.075))
    assert found[0].columns == ("n2", "n3")
    assert found[0].description.startswith('"n2" is over 7')
