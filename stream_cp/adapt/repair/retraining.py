"""The costly repair steps, for when coverage is restored but the sets stay large: distil again, and then refit.

The rows since the onset are split by time. The first are fitted on, the next go to the gate, and the last calibrate.
"""

from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stream_cp.adapt.gate import Bar
from stream_cp.adapt.repair.context import Context, Result, StoredModels
from stream_cp.errors import UserError
from stream_cp.model.bundle import Step
from stream_cp.model.model import Model, Student, calibrate_student
from stream_cp.model.network import Network
from stream_cp.model.schema import Labelled, class_indices
from stream_cp.model.students import Exact, PaperForest
from stream_cp.model.teachers.base import Teacher
from stream_cp.model.teachers.online import Online
from stream_cp.model.teachers.reading import remembering
from stream_cp.model.teachers.storing import dump_teacher
from stream_cp.training.distil import distil, redistil, text_layer
from stream_cp.training.fit_teacher import refit_teacher
from stream_cp.training.regression.student import interval_student
from stream_cp.training.regression.teachers import refit_regressor

_PROBE_ROWS = 8


class UnreadableTeacher(NamedTuple):
    version: str
    """The version whose folder holds it."""
    cause: str
    refittable: bool
    """Whether a new teacher can be fitted without it."""


class TimeSplit:
    """The rows since an onset: half or more to fit on, and up to a quarter each to judge and to calibrate."""

    def __init__(self, context: Context, onset: int) -> None:
        window, parameters = context.window, context.parameters.repair
        self.context, self.onset = context, max(onset, window.start)
        part = min((window.end - self.onset) // 4, parameters.held_out_rounds * context.round_labels)
        self.fit_end, self._judged_end = window.end - 2 * part, window.end - part

    @property
    def fair(self) -> bool:
        """Whether there are rows to judge on, and the live model has learnt none of them."""
        return self.context.learnt_until <= self.fit_end < self._judged_end

    def within(self, set_size: float) -> bool:
        """Whether the live model knows every class, and has sets no larger than this on the latest rows."""
        context = self.context
        if context.classes(self.onset) != context.model.classes:
            return False
        return context.gate.set_size(context.scores(context.model, context.data(self.fit_end))) <= set_size

    def fit_rows(self, classes: tuple[str, ...]) -> Labelled:
        """Those since the onset, and earlier ones of any class that would otherwise be forgotten."""
        data, parameters = self.context.data(end=self.fit_end), self.context.parameters.repair
        truth = data.truth(classes)
        chosen = np.arange(len(data)) >= len(data) - min(self.fit_end - self.onset, parameters.fit_rows)
        for index in range(len(classes)):
            chosen[np.flatnonzero(truth == index)[-parameters.class_rows :]] = True
        return data[chosen & (truth >= 0)]

    def judge(self, step: Step, model: Model) -> Result:
        """Puts a candidate to the gate, and calibrates it if it passes."""
        context, judged = self.context, self.context.data(self.fit_end, self._judged_end)
        verdict = context.gate.judge(
            context.scores(model, judged), context.scores(context.model, judged), Bar.BETTER
        )
        reason = f"on {len(judged):,} later labels it gave {verdict}"
        if not verdict.passed:
            return Result(kind="refused", step=step, reason=reason)
        latest = context.data(self._judged_end)
        latest = latest[latest.truth(model.classes) >= 0]
        return Result(
            step=step,
            reason=reason,
            model=model.recalibrated(latest, context.rng),
            learnt_until=context.window.end,
            quality={**verdict.sizes, "rows_measured": len(judged), "calibration_rows": len(latest)},
        )


class Retraining:
    def __init__(self, models: StoredModels) -> None:
        self._models = models
        self._online: tuple[Online, int] | None = None
        """A teacher that learns label by label, and the position that it has reached. It is slow to load again."""
        self.unreadable: UnreadableTeacher | None = None
        """The stored teacher that the last run could not open, if any."""

    def run(self, split: TimeSplit, set_size: float, *, may_refit: bool) -> Result | None:
        """Distils again, and goes on to refit unless that has brought the sets down to `set_size`."""
        self.unreadable = None
        if split.context.model.schema.regression:
            return self._refit_regression(split) if may_refit else None
        distilled = self._distil(split)
        if not may_refit:
            return distilled
        passed, context = distilled if distilled and distilled.model else None, split.context
        if (
            passed
            and passed.quality["set_size"] <= set_size
            and context.classes(split.onset) == context.model.classes
        ):
            return passed
        refitted = self._refit(split)
        return refitted if refitted and refitted.model else passed or refitted or distilled

    def _stored_teacher(self, context: Context) -> Teacher | None:
        """None if there is none, or if it cannot be opened. A store that is away still raises `OSError`."""
        manifest = context.bundle.manifest
        try:
            return self._models.teacher(manifest, context.data(context.window.end - _PROBE_ROWS).rows)
        except UserError as error:
            # A teacher that was handed over as an object has no name by which to make another, and a service
            # never downloads an encoder.
            recipe = manifest.recipe
            refittable = not manifest.frozen_teacher and recipe.teacher != "own" and recipe.encoder is None
            self.unreadable = UnreadableTeacher(
                manifest.teacher_in or manifest.version, str(error), refittable
            )
            return None

    def _distil(self, split: TimeSplit) -> Result | None:
        """None unless the stored teacher does better on these rows than its student."""
        context, live = split.context, split.context.model
        if not isinstance(live.student, Network) or context.bundle.manifest.recipe.teacher == "online":
            return None
        teacher = self._stored_teacher(context)
        if teacher is None or teacher.classes != live.classes:
            return None
        first = max(split.onset, split.fit_end - context.parameters.repair.distil_rows)
        recent = context.data(first, split.fit_end)
        with remembering(teacher):
            of_teacher = context.scores(replace(live, student=teacher), recent)
            if not context.gate.judge(of_teacher, context.scores(live, recent), Bar.BETTER).passed:
                return None
            student = redistil(live.student, live.classes, teacher, live.schema, recent.rows, context.rng)
        return split.judge("distil", replace(live, student=student))

    def _refit(self, split: TimeSplit) -> Result | None:
        """None if it needs the stored teacher, and that cannot be opened."""
        context, classes = split.context, split.context.classes(split.onset)
        previous = self._online[0] if self._online else self._stored_teacher(context)
        if self.unreadable and not self.unreadable.refittable:
            return None
        with remembering(previous):
            return self._refitted(previous, split, classes)

    def _refit_regression(self, split: TimeSplit) -> Result | None:
        """A student of regression learns its widths from labels, so there is no cheaper step of distilling alone."""
        context, recipe = split.context, split.context.bundle.manifest.recipe
        previous, data = self._stored_teacher(context), split.fit_rows(context.model.classes)
        if context.target is None or (self.unreadable and not self.unreadable.refittable):
            return None
        teacher = refit_regressor(previous, data, recipe)
        student = interval_student(teacher, data, context.target, recipe, context.rng)
        result = split.judge("refit", replace(context.model, student=student))
        return replace(result, teacher=dump_teacher(teacher)) if result.model and teacher else result

    def _refitted(self, previous: Teacher | None, split: TimeSplit, classes: tuple[str, ...]) -> Result:
        context = split.context
        data, kind = split.fit_rows(classes), context.bundle.manifest.recipe.student
        student: Student
        if kind == "forest":
            # The paper's forest learns p-values, so its teacher needs rows to be calibrated on.
            cut = len(data) * 3 // 4
            teacher = self._teacher(previous, split, data[:cut], classes)
            student = _paper_forest(teacher, data[:cut], data[cut:], context)
        elif kind == "exact":
            teacher = self._teacher(previous, split, data, classes)
            # An online teacher goes on learning in place, and the model that serves must not change.
            student = Exact(deepcopy(teacher) if isinstance(teacher, Online) else teacher, data.rows[:8])
        else:
            teacher = self._teacher(previous, split, data, classes)
            latest = data[-context.parameters.repair.distil_rows :]
            student = distil(teacher, data.schema, latest.rows, context.rng, labels=latest.labels)
        result = split.judge("refit", replace(context.model, classes=teacher.classes, student=student))
        return replace(result, teacher=dump_teacher(teacher)) if result.model else result

    def _teacher(
        self, previous: Teacher | None, split: TimeSplit, data: Labelled, classes: tuple[str, ...]
    ) -> Teacher:
        """The teacher fitted again, or an online one that has learnt the labels that it had not yet seen."""
        context, manifest = split.context, split.context.bundle.manifest
        if not isinstance(previous, Online):
            return refit_teacher(previous, data, manifest.recipe, classes)
        reached = self._online[1] if self._online else context.learnt_until
        unseen = context.data(max(reached, split.fit_end - context.parameters.repair.fit_rows), split.fit_end)
        previous.classes = classes
        self._online = previous, max(reached, split.fit_end)
        return previous.learn(unseen[class_indices(unseen.labels, classes) >= 0])


def _paper_forest(teacher: Teacher, fitted: Labelled, later: Labelled, context: Context) -> PaperForest:
    recipe, rows = context.bundle.manifest.recipe, fitted.rows[-context.parameters.repair.distil_rows :]
    score = recipe.scoring
    table = calibrate_student(teacher, teacher.classes, score, later, context.rng, mondrian=recipe.mondrian)
    p_values = table.p_values(score.of_classes(teacher.predict(rows)))
    return PaperForest.fit(rows, p_values, recipe.seed, text_layer(teacher, fitted.schema, rows, context.rng))
