"""The recalibrator as a state machine: examples go in, and new models and alerts come out."""

import logging
from dataclasses import dataclass

import msgspec
import numpy as np

from stream_cp.messages.alerts import Alert
from stream_cp.messages.columns import unpack
from stream_cp.messages.internal import Alarm, Examples, Outcomes
from stream_cp.model.model import Model
from stream_cp.model.schema import Labelled
from stream_cp.settings.pipeline import Topics
from stream_cp.settings.repair import Repair
from stream_cp.store.bundle import Provenance
from stream_cp.store.pointer import Pointer
from stream_cp.store.store import Store
from stream_cp.transports.base import Record

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Challenger:
    pointer: Pointer
    model: Model
    provenance: Provenance


class Recalibrator:
    def __init__(self, store: Store, settings: Repair, topics: Topics) -> None:
        self._store, self._settings, self._topics = store, settings, topics
        self._recent: list[Outcomes] = []
        self._alarms: tuple[Alarm, ...] = ()

    def handle(self, records: list[Record], now: float) -> list[Record]:
        for record in records:
            try:
                examples = unpack(record.value or b"", Examples)
            except msgspec.DecodeError as error:
                log.warning("skipped offset %d of %s: %s", record.offset, record.topic, error)
                continue
            self._recent, self._alarms = [*self._recent[-50:], examples.outcomes], examples.alarms
        return []

    def plan(self, now: float) -> Challenger | None:
        alarms, self._alarms = self._alarms, ()
        if not alarms:
            return None
        pointer = self._store.live()
        champion = self._store.load(pointer.version)
        if champion.manifest.seal != alarms[0].seal:
            return None
        recent = Outcomes.concatenate(self._recent)[-max(alarms[0].onset, 200) :]
        data = Labelled(champion.model.schema, recent.rows, recent.labels)
        provenance = msgspec.structs.replace(champion.manifest, step="seal", parent=champion.version)
        return Challenger(pointer, champion.model.sealed_again(data, np.random.default_rng(0)), provenance)

    def conclude(self, challenger: Challenger, now: float) -> list[Record]:
        version = self._store.add(challenger.model, challenger.provenance).version
        if not self._store.move(challenger.pointer, version, fallback=challenger.pointer.version, reason=""):
            return []
        alert = Alert(
            id=version,
            time=now,
            kind="promotion",
            severity="info",
            model=version,
            seen="an alarm",
            expected="none",
            action="Sealed again.",
        )
        return [alert.record(self._topics.alerts)]
