"""What a user means by a teacher: a built-in name, a file, a factory or an object."""

import csv
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from stream_cp.errors import UserError
from stream_cp.model.teachers.trust import call_factory, check_estimator, is_factory, is_river
from stream_cp.settings.recipe import TaskName
from stream_cp.teachers.files import Opened, open_teacher
from stream_cp.training.fit_teacher import BUILT_IN
from stream_cp.training.own_teacher import is_fitted


class TeacherChoice(NamedTuple):
    opened: Opened | None
    """None for a built-in teacher."""
    from_factory: bool
    output_names: Sequence[str]

    @classmethod
    def of(
        cls, teacher: Any, classes: str | Sequence[str] | None, trust_pickle: bool, task: TaskName
    ) -> Self:
        """This is the only place where a teacher's file is opened. Its path is never stored."""
        opened: Opened | None
        from_factory = False
        if is_path(teacher):
            opened = open_teacher(Path(teacher), trust_pickle=trust_pickle)
        elif isinstance(teacher, str):
            opened, from_factory = (
                (Opened(call_factory(teacher)), True) if is_factory(teacher) else (None, False)
            )
        else:
            opened = Opened(teacher)
        if opened:
            check_estimator(opened.classifier, task)
        if classes and task == "regression":
            raise UserError(
                "--classes names the outputs of a classifier, so leave it out with --task regression"
            )
        names = (
            next(csv.reader([classes], skipinitialspace=True), []) if isinstance(classes, str) else classes
        )
        choice = cls(opened, from_factory, [name.strip() for name in names or ()])
        if names and not choice.fitted:
            raise UserError(
                "--classes names the outputs of a teacher that is already fitted, and this one is not"
            )
        return choice

    @property
    def fitted(self) -> Opened | None:
        """The classifier, if it takes a table and is already fitted. A river classifier takes a dict."""
        if self.opened is None or is_river(self.opened.classifier):
            return None
        return self.opened if is_fitted(self.opened.classifier) else None

    @property
    def for_training(self) -> Any | None:
        """The classifier, unless training can find it by the name in the recipe."""
        return None if self.opened is None or self.from_factory else self.opened.classifier


def is_path(teacher: object) -> bool:
    if not isinstance(teacher, str):
        return isinstance(teacher, os.PathLike)
    if teacher in BUILT_IN or is_factory(teacher):
        return False
    # A bare word that names nothing is more likely a misspelt built-in name.
    return not teacher.isalpha() or Path(teacher).exists()
