"""Copies of a row, and the rows of a group, stay on one side of every split."""

import numpy as np
import pytest

import stream_cp
from stream_cp.errors import UserError
from stream_cp.model.schema import Feature, Labelled, Rows, Schema
from stream_cp.training.copies import find_units
from stream_cp.training.split import split


def data_of(numbers, labels, groups=None):
    schema = Schema(tuple(Feature(f"x{n}", "number") for n in range(numbers.shape[1])))
    texts = (None if each is None else each.astype(str).astype(object) for each in (labels, groups))
    return Labelled(schema, Rows.of_numbers(numbers.astype(float)), *texts)


def draw(rng, rows):
    y = rng.integers(3, size=rows)
    return rng.normal(size=(rows, 4)) + np.outer(y, [1.5, 0, 0, 0]), y


@pytest.mark.parametrize("ordered", [False, True])
def test_no_row_and_no_group_is_in_two_parts(ordered):
    rng = np.random.default_rng(0)
    (X, y), groups = draw(rng, 9000), rng.integers(6000, size=9000)
    copies = rng.permutation(np.repeat(np.arange(9000), rng.integers(1, 4, size=9000)))
    data = data_of(X[copies], y[copies], groups[copies])
    parts = split(data, None, rng, ordered=ordered)
    sides = [data[parts.fit], data[parts.validation], parts.calibration, parts.held_out]
    assert sum(len(set(side.groups)) for side in sides) == len(set(groups))
    assert all(len(set(side.rows.numbers[:, 0])) == len(side) for side in sides[1:])
    assert "are copies of other rows" in parts.warnings[0]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", ["five copies", "a join", "one class oversampled", "customers"])
def test_fresh_rows_are_covered_as_promised(kind):
    rng, runs, rows, fresh = np.random.default_rng(1), 4, 1200, 2000
    covered = []
    for _ in range(runs):
        (X, y), (later, truth) = draw(rng, rows), draw(rng, fresh)
        times = {"a join": rng.integers(1, 9, size=rows), "one class oversampled": 1 + 9 * (y == 0)}.get(
            kind, 5
        )
        copies = rng.permutation(np.repeat(np.arange(rows), times))
        X, groups = X[copies], copies if kind == "customers" else None
        X = X if groups is None else X + rng.normal(scale=0.01, size=X.shape)
        model = stream_cp.ConformalClassifier("forest", student="exact").fit(X, y[copies], groups=groups)
        covered.append((model.predict_p_values(later)[np.arange(fresh), truth] > 0.1).mean())
    error = np.sqrt(0.9 * 0.1 * (1 / (rows / 4) + 1 / fresh) / runs)
    assert abs(np.mean(covered) - 0.9) < 3.5 * error


@pytest.mark.parametrize("shape", [(2, 3), (10, 3), (500, 1)])
def test_coarse_features_repeat_by_chance_unless_the_whole_table_was_copied(shape):
    rng = np.random.default_rng(2)
    X, y = rng.integers(shape[0], size=(4000, shape[1])), rng.integers(2, size=4000)
    assert not find_units(data_of(X, y)).is_copy.any()
    if shape[0] > 2:
        assert find_units(data_of(np.tile(X, (3, 1)), np.tile(y, 3))).total == 4000


def test_a_group_in_the_calibration_file_is_left_out_of_training():
    rng = np.random.default_rng(3)
    data, calibration = (data_of(*draw(rng, 400), np.arange(400) // 4 + first) for first in (0, 90))
    parts = split(data, calibration, rng, ordered=False)
    assert max(map(int, data.groups[[*parts.fit, *parts.validation]])) == 89
    frozen = split(data, calibration, rng, ordered=False, frozen=True)
    assert min(map(int, frozen.calibration.groups)) == 100


def test_too_few_groups_are_refused():
    rng = np.random.default_rng(4)
    with pytest.raises(UserError, match=r"at least 8 groups .* there are 3"):
        split(data_of(*draw(rng, 90), np.arange(90) % 3), None, rng, ordered=False)
