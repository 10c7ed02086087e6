"""The offsets and their detector, on simulated p-values."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from scipy.stats import binom

from stream_cp.adapt.detectors import Baseline
from stream_cp.adapt.parameters import DetectorParameters, SegmentParameters
from stream_cp.adapt.segment_detector import SegmentCoverageDetector
from stream_cp.adapt.segment_index import SegmentIndex
from stream_cp.adapt.segment_tracker import TrackedSegments
from stream_cp.maths.conformal import P_UNITS, round_up
from stream_cp.maths.segments import chance, log_odds
from stream_cp.model.observations import Outcomes, Source
from stream_cp.model.segments import LEVELS, MAX_SEGMENTS, SegmentOffsets, quartiles, value_names
from stream_cp.settings.policy import Policy

EFFECTS = np.array([[0.0, -1.2, 0.8], [0.0, 0.7, -0.7]])


def draw(rng, count, effects=EFFECTS, by_class=0.0):
    """Two overlapping columns of three values, and the true labels' p-values, which each segment skews."""
    first = rng.choice(3, count, p=(0.6, 0.3, 0.1))
    second = np.where(rng.random(count) < 0.4, first, rng.integers(3, size=count))
    truth = (rng.random(count) < 0.1 + 0.3 * (first == 1)).astype(int)
    odds = log_odds(rng.random(count)) + effects[0, first] + effects[1, second] + by_class * truth
    return np.column_stack([first, second]).astype(str).astype(object), round_up(chance(odds)), truth


def fitted(segments, p, truth, deltas=(0.1, 0.1), mondrian=False):
    return SegmentOffsets.fit(segments, p, truth, np.array(deltas), 0.1, mondrian=mondrian)


def of_truth(offsets, segments, p, truth):
    return offsets(np.column_stack([p, p]), segments)[np.arange(len(p)), truth]


def groups(segments):
    return [segments[:, column] == value for column in range(2) for value in "012"]


def outcomes(segments, p, truth):
    count, source, units = (
        len(p),
        Source("1", "c", 0, ("a", "b"), Policy()),
        np.rint(p * P_UNITS).astype(np.int32),
    )
    blank = Outcomes(np.zeros(count), source, *[np.zeros(count)] * 14)
    return replace(blank, truth=truth, calibrated=units, p=units, segments=segments)


@pytest.mark.parametrize("level", [0.05, 0.1, 0.3])
def test_every_overlapping_segment_is_covered_over_draws_of_the_calibration(level):
    rng, runs = np.random.default_rng(0), []
    new = draw(rng, 30_000)
    for _ in range(60):
        missed = of_truth(fitted(*draw(rng, 1500)), *new) <= level
        runs.append([missed[own].mean() for own in groups(new[0])])
    error = np.sqrt(np.var(runs, axis=0) / len(runs) + level * (1 - level) / np.sum(groups(new[0]), axis=1))
    assert (np.mean(runs, axis=0) <= level + 3 * error).all()
    # Rounding down to a whole row costs the smallest segment up to one row in 150.
    assert (np.mean(runs, axis=0) >= level - 2 / 150 - 3 * error).all()
    assert max((new[1][own] <= level).mean() for own in groups(new[0])) > 1.5 * level


def test_segments_and_classes_with_their_own_deltas_hold_together():
    rng, deltas = np.random.default_rng(1), np.array([0.1, 0.02])
    offsets = fitted(*draw(rng, 20_000, by_class=0.5), deltas, mondrian=True)
    segments, p, truth = draw(rng, 200_000, by_class=0.5)
    missed = of_truth(offsets, segments, p, truth) <= deltas[truth]
    for own in (*groups(segments), truth == 0, truth == 1):
        allowed = deltas[truth][own].mean()
        assert abs(missed[own].mean() - allowed) < 4 * np.sqrt(allowed * 11 / own.sum())


@given(st.integers(0, 1000))
def test_offsets_keep_the_order_of_classes_and_treat_a_batch_as_its_rows(seed):
    rng = np.random.default_rng(seed)
    segments = draw(rng, 20)[0]
    keys = [(column, value) for column in range(2) for value in "012"]
    offsets = SegmentOffsets(
        "", keys, [], np.array(LEVELS), 0.1, rng.normal(0, 2, (8, len(LEVELS))), *np.zeros((2, 5))
    )
    p = np.sort(round_up(rng.random((20, 5)) ** 3), axis=1)
    moved = offsets(p, segments)
    assert (np.diff(moved, axis=1) >= 0).all()
    assert ((moved > 0) & (moved <= 1)).all()
    np.testing.assert_allclose(
        moved, np.vstack([offsets(p[[n]], segments[[n]]) for n in range(20)]), atol=1.1e-6
    )


def test_small_and_unseen_values_fall_back_on_the_whole():
    segments, p, truth = draw(np.random.default_rng(2), 2000)
    segments[:49, 0] = "small"
    offsets, every = fitted(segments[:, :1], p, truth), round_up(np.linspace(0.001, 0.999, 50))[None]
    for value in ("small", "unseen"):
        np.testing.assert_allclose(offsets(every, np.array([[value]], object)), every, atol=1.1e-6)
    assert not np.allclose(offsets(every, np.array([["1"]], object)), every, atol=0.01)


def test_many_small_hard_values_do_not_break_the_promise_for_the_whole():
    def rows(count):
        small = rng.random(count) < 0.3
        values = np.where(small, rng.integers(150, size=count), -1).astype(str).astype(object)[:, None]
        return (
            values,
            np.where(small, 0.3 * rng.random(count), 0.3 + 0.7 * rng.random(count)),
            np.zeros(count, int),
        )

    rng = np.random.default_rng(3)
    missed = of_truth(fitted(*rows(5000)), *rows(50_000)) <= 0.1
    assert missed.mean() < 0.1 + 4 * np.sqrt(0.09 / 5000)


@pytest.mark.parametrize("delay", [100, 1000])
def test_tracking_holds_each_segment_when_the_hard_ones_change_and_a_new_value_comes(delay):
    rng, parameters = np.random.default_rng(4), SegmentParameters()
    calibrated, late, seen = fitted(*draw(rng, 1000)), [], []
    tracked = TrackedSegments.start(calibrated)
    for step in range(600):
        segments, p, truth = draw(rng, 50, EFFECTS[::-1] if step > 200 else EFFECTS)
        if step > 200:
            segments[segments[:, 0] == "2", 0] = "new"
        late.append(
            outcomes(
                segments, of_truth(tracked.offsets(calibrated, delay, parameters), segments, p, truth), truth
            )
        )
        seen.append(late[-1])
        if len(late) > delay // 50:
            tracked.learn(late.pop(0), delay, parameters)
    every = Outcomes.concatenate(seen)
    for own in (*groups(every.segments), every.segments[:, 0] == "new"):
        assert (every.p[own] <= 0.1 * P_UNITS).mean() < 0.1 + 3 * np.sqrt(0.09 / own.sum())


def alarms(seed, labels, effects=EFFECTS, budget=20_000):
    rng, detector = np.random.default_rng(seed), SegmentCoverageDetector()
    offsets = fitted(*draw(rng, 2000))
    baseline = Baseline(
        ("a", "b"), np.full(2, 0.1), (2000,), budget, DetectorParameters(), offsets, ("plan", "region")
    )
    segments, p, truth = draw(rng, labels, effects)
    every = outcomes(segments, of_truth(offsets, segments, p, truth), truth)
    found = (detector.update(every[start : start + 100], baseline) for start in range(0, labels, 100))
    return [finding.seen for finding in found if finding], baseline


def test_false_alarms_stay_within_their_share_of_the_budget():
    runs = [alarms(seed, 10_000) for seed in range(30)]
    expected = 30 * 10_000 / runs[0][1].labels_per_false_alarm("segment-coverage")
    assert sum(len(found) for found, _ in runs) <= binom.ppf(0.99, 10_000, expected / 10_000)


def test_an_alarm_names_the_segment_that_drifted_and_none_when_all_did():
    one, every = EFFECTS.copy(), EFFECTS - 1.2
    one[0, 2] -= 2.5
    for seed in range(5):
        assert 'where "plan" is "2"' in alarms(seed, 2000, one, 10**6)[0][0]
        assert alarms(seed, 2000, every, 10**6)[0] == []


def test_ids_by_mistake_get_no_rows_and_the_table_is_bounded():
    index = SegmentIndex()
    assert (index.members(np.arange(5000).astype(str).astype(object)[:, None]) == -1).all()
    index.members(np.repeat(np.arange(300), 10).astype(str).astype(object)[:, None])
    assert len(index.keys) == MAX_SEGMENTS


@pytest.mark.parametrize(
    ("numbers", "names"),
    [
        ([1.0, 2.5, -0.0, np.nan], {"1", "2.5", "0", "(missing)"}),
        (range(1, 14), {"up to 4", "over 4, up to 7", "over 7, up to 10", "over 10"}),
        ([0] * 100 + [*range(20), np.nan], {"up to 0", "over 0", "(missing)"}),
        ([*range(20)] + [20] * 100, {"up to 19", "over 19"}),
    ],
)
def test_numbers_are_divided_by_value_or_by_quartile(numbers, names):
    column = np.array(numbers, float)
    assert set(value_names(column, quartiles(column))) == names


def test_a_new_calibration_keeps_the_offsets_of_a_segment_that_it_has_too_few_rows_for():
    rng, effects = np.random.default_rng(7), np.array([[0.0, 0.0, -2.0], [0.0, 0.0, 0.0]])
    earlier, few = fitted(*draw(rng, 20_000, effects)), fitted(*draw(rng, 300, effects))
    segments, p, truth = draw(rng, 30_000, effects)
    hard = segments[:, 0] == "2"

    assert (0, "2") not in few.keys
    assert (of_truth(few, segments, p, truth) > 0.1)[hard].mean() < 0.75
    # The other column's offsets are from about 100 rows each, which leaves a standard deviation of .03.
    assert (of_truth(few.or_else(earlier), segments, p, truth) > 0.1)[hard].mean() > 0.9 - 3 * 0.03


def test_tracking_starts_from_the_offsets_of_the_calibration():
    rng = np.random.default_rng(8)
    calibrated, new = fitted(*draw(rng, 400)), draw(rng, 1000)
    tracked = TrackedSegments.start(calibrated).offsets(calibrated, 100, SegmentParameters())
    assert np.array_equal(of_truth(tracked, *new), of_truth(calibrated, *new))
