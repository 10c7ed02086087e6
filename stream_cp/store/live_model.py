"""The model that serves, kept in step with the store's live pointer."""

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

from stream_cp.adapt.alert import Alert
from stream_cp.adapt.predictor import Predictor
from stream_cp.errors import UserError
from stream_cp.store.store import Store

log = logging.getLogger(__name__)


class Refusal(NamedTuple):
    version: str
    """The version that should serve. It is empty if the pointer itself cannot be read."""
    cause: str


class LiveModel:
    """`overrides` are the decision settings that the user gave. A swap is checked against them as a start is.

    `follow` may run in a thread of its own: it only ever replaces `predictor` and `refusal` whole.
    """

    def __init__(self, store: Store, overrides: Mapping[str, Any] | None = None) -> None:
        self._store, self._overrides = store, overrides or {}
        self.poll_seconds = store.poll_seconds
        self.refusal: Refusal | None = None
        self._reported: Refusal | None = None
        self._unfit: Refusal | None = None
        """The last model that loaded and did not fit. Bundles never change, so it is not loaded again."""
        pointer = store.live()
        try:
            bundle = store.load(pointer.version)
        except UserError as error:
            if pointer.fallback is None:
                raise
            bundle, self.refusal = store.load(pointer.fallback), Refusal(pointer.version, str(error))
        self.predictor = Predictor.of(bundle, self._overrides)

    def follow(self) -> None:
        """Swaps in the live model. Whatever goes wrong, the present model keeps serving."""
        version = ""
        try:
            if (pointer := self._store.pointer()) is None:
                raise FileNotFoundError(f"the model store {self._store.url} is away, or has been emptied")
            version = pointer.version
            self.refusal = None if version == self.predictor.version else self._swap(version)
        except (UserError, OSError) as error:
            self.refusal = Refusal(version, str(error))

    def alerts(self, now: float) -> list[Alert]:
        """An alert for a refusal that has not been reported yet."""
        reported, refusal = self._reported, self.refusal
        self._reported = refusal
        if refusal is None or refusal == reported:
            return []
        remedy = (
            "Mend the cause, or run `stream-cp models rollback`."
            if refusal.version
            else "Bring the store back."
        )
        alert = Alert(
            id=f"model-refused-{refusal.version or int(now)}",
            time=now,
            kind="model-refused",
            model=refusal.version or None,
            seen=refusal.cause,
            expected="a whole bundle that takes the same features and fits the decision settings",
            action=f"Model {self.predictor.version} serves instead. {remedy}",
        )
        return [alert]

    def _swap(self, version: str) -> Refusal | None:
        if self._unfit and self._unfit.version == version:
            return self._unfit
        bundle = self._store.load(version)
        try:
            _check_features(self.predictor, predictor := Predictor.of(bundle, self._overrides))
        except UserError as error:
            self._unfit = Refusal(version, f"model {version} cannot serve: {error}")
            return self._unfit
        self.predictor = predictor
        log.info("model %s is live", version)
        return None


def _check_features(serving: Predictor, candidate: Predictor) -> None:
    old, new = serving.model.schema.features, candidate.model.schema.features
    if old != new:
        changed = sorted({feature.name for feature in set(old) ^ set(new)}) or ["their order"]
        raise UserError(
            f"it takes other features than model {serving.version} ({', '.join(changed[:5])}); "
            "restart the scorers once the events match it"
        )
