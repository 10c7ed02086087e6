"""The students that are not a network: the teacher itself, and the paper's forest."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from stream_cp.errors import UserError
from stream_cp.maths.arrays import Bools, Floats, Texts
from stream_cp.maths.intervals import Knots
from stream_cp.model.encoder import Encoder
from stream_cp.model.libraries import opening
from stream_cp.model.model import Student
from stream_cp.model.network import Network
from stream_cp.model.packed import pack, unpack
from stream_cp.model.schema import Rows, Schema
from stream_cp.model.target import VALUE
from stream_cp.model.teachers.base import Teacher
from stream_cp.model.teachers.linear import Linear
from stream_cp.model.teachers.online import Online
from stream_cp.model.teachers.storing import load_teacher
from stream_cp.model.teachers.trust import is_factory
from stream_cp.model.text.layer import TextLayer
from stream_cp.model.trees.ensemble import Ensemble
from stream_cp.model.trees.fitted import copy_forest, forest_bounds
from stream_cp.model.trees.format_1 import is_skops, read_skops
from stream_cp.settings.recipe import Recipe


@dataclass(frozen=True, eq=False)
class Exact:
    teacher: Teacher
    probe: Rows
    """A few rows whose answers are stored, to tell on loading whether this is still the teacher that was calibrated."""

    @property
    def slack(self) -> float:
        return self.teacher.slack

    def predict(self, rows: Rows) -> Floats:
        try:
            return self.teacher.predict(rows)
        except UserError:
            # A user's pipeline may refuse a missing value or a new category, and one such event must not stop the
            # rest. No opinion is a fixed function of the row like any other, so the calibration holds for it.
            if len(rows) > 1:
                halves = rows[: len(rows) // 2], rows[len(rows) // 2 :]
                return np.concatenate([self.predict(half) for half in halves])
            classes = self.teacher.classes
            return np.full((len(rows), len(classes)), np.nan if classes == VALUE else 1 / len(classes))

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
        return pack((teacher, self.probe, self.predict(self.probe)))

    @classmethod
    def load(cls, data: bytes, recipe: Recipe, schema: Schema, classes: tuple[str, ...]) -> Self:
        stored, probe, expected = unpack(data, tuple[bytes, Rows, Floats])
        exact = cls(load_teacher(stored, recipe, schema, classes), probe)
        with opening("the teacher"):
            if exact.teacher.classes == classes and np.allclose(
                exact.predict(probe), expected, atol=1e-4, equal_nan=True
            ):
                return exact
            # Asked directly, so that a teacher which now fails on these rows says why.
            exact.teacher.predict(probe)
        advice = "make its factory return the same model every time (seed it), and train again"
        raise UserError(
            f"the teacher {recipe.teacher} does not answer as it did when it was calibrated; "
            + (advice if is_factory(recipe.teacher) else "train again")
        )


@dataclass(frozen=True, eq=False)
class AroundTeacher:
    """The exact student of a regression. The teacher gives the centre, and a network the gaps to the other knots."""

    exact: Exact
    network: Network

    @property
    def slack(self) -> float:
        return self.network.slack

    def predict(self, rows: Rows) -> Floats:
        knots, centre = self.network.predict(rows), self.exact.predict(rows)
        own = Knots(knots).centre[:, None]
        # Where the teacher refuses a row, the network's own centre serves.
        return np.asarray(np.where(np.isnan(centre), own, centre) + (knots - own))

    def unseen(self, categories: Texts) -> Bools:
        return self.exact.unseen(categories)

    def dump(self) -> bytes:
        return pack((self.exact.dump(), self.network.dump()))

    @classmethod
    def load(cls, data: bytes, recipe: Recipe, schema: Schema) -> Self:
        exact, network = unpack(data, tuple[bytes, bytes])
        return cls(Exact.load(exact, recipe, schema, VALUE), Network.load(network))


class _StoredForest(Struct, array_like=True):
    encoder: Encoder
    forest: bytes
    text: TextLayer | None = None


@dataclass(frozen=True, eq=False)
class PaperForest:
    """A regression forest fitted to the exact p-values. What it calls probabilities are p-values."""

    encoder: Encoder
    forest: Ensemble
    slack: float = 0.0
    text: TextLayer | None = None
    """Its score for each class stands for the texts."""

    @classmethod
    def fit(cls, rows: Rows, p_values: Floats, seed: int, text: TextLayer | None = None) -> Self:
        from sklearn.ensemble import RandomForestRegressor

        encoder = Encoder.fit(rows, text.columns if text else ())
        # Trying every feature at every split, for every class, would take hours on embeddings.
        tried = 1.0 if encoder.width <= 128 else "sqrt"
        forest = RandomForestRegressor(
            100, max_features=tried, random_state=seed, **forest_bounds(*p_values.shape)
        )
        return cls(encoder, copy_forest(forest.fit(_inputs(encoder, text, rows), p_values)), text=text)

    def predict(self, rows: Rows) -> Floats:
        return self.forest.predict(_inputs(self.encoder, self.text, rows))

    def unseen(self, categories: Texts) -> Bools:
        return self.encoder.unseen(categories)

    def dump(self) -> bytes:
        return pack((self.encoder, self.forest.dump(), *filter(None, [self.text])))

    @classmethod
    def load(cls, data: bytes) -> Self:
        encoder, forest, text = astuple(unpack(data, _StoredForest))
        if is_skops(forest):
            return cls(encoder, read_skops(forest, encoder.width)[0])
        return cls(
            encoder, Ensemble.load(forest, encoder.width + (text.weights.shape[1] if text else 0)), text=text
        )


def _inputs(encoder: Encoder, text: TextLayer | None, rows: Rows) -> Floats:
    return np.hstack([encoder(rows), text.scores(rows)]) if text else encoder(rows)


def needs_format_2(student: Student) -> bool:
    if isinstance(student, Exact):
        return not isinstance(student.teacher, Linear | Online)
    return isinstance(student, PaperForest)


def load_student(data: bytes, recipe: Recipe, schema: Schema, classes: tuple[str, ...]) -> Student:
    if schema.regression:
        return AroundTeacher.load(data, recipe, schema)
    if recipe.student == "exact":
        return Exact.load(data, recipe, schema, classes)
    return PaperForest.load(data)
