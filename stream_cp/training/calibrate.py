"""A calibration for a model that runs elsewhere, from the probabilities that it logged."""

from collections.abc import Sequence

import msgspec
import numpy as np

from stream_cp.errors import UserError
from stream_cp.model.bundle import Provenance
from stream_cp.model.decider import check_policy
from stream_cp.model.model import Model, calibrate_student
from stream_cp.model.passed import Passed
from stream_cp.model.schema import Labelled
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import Recipe
from stream_cp.training.reference import reference_of


def calibrate(
    data: Labelled, classes: Sequence[str], recipe: Recipe, policy: Policy
) -> tuple[Model, Provenance]:
    """The first features of `data` are the probabilities of `classes`. The model never saw these rows."""
    check_policy(policy, classes)
    logged = data.rows.numbers[:, : len(classes)]
    if (bad := ~((logged >= 0) & (logged <= 1)).all(axis=1)).any():
        raise UserError(
            f"labelled row {bad.argmax() + 1} has a probability that is missing, or not from 0 to 1"
        )
    mondrian = recipe.mondrian or bool(policy.class_delta)
    recipe = msgspec.structs.replace(recipe, teacher="logged", student="exact", mondrian=mondrian)
    student, rng = Passed(len(classes)), np.random.default_rng(recipe.seed)
    calibration = calibrate_student(student, classes, recipe.scoring, data, rng, mondrian=mondrian)
    model = Model(data.schema, tuple(classes), student, recipe.scoring, calibration)
    quality = {"calibration_rows": len(data)}
    provenance = Provenance(
        recipe=recipe,
        policy=policy,
        step="calibrate",
        frozen_teacher=True,
        quality=quality,
        reference=reference_of(model, data, policy),
    )
    return model, provenance
