"""What every teacher offers, and how teachers are compared."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from stream_cp.maths.arrays import Floats, Ints
from stream_cp.model.model import Student
from stream_cp.model.schema import Labelled, class_indices

_POWERS = np.geomspace(0.25, 4, 13)


class Teacher(Student, Protocol):
    """A fitted classifier of raw rows. It can be calibrated as it is, which is the exact method."""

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


def surprise(probabilities: Floats, truth: Ints, power: float) -> Floats:
    """Each row's log loss, once the probabilities are sharpened."""
    return np.asarray(-np.log(sharpened(probabilities, power)[np.arange(len(truth)), truth]))


def losses(teacher: Teacher, validation: Labelled) -> Floats:
    return least_losses(teacher.predict(validation.rows), class_indices(validation.labels, teacher.classes))


def least_losses(probabilities: Floats, truth: Ints) -> Floats:
    """At the best sharpness, as a calibration makes up for probabilities that are too flat or too sharp."""
    return min((surprise(probabilities, truth, power) for power in _POWERS), key=np.sum)
