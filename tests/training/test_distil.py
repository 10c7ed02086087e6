import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from stream_cp.model.encoder import Encoder
from stream_cp.model.network import Network, softmax
from stream_cp.model.schema import Rows
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import Recipe
from stream_cp.training.adam import Adam, descend
from stream_cp.training.distil import distil, redistil
from stream_cp.training.fidelity import fidelity, r_squared
from stream_cp.training.fit_teacher import fit_teacher
from stream_cp.training.growth import with_categories, with_classes
from stream_cp.training.ramps import with_ramps
from stream_cp.training.train import train
from stream_cp.training.transfer import blends
from tests.training.samples import blobs, checkers, customers, of_numbers, p_values


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def agreement(network, teacher, rows):
    return (network.predict(rows).argmax(axis=1) == teacher.predict(rows).argmax(axis=1)).mean()


def test_adams_first_step_goes_down_the_slope_of_every_weight(rng):
    rows = blobs(40).rows
    network = Network.random(Encoder.fit(rows), [5], 3, rng)
    encoded, targets = network.encoder(rows), rng.dirichlet([1, 1, 1], 40) * rng.random((40, 1))
    adam = Adam(network)
    adam.step(encoded, targets, 0.01)

    def loss():
        return -(targets * np.log(softmax(network.logits(encoded.astype(float))))).sum()

    for before, after in zip(network.layers, adam.network().layers, strict=True):
        for index in np.ndindex(before.weights.shape):
            moved, start = after.weights[index] - before.weights[index], loss()
            before.weights[index] += 1e-4
            assert moved == pytest.approx(-0.01 * np.sign(loss() - start), rel=0.01)


def test_descent_reaches_soft_labels_and_leaves_its_start_alone(rng):
    rows = blobs(500).rows
    start, goal = (Network.random(Encoder.fit(rows), hidden, 3, rng) for hidden in ([32], []))
    before = start.dump()
    fitted = descend(start, rows, goal.predict(rows), rng, steps=400, rate=0.02)
    assert np.abs(fitted.predict(rows) - goal.predict(rows)).mean() < 0.01
    assert start.dump() == before


def test_a_users_linear_teacher_needs_no_hidden_layer_even_with_heavy_tails(rng):
    data = blobs(600)
    data.rows.numbers[:, 3] = rng.standard_cauchy(600)
    quality = train(data, Recipe(), Policy(), teacher=LogisticRegression(max_iter=500)).provenance.quality
    assert quality["network"] == [4, 3]
    assert quality["r2"] > 0.999


def test_a_teacher_with_many_steps_gets_ramps_and_its_set_sizes_are_kept(rng):
    numbers = rng.random((8000, 2))
    data = of_numbers(numbers, (numbers[:, 0] * 40 % 2 > 1) ^ (rng.random(8000) < 0.03))
    trained = train(data[:2000], Recipe(teacher="forest"), Policy())
    student, exact = ((p_values(model, data[2000:]) > 0.1).sum() for model in (trained.model, trained.exact))
    assert len(trained.model.student.encoder.ramp_columns) > 100
    assert student < 1.05 * exact


def test_ramps_go_to_the_numbers_that_the_teacher_steps_on(rng):
    numbers = rng.random((2000, 3))
    data = of_numbers(numbers, numbers[:, 1] * 10 % 2 > 1)
    teacher = fit_teacher(data, Recipe(teacher="boosting"))
    columns = with_ramps(Encoder.fit(data.rows), teacher, data.rows, 100, rng).ramp_columns
    assert (columns == 1).mean() > 0.9


def test_a_class_of_three_in_a_thousand_survives_distillation(rng):
    data, fraud = blobs(3000, 2, shares=[0.997, 0.003]), blobs(500, 2, 1, shares=[0, 1]).rows
    teacher = fit_teacher(data, Recipe(teacher="forest"))
    network, honest = distil(teacher, data.schema, data.rows, rng), blobs(5000, 2, 2, shares=[1, 0]).rows

    def caught(model):
        return (model.predict(fraud)[:, 1] > np.quantile(model.predict(honest)[:, 1], 0.99)).mean()

    assert caught(network) > max(caught(teacher) - 0.05, 0.7)


def test_blends_are_new_rows_that_a_strict_teacher_would_accept(rng):
    data = customers(500)
    data.rows.numbers[:, 1] = rng.choice([1, 5, 9], 500)
    made = blends(data.rows, rng.integers(500, size=3000), Encoder.fit(data.rows), rng)
    ages = made.numbers[~np.isnan(made.numbers[:, 0]), 0]
    assert set(made.categories[:, 0]) == {"cook", "pilot", "nurse", None}
    assert set(made.numbers[:, 1]) == {1, 5, 9}
    assert set(ages) <= set(range(18, 90))


def test_redistilling_follows_a_new_teacher_with_a_new_class(rng):
    old, new = blobs(600, shares=[0, 0.5, 0.5], apart=3), blobs(1500, seed=1, apart=3)
    champion = train(old, Recipe(teacher="forest"), Policy()).model
    teacher = fit_teacher(new, Recipe(teacher="forest"))
    challenger = redistil(champion.student, champion.classes, teacher, new.schema, new.rows, rng)
    assert challenger.shape[:-1] == champion.student.shape[:-1]
    assert agreement(challenger, teacher, blobs(1000, seed=2, apart=3).rows) > 0.97


def test_a_network_that_grows_answers_as_before(rng):
    data, later = customers(200), customers(200, 1).rows
    encoder = Encoder.fit(data.rows).with_ramps(np.array([0]), np.array([0.0]), np.array([1.0]))
    network = Network.random(encoder, [6], 2, rng)
    later = Rows(later.numbers, np.where(later.categories == "cook", "baker", later.categories))
    grown = with_classes(with_categories(network, later), ["no", "yes"], ["maybe", "no", "yes"])
    known = grown.predict(later)[:, 1:]
    np.testing.assert_allclose(known / known.sum(axis=1, keepdims=True), network.predict(later), atol=1e-6)
    assert grown.unseen(later.categories).sum() == 0 < network.unseen(later.categories).sum()


def test_fidelity_is_perfect_for_a_copy_and_poor_for_noise(rng):
    data = checkers(1000)
    teacher = fit_teacher(checkers(500, 1), Recipe(teacher="forest")).predict(data.rows)
    truth = (data.labels == "True").astype(int)[:100]
    assert fidelity(teacher, teacher, truth) == (1, 0)
    noise = fidelity(teacher, rng.permutation(teacher), truth)
    assert noise.r2 < 0.1
    assert noise.growth > 0.1


def test_r_squared_is_averaged_over_the_classes_that_vary():
    exact = np.array([[0.0, 0.0, 1.0], [1.0, 1.0, 1.0]])
    assert r_squared(exact, np.array([[0.0, 0.5, 1.0], [1.0, 0.5, 1.0]])) == 0.5
