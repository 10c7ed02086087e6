"""Finds the models that the monitor watches, in a store that may be away for a while."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence

from stream_cp.adapt.task import ModelInfo
from stream_cp.errors import UserError
from stream_cp.store.store import Store

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0
"""After a failure the store is left alone this long, so that a model that is gone costs few requests."""
_KEPT_FAILURES = 1000


class ModelFinder:
    """It is a `FindModel`. No failure is final: the store may only be away, or its folder not yet mounted."""

    def __init__(self, store: Store, clock: Callable[[], float] = time.monotonic) -> None:
        self._store, self._clock = store, clock
        self._retry_at: dict[str, float] = {}

    def __call__(self, calibration: str, versions: Sequence[str]) -> ModelInfo | None:
        if self._clock() < self._retry_at.get(calibration, float("-inf")):
            return None
        causes: list[Exception] = []
        for version in self._versions(versions, causes):
            try:
                manifest = self._store.manifest(version)
                if manifest.calibration == calibration:
                    table = self._store.calibration(manifest)
                    if self._retry_at.pop(calibration, None) is not None:
                        log.info("model %s can be read again, and is watched from now on", version)
                    rest = manifest.frozen_teacher, self._store.offsets(manifest), manifest.reference
                    return ModelInfo(manifest.classes, manifest.schema, table, *rest, manifest.score.name)
            except (UserError, OSError) as error:
                causes.append(error)
        if calibration not in self._retry_at:
            cause = causes[0] if causes else "the store holds another model under that name"
            log.warning(
                "model %s is not watched until it can be read; its outcomes still count: %s",
                versions[0],
                cause,
            )
        self._retry_at = dict(list(self._retry_at.items())[-_KEPT_FAILURES:])
        self._retry_at[calibration] = self._clock() + _RETRY_SECONDS
        return None

    def _versions(self, versions: Sequence[str], causes: list[Exception]) -> Iterator[str]:
        """The live model comes last. A refreshed one shares its calibration with those before it."""
        yield from dict.fromkeys(versions)
        try:
            yield self._store.live().version
        except (UserError, OSError) as error:
            causes.append(error)
