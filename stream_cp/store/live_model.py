"""The model that serves, and any candidate on trial, kept in step with the store's live pointer."""

import logging
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from stream_cp.adapt.alert import Alert
from stream_cp.adapt.lineup import Candidate, Lineup
from stream_cp.adapt.predictor import Predictor
from stream_cp.errors import UserError
from stream_cp.model.trial import Trial
from stream_cp.store.fleet import FleetMember, ScorerState
from stream_cp.store.pointer import Pointer
from stream_cp.store.store import Store
from stream_cp.transports.background import Background

log = logging.getLogger(__name__)

_RETRY_SECONDS = 15.0


class Refusal(NamedTuple):
    version: str
    """The version that should serve. It is empty if the pointer itself cannot be read."""
    cause: str
    on_trial: bool = False


class LiveModel:
    """`overrides` are the decision settings that the user gave. A swap is checked against them as a start is.

    `follow` may run in a thread of its own: it only ever replaces `lineup` and `refusal` whole.
    """

    def __init__(self, store: Store, overrides: Mapping[str, Any] | None = None) -> None:
        self._store, self._overrides = store, overrides or {}
        self.poll_seconds = store.poll_seconds
        self.refusal: Refusal | None = None
        self._reported: Refusal | None = None
        self._unfit: dict[str, str] = {}
        """The models that loaded and did not fit, with the cause. Bundles never change, so none is loaded again."""
        self._failed_candidate: tuple[Refusal | None, float] = None, 0.0
        pointer = store.live()
        try:
            bundle = store.load(pointer.version)
        except UserError as error:
            if pointer.fallback is None:
                raise
            bundle, self.refusal = store.load(pointer.fallback), Refusal(pointer.version, str(error))
        self.lineup = Lineup(Predictor.of(bundle, self._overrides))
        if self.refusal is None:
            self._take(pointer)

    @property
    def predictor(self) -> Predictor:
        return self.lineup.live

    def follow(self) -> None:
        """Swaps in the live model and the candidate. Whatever goes wrong, the present model keeps serving."""
        try:
            if (pointer := self._store.pointer()) is None:
                raise FileNotFoundError(f"the model store {self._store.url} is away, or has been emptied")
        except (UserError, OSError) as error:
            self.refusal = Refusal("", str(error))
        else:
            self._take(pointer)

    @contextmanager
    def following(self, kind: str, pipeline: str) -> Iterator[Background]:
        """Follows from a thread, so that a slow store holds up no event, and says in the store what it serves."""

        def follow(stopping: threading.Event) -> None:
            with closing(FleetMember(self._store.fleet, kind, pipeline)) as member:
                while not stopping.is_set():
                    self.follow()
                    (live, candidate), refusal = self.lineup, self.refusal
                    if refusal is None or refusal.version:
                        trial = candidate.trial if candidate else None
                        member.report(ScorerState(live.version, trial, refusal.cause if refusal else None))
                    stopping.wait(self.poll_seconds)

        thread = Background("follow-store", follow)
        try:
            yield thread
        finally:
            thread.stop()

    def alerts(self, now: float) -> list[Alert]:
        """An alert for a refusal that has not been reported yet."""
        reported, refusal = self._reported, self.refusal
        self._reported = refusal
        if refusal is None or refusal == reported:
            return []
        undo = "withdraw" if refusal.on_trial else "rollback"
        remedy = (
            f"Mend the cause, or run `stream-cp models {undo}`."
            if refusal.version
            else "Bring the store back."
        )
        alert = Alert(
            id=f"model-refused-{refusal.version or int(now)}",
            time=now,
            kind="model-refused",
            model=refusal.version or None,
            seen=refusal.cause,
            expected="a whole bundle that fits the decision settings",
            action=f"Model {self.predictor.version} serves instead. {remedy}",
        )
        return [alert]

    def _take(self, pointer: Pointer) -> None:
        live, candidate, refusal = self.predictor, None, None
        try:
            live = self._predictor(pointer.version)
        except (UserError, OSError) as error:
            refusal = Refusal(pointer.version, str(error))
        if trial := pointer.trial:
            found = self._candidate(trial)
            candidate, refusal = (
                (found, refusal) if isinstance(found, Candidate) else (None, refusal or found)
            )
        if live is not self.predictor:
            log.info("model %s is live", live.version)
        if candidate and candidate != self.lineup.candidate:
            log.info("model %s runs as a %s", candidate.trial.version, candidate.trial)
        if (live, candidate) != self.lineup:
            self.lineup = Lineup(live, candidate)
        self.refusal = refusal

    def _candidate(self, trial: Trial) -> Candidate | Refusal:
        """Loading takes processor time from the live model, so one that has failed is seldom tried again."""
        refused, retry_at = self._failed_candidate
        if refused is None or refused.version != trial.version or time.monotonic() >= retry_at:
            try:
                return Candidate(trial, self._predictor(trial.version))
            except (UserError, OSError, MemoryError) as error:
                refused = Refusal(
                    trial.version, str(error) or "there is not enough memory for it", on_trial=True
                )
                self._failed_candidate = refused, time.monotonic() + _RETRY_SECONDS
        return refused

    def _predictor(self, version: str) -> Predictor:
        for loaded in self.lineup.predictors:
            if loaded.version == version:
                return loaded
        if version not in self._unfit:
            bundle = self._store.load(version)
            try:
                return Predictor.of(bundle, self._overrides)
            except UserError as error:
                self._unfit[version] = f"model {version} cannot serve: {error}"
        raise UserError(self._unfit[version])
