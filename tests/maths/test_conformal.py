import numpy as np
import pytest
from scipy.stats import binom, binomtest

from stream_cp.maths.conformal import coverage_interval, p_values, round_up, rows_needed, wilson_interval


def test_a_p_value_counts_the_event_itself_and_its_ties():
    calibration, scores = np.array([3.0, 1, 2, 2]), np.array([0, 2, 2.5, 9])
    assert p_values(calibration, scores).tolist() == [1, 0.8, 0.4, 0.2]
    assert p_values(calibration, scores, paper=True).tolist() == [0.8, 0.6, 0.2, 0]


def test_rounding_goes_up_and_leaves_whole_millionths_alone():
    assert round_up(np.array([0, 1 / 3, 0.1, 0.07, 1])).tolist() == [1e-6, 0.333334, 0.1, 0.07, 1]


@pytest.mark.parametrize("delta", [0.001, 0.01, 0.03, 0.05, 0.1, 0.3, 0.5])
def test_rows_needed_are_the_fewest_that_can_leave_a_class_out(delta):
    rows, strangest = rows_needed(delta), np.ones(1)
    assert p_values(np.zeros(rows), strangest) <= delta < p_values(np.zeros(rows - 1), strangest)


def test_the_coverage_interval_holds_95_percent_of_calibrations():
    # With uniform scores a calibration's true coverage is its threshold: at δ = 0.1, the 15th largest of 150.
    coverage = np.sort(np.random.default_rng(0).random((4000, 150)))[:, -15]
    low, high = coverage_interval(150, 0.1)
    fewest, most = binom.interval(0.999, 4000, 0.95)
    assert fewest <= ((low < coverage) & (coverage < high)).sum() <= most
    assert coverage_interval(5, 0.1) == (1, 1)


@pytest.mark.parametrize("hits", [0, 7, 20])
def test_the_wilson_interval_is_scipys(hits):
    expected = binomtest(hits, 20).proportion_ci(method="wilson")
    assert wilson_interval(hits / 20, 20) == pytest.approx(tuple(expected), abs=1e-4)
