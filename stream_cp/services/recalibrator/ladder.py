"""The costly rungs, for when a new seal has restored coverage but the sets stay large: re-distil, then refit.

The rows since the trouble began are split by time: the first to fit, the next for the gate, the last to seal.
"""

from copy import deepcopy
from dataclasses import replace

import numpy as np

from stream_cp.model.model import Model, Student, seal_student
from stream_cp.model.network import Network
from stream_cp.model.schema import Labelled, class_indices
from stream_cp.services.recalibrator.challenger import Challenger, Scene
from stream_cp.store.bundle import Manifest, Step
from stream_cp.store.store import Store
from stream_cp.training.distil import distil, redistil
from stream_cp.training.students import Exact, PaperForest
from stream_cp.training.teachers.base import Teacher
from stream_cp.training.teachers.fitting import refit_teacher
from stream_cp.training.teachers.online import Online
from stream_cp.training.teachers.storing import dump_teacher, load_teacher

_FIT_ROWS, _DISTIL_ROWS = 20_000, 4_000
_FEWEST_OF_A_CLASS = 20


class Attempt:
    """One look at the rows since an onset."""

    def __init__(self, scene: Scene, onset: int) -> None:
        window = scene.window
        self.scene, self.onset = scene, max(onset, window.start)
        part = min((window.end - self.onset) // 4, 8 * scene.pace())
        self.fit_end = window.end - 2 * part
        self.judged = scene.data(self.fit_end, window.end - part)
        self.classes = window.span(self.onset).classes(scene.model.classes)

    @property
    def fair(self) -> bool:
        """Whether the champion has learnt none of the rows that judge it."""
        return self.fit_end >= self.scene.unlearnt

    def size(self) -> float:
        """The champion's, on the latest rows."""
        return self.scene.gate.size(self.scene.answers(self.scene.model, self.scene.data(self.fit_end)))

    def fit_rows(self) -> Labelled:
        """Those since the onset, and earlier ones of any class that would otherwise be forgotten."""
        data = self.scene.data(end=self.fit_end)
        truth = class_indices(data.labels, self.classes)
        chosen = np.arange(len(data)) >= len(data) - min(self.fit_end - self.onset, _FIT_ROWS)
        for index in range(len(self.classes)):
            chosen[np.flatnonzero(truth == index)[-_FEWEST_OF_A_CLASS:]] = True
        return data[chosen & (truth >= 0)]

    def judge(self, step: Step, model: Model) -> Challenger:
        scene = self.scene
        verdict = scene.gate(scene.answers(model, self.judged), scene.answers(scene.model, self.judged))
        reason = f"on {len(self.judged):,} later labels it gave {verdict}"
        if verdict.harmed:
            return Challenger(result="refused", step=step, reason=f'{reason}, but failed "{verdict.harmed}"')
        if not verdict.better(errors=1.5):
            return Challenger(result="refused", step=step, reason=reason)
        later = scene.data(self.fit_end + len(self.judged))
        later = later[class_indices(later.labels, model.classes) >= 0]
        quality = {
            "set_size": verdict.size,
            "rows_measured": len(self.judged),
            "calibration_rows": len(later),
        }
        sealed = model.sealed_again(later, scene.rng)
        return Challenger(step=step, reason=reason, model=sealed, unlearnt=scene.window.end, quality=quality)


class Ladder:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._online: tuple[Online, int] | None = None
        """A teacher that learns label by label, and the position that it has reached."""

    def distil(self, attempt: Attempt) -> Challenger | None:
        """None unless the stored teacher copes with these rows better than its student does."""
        scene, champion = attempt.scene, attempt.scene.model
        if not isinstance(champion.student, Network) or scene.bundle.manifest.recipe.teacher == "online":
            return None
        teacher = self._teacher(scene.bundle.manifest)
        if teacher is None or teacher.classes != champion.classes:
            return None
        recent = scene.data(max(attempt.onset, attempt.fit_end - _DISTIL_ROWS), attempt.fit_end)
        taught = scene.answers(replace(champion, student=teacher), recent)
        if not scene.gate(taught, scene.answers(champion, recent)).better(errors=1.5):
            return None
        student = redistil(champion.student, champion.classes, teacher, recent.rows, scene.rng)
        return attempt.judge("distil", replace(champion, student=student))

    def refit(self, attempt: Attempt) -> Challenger:
        scene, data = attempt.scene, attempt.fit_rows()
        manifest = scene.bundle.manifest
        student: Student
        if manifest.recipe.student == "forest":
            cut = len(data) * 3 // 4
            teacher = self._refitted(attempt, data[:cut])
            student = _paper_forest(teacher, data[:cut], data[cut:], scene)
        elif manifest.recipe.student == "exact":
            teacher = self._refitted(attempt, data)
            # An online teacher goes on learning in place, and what serves must stand still.
            student = Exact(deepcopy(teacher) if isinstance(teacher, Online) else teacher, data.rows[:8])
        else:
            teacher = self._refitted(attempt, data)
            student = distil(teacher, data.rows[-_DISTIL_ROWS:], scene.rng)
        challenger = attempt.judge("refit", replace(scene.model, classes=teacher.classes, student=student))
        return replace(challenger, teacher=dump_teacher(teacher)) if challenger.model else challenger

    def _refitted(self, attempt: Attempt, data: Labelled) -> Teacher:
        scene = attempt.scene
        previous, reached = self._online or (self._teacher(scene.bundle.manifest), scene.unlearnt)
        if not isinstance(previous, Online):
            return refit_teacher(previous, data, scene.bundle.manifest.recipe, attempt.classes)
        lessons = scene.data(max(reached, attempt.fit_end - _FIT_ROWS), attempt.fit_end)
        previous.classes = attempt.classes
        self._online = previous, max(reached, attempt.fit_end)
        return previous.learn(lessons[class_indices(lessons.labels, attempt.classes) >= 0])

    def _teacher(self, manifest: Manifest) -> Teacher | None:
        if manifest.teacher_in is None or (stored := self._store.teacher(manifest)) is None:
            return None
        classes = self._store.manifest(manifest.teacher_in).classes
        return load_teacher(stored, manifest.recipe, manifest.schema, classes)


def _paper_forest(teacher: Teacher, fitted: Labelled, later: Labelled, scene: Scene) -> PaperForest:
    recipe = scene.bundle.manifest.recipe
    score = recipe.scoring
    seal = seal_student(teacher, teacher.classes, score, later, scene.rng, mondrian=recipe.mondrian)
    rows = fitted.rows[-_DISTIL_ROWS:]
    return PaperForest.fit(rows, seal.p_values(score.of_classes(teacher.probabilities(rows))), recipe.seed)
