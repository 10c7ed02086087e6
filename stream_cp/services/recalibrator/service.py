"""The recalibrator on records: examples go in, and alerts come out.

After a restart it reads the examples topic again, which gives it the rows to learn from. The policy's state comes from
the store, with the offsets that had been read when it was saved. Those tie the policy's positions to the rows, even if
retention has since removed the earliest.
"""

import logging
from collections.abc import Sequence

import msgspec

from stream_cp.adapt.handover import Examples
from stream_cp.adapt.repair.context import Result
from stream_cp.adapt.repair.policy import PolicyState
from stream_cp.adapt.repair.repairer import RepairerState
from stream_cp.errors import UserError
from stream_cp.messages.alerts import alert_record
from stream_cp.messages.internal import read_internal
from stream_cp.ops.repairs import Repairs
from stream_cp.settings.pipeline import Pipeline
from stream_cp.settings.repair import Repair
from stream_cp.store.store import Store
from stream_cp.transports.base import Record

log = logging.getLogger(__name__)

FORMAT = 1


class _Format(msgspec.Struct):
    format: int


class _Saved(_Format):
    policy: PolicyState
    position: int
    offsets: dict[int, int]
    """For each partition of the examples topic, the last offset that had been read at that position."""


class Recalibrator:
    def __init__(self, store: Store, settings: Repair, pipeline: Pipeline) -> None:
        self._store, self._name, self._topics = store, pipeline.name, pipeline.topics
        self._resuming = self._load()
        policy = self._resuming.policy if self._resuming else PolicyState()
        self._repairs = Repairs(store, RepairerState(policy), settings, checkpoint=self._save)
        self.policy, self._window = self._repairs.repairer.policy, self._repairs.repairer.window
        self._offsets: dict[int, int] = {}
        self._last_saved = msgspec.json.encode(policy)

    def handle(self, records: Sequence[Record]) -> None:
        for record in records:
            if self._resuming and record.offset > self._resuming.offsets.get(record.partition, -1):
                self._resume()
            self._offsets[record.partition] = record.offset
            if examples := read_internal(record, Examples):
                self._window.add(examples)

    def plan(self, now: float) -> Result | None:
        """Does whatever training is due. Call it only once the examples topic has been read to its end."""
        self._resume()
        return self._repairs.plan(now)

    def conclude(self, result: Result, now: float) -> list[Record]:
        return [alert_record(alert, self._topics.alerts) for alert in self._repairs.conclude(result, now)]

    def report_bug(self, error: Exception, now: float) -> Record:
        return alert_record(self._repairs.report_bug(error, now), self._topics.alerts)

    def _resume(self) -> None:
        if self._resuming:
            self._window.renumber(self._resuming.position)
            self._resuming = None

    def _load(self) -> _Saved | None:
        # In a store that is away, the state would look as if it had never been saved.
        self._store.check_reachable()
        if (data := self._store.repair_state(self._name)) is None:
            return None
        try:
            if (found := msgspec.json.decode(data, type=_Format).format) > FORMAT:
                raise UserError(
                    f"the repair state in {self._store.url} has format {found}, newer than {FORMAT}; upgrade stream-cp"
                )
            return msgspec.json.decode(data, type=_Saved)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            log.warning(
                "the repair policy starts afresh, as its state in %s is corrupt: %s", self._store.url, error
            )
            return None

    def _save(self) -> None:
        """Writes the policy's state if it has changed. If the store is away, the next call tries again."""
        if (policy := msgspec.json.encode(self.policy.saved)) == self._last_saved:
            return
        saved = _Saved(FORMAT, self.policy.saved, self._window.end, self._offsets)
        try:
            self._store.check_reachable()
            self._store.save_repair_state(self._name, msgspec.json.format(msgspec.json.encode(saved)))
        except OSError as error:
            log.warning("the repair policy's state could not be saved: %s", error)
        else:
            self._last_saved = policy
