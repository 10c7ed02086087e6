"""What the training of a classifier and of a regressor share: the split, the sentence encoder, and the result."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from stream_cp.errors import UserError
from stream_cp.model.bundle import Provenance
from stream_cp.model.model import Model
from stream_cp.model.schema import Labelled
from stream_cp.model.teachers.base import Teacher
from stream_cp.model.teachers.storing import dump_teacher
from stream_cp.model.text.sentences import SentenceEncoder
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import Recipe
from stream_cp.training.encoder_files import open_encoder
from stream_cp.training.split import split


@dataclass(frozen=True, eq=False)
class Trained:
    model: Model
    provenance: Provenance
    exact: Model | None
    """The teacher, calibrated on the same rows. None for a logged teacher."""
    held_out: Labelled
    """The rows that the quality was measured on."""
    measured_on: str
    """`held-out`, `validation` or `calibration`.

    If no rows could be spared, they are the validation rows, which guided some choices. A teacher that came
    fitted may have learnt those, so it is measured on the calibration rows.
    """
    warnings: list[str]
    guessing: str | None
    """The first of the warnings, if the model is no better than always guessing the commonest class."""
    fitted: Teacher | None

    @cached_property
    def teacher(self) -> bytes | None:
        """The teacher for the store, if it can be stored."""
        return dump_teacher(self.fitted) if self.fitted else None


class Training:
    """One run. A subclass has the steps that are particular to its task."""

    def __init__(
        self,
        data: Labelled,
        calibration: Labelled | None,
        recipe: Recipe,
        policy: Policy,
        thorough: bool,
        progress: Callable[[str], None],
    ) -> None:
        self.data, self.calibration, self.recipe, self.policy = data, calibration, recipe, policy
        self.thorough, self.progress = thorough, progress
        self.rng = np.random.default_rng(recipe.seed)

    def _split(self, *, frozen: bool) -> None:
        self.parts = split(self.data, self.calibration, self.rng, ordered=self.recipe.ordered, frozen=frozen)
        self.fit, self.validation = self.data[self.parts.fit], self.data[self.parts.validation]

    def _open_encoder(self, *, frozen: bool) -> SentenceEncoder | None:
        if self.recipe.encoder is None:
            return None
        if frozen:
            raise UserError(
                "--encoder feeds a teacher that is fitted here, and this one came fitted; leave one out"
            )
        if not self.data.schema.text_columns:
            raise UserError("--encoder reads text, and no column was taken for text; name one with --text")
        self.progress("Opening the encoder")
        return open_encoder(self.recipe.encoder)

    def _check_unseen_rows(self, *, frozen: bool) -> None:
        if frozen and self.calibration is None:
            raise UserError(
                "this teacher is already fitted and may have seen these rows, so a calibration made from them "
                "would not hold; name labelled rows that it never saw with --calibration FILE"
            )

    def _held_out(self, *, frozen: bool) -> tuple[Labelled, dict[str, Any]]:
        """The rows to measure the model on, and the first entries of its quality."""
        held_out = self.parts.held_out or (self.parts.calibration if frozen else self.validation)
        return held_out, {
            "teacher": self.recipe.teacher,
            "fit_rows": len(self.fit),
            "calibration_rows": len(self.parts.calibration),
            "measured_on": "held-out" if self.parts.held_out else "calibration" if frozen else "validation",
        }
