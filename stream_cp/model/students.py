"""The students that are not a network: the teacher itself, and the paper's forest."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from stream_cp.errors import UserError
from stream_cp.maths.arrays import Bools, Floats, Texts
from stream_cp.model.encoder import Encoder
from stream_cp.model.model import Student
from stream_cp.model.packed import pack, unpack
from stream_cp.model.schema import Rows, Schema
from stream_cp.model.teachers.base import Teacher
from stream_cp.model.teachers.storing import load_teacher
from stream_cp.model.teachers.trust import dump_estimator, load_estimator
from stream_cp.settings.recipe import Recipe


@dataclass(frozen=True, eq=False)
class Exact:
    teacher: Teacher
    probe: Rows
    """A few rows whose answers are stored, to tell on loading whether this is still the teacher that was calibrated."""

    @property
    def slack(self) -> float:
        return self.teacher.slack

    def probabilities(self, rows: Rows) -> Floats:
        try:
            return self.teacher.probabilities(rows)
        except UserError:
            # A user's pipeline may refuse a missing value or a new category, and one such event must not stop the
            # rest. No opinion is a fixed function of the row like any other, so the calibration holds for it.
            if len(rows) > 1:
                halves = rows[: len(rows) // 2], rows[len(rows) // 2 :]
                return np.concatenate([self.probabilities(half) for half in halves])
            return np.full((len(rows), len(self.teacher.classes)), 1 / len(self.teacher.classes))

    def unseen(self, categories: Texts) -> Bools:
        return self.teacher.unseen(categories)

    def dump(self) -> bytes:
        try:
            teacher = self.teacher.dump()
        except UserError as error:
            raise UserError(
                f"--student exact stores the teacher, but {error}; use --student network, or a factory that "
                "returns the teacher already fitted"
            ) from error
        return pack((teacher, self.probe, self.probabilities(self.probe)))

    @classmethod
    def load(cls, data: bytes, recipe: Recipe, schema: Schema, classes: tuple[str, ...]) -> Self:
        stored, probe, expected = unpack(data, tuple[bytes, Rows, Floats])
        exact = cls(load_teacher(stored, recipe, schema, classes), probe)
        if exact.teacher.classes != classes or not np.allclose(
            exact.probabilities(probe), expected, atol=1e-4
        ):
            raise UserError(
                f"the teacher {recipe.teacher} does not answer as it did when it was calibrated; make its factory "
                "return the same model every time (seed it), and train again"
            )
        return exact


@dataclass(frozen=True, eq=False)
class PaperForest:
    """A regression forest fitted to the exact p-values. What it calls probabilities are p-values."""

    encoder: Encoder
    forest: Any
    slack: float = 0.0

    @classmethod
    def fit(cls, rows: Rows, p_values: Floats, seed: int) -> Self:
        from sklearn.ensemble import RandomForestRegressor

        from stream_cp.model.teachers.trees import forest_bounds

        encoder = Encoder.fit(rows)
        # Trying every feature at every split, for every class, would take hours on embeddings.
        tried = 1.0 if encoder.width <= 128 else "sqrt"
        forest = RandomForestRegressor(
            100, max_features=tried, random_state=seed, **forest_bounds(*p_values.shape)
        )
        return cls(encoder, forest.fit(encoder(rows), p_values))

    def probabilities(self, rows: Rows) -> Floats:
        from stream_cp.model.teachers.trees import forest_mean

        return forest_mean(self.forest, self.encoder(rows))

    def unseen(self, categories: Texts) -> Bools:
        return self.encoder.unseen(categories)

    def dump(self) -> bytes:
        return pack((self.encoder, dump_estimator(self.forest)))


def load_student(data: bytes, recipe: Recipe, schema: Schema, classes: tuple[str, ...]) -> Student:
    if recipe.student == "exact":
        return Exact.load(data, recipe, schema, classes)
    encoder, forest = unpack(data, tuple[Encoder, bytes])
    return PaperForest(encoder, load_estimator(forest))
