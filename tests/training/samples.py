"""Small labelled data sets whose law is known."""

import numpy as np

from stream_cp.model.schema import Feature, Labelled, Rows, Schema, class_indices


def of_numbers(numbers, labels):
    schema = Schema(tuple(Feature(f"x{index}", "number") for index in range(numbers.shape[1])))
    return Labelled(schema, Rows.of_numbers(numbers), np.asarray(labels).astype(str).astype(object))


def blobs(rows, classes=3, seed=0, *, shares=None, apart=2.0):
    """Overlapping Gaussians on a circle, in four dimensions."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(classes, rows, p=shares)
    numbers = rng.normal(size=(rows, 4))
    angle = 2 * np.pi * truth / classes
    numbers[:, :2] += apart * np.column_stack([np.cos(angle), np.sin(angle)])
    return of_numbers(numbers, truth)


def checkers(rows, seed=0):
    """Two classes that no line separates."""
    rng = np.random.default_rng(seed)
    numbers = rng.uniform(-1, 1, (rows, 3))
    return of_numbers(numbers, (numbers[:, 0] * numbers[:, 1] > 0) ^ (rng.random(rows) < 0.15))


def customers(rows, seed=0):
    """Numbers with gaps, a category with gaps, and the classes "no" and "yes"."""
    rng = np.random.default_rng(seed)
    age, income = rng.integers(18, 90, rows).astype(float), rng.lognormal(10, 1, rows)
    job = rng.choice(np.array(["cook", "pilot", "nurse", None]), rows)
    logit = (age - 50) / 15 + 2 * (job == "pilot") + rng.logistic(size=rows)
    age[rng.random(rows) < 0.05] = np.nan
    schema = Schema((Feature("age", "number"), Feature("job", "category"), Feature("net income", "number")))
    labels = np.where(logit > 0, "yes", "no").astype(object)
    return Labelled(schema, Rows(np.column_stack([age, income]), job[:, None]), labels)


def p_values(model, data):
    return model(data.rows, [f"event-{row}" for row in range(len(data))]).calibrated


def true_p_values(model, data):
    return p_values(model, data)[np.arange(len(data)), class_indices(data.labels, model.classes)]


def tolerance(delta, *counts):
    """Four standard errors of a coverage that was calibrated and measured on these numbers of rows."""
    return 4 * (delta * (1 - delta) * sum(1 / count for count in counts)) ** 0.5
