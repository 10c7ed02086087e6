"""The watches of the seals that served lately. An outcome teaches only the seal that scored it."""

import logging

from stream_cp.errors import UserError
from stream_cp.messages.internal import Source, Thresholds
from stream_cp.services.monitor.own_scorer import SETS, OwnScorer
from stream_cp.services.monitor.watch import Watch
from stream_cp.settings.watching import Watching
from stream_cp.store.store import Store

log = logging.getLogger(__name__)

_KEPT = 4

SavedWatches = dict[str, tuple[str, bytes]]
"""For each seal, the latest model that used it, and the watch's state."""


class Watches:
    def __init__(
        self, store: Store | None, settings: Watching, saved: SavedWatches, own: OwnScorer | None
    ) -> None:
        self._store, self._settings, self._own = store, settings, own
        self._watches: dict[str, tuple[str, Watch]] = {}
        self._unloadable = ""
        for seal, (model, state) in saved.items():
            if watch := self._open(seal, model) or (store and self._open(seal, store.live().version)):
                watch.restore(state)

    def of(self, source: Source) -> Watch | None:
        """None for a model that has left the store, whose outcomes can only be counted."""
        if source.seal not in self._watches:
            return None if source.model == self._unloadable else self._open(source.seal, source.model)
        # The seal that was used last is dropped last.
        _, watch = self._watches.pop(source.seal)
        self._watches[source.seal] = source.model, watch
        return watch

    def thresholds(self) -> tuple[Thresholds, ...]:
        return tuple(filter(None, (watch.thresholds() for _, watch in self._watches.values())))

    def saved(self) -> SavedWatches:
        return {seal: (model, watch.state()) for seal, (model, watch) in self._watches.items()}

    def _open(self, seal: str, model: str) -> Watch | None:
        if self._own and seal == SETS:
            return self._keep(seal, model, self._own.watch(self._settings))
        if self._store is None:
            return None
        try:
            manifest = self._store.manifest(model)
            others = [other for _, other in self._watches.values()]
            watch = Watch(manifest, self._store.seal(manifest), self._settings, others)
        except UserError as error:
            log.warning("outcomes of this model are counted, but not watched: %s", error)
            self._unloadable = model
            return None
        return self._keep(seal, model, watch) if manifest.seal == seal else None

    def _keep(self, seal: str, model: str, watch: Watch) -> Watch:
        self._watches[seal] = model, watch
        if len(self._watches) > _KEPT:
            del self._watches[next(iter(self._watches))]
        return watch
