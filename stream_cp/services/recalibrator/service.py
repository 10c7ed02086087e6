"""The recalibrator as a state machine: examples go in, and new models and alerts come out.

`handle` only remembers, `plan` trains, and `conclude` alone writes to the store. Nothing else is saved: after a
restart, the examples topic and the store tell it all that it needs.
"""

import logging
from dataclasses import replace

import msgspec
import numpy as np
from threadpoolctl import ThreadpoolController

from stream_cp.messages.alerts import Alert
from stream_cp.messages.columns import unpack
from stream_cp.messages.internal import Examples
from stream_cp.model.model import Model
from stream_cp.services.recalibrator.challenger import Challenger, Champion, Scene
from stream_cp.services.recalibrator.notices import Notices
from stream_cp.services.recalibrator.planner import Planner
from stream_cp.services.recalibrator.probation import Probation
from stream_cp.services.recalibrator.window import Window
from stream_cp.settings.pipeline import Topics
from stream_cp.settings.policy import Policy
from stream_cp.settings.repair import Repair
from stream_cp.store.bundle import Bundle
from stream_cp.store.store import Store
from stream_cp.transports.base import Record

__all__ = ["Challenger", "Recalibrator"]

log = logging.getLogger(__name__)

_FAILURES = (ValueError, ArithmeticError, MemoryError, OSError)
"""What data, a user's teacher or the store can cause. `UserError` is a `ValueError`."""
_LOOK_LABELS, _LOOK_SECONDS = 50, 60.0
"""It looks for work, and at the live pointer, after whichever of these comes first."""
_REFRESH_NEWS_SECONDS = 3600.0
_PAUSE_LABELS, _PAUSE_SECONDS = 2000, 600.0
"""After a proposal, a person gets both of these to answer it."""


class Recalibrator:
    def __init__(self, store: Store, settings: Repair, topics: Topics) -> None:
        self._store, self._settings, self._topics = store, settings, topics
        self._window = Window(settings.repair_window)
        self._planner = Planner(store, settings, self._window)
        self._threads = ThreadpoolController()
        self._rng = np.random.default_rng(0)
        self._champion: Champion | None = None
        self._probation: Probation | None = None
        self._first_served: dict[str, int] = {}
        self._policy, self._tracked = Policy(), True
        self._paused_until, self._failures = (0, -np.inf), 0
        self._looked, self._announced = (0, -np.inf), -np.inf

    def handle(self, records: list[Record], now: float) -> list[Record]:
        for record in records:
            try:
                examples = unpack(record.value or b"", Examples)
            except msgspec.DecodeError as error:
                log.warning("skipped offset %d of %s: %s", record.offset, record.topic, error)
                continue
            source = examples.outcomes.source
            if source.model not in self._first_served:
                self._first_served = dict(list(self._first_served.items())[-1000:])
                self._first_served[source.model] = self._window.end
            self._window.add(examples.outcomes)
            self._planner.hear(source.seal, examples.alarms)
            self._policy, self._tracked = source.policy, examples.tracked
        return []

    def plan(self, now: float) -> Challenger | None:
        """Does whatever training is due. What it returns must be concluded before it is called again."""
        position, time = self._looked
        waited = self._window.end >= position + _LOOK_LABELS or now >= time + _LOOK_SECONDS
        if not waited or self._window.end == self._window.start:
            return None
        self._looked = self._window.end, now
        try:
            return self._plan(now)
        except _FAILURES as error:
            if self._champion is None:
                raise
            log.exception("a repair failed")
            return Challenger(result="failed", step="refit", reason=f"{type(error).__name__}: {error}"[:1000])

    def conclude(self, challenger: Challenger, now: float) -> list[Record]:
        assert self._champion is not None
        try:
            alert = self._conclude(challenger, self._champion, now)
        except _FAILURES as error:
            log.exception("a repair could not be stored")
            failed = Challenger(result="failed", step=challenger.step, reason=f"storing it failed: {error}")
            alert = self._conclude(failed, self._champion, now)
        return [alert.record(self._topics.alerts)] if alert else []

    def _plan(self, now: float) -> Challenger | None:
        position, time = self._paused_until
        paused = self._window.end < position or now < time
        if paused and self._failures:
            return None
        champion = self._follow()
        if champion.unlearnt is None or not self._window.fits(champion.bundle.model.schema):
            return None
        if paused and self._paused_until == (position, time):
            return None
        scene = Scene(champion.bundle, champion.unlearnt, self._window, self._policy, self._rng)
        # The matrices are too small to gain from threads, which would only crowd the scorers.
        with self._threads.limit(limits=1):
            rollback = self._probation.check(scene, self._store) if self._probation else None
            return rollback or self._planner.next(scene, now, tracked=self._tracked)

    def _follow(self) -> Champion:
        """The live model, whoever made it so."""
        pointer, known = self._store.live(), self._champion
        if known and known.pointer.version == pointer.version:
            champion = replace(known, pointer=pointer)
        else:
            champion = Champion(pointer, self._store.load(pointer.version), None)
            manifest = champion.bundle.manifest
            if known:
                self._planner.restart(by_hand=True)
                self._paused_until = 0, -np.inf
            if known and known.bundle.model.schema != manifest.schema:
                self._window.clear()
            trained = manifest.step in ("distil", "refresh", "refit") and manifest.parent == pointer.fallback
            self._probation = Probation(manifest.parent) if trained and manifest.parent else None
        if champion.unlearnt is None:
            champion = replace(champion, unlearnt=self._first_served.get(pointer.version))
        self._champion = champion
        return champion

    def _conclude(self, challenger: Challenger, champion: Champion, now: float) -> Alert | None:
        notices = Notices(challenger, champion.pointer, now)
        if challenger.result == "failed":
            self._failures = min(self._failures + 1, 6)
            self._paused_until = self._window.end + (250 << self._failures), now + (5 << self._failures)
            return notices.failure()
        self._failures = 0
        if challenger.result == "rollback":
            return self._roll_back(challenger, champion, notices)
        if challenger.model is None:
            return notices.refusal()

        bundle = self._add(challenger, challenger.model, champion.bundle)
        new_seal = bundle.manifest.seal != champion.bundle.manifest.seal
        if challenger.step != "refresh":
            self._planner.cool_down()
        alert: Alert | None = None
        if self._settings.approve or champion.pointer.pinned:
            if challenger.step != "seal":
                self._paused_until = self._window.end + _PAUSE_LABELS, now + _PAUSE_SECONDS
            alert = notices.proposal(bundle.version, self._store.url)
        elif self._promote(challenger, bundle, champion) and (
            new_seal or now >= self._announced + _REFRESH_NEWS_SECONDS
        ):
            self._announced, alert = now, notices.promotion(bundle.version)
        self._store.prune(self._settings.keep_versions)
        return alert

    def _add(self, challenger: Challenger, model: Model, parent: Bundle) -> Bundle:
        provenance = msgspec.structs.replace(
            parent.manifest,
            step=challenger.step,
            parent=parent.version,
            reason=challenger.reason,
            guarantee=challenger.guarantee,
            quality=challenger.quality,
            teacher_in=None if challenger.step == "refit" else parent.manifest.teacher_in,
        )
        return self._store.add(model, provenance, challenger.teacher)

    def _promote(self, challenger: Challenger, bundle: Bundle, champion: Champion) -> bool:
        # A new seal is the same student, so a rollback still means the student before it.
        on_probation = self._probation if challenger.step == "seal" else Probation(champion.pointer.version)
        fallback = on_probation.previous if on_probation and on_probation.open else champion.pointer.version
        reason = f"{challenger.step}: {challenger.reason}"
        if not (
            pointer := self._store.move(champion.pointer, bundle.version, fallback=fallback, reason=reason)
        ):
            log.info("model %s stays in the store: somebody else moved the live pointer", bundle.version)
            return False
        self._champion, self._probation = Champion(pointer, bundle, challenger.unlearnt), on_probation
        if challenger.step in ("distil", "refit"):
            self._planner.restart(by_hand=False)
        return True

    def _roll_back(self, challenger: Challenger, champion: Champion, notices: Notices) -> Alert | None:
        assert self._probation is not None
        previous, self._probation = self._probation.previous, None
        if self._settings.approve or champion.pointer.pinned:
            return notices.rollback(previous, self._store.url, done=False)
        bundle, reason = self._store.load(previous), f"rollback: {challenger.reason}"
        if not (pointer := self._store.move(champion.pointer, previous, fallback=None, reason=reason)):
            return None
        self._champion = Champion(pointer, bundle, self._window.end)
        self._planner.restart(by_hand=False)
        self._planner.cool_down()
        return notices.rollback(previous, self._store.url, done=True)
