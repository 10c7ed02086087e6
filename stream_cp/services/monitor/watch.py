"""What the monitor keeps for one seal: its tracked thresholds, its detectors, and the alarms that stand."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np
from river.drift import ADWIN

from stream_cp.maths.arrays import Bools
from stream_cp.maths.conformal import P_UNITS
from stream_cp.maths.tracker import Ledger, Recent
from stream_cp.messages.columns import pack, unpack
from stream_cp.messages.internal import Alarm, Observations, Outcomes, Thresholds
from stream_cp.model.schema import Schema
from stream_cp.model.seal import Seal
from stream_cp.services.monitor.detectors import ClassMisses, Finding, Misses, NewClasses, Promise, Sizes
from stream_cp.services.monitor.flight import Flight
from stream_cp.services.monitor.warning import EarlyWarning
from stream_cp.settings.policy import Policy
from stream_cp.settings.watching import Watching
from stream_cp.store.bundle import Manifest

_MAIN_SHARE, _MINOR_SHARE = 0.6, 0.1
"""Of the false-alarm budget: for the misses, and for each of ADWIN, classes, sizes and the early warning."""
_BATCH = 512
_LAPSE = 5000
"""An alarm stands until its detector has been silent for this many labels, or longer if it was slow to speak."""


class _Standing(msgspec.Struct):
    alarm: Alarm
    began: int
    spoke: int
    lapses: int = 0

    def renew(self, labels: int) -> None:
        self.spoke, self.lapses = labels, labels + max(_LAPSE, 4 * (labels - self.spoke))


class _State(msgspec.Struct):
    ledger: Ledger
    recent: Recent
    classes: ClassMisses
    warning: EarlyWarning
    flight: Flight = msgspec.field(default_factory=Flight)
    misses: Misses = msgspec.field(default_factory=Misses)
    sizes: Sizes = msgspec.field(default_factory=Sizes)
    new_classes: NewClasses = msgspec.field(default_factory=NewClasses)
    standing: dict[str, _Standing] = {}
    adwin_since: int = 0
    published: Thresholds | None = None
    published_at: int = 0
    active: bool = False
    """Whether the seal has scored an event, or had an outcome, since its last publication."""


def family(seal: Seal) -> str:
    """A seal that is made again for the same student starts its id as the first did."""
    return seal.id.partition("-")[0]


class Watch:
    _seal: Seal
    _schema: Schema
    _state: _State

    def __init__(
        self, manifest: Manifest, seal: Seal, settings: Watching, others: Sequence["Watch"] = ()
    ) -> None:
        """With the `others` it shares what outlasts a seal: the ledger, the early warning, a student's scores."""
        alike = [other for other in others if other._schema == manifest.schema]
        kin = [other for other in others if family(other._seal) == family(seal)]
        self._classes, self._seal, self._settings = manifest.classes, seal, settings
        self._state = _State(
            others[-1]._state.ledger if others else Ledger(),
            kin[-1]._state.recent if kin else Recent.start(len(seal.rows)),
            ClassMisses.start(len(manifest.classes)),
            alike[-1]._state.warning if alike else EarlyWarning.start(manifest.schema),
        )
        self._schema = manifest.schema
        self._groups = manifest.classes if seal.mondrian else ("",)
        self._accounts = self._state.ledger.accounts(self._groups)
        self._promised: Promise | None = None
        self._adwin = self._new_adwin()

    def learn(self, outcomes: Outcomes) -> list[Alarm]:
        """The alarms that these outcomes newly raise."""
        promise = self._promise(outcomes.source.policy)
        batches = (outcomes[start : start + _BATCH] for start in range(0, len(outcomes), _BATCH))
        return [alarm for batch in batches for alarm in self._learn(batch, promise)]

    def observe(self, observations: Observations) -> list[Alarm]:
        """An early warning, if these events complete one. It calls for no repair."""
        self._state.active = True
        # Under Mondrian an empty set is a miss too, but only its label can say of which class.
        if self._settings.track and not self._seal.mondrian:
            self._state.recent.observe(observations.scores)
        risk = 1000 * _MINOR_SHARE / self._settings.labels_per_false_alarm
        finding = self._state.warning.observe(observations, risk) if len(observations) else None
        return [Alarm("shift", self._seal.id, *finding)] if finding else []

    @property
    def standing(self) -> tuple[Alarm, ...]:
        """The alarms that call for repair."""
        labels = self._state.flight.labels
        return tuple(
            msgspec.structs.replace(entry.alarm, onset=labels - entry.began)
            for entry in self._state.standing.values()
        )

    @property
    def drifting(self) -> dict[str, float]:
        """The features that were out of range in the latest block, with the share of events that moved."""
        return self._state.warning.moved

    def thresholds(self) -> Thresholds | None:
        """The snapshot to publish, under a new revision if anything has been learnt since the last."""
        if not self._settings.track:
            return None
        state, ledger, accounts = self._state, self._state.ledger, self._accounts
        learnt, levels = int(ledger.labels[accounts].sum()), ledger.levels
        if state.active and learnt > state.published_at:
            estimate = state.recent.estimate(levels, self._seal.thresholds(levels), ledger.late(accounts))
            scores = np.maximum(ledger.thresholds(accounts, estimate), state.recent.floor(levels))
            state.published = Thresholds(self._seal.id, state.flight.publish(), levels, scores)
            state.published_at, state.active = learnt, False
        return state.published

    def state(self) -> bytes:
        return pack(self._state)

    def restore(self, saved: bytes) -> None:
        state = unpack(saved, _State)
        # What other watches may share is restored in place.
        for part in ("ledger", "recent", "warning"):
            shared = getattr(self._state, part)
            for name, value in msgspec.structs.asdict(getattr(state, part)).items():
                setattr(shared, name, value)
            setattr(state, part, shared)
        self._state, self._accounts = state, state.ledger.accounts(self._groups)
        self._promised, self._adwin = None, self._new_adwin()
        depths = state.misses.depths
        for depth in depths[max(len(depths) - (state.flight.labels - state.adwin_since), 0) :].tolist():
            self._adwin.update(depth > 0)

    def _learn(self, outcomes: Outcomes, promise: Promise) -> list[Alarm]:
        state, truth, budget = self._state, outcomes.truth, self._settings.labels_per_false_alarm
        bar = math.log(budget / _MINOR_SHARE)
        known = truth >= 0
        late, state.active = state.flight.learn(outcomes.source.revision, len(truth)), True
        if self._settings.track:
            groups = truth[known].astype(np.intp) * self._seal.mondrian
            state.ledger.learn(self._accounts[groups], outcomes.p[known] / P_UNITS, late)
            state.recent.learn(groups, outcomes.score[known], state.ledger.late(self._accounts))

        depths = promise.depths(truth, outcomes.sealed / P_UNITS)
        below = state.misses.learn(promise, truth, depths, math.log(budget / _MAIN_SHARE))
        fallen = self._fall(promise, depths > 0)
        return self._raise(
            {
                "new-class": state.new_classes.learn(outcomes.labels[~known].tolist(), state.flight.labels),
                "coverage": below or fallen,
                "class-coverage": state.classes.learn(promise, self._classes, truth, depths > 0, bar),
                "set-size": state.sizes.learn(outcomes.raw_size, bar),
            }
        )

    def _fall(self, promise: Promise, missed: Bools) -> Finding | None:
        """ADWIN's view: misses have become more frequent than they were, and than δ allows."""
        adwin, state, finding = self._adwin, self._state, None
        for place, miss in enumerate(missed.tolist(), 1 - len(missed)):
            adwin.update(miss)
            if adwin.drift_detected:
                state.adwin_since = state.flight.labels + place
                count = min(int(adwin.width) - place, len(state.misses.depths))
                before, allowed = state.misses.depths[:-count] > 0, promise.deltas[state.misses.truth].mean()
                if len(before) and adwin.estimation > max(before.mean(), 1.25 * allowed):
                    finding = state.misses.finding(promise, count)
        return finding

    def _raise(self, findings: dict[str, Finding | None]) -> list[Alarm]:
        standing, labels, raised = self._state.standing, self._state.flight.labels, []
        for kind, finding in findings.items():
            # Where coverage has fallen, failing classes and growing sets are the same news.
            if finding and kind not in standing and (kind == "new-class" or "coverage" not in standing):
                raised.append(Alarm(kind, self._seal.id, *finding))
                standing[kind] = _Standing(raised[-1], labels - finding.onset, labels - finding.onset)
            if finding and kind in standing:
                standing[kind].renew(labels)
        self._state.standing = {k: entry for k, entry in standing.items() if labels < entry.lapses}
        return raised

    def _promise(self, policy: Policy) -> Promise:
        """Made again when δ changes, and each time the seal's outcomes have grown by a tenth."""
        deltas = np.array([policy.class_delta.get(name, policy.delta) for name in self._classes])
        misses, promise = self._state.misses, self._promised
        if misses.delta != deltas[0]:
            misses.delta = float(deltas[0])
            misses.settled = misses.tally = np.zeros_like(misses.tally)
        if grown := misses.tally.sum() >= 1.1 * misses.settled.sum() + 200:
            misses.settled = misses.tally
        if promise is None or (promise.deltas[:-1] != deltas).any():
            # Served p-values are whole millionths, so this is the same cut as δ, and survives their rounding.
            self._state.ledger.include(np.floor(deltas * P_UNITS + 1e-6) / P_UNITS)
        elif not grown:
            return promise
        self._promised = Promise(deltas, self._seal.rows, misses.settled)
        return self._promised

    def _new_adwin(self) -> ADWIN:
        # ADWIN's own bound is for one look at one cut, so this scale is set by simulation.
        return ADWIN(delta=100 * _MINOR_SHARE / self._settings.labels_per_false_alarm)
