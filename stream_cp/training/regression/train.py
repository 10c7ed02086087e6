"""Training for regression: fit the teacher, distil it into a network that gives knots, and calibrate that."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
from msgspec.structs import replace

from stream_cp.errors import UserError
from stream_cp.maths.arrays import Floats
from stream_cp.maths.conformal import rows_needed
from stream_cp.maths.intervals import Knots
from stream_cp.model.bundle import Provenance
from stream_cp.model.calibration import Calibration
from stream_cp.model.decider import Decider, check_policy
from stream_cp.model.model import Student
from stream_cp.model.network import Network
from stream_cp.model.reference import Profile, Reference
from stream_cp.model.regression import RegressionModel
from stream_cp.model.schema import Labelled
from stream_cp.model.target import SIDES, Target, as_numbers
from stream_cp.model.teachers.base import Teacher
from stream_cp.model.teachers.reading import Reader, Reading
from stream_cp.settings.recipe import Recipe
from stream_cp.training.regression.student import distilled, interval_student
from stream_cp.training.regression.teachers import adopt_fitted_regressor, fit_regressor
from stream_cp.training.segments import segment_warnings, with_segment_offsets
from stream_cp.training.steps import Trained, Training

_FEWEST_TO_JUDGE = 30
"""With fewer calibration rows, nothing is said of whether the model beats a constant."""


class RegressorTraining(Training):
    def run(self, regressor: Any | None, logged: tuple[Sequence[str], Floats] | None) -> Trained:
        self._check_settings(is_logged=logged is not None)
        fitted = None if regressor is None else adopt_fitted_regressor(regressor, self.data, self.recipe)
        frozen = fitted is not None or logged is not None
        self._check_unseen_rows(frozen=frozen)
        self._split(frozen=frozen)
        encoder = self._open_encoder(frozen=frozen)
        target = Target.of(as_numbers(np.concatenate([self.parts.calibration.labels, self.data.labels])))
        # A model that the user fitted keeps its own predictions, which are seldom whole.
        self.target = replace(target, whole=target.whole and not frozen)
        if logged is not None:
            self.progress("Distilling the network")
            return self._finish(
                distilled(None, self.fit, self.target, self.rng, logged[1][self.parts.fit, 0]),
                None,
                frozen=True,
            )
        with encoder.remembering() if encoder else nullcontext():
            teacher = fitted or self._fit_teacher(
                regressor, Reader(self.data.schema, encoder) if encoder else None
            )
            self.progress("Distilling the network")
            return self._finish(
                interval_student(teacher, self.fit, self.target, self.recipe, self.rng, frozen=frozen),
                teacher,
                frozen=frozen,
            )

    def _check_settings(self, *, is_logged: bool) -> None:
        recipe = self.recipe
        unused = {
            "--mondrian": recipe.mondrian,
            "--score": recipe.score != Recipe().score,
            "--student forest": recipe.student == "forest",
        }
        for flag in (flag for flag, given in unused.items() if given):
            raise UserError(f"{flag} is for classes; leave it out with --task regression")
        if is_logged and recipe.student == "exact":
            raise UserError(
                "--student exact needs the teacher itself, and this one is only logged; leave it out"
            )
        check_policy(self.policy, SIDES)

    def _fit_teacher(self, regressor: Any | None, reader: Reader | None) -> Teacher | None:
        self.progress(f"Fitting the teacher on {len(self.fit):,} rows")
        fit, validation = (reader.labelled(each) if reader else each for each in (self.fit, self.validation))
        name, teacher = fit_regressor(fit, validation, self.recipe, regressor)
        self.recipe = replace(self.recipe, teacher=name)
        return Reading(reader, teacher) if reader and teacher else teacher

    def _finish(self, student: Student, teacher: Teacher | None, *, frozen: bool) -> Trained:
        self.progress("Measuring")
        rows, policy, target = self.parts.calibration, self.policy, self.target
        values, knots = as_numbers(rows.labels), Knots(student.predict(rows.rows))
        table = Calibration.fit(
            target.scores(knots, values), rows.truth(SIDES), 1, mondrian=False, slack=student.slack
        )
        plain = RegressionModel(self.data.schema, SIDES, student, self.recipe.scoring, table, target=target)
        model = with_segment_offsets(plain, rows, policy, self.recipe.seed)
        low, high = target.bounds(knots, table.thresholds(np.array([policy.delta])))[:, 0]
        points, width = target.points(knots), float((high - low).mean())

        held_out, quality = self._held_out(frozen=frozen)
        quality |= {
            "teacher": self.recipe.teacher if teacher or frozen else "none",
            "rows_measured": len(held_out),
            "network": student.shape if isinstance(student, Network) else None,
            "set_size": width,
            "r2": _r_squared(plain, teacher, held_out),
        }
        guessing = self._guessing_warning(points, values)
        warnings = [
            *filter(None, [guessing]),
            *self.parts.warnings,
            *self._calibration_warnings(),
            *segment_warnings(model, self.data, policy.delta),
        ]
        top, _, p, _ = model(rows.rows, (), policy.threshold)
        decider = Decider(policy, SIDES)
        reviews = float(decider.reviewed(decider(top, p).decision).mean())
        profile = Profile(len(rows), width, reviews, 1.0, {}, float(points.mean()))
        coverage = float(((low <= values) & (values <= high)).mean())
        provenance = Provenance(
            recipe=self.recipe,
            policy=policy,
            frozen_teacher=frozen,
            quality=quality,
            reference=Reference(policy, profile, coverage, 0.0, [], []),
        )
        return Trained(model, provenance, None, held_out, quality["measured_on"], warnings, guessing, teacher)

    def _guessing_warning(self, points: Floats, values: Floats) -> str | None:
        median = np.median(as_numbers(self.fit.labels))
        own, constant = np.abs(points - values), np.abs(median - values)
        gain = constant - own
        # A target that is mostly one value has that value as its best point, and only its widths can tell events apart.
        if (
            len(gain) < _FEWEST_TO_JUDGE
            or not np.median(constant)
            or gain.mean() > gain.std() / len(gain) ** 0.5
        ):
            return None
        return (
            f"The model is no better than always predicting the median, {median:.4g}: its mean error is "
            f"{own.mean():.4g}, against {constant.mean():.4g}. The features may say nothing of the label, the labels "
            "may be on the wrong rows, or there may be too few rows."
        )

    def _calibration_warnings(self) -> Iterator[str]:
        if (count := len(self.parts.calibration)) < (needed := rows_needed(self.policy.delta)):
            yield (
                f"δ = {self.policy.delta:g} needs at least {needed:,} calibration rows and there are {count:,}, so "
                "the intervals have no bounds. Add rows, or raise --delta."
            )


def _r_squared(model: RegressionModel, teacher: Teacher | None, data: Labelled) -> float | None:
    """How closely the student's centre follows its teacher."""
    if teacher is None:
        return None
    taught, learnt = teacher.predict(data.rows)[:, 0], Knots(model.student.predict(data.rows)).centre
    return float(1 - np.square(learnt - taught).mean() / spread) if (spread := taught.var()) else None
