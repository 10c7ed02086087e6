import json
import subprocess
import sys

import numpy as np
import pytest

from stream_cp.errors import UserError
from stream_cp.model.schema import Feature, Labelled, Rows, Schema
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import Recipe
from stream_cp.store.store import Store
from stream_cp.training.split import split
from stream_cp.training.train import train
from tests.training.samples import blobs, checkers, customers, of_numbers, p_values

LINEAR = Recipe(teacher="linear")
TEACHERS = ["auto", "linear", "forest", "boosting", "online"]


def warnings(data, recipe=LINEAR, calibration=None, **policy):
    return " ".join(train(data, recipe, Policy(**policy), calibration=calibration).warnings)


def test_one_seed_gives_one_model_and_one_teacher_whatever_the_student():
    data = checkers(200)
    first, again = (train(data, Recipe(teacher="forest", seed=3), Policy()) for _ in range(2))
    exact = train(data, Recipe(teacher="forest", student="exact", seed=3), Policy())
    other = train(data, Recipe(teacher="forest", student="exact", seed=4), Policy())
    assert first.model.student.dump() == again.model.student.dump()
    np.testing.assert_array_equal(p_values(first.exact, data), p_values(exact.model, data))
    assert not np.array_equal(p_values(other.model, data), p_values(exact.model, data))


def test_auto_takes_trees_only_where_they_are_better():
    chosen = [
        train(d, Recipe(student="exact"), Policy()).provenance.recipe.teacher
        for d in (blobs(900), checkers(900))
    ]
    assert chosen[0] == "linear"
    assert chosen[1] in ("forest", "boosting")


@pytest.mark.parametrize("rows", [8, 500, 5000])
def test_the_parts_of_a_split_are_apart_and_ordered_ones_follow_in_time(rows):
    data = of_numbers(np.arange(rows, dtype=float)[:, None], np.arange(rows) % 2)
    for ordered in (True, False):
        fit, validation, calibration, held_out, _ = split(
            data, None, np.random.default_rng(0), ordered=ordered
        )
        positions = [
            *fit,
            *validation,
            *calibration.rows.numbers[:, 0],
            *(held_out.rows.numbers[:, 0] if held_out else ()),
        ]
        assert sorted(positions) == list(range(rows))
        assert (positions == sorted(positions)) == ordered
        assert (held_out is not None) == (rows == 5000)


def test_quality_is_strict_json_and_says_what_it_was_measured_on():
    few, many = (train(blobs(rows), LINEAR, Policy()) for rows in (400, 5000))
    quality = json.loads(json.dumps(many.provenance.quality, allow_nan=False))
    assert (few.measured_on, many.measured_on) == ("validation", "held-out")
    assert quality["network"] == [4, 3]
    assert quality["calibration_rows"] == many.model.calibration.rows[0] == 1000
    assert quality["set_size"] == (p_values(many.model, many.held_out) > 0.1).sum(axis=1).mean()


def test_a_class_of_its_own_level_implies_mondrian_and_must_exist():
    trained = train(blobs(400), LINEAR, Policy(class_delta={"1": 0.05}))
    assert trained.provenance.recipe.mondrian
    assert trained.model.calibration.mondrian
    with pytest.raises(UserError, match='no class "7"'):
        train(blobs(400), LINEAR, Policy(class_delta={"7": 0.05}))


def test_a_class_absent_from_calibration_is_always_possible_but_not_predicted():
    calibration = blobs(300, seed=1, shares=[0.5, 0.5, 0])
    trained = train(
        blobs(300, apart=5), Recipe(teacher="linear", mondrian=True), Policy(), calibration=calibration
    )
    events = blobs(50, seed=2, shares=[1, 0, 0], apart=5)
    top, _, p, _ = trained.model(events.rows, [""] * 50)
    assert p.shape == (50, 3)
    assert (p[:, 2] == 1).all()
    assert (top == 0).all()
    assert 'hold no "2"' in trained.warnings[0]


def test_too_few_calibration_rows_give_full_sets_and_say_how_many_are_needed():
    trained = train(blobs(200), LINEAR, Policy(delta=0.01))
    assert (p_values(trained.model, blobs(100, seed=1)) > 0.01).all()
    assert "needs at least 99 calibration rows and there are 50" in trained.warnings[0]
    assert "needs 99" in warnings(blobs(600), class_delta={"1": 0.01})


def test_the_warnings_fit_the_case():
    assert warnings(blobs(2000, apart=1)) == ""
    assert "allows no abstention" in warnings(blobs(400, apart=6))
    skewed = blobs(8000, 2, shares=[0.98, 0.02], apart=1)
    assert 'fails for "1"' in warnings(skewed, delta=0.05)
    assert "--mondrian" not in warnings(skewed, Recipe(teacher="linear", mondrian=True))
    assert 'the rare "1"' in warnings(blobs(4000, 2, shares=[0.98, 0.02], apart=6))


def test_a_student_that_cannot_follow_its_teacher_says_that_exact_would_serve_better():
    class KnowsAHash:
        classes_ = ("0", "1")

        def predict_proba(self, frame):
            return np.eye(2)[(frame["x0"].to_numpy() * 1e6).astype(int) % 2] * 0.98 + 0.01

    numbers = np.random.default_rng(0).random((800, 1))
    data = of_numbers(numbers, (numbers[:, 0] * 1e6).astype(int) % 2)
    trained = train(data[:400], Recipe(), Policy(), calibration=data[400:], teacher=KnowsAHash())
    assert "--student exact would serve better" in " ".join(trained.warnings)


@pytest.mark.parametrize("teacher", TEACHERS)
def test_twenty_rows_with_a_class_of_one_row_are_enough(teacher):
    data = customers(20)
    data.labels[0] = "lone"
    for seed, student in enumerate(["network", "exact", "forest"]):
        model = train(data, Recipe(teacher=teacher, student=student, seed=seed), Policy()).model
        assert model.classes == ("lone", "no", "yes")
        assert np.isfinite(p_values(model, customers(30, 1))).all()


@pytest.mark.parametrize("teacher", ["auto", "forest", "online"])
def test_one_column_of_categories_is_enough_but_one_of_ids_is_not(teacher):
    rng = np.random.default_rng(0)
    rows = Rows(np.empty((100, 0)), rng.choice(["a", "b"], (100, 1)).astype(object))
    data = Labelled(Schema((Feature("text", "category"),)), rows, rng.choice(["x", "y"], 100).astype(object))
    assert p_values(train(data, Recipe(teacher=teacher), Policy()).model, data).shape == (100, 2)
    rows.categories[:, 0] = [f"id-{row}" for row in range(100)]
    with pytest.raises(UserError, match="id or free text"):
        train(data, Recipe(teacher=teacher), Policy())


@pytest.mark.parametrize(
    ("data", "recipe", "message"),
    [
        (blobs(5), LINEAR, "at least 8 labelled rows"),
        (blobs(50, 1), LINEAR, "single class"),
        (of_numbers(np.zeros((40, 1)), np.arange(40) > 35), Recipe(ordered=True), "leave out --ordered"),
        (blobs(50), Recipe(teacher="forrest"), 'did you mean "forest"'),
    ],
)
def test_what_cannot_be_trained_says_why(data, recipe, message):
    with pytest.raises(UserError, match=message):
        train(data, recipe, Policy())


def test_the_papers_forest_follows_the_exact_p_values_and_promises_nothing(tmp_path):
    trained = train(blobs(600), Recipe(teacher="linear", student="forest"), Policy())
    store, events = Store(str(tmp_path)), blobs(200, seed=1)
    loaded = store.load(store.add(trained.model, trained.provenance).version)
    assert loaded.manifest.guarantee == "none"
    assert trained.provenance.quality["r2"] > 0.8
    np.testing.assert_allclose(
        p_values(loaded.model, events), trained.model.student.predict(events.rows), atol=6e-4
    )


def test_an_exact_linear_model_loads_without_scikit_learn(tmp_path):
    trained = train(blobs(100), Recipe(teacher="linear", student="exact"), Policy())
    version = Store(str(tmp_path)).add(trained.model, trained.provenance).version
    code = (
        "import sys; from stream_cp.store.store import Store; Store(sys.argv[1]).load(sys.argv[2]);"
        "assert not {'sklearn', 'scipy', 'river', 'pandas', 'skops'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path, version], check=True)


def test_logged_probabilities_are_distilled_and_calibrated():
    data, calibration = blobs(600), blobs(300, seed=1)
    source = train(blobs(600, seed=2), LINEAR, Policy()).model.student
    logged = (("2", "1", "0"), source.predict(data.rows)[:, ::-1].round(3))
    trained = train(data, Recipe(), Policy(), calibration=calibration, logged=logged)
    assert (trained.provenance.frozen_teacher, trained.exact, trained.teacher) == (True, None, None)
    error = trained.model.student.predict(calibration.rows) - source.predict(calibration.rows)
    assert np.abs(error).mean() < 0.02
    with pytest.raises(UserError, match="--calibration FILE"):
        train(data, Recipe(), Policy(), logged=logged)
    with pytest.raises(UserError, match="only logged"):
        train(data, Recipe(student="exact"), Policy(), calibration=calibration, logged=logged)
    logged[1][4] = np.nan
    with pytest.raises(UserError, match="row 5"):
        train(data, Recipe(), Policy(), calibration=calibration, logged=logged)


@pytest.mark.parametrize("first", [0, 400])
def test_rows_given_for_both_training_and_calibration_serve_only_one(first):
    data = of_numbers(np.arange(600, dtype=float)[:, None], np.arange(600) % 2)
    fit, validation, calibration, _, warning = split(
        data, data[first:], np.random.default_rng(0), ordered=False
    )
    assert sorted([*fit, *validation, *calibration.rows.numbers[:, 0]]) == list(range(600))
    assert f"{600 - first} rows are both" in warning[0]


@pytest.mark.parametrize("values", [3, 300, 3000])
def test_rows_that_repeat_by_chance_are_not_taken_for_shared_ones(values):
    rng = np.random.default_rng(values)
    for _ in range(20):
        data = of_numbers(rng.integers(values, size=(900, 1)).astype(float), rng.integers(2, size=900))
        parts = split(data[:600], data[600:], rng, ordered=False)
        assert (len(parts.fit) + len(parts.validation), parts.warnings) == (600, [])
