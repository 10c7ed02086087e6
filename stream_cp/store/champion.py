"""The bundle that serves, kept in step with the store's live pointer."""

import logging

from stream_cp.errors import UserError
from stream_cp.store.bundle import Bundle
from stream_cp.store.store import Store

log = logging.getLogger(__name__)


class Champion:
    """`follow` may run in a thread of its own: it only ever replaces `bundle` and `refusal` whole."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.refusal: tuple[str, str] | None = None
        """The version that should serve and the reason that it does not."""
        pointer = store.live()
        try:
            self.bundle: Bundle = store.load(pointer.version)
        except UserError as error:
            if pointer.fallback is None:
                raise
            self.bundle, self.refusal = store.load(pointer.fallback), (pointer.version, str(error))

    def follow(self) -> None:
        """Swaps in the live model. Whatever goes wrong, the champion keeps serving."""
        version = ""
        try:
            version = self._store.live().version
            if version != self.bundle.version:
                self.bundle = self._compatible(self._store.load(version))
                log.info("model %s is live", version)
            self.refusal = None
        except (UserError, OSError) as error:
            self.refusal = (version, str(error))

    def _compatible(self, challenger: Bundle) -> Bundle:
        old, new = self.bundle.model.schema.features, challenger.model.schema.features
        if old != new:
            changed = sorted({feature.name for feature in set(old) ^ set(new)}) or ["their order"]
            raise UserError(
                f"model {challenger.version} takes other features than model {self.bundle.version} "
                f"({', '.join(changed[:5])}); restart the scorers once the events match it"
            )
        return challenger
