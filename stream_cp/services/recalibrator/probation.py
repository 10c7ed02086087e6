"""Probation: a model that the recalibrator trained is compared with the one before it, on its own outcomes."""

from dataclasses import dataclass

from stream_cp.services.recalibrator.challenger import PACE, Challenger, Scene
from stream_cp.store.store import Store

_LOOKS = (2, 8)
"""After how many paces of labels."""


@dataclass
class Probation:
    previous: str
    looks: int = 0
    due: int = 0

    @property
    def open(self) -> bool:
        return self.looks < len(_LOOKS)

    def check(self, scene: Scene, store: Store) -> Challenger | None:
        """A rollback, if the previous model would clearly have done better."""
        end = scene.window.end
        if not self.open or end < max(self.due, scene.unlearnt + _LOOKS[self.looks] * PACE):
            return None
        rows = _LOOKS[self.looks] * scene.pace()
        self.due = scene.unlearnt + rows
        if end < self.due:
            return None
        self.looks += 1
        data, previous = scene.data(end - rows), store.load(self.previous).model
        verdict = scene.gate(scene.answers(scene.model, data), scene.answers(previous, data))
        if not verdict.clearly_worse:
            return None
        reason = f"on its own {len(data):,} outcomes it gave {verdict}"
        return Challenger(result="rollback", step=scene.bundle.manifest.step, reason=reason)
