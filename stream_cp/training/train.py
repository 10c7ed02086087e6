"""Training from end to end: split the rows, fit the teacher, distil it, calibrate the student, and measure it."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec.structs import replace as revised
from threadpoolctl import threadpool_limits

from stream_cp.errors import UserError
from stream_cp.maths.arrays import Floats
from stream_cp.maths.scores import Score
from stream_cp.model.bundle import Provenance
from stream_cp.model.calibration import Calibration
from stream_cp.model.decider import check_policy, check_task
from stream_cp.model.model import Model, Student, calibrate_student
from stream_cp.model.schema import Labelled, Rows, class_indices
from stream_cp.model.spelling import as_classes
from stream_cp.model.students import Exact, PaperForest
from stream_cp.model.teachers.base import Teacher, sorted_classes
from stream_cp.model.teachers.own import Own
from stream_cp.model.teachers.reading import Reader, Reading
from stream_cp.model.teachers.trust import is_factory
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import Recipe
from stream_cp.training.distil import distil, distil_logged, text_layer
from stream_cp.training.fit_teacher import adopt_fitted, choose_teacher, find_classifier, fit_teacher
from stream_cp.training.logged import logged_transfer_set
from stream_cp.training.quality import (
    calibration_warnings,
    guessing_warning,
    measure,
    set_warnings,
    student_warnings,
    teacher_warnings,
)
from stream_cp.training.reference import reference_of
from stream_cp.training.regression.train import RegressorTraining
from stream_cp.training.segments import segment_warnings, with_segment_offsets
from stream_cp.training.steps import Trained, Training


def train(
    data: Labelled,
    recipe: Recipe,
    policy: Policy,
    *,
    calibration: Labelled | None = None,
    teacher: object | None = None,
    logged: tuple[Sequence[str], Floats] | None = None,
    thorough: bool = False,
    progress: Callable[[str], None] = lambda _: None,
) -> Trained:
    """`teacher` is a user's classifier, and `logged` the classes and probabilities of one, for each row of `data`.

    Either takes the place of the recipe's teacher. A `thorough` distillation may take about a minute more.
    """
    recipe = revised(recipe, mondrian=recipe.mondrian or bool(policy.class_delta), task=data.schema.task)
    if logged is not None:
        recipe, teacher = revised(recipe, teacher="logged"), None
    elif teacher is None:
        teacher = find_classifier(recipe.teacher)
    elif not (isinstance(teacher, Own) and teacher.from_factory):
        recipe = revised(recipe, teacher="own")
    check_task(policy, data.schema.task)
    if calibration is not None and not data.schema.regression:
        calibration = replace(
            calibration, labels=as_classes(calibration.labels, list(set(data.labels.tolist())))
        )
    # The matrices are too small to gain from threads, and one thread always adds in the same order.
    with threadpool_limits(1):
        training = RegressorTraining if data.schema.regression else _ClassifierTraining
        return training(data, calibration, recipe, policy, thorough, progress).run(teacher, logged)


class _ClassifierTraining(Training):
    def run(self, classifier: Any | None, logged: tuple[Sequence[str], Floats] | None) -> Trained:
        more = self.calibration.labels.tolist() if self.calibration else ()
        self.classes = sorted_classes(self.data.labels.tolist(), more)
        fitted = (
            None if classifier is None else adopt_fitted(classifier, self.data, self.classes, self.recipe)
        )
        frozen = fitted is not None or logged is not None
        self._split(frozen=frozen)
        encoder = self._open_encoder(frozen=frozen)
        if logged is not None:
            return self._finish(self._from_log(*logged), None, None, frozen=True)
        self._settle_classes(fitted.classes if fitted else (), frozen=fitted is not None)
        with encoder.remembering() if encoder else nullcontext():
            if encoder:
                teacher: Teacher = self._fit_behind(Reader(self.data.schema, encoder), classifier)
            else:
                teacher = fitted or self._fit_teacher(self.fit, self.validation, classifier)
            # Asked directly, so that a teacher which fails on these rows says why.
            teacher.predict(self.validation.rows)
            exact = self._calibrated(Exact(teacher, self.fit.rows[:8]))
            model = self._student(teacher, exact)
        return self._finish(model, exact, teacher, frozen=fitted is not None)

    def _settle_classes(self, more: Sequence[str], *, frozen: bool) -> None:
        self._check_unseen_rows(frozen=frozen)
        self.classes = sorted_classes(self.classes, more)
        if len(self.classes) < 2:
            raise UserError(f'the rows hold the single class "{self.classes[0]}"; training needs two or more')
        check_policy(self.policy, self.classes)

    def _fit_behind(self, reader: Reader, classifier: Any | None) -> Reading:
        if self.recipe.teacher == "auto" and self.data.schema.only_text:
            self.recipe = revised(self.recipe, teacher="linear")
        self.progress("Encoding the texts")
        fit, validation = reader.labelled(self.fit), reader.labelled(self.validation)
        return Reading(reader, self._fit_teacher(fit, validation, classifier))

    def _fit_teacher(self, fit: Labelled, validation: Labelled, classifier: Any | None) -> Teacher:
        self.progress(f"Fitting the teacher on {len(fit):,} rows")
        if self.recipe.teacher == "auto":
            name, teacher = choose_teacher(fit, validation, self.classes, self.recipe)
            self.recipe = revised(self.recipe, teacher=name)
            return teacher
        return fit_teacher(
            fit, self.recipe, classes=self.classes, validation=validation, classifier=classifier
        )

    def _student(self, teacher: Teacher, exact: Model) -> Model:
        if self.recipe.student == "exact":
            if is_factory(self.recipe.teacher):
                # Better to fail now than in a scorer.
                Exact.load(exact.student.dump(), self.recipe, exact.schema, exact.classes)
            return exact
        if self.recipe.student == "forest":
            self.progress("Fitting the paper's forest")
            rows = Rows.concatenate([self.fit.rows, self.validation.rows][: 2 if self.parts.held_out else 1])
            p_values = exact(rows, [str(position) for position in range(len(rows))]).calibrated
            forest = PaperForest.fit(
                rows, p_values, self.recipe.seed, text_layer(teacher, exact.schema, rows, self.rng)
            )
            return replace(
                exact,
                student=forest,
                score=Score("lac"),
                calibration=Calibration.identity(len(self.parts.calibration)),
            )
        self.progress("Distilling the network")
        schema, rows = self.data.schema, self.fit.rows
        return self._calibrated(
            distil(
                teacher,
                schema,
                rows,
                self.rng,
                self.validation,
                thorough=self.thorough,
                labels=self.fit.labels,
            )
        )

    def _from_log(self, names: Sequence[str], probabilities: Floats) -> Model:
        if self.recipe.student != "network":
            raise UserError(
                f"--student {self.recipe.student} needs the teacher itself, and this one is only logged; "
                "use --student network"
            )
        names = as_classes(np.array(names, dtype=object), self.classes).tolist()
        self._settle_classes(names, frozen=True)
        transfer = logged_transfer_set(self.data, names, probabilities, self.classes)
        self.progress("Distilling the network")
        held_out, truth = transfer[self.parts.validation], class_indices(self.validation.labels, self.classes)
        return self._calibrated(
            distil_logged(self.data.schema, transfer[self.parts.fit], held_out, truth, self.rng)
        )

    def _calibrated(self, student: Student) -> Model:
        # The same draws for every student, so that their calibrations differ only as they do.
        rng, score = np.random.default_rng([self.recipe.seed, 1]), self.recipe.scoring
        calibration = calibrate_student(
            student, self.classes, score, self.parts.calibration, rng, mondrian=self.recipe.mondrian
        )
        return Model(self.data.schema, self.classes, student, score, calibration)

    def _finish(self, model: Model, exact: Model | None, teacher: Teacher | None, *, frozen: bool) -> Trained:
        self.progress("Measuring")
        recipe, policy, calibration_rows = self.recipe, self.policy, self.parts.calibration
        held_out, quality = self._held_out(frozen=frozen)
        quality |= measure(model, exact, held_out, policy)
        plain, model = model, with_segment_offsets(model, calibration_rows, policy, recipe.seed)
        guessing = guessing_warning(model, calibration_rows, teacher if frozen else None)
        warnings = [
            *filter(None, [guessing]),
            *self.parts.warnings,
            *teacher_warnings(teacher if frozen else None, self.data),
            *calibration_warnings(exact or model, calibration_rows, policy),
            *set_warnings(model, calibration_rows, policy),
            *student_warnings(quality, policy.delta),
            *segment_warnings(model, self.data, policy.delta),
        ]
        if policy.costs and policy.rule == "belief":
            warnings.append(
                "--costs only prices the belief rule's decisions; to decide by cost, give --rule maximin."
            )
        if recipe.student == "forest":
            warnings.append("The paper's forest is not calibrated, so nothing guarantees its coverage.")
        provenance = Provenance(
            recipe=recipe,
            policy=policy,
            guarantee="none" if recipe.student == "forest" else "seal",
            frozen_teacher=frozen,
            quality=quality,
            reference=reference_of(model, calibration_rows, policy),
        )
        return Trained(
            model,
            provenance,
            model if exact is plain else exact,
            held_out,
            quality["measured_on"],
            warnings,
            guessing,
            teacher,
        )
