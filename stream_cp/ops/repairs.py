"""Runs repairs against a model store: it follows the live pointer, and stores and promotes what passes."""

import logging
from collections.abc import Callable

import msgspec
from threadpoolctl import ThreadpoolController

from stream_cp.adapt.alert import Alert
from stream_cp.adapt.parameters import Parameters
from stream_cp.adapt.repair.context import Result
from stream_cp.adapt.repair.policy import Decision, State
from stream_cp.adapt.repair.repairer import Repairer, RepairerState
from stream_cp.adapt.repair.wording import RepairAlerts, teacher_unreadable
from stream_cp.errors import UserError
from stream_cp.model.bundle import Bundle
from stream_cp.model.model import Model
from stream_cp.settings.repair import Repair
from stream_cp.store import fingerprint
from stream_cp.store.pointer import Pointer
from stream_cp.store.store import Store

log = logging.getLogger(__name__)

FAILURES = (UserError, MemoryError, OSError)
"""What the data, a user's teacher or the store can cause. Any other error is a bug, and is not caught here."""


class Repairs:
    """`plan` trains, and `conclude` alone changes the store's models.

    `checkpoint` is called whenever the policy's state may have changed, and so before any costly training.
    """

    def __init__(
        self,
        store: Store,
        state: RepairerState,
        settings: Repair,
        parameters: Parameters = Parameters(),
        checkpoint: Callable[[], None] = lambda: None,
    ) -> None:
        self._store, self._settings, self._checkpoint = store, settings, checkpoint
        self.repairer = Repairer(state, store, settings, parameters)
        self._threads = ThreadpoolController()
        self._live: tuple[Pointer, Bundle] | None = None

    def plan(self, now: float) -> Result | None:
        """Does whatever training is due. What it returns must be concluded before it is called again."""
        repairer, policy = self.repairer, self.repairer.policy
        if policy.state is State.RETRAINING:
            reason = "the recalibrator stopped in the middle of a training; it may have run out of memory"
            return Result(kind="failed", step="refit", reason=reason)
        # The store may be what failed, so it too is left alone during a back-off.
        if not repairer.look(now) or (
            policy.state is State.BACKING_OFF and policy.waiting(repairer.window.end, now)
        ):
            return None
        try:
            self._store.check_reachable()
        except OSError as error:
            # No repair has failed, so there is nothing to back off from. The monitor raises the alert.
            log.debug("repairs wait: %s", error)
            return None
        try:
            return self._plan(now)
        except FAILURES as error:
            log.warning("a repair failed: %s", error)
            return Result(kind="failed", step="refit", reason=f"{type(error).__name__}: {error}"[:1000])

    def conclude(self, result: Result, now: float) -> list[Alert]:
        repairer, alerts = self.repairer, []
        if teacher := repairer.unreported_teacher:
            alerts.append(teacher_unreadable(teacher, repairer.policy.saved.live, now))
            repairer.reported(teacher)
        return alerts + self._settle(result, now)

    def report_bug(self, error: Exception, now: float) -> Alert:
        """The policy backs off as after a failure, so that a service that is restarted does not crash again at once."""
        result = Result(kind="failed", step="refit", reason=f"{type(error).__name__}: {error}"[:1000])
        self._settle(result, now)
        return RepairAlerts(result, self.repairer.policy.saved.live, self._store.url, now).bug()

    def _settle(self, result: Result, now: float) -> list[Alert]:
        try:
            alert = None if result.kind == "skipped" else self._conclude(result, now)
        except FAILURES as error:
            log.warning("a repair could not be stored: %s", error)
            alert = self._conclude(
                Result(kind="failed", step=result.step, reason=f"storing it failed: {error}"), now
            )
        self._checkpoint()
        return [alert] if alert else []

    def _plan(self, now: float) -> Result | None:
        # The matrices are too small to gain from threads, which would only take cores from the scorers.
        with self._threads.limit(limits=1):
            for command, context in self.repairer.due(self._follow(), now):
                self._checkpoint()
                if result := self.repairer.run(command, context, now):
                    return result
        self._checkpoint()
        teacher = self.repairer.unreported_teacher
        return Result(kind="skipped", step="distil", reason=teacher.cause) if teacher else None

    def _follow(self) -> Bundle:
        """The live model, whoever made it so."""
        pointer, known = self._store.live(), self._live[1] if self._live else None
        bundle = known if known and known.version == pointer.version else self._store.load(pointer.version)
        if pointer.version != self.repairer.policy.saved.live:
            self.repairer.replaced(bundle, pointer.fallback)
        self.repairer.window.expect(bundle.model.schema)
        self._live = pointer, bundle
        return bundle

    def _conclude(self, result: Result, now: float) -> Alert | None:
        repairer, policy = self.repairer, self.repairer.policy
        alerts = RepairAlerts(result, policy.saved.live, self._store.url, now)
        pinned = bool(self._live and self._live[0].pinned)
        match policy.decide(result.kind, result.step, repairer.window.end, now, pinned=pinned):
            case Decision.REPORT_FAILURE:
                return alerts.failure()
            case Decision.REJECT:
                return (
                    alerts.refusal()
                    if result.step != "refresh" or repairer.announces("refusal", now)
                    else None
                )
            case Decision.ADVISE_ROLLBACK:
                return alerts.rollback(done=False)
            case Decision.ROLL_BACK:
                if not self._move(self._store.load(result.previous), None, f"rollback: {result.reason}"):
                    return None
                repairer.rolled_back(result.previous)
                return alerts.rollback(done=True)
            case Decision.PROPOSE:
                alert: Alert | None = alerts.proposal(self._add(result).version, pinned=pinned)
            case Decision.PROMOTE:
                alert = self._promote(result, alerts, now)
        self._store.prune(self._settings.keep_versions)
        return alert

    def _promote(self, result: Result, alerts: RepairAlerts, now: float) -> Alert | None:
        assert self._live is not None
        before, bundle, saved = self._live[1], self._add(result), self.repairer.policy.saved
        # After a new calibration, a rollback still means the student before this one.
        check = saved.rollback_check if result.step == "seal" else None
        if not self._move(
            bundle, check.previous if check else before.version, f"{result.step}: {result.reason}"
        ):
            return None
        self.repairer.promoted(bundle, result)
        routine = bundle.manifest.calibration == before.manifest.calibration
        return (
            alerts.promotion(bundle.version)
            if self.repairer.announces("promotion", now) or not routine
            else None
        )

    def _add(self, result: Result) -> Bundle:
        assert self._live is not None
        assert isinstance(result.model, Model)
        self._store.check_reachable()
        parent, span = self._live[1].manifest, self.repairer.window.span()
        provenance = msgspec.structs.replace(
            parent,
            step=result.step,
            parent=parent.version,
            reason=result.reason,
            guarantee=result.guarantee,
            quality=result.quality,
            data=fingerprint.of_events(span.ids, span.labels, span.times),
            calibration_data=None,
            teacher_in=None if result.step == "refit" else parent.teacher_in,
        )
        return self._store.add(result.model, provenance, result.teacher)

    def _move(self, bundle: Bundle, fallback: str | None, reason: str) -> bool:
        """Makes a model live, unless somebody else has moved the pointer since it was last read."""
        assert self._live is not None
        old = self._live[0]
        trial = None if old.trial and old.trial.version == bundle.version else old.trial
        if pointer := self._store.move(
            old, bundle.version, fallback=fallback, reason=reason, by="recalibrator", trial=trial
        ):
            self._live = pointer, bundle
        else:
            log.info("model %s stays in the store: somebody else moved the live pointer", bundle.version)
        return pointer is not None
