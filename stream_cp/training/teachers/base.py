"""What every teacher offers, and how teachers are compared."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from stream_cp.maths.arrays import Floats, Ints
from stream_cp.model.model import Student
from stream_cp.model.schema import Labelled, class_indices

_POWERS = np.geomspace(0.25, 4, 13)


class Teacher(Student, Protocol):
    """A fitted classifier of raw rows. It can be sealed as it is, which is the exact method."""

    @property
    def classes(self) -> tuple[str, ...]:
        """Sorted. One that it was never shown has probability 0."""


def sorted_classes(*groups: Sequence[str]) -> tuple[str, ...]:
    return tuple(sorted(set[str]().union(*groups)))


def widened(probabilities: Floats, columns: Ints, classes: int) -> Floats:
    """Probabilities of some classes, placed among all of them."""
    wide = np.zeros((len(probabilities), classes))
    wide[:, columns] = probabilities
    return wide


def sharpened(probabilities: Floats, power: float) -> Floats:
    # The floor stands for the chance that a forest's count of zero votes is wrong.
    raised = (probabilities + 1e-3 / probabilities.shape[1]) ** power
    return np.asarray(raised / raised.sum(axis=1, keepdims=True))


def best_power(probabilities: Floats, truth: Ints) -> float:
    """How much to sharpen probabilities to make them likeliest. A forest is shy, and boosting bold."""
    return float(min(_POWERS, key=lambda power: _surprise(probabilities, truth, power).sum()))


def losses(teacher: Teacher, validation: Labelled) -> Floats:
    """Each row's log loss at the best sharpness, since sets depend on the order of scores and not their scale."""
    probabilities = teacher.probabilities(validation.rows)
    truth = class_indices(validation.labels, teacher.classes)
    return _surprise(probabilities, truth, best_power(probabilities, truth))


def _surprise(probabilities: Floats, truth: Ints, power: float) -> Floats:
    return np.asarray(-np.log(sharpened(probabilities, power)[np.arange(len(truth)), truth]))
