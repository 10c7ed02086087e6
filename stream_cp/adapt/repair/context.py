"""What every repair step works from, and what it gives back."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, Protocol

import numpy as np

from stream_cp.adapt.gate import Gate, Scores
from stream_cp.adapt.parameters import Parameters
from stream_cp.adapt.repair.window import Window
from stream_cp.model.bundle import Bundle, Manifest, Step
from stream_cp.model.model import Model
from stream_cp.model.schema import Labelled, Rows
from stream_cp.model.target import Target
from stream_cp.model.teachers.base import Teacher


class StoredModels(Protocol):
    """What repair reads from the model store. Either method may raise `UserError` or `OSError`."""

    def load(self, version: str) -> Bundle: ...

    def teacher(self, manifest: Manifest, probe: Rows | None = None) -> Teacher | None:
        """The teacher that a model was distilled from, if it is stored. It is tried on the `probe` rows."""


@dataclass(frozen=True)
class Context:
    """The live model and the recent examples, at one moment."""

    bundle: Bundle
    learnt_until: int
    """The live model has learnt no row from this position on."""
    window: Window
    parameters: Parameters

    @property
    def model(self) -> Model:
        return self.bundle.model

    @property
    def target(self) -> Target | None:
        """Only for regression."""
        return self.bundle.manifest.target

    @cached_property
    def rng(self) -> np.random.Generator:
        """It depends on the position alone, so a loop that is saved and resumed makes the same draws."""
        return np.random.default_rng([self.bundle.manifest.recipe.seed, self.window.end])

    @cached_property
    def gate(self) -> Gate:
        return Gate(self.window.notes.policy, self.model.calibration.mondrian, self.rng, self.parameters.gate)

    @cached_property
    def round_labels(self) -> int:
        """The labels in a round. Under Mondrian every class needs labels of its own, so the rarest decides."""
        usual = self.parameters.repair.round_labels
        if not self.model.calibration.mondrian:
            return usual
        counts = Counter(self.window.span().labels.tolist())
        rarest = min((counts[name] for name in self.model.classes if name in counts), default=counts.total())
        needed = self.parameters.repair.rare_class_labels * counts.total() // max(rarest, 1)
        # The window has to hold the several rounds that a comparison looks back over.
        return max(usual, min(needed, self.window.capacity // 10))

    def data(self, start: int | None = None, end: int | None = None) -> Labelled:
        return self.window.span(start, end).labelled(self.model.schema)

    def classes(self, start: int | None = None, known: tuple[str, ...] = ()) -> tuple[str, ...]:
        """The live model's classes, or else the known ones, and the new ones that the rows from this position hold."""
        if self.model.schema.regression:
            return self.model.classes
        return self.window.span(start).classes(
            known or self.model.classes, self.parameters.detectors.new_class_labels
        )

    def scores(self, model: Model, data: Labelled) -> Scores:
        return Scores.of(model, data, self.rng)


@dataclass(frozen=True, kw_only=True)
class Result:
    """A candidate that should go live, or else the reason that there is none."""

    kind: Literal["passed", "refused", "failed", "rollback", "skipped"] = "passed"
    """`skipped` is a retraining that could not be tried, as it needs a stored teacher that cannot be opened."""
    step: Step
    reason: str
    model: Model | None = None
    teacher: bytes | None = None
    guarantee: Literal["seal", "tracking"] = "seal"
    learnt_until: int = 0
    previous: str = ""
    """For a rollback, the version to return to."""
    quality: dict[str, Any] = field(default_factory=dict)
