"""A calibrated student: raw rows in, scores and p-values out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol, Self

import numpy as np

from stream_cp.maths.arrays import Bools, Floats, Ints, Texts
from stream_cp.maths.scores import Score
from stream_cp.model.calibration import Calibration
from stream_cp.model.draws import Salt, uniform
from stream_cp.model.schema import Labelled, Rows, Schema, class_indices
from stream_cp.model.segments import SegmentOffsets
from stream_cp.settings.policy import Policy


class Student(Protocol):
    @property
    def slack(self) -> float:
        """How far float rounding can move a row's score from one batch to another."""

    def predict(self, rows: Rows) -> Floats:
        """Rows × outputs, finite for any rows of the schema: each class's probability, or for regression, knots."""

    def unseen(self, categories: Texts) -> Bools:
        """Which of these values are categories that it did not learn."""

    def dump(self) -> bytes:
        """Itself, without pickle."""


class Scored(NamedTuple):
    top: Ints
    scores: Floats
    calibrated: Floats
    """The p-values from the calibration alone."""
    knots: Floats | None = None
    """For regression, what the intervals are made from."""


@dataclass(frozen=True, eq=False)
class Model:
    schema: Schema
    classes: tuple[str, ...]
    student: Student
    score: Score
    calibration: Calibration
    offsets: SegmentOffsets | None = None
    """The calibration's part for the schema's segments, if it has any."""

    def __call__(self, rows: Rows, ids: Sequence[str], threshold: float | None = None) -> Scored:
        """Only regression takes a `threshold`."""
        probabilities = self.student.predict(rows)
        draws = uniform(ids, Salt.SCORE) if self.score.randomised else None
        scores = self.score.of_classes(probabilities, draws)
        return Scored(probabilities.argmax(axis=1), scores, self._p_values(scores, rows))

    def _p_values(self, scores: Floats, rows: Rows) -> Floats:
        p = self.calibration.p_values(scores)
        return self.offsets(p, rows.segments) if self.offsets and rows.segments is not None else p

    @property
    def outputs(self) -> int:
        """How many its student gives for each row."""
        return len(self.classes)

    def label_scores(self, data: Labelled, rng: np.random.Generator) -> Floats:
        truth = data.truth(self.classes)
        return self.score.of_truth(self.student.predict(data.rows), truth, rng.random(len(data)))

    def after(self, data: Labelled) -> Self:
        """The model, less any claim about the labels' range that these rows disprove. A classifier makes none."""
        return self

    def with_offsets(self, segments: Texts, scores: Floats, truth: Ints, policy: Policy) -> Self:
        """With offsets fitted to the true labels' scores on the rows that the calibration was made from."""
        deltas = policy.deltas(self.classes)
        p, origin = self.calibration.of_truth(scores, truth), self.offsets.origin if self.offsets else ""
        mondrian = self.calibration.mondrian
        offsets = SegmentOffsets.fit(
            segments, p, truth, deltas, policy.delta, mondrian=mondrian, origin=origin
        )
        return replace(self, offsets=offsets.or_else(self.offsets) if self.offsets else offsets)

    def check(self) -> None:
        """Raises `ValueError` unless the student, calibration, schema and classes belong together."""
        numbers = np.zeros((1, self.schema.number_width))
        categories = np.full((1, len(self.schema.category_names)), None, dtype=object)
        outputs, found = self.student.predict(Rows(numbers, categories)).shape[1], len(set(self.classes))
        if (outputs, found) != (self.outputs, len(self.classes)) or len(self.calibration.knots) not in (
            1,
            found,
        ):
            raise ValueError(f"its student or calibration does not fit its {len(self.classes)} classes")
        if self.offsets:
            self.offsets(np.full((1, found), 0.5), np.full((1, len(self.schema.segments)), "", dtype=object))

    def recalibrated(self, data: Labelled, rng: np.random.Generator) -> Self:
        scores, truth, mondrian = (
            self.label_scores(data, rng),
            data.truth(self.classes),
            self.calibration.mondrian,
        )
        calibration = Calibration.fit(
            scores, truth, len(self.classes), mondrian=mondrian, slack=self.student.slack
        )
        return replace(self, calibration=calibration)


def calibrate_student(
    student: Student,
    classes: Sequence[str],
    score: Score,
    data: Labelled,
    rng: np.random.Generator,
    *,
    mondrian: bool,
) -> Calibration:
    """Calibrates a student on rows that nothing fitted or chosen has seen, not even their features."""
    truth = class_indices(data.labels, classes)
    scores = score.of_truth(student.predict(data.rows), truth, rng.random(len(data)))
    return Calibration.fit(scores, truth, len(classes), mondrian=mondrian, slack=student.slack)
