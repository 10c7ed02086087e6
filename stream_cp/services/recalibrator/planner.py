"""Which training is due: the order of the rungs, and the waits that keep them from becoming a storm."""

from collections import deque
from dataclasses import dataclass
from typing import get_args

from stream_cp.messages.internal import Alarm
from stream_cp.model.network import Network
from stream_cp.services.recalibrator.challenger import PACE, Challenger, Scene
from stream_cp.services.recalibrator.ladder import Attempt, Ladder
from stream_cp.services.recalibrator.sealing import Served, tightened
from stream_cp.services.recalibrator.shadows import Shadows
from stream_cp.services.recalibrator.window import Window
from stream_cp.settings.repair import Repair, Rung
from stream_cp.store.store import Store

_HOUR = 3600.0
_FIRST_ATTEMPT, _USUAL_ROWS = 4, 1000
_RESTORED = 1.1
"""Sets within this multiple of their size before the trouble need no more repair."""


@dataclass
class _Trouble:
    """From an alarm until the sets are as small as they were. It outlasts the seal that it began under."""

    alarm: Alarm
    onset: int
    usual_size: float
    sealed: bool = False
    shadowed: bool = False
    attempt_at: int = 0


class Planner:
    def __init__(self, store: Store, settings: Repair, window: Window) -> None:
        self._store, self._settings, self._window = store, settings, window
        self._ladder = Ladder(store)
        self._shadows: Shadows | None = None
        self._trouble: _Trouble | None = None
        self._standing: dict[str, set[str]] = {}
        self._trainings: deque[float] = deque()
        self._refreshed = -float("inf")
        self._cool_until = self._tighten_at = self._train_at = self._refusals = 0

    def hear(self, seal: str, alarms: tuple[Alarm, ...]) -> None:
        """Takes in the alarms that stand against a seal, as of the window's last row."""
        before = self._standing.pop(seal, set())
        self._standing = dict(list(self._standing.items())[-50:]) | {seal: {alarm.kind for alarm in alarms}}
        for alarm in alarms:
            if alarm.kind not in before:
                onset = max(self._window.end - alarm.onset, self._window.start)
                sizes = self._window.span(onset - _USUAL_ROWS, onset).size
                usual = float(sizes.mean()) if len(sizes) >= 100 else 1.0
                usual = min(usual, self._trouble.usual_size) if self._trouble else usual
                self._trouble = _Trouble(alarm, onset, usual)

    def restart(self, *, by_hand: bool) -> None:
        """The champion is no longer the network that the shadows grew from."""
        self._shadows = None
        if by_hand:
            self._ladder, self._trouble, self._refusals, self._train_at = Ladder(self._store), None, 0, 0

    def cool_down(self) -> None:
        self._cool_until = self._window.end + self._settings.cool_down

    def next(self, scene: Scene, now: float, *, tracked: bool) -> Challenger | None:
        if not self._allows("seal"):
            return None
        cool = self._window.end >= self._cool_until
        return (
            (self._seal(scene) if cool else None)
            or (self._refresh(scene, now) if tracked else None)
            or (self._train(scene, now) if cool else None)
        )

    def _allows(self, rung: Rung) -> bool:
        return get_args(Rung).index(rung) <= get_args(Rung).index(self._settings.max_repair)

    def _seal(self, scene: Scene) -> Challenger | None:
        trouble, end = self._trouble, self._window.end
        if trouble and not trouble.sealed and trouble.alarm.seal == scene.model.seal.id:
            served = Served(scene, 0 if scene.model.seal.mondrian else trouble.onset)
            if not served.enough(trouble.onset):
                return None
            trouble.sealed = True
            # No seal can cover a class that the model lacks, so if the others are covered, none is made.
            if "new-class" not in self._standing.get(trouble.alarm.seal, ()) or (
                served.miss_ratio(trouble.onset) > 1.5
            ):
                return served.challenger(trouble.onset, trouble.alarm.seen)
        if end < self._tighten_at or scene.bundle.manifest.step not in ("seal", "refresh"):
            return None
        self._tighten_at = end + 2 * PACE
        return tightened(scene)

    def _refresh(self, scene: Scene, now: float) -> Challenger | None:
        settings, frozen = self._settings, scene.bundle.manifest.frozen_teacher
        if frozen or not (
            settings.refresh and self._allows("refresh") and isinstance(scene.model.student, Network)
        ):
            return None
        shadows = self._shadows = self._shadows or Shadows(scene.model, scene.unlearnt)
        if (trouble := self._trouble) and not trouble.shadowed:
            trouble.shadowed = True
            shadows.alarm(trouble.onset)
        if not shadows.due(self._window.end) or now < self._refreshed + settings.refresh_interval:
            return None
        self._refreshed = now
        return shadows.round(scene)

    def _train(self, scene: Scene, now: float) -> Challenger | None:
        trouble, end = self._trouble, self._window.end
        if trouble is None or not self._allows("distil") or end < max(trouble.attempt_at, self._train_at):
            return None
        if end < (first := trouble.onset + _FIRST_ATTEMPT * scene.pace()):
            trouble.attempt_at = first
            return None
        while self._trainings and self._trainings[0] <= now - _HOUR:
            self._trainings.popleft()
        if (self._shadows and self._shadows.busy) or len(self._trainings) >= self._settings.repair_budget:
            return None
        if not (attempt := Attempt(scene, trouble.onset)).fair:
            return None
        goal = _RESTORED * trouble.usual_size
        if attempt.classes == scene.model.classes and attempt.size() <= goal:
            self._trouble = None
            return None

        # Another attempt waits for twice the rows, and there is none once they have filled the window.
        trouble.attempt_at = 2 * end - trouble.onset
        if end - trouble.onset >= self._window.capacity:
            self._trouble = None
        self._trainings.append(now)
        self._refusals += 1
        self._train_at = end + min(self._settings.cool_down << self._refusals, self._window.capacity)
        challenger = self._climb(attempt, goal)
        if challenger and challenger.model:
            self._refusals, self._train_at = 0, 0
        return challenger

    def _climb(self, attempt: Attempt, goal: float) -> Challenger | None:
        scene = attempt.scene
        distilled = self._ladder.distil(attempt)
        if scene.bundle.manifest.frozen_teacher or not self._allows("refit"):
            return distilled
        passed = distilled if distilled and distilled.model else None
        if passed and attempt.classes == scene.model.classes and passed.quality["set_size"] <= goal:
            return passed
        refitted = self._ladder.refit(attempt)
        return refitted if refitted.model else passed or refitted
