"""The champion as the recalibrator knows it, and what may come of one piece of training."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from stream_cp.model.model import Model
from stream_cp.model.schema import Labelled
from stream_cp.services.recalibrator.window import Window
from stream_cp.settings.policy import Policy
from stream_cp.store.bundle import Bundle, Step
from stream_cp.store.pointer import Pointer
from stream_cp.training.gate import Answers, Gate

PACE = 250
"""The labels between refreshes on a stream that moves, and the unit of every other wait."""


@dataclass(frozen=True)
class Champion:
    pointer: Pointer
    bundle: Bundle
    unlearnt: int | None
    """The position from which it has learnt no row. None until some row is known to be later than it."""


@dataclass(frozen=True)
class Scene:
    """What every rung works from."""

    bundle: Bundle
    unlearnt: int
    window: Window
    policy: Policy
    rng: np.random.Generator

    @property
    def model(self) -> Model:
        return self.bundle.model

    @property
    def gate(self) -> Gate:
        return Gate(self.policy, self.model.seal.mondrian, self.rng)

    def data(self, start: int = 0, end: int | None = None) -> Labelled:
        return self.window.span(start, end).labelled(self.model.schema)

    def answers(self, model: Model, data: Labelled) -> Answers:
        return Answers.of(model.student, model.classes, model.score, data, self.rng)

    def pace(self) -> int:
        """Under Mondrian every class needs labels of its own, so the rarest sets the pace."""
        if not self.model.seal.mondrian:
            return PACE
        counts = Counter(self.window.span().labels.tolist())
        rarest = min((counts[name] for name in self.model.classes if name in counts), default=counts.total())
        return max(PACE, min(8 * counts.total() // max(rarest, 1), self.window.capacity // 10))


@dataclass(frozen=True, kw_only=True)
class Challenger:
    """A model that should go live, or else the news of why none will."""

    result: Literal["passed", "refused", "failed", "rollback"] = "passed"
    step: Step
    reason: str
    model: Model | None = None
    teacher: bytes | None = None
    guarantee: Literal["seal", "tracking"] = "seal"
    unlearnt: int = 0
    quality: dict[str, Any] = field(default_factory=dict)
