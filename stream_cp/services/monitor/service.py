"""The monitor as a state machine: observations and labels go in; alerts, examples and control come out."""

from collections import Counter
from collections.abc import Iterable, Sequence

import msgspec
import numpy as np

from stream_cp.messages.alerts import Alert
from stream_cp.messages.codec import JSON, Codec
from stream_cp.messages.columns import pack, pack_rows
from stream_cp.messages.dead_letters import dead_letter
from stream_cp.messages.internal import Alarm, Control, Examples, Observations, Outcomes, Source
from stream_cp.messages.labels import read_labels
from stream_cp.model.decider import Decider
from stream_cp.services.flood import Flood
from stream_cp.services.monitor import notices, releases
from stream_cp.services.monitor.budget import Budget
from stream_cp.services.monitor.database import Database
from stream_cp.services.monitor.delays import Delays
from stream_cp.services.monitor.intake import Intake, read_observations
from stream_cp.services.monitor.join import Join, Release
from stream_cp.services.monitor.outcomes import as_meant, groupings, judge
from stream_cp.services.monitor.own_scorer import OwnScorer
from stream_cp.services.monitor.reviews import Reviews
from stream_cp.services.monitor.selection import Selection
from stream_cp.services.monitor.statistics import SavedStatistics, Statistics
from stream_cp.services.monitor.status import Drift, LabelStatus, Status
from stream_cp.services.monitor.watches import SavedWatches, Watches
from stream_cp.settings.labels import Monitoring
from stream_cp.settings.pipeline import Topics
from stream_cp.settings.watching import Watching
from stream_cp.store.store import Store
from stream_cp.transports.base import Record


class _State(msgspec.Struct):
    counts: dict[str, int] = {}
    delays: Delays = msgspec.field(default_factory=Delays)
    budget: Budget = msgspec.field(default_factory=Budget)
    selection: Selection = msgspec.field(default_factory=Selection)
    reviews: Reviews = msgspec.field(default_factory=Reviews)
    statistics: SavedStatistics = msgspec.field(default_factory=SavedStatistics)
    watches: SavedWatches = {}
    latest: Source | None = None
    known_until: float | None = None
    unknown_classes: list[str] = []
    drift: Drift | None = None


class Monitor:
    def __init__(
        self,
        database: Database,
        store: Store | None,
        topics: Topics,
        settings: Monitoring = Monitoring(),
        watching: Watching = Watching(),
        codec: Codec = JSON,
        own: OwnScorer | None = None,
    ) -> None:
        self._own = own
        if own:
            # No scorer of ours is there to apply thresholds.
            watching = msgspec.structs.replace(watching, track=False)
        self._database, self._topics, self._settings, self._watching = database, topics, settings, watching
        self._state = state = database.get("monitor", _State) or _State()
        state.budget.share = min(state.budget.share, settings.sampled_share)
        self.counts = Counter(state.counts)
        self._join = Join(database.sql, self.counts, state.delays, settings.wait, settings.maturity)
        self._intake = Intake(database, self._join, state.budget, self.counts, settings)
        self._statistics = Statistics(settings.window, state.statistics)
        self._watches = Watches(store, watching, state.watches, own)
        self._flood, self._codec = Flood(), codec
        self._decider: Decider | None = None
        self._published = b""
        self._outputs: list[Record] = []
        self._now = 0.0

    def handle(self, records: Sequence[Record], now: float) -> list[Record]:
        """`now` is the time up to which both observations and labels have been read."""
        self._now, self._outputs = now, []
        for observations in self._intake.observations(self._read(records)):
            self._observe(observations)
        if labels := [record for record in records if record.topic == self._topics.labels]:
            self._label(labels)
        for release in releases.merged(self._join.release(now)):
            self._count(release)
        self._join.expire(now)
        return self._outputs

    def control(self) -> list[Record]:
        """The snapshot for scorers, if it has changed since it was last asked for."""
        snapshot = pack(Control(self._state.budget.share, self._watches.thresholds(), self._database.name))
        changed, self._published = snapshot != self._published, snapshot
        return [Record(self._topics.control, snapshot, b"control")] if changed else []

    def save(self) -> None:
        """Writes what is held in memory into the database's open transaction."""
        state = self._state
        state.counts, state.statistics = dict(self.counts), self._statistics.saved()
        state.watches = self._watches.saved()
        self._database.put("monitor", state)

    def status(self) -> Status:
        state, statistics, latest = self._state, self._statistics, self._state.latest
        watch = self._watches.of(latest) if latest else None
        return Status(
            model=latest.model if latest else None,
            delta=latest.policy.delta if latest else None,
            class_delta=latest.policy.class_delta if latest else {},
            rolling=statistics.rolling(),
            total=statistics.total.figures(),
            by_class=statistics.by_class(),
            by_level=statistics.by_level(),
            by_model=statistics.by_model(),
            labels=LabelStatus(
                labelled_share=state.selection.share,
                median_delay=state.delays.quantile(0.5),
                p99_delay=state.delays.quantile(0.99),
                maturity=self._join.maturity,
                known_until=state.known_until,
                sampled_share=state.budget.share,
                disk_bytes=self._database.used_bytes(),
            ),
            paused=self._paused,
            alarms=[alarm.kind for alarm in watch.standing] if watch else [],
            drift=state.drift,
            counts=dict(sorted(self.counts.items())),
        )

    def _read(self, records: Sequence[Record]) -> Iterable[Observations]:
        topic = self._topics.predictions if self._own else self._topics.observations
        scored = [record for record in records if record.topic == topic]
        if not self._own:
            return read_observations(scored)
        batches, rejected = self._own.read(scored, self._now)
        self._reject(rejected, len(scored))
        return batches

    def _observe(self, observations: Observations) -> None:
        source = self._state.latest = observations.source
        if watch := self._watches.of(source):
            self._raise(watch.observe(observations), observations)
            if watch.drifting:
                self._state.drift = Drift(self._now, watch.drifting)
        if (budget := self._settings.review_budget) is not None:
            reviews = int(self._decider_of(source).reviewed(observations.decision).sum())
            if seen := self._state.reviews.add(len(observations), reviews, budget):
                self._alert(notices.review_budget(seen, budget), observations)

    def _label(self, records: Sequence[Record]) -> None:
        labels = read_labels(records, self._settings.label_map, self._now, self._codec)
        self._intake.labels(labels, self._now)
        self._reject(labels.rejected, len(records))

    def _reject(self, rejected: list[tuple[Record, str]], read: int) -> None:
        self.counts["dead_letters"] += len(rejected)
        self._outputs += [dead_letter(*pair, self._topics.dead_letters) for pair in rejected]
        if alert := self._flood.check(read, rejected, None, self._now):
            self._outputs.append(alert.record(self._topics.alerts))

    def _count(self, release: Release) -> None:
        observations, labels, previous, eligible, labelled, before = releases.read(release, self._settings)
        decider, new = self._decider_of(observations.source), labelled & ~before
        if release.first:
            self.counts["matured"] += len(observations)
            self._state.known_until = max(float(observations.times[-1]), self._state.known_until or -np.inf)
        self._check_selection(release, eligible if release.first else new, decider)
        if new.any():
            outcomes = judge(fresh := observations[new], labels[new], decider)
            self._statistics.add(outcomes)
            self.counts["outcomes"] += len(outcomes)
            self._note_unknown(outcomes)
            outcomes = as_meant(fresh, outcomes, decider)
            if self._trusted and (watch := self._watches.of(outcomes.source)):
                self._raise(watch.learn(outcomes), outcomes)
            self._teach(outcomes)
        if before.any():
            corrected = judge(observations[before], labels[before], decider)
            self._statistics.correct(judge(observations[before], previous[before], decider), corrected)
            self._teach(as_meant(observations[before], corrected, decider))

    def _check_selection(self, release: Release, rows: np.ndarray, decider: Decider) -> None:
        if not rows.any():
            return
        was_paused, observations = self._paused, release.observations[rows]
        labelled = releases.present(release.labels[rows])
        self._state.selection.add(groupings(observations, decider), labelled, new=release.first)
        if self._paused and not was_paused:
            self._alert(notices.selective_labels(self._paused), observations)
        elif was_paused and not self._paused:
            self._alert(notices.labels_trusted(), observations)

    def _note_unknown(self, outcomes: Outcomes) -> None:
        unknown = outcomes.labels[outcomes.truth < 0].tolist()
        self.counts["unknown_class"] += len(unknown)
        known = self._state.unknown_classes
        for label in dict.fromkeys(unknown):
            if label not in known and len(known) < 20:
                known.append(label)
                if notice := notices.misspelt_class(label, outcomes.source.classes):
                    self._alert(notice, outcomes)

    def _teach(self, outcomes: Outcomes) -> None:
        if self._trusted and not self._own:
            watch = self._watches.of(outcomes.source)
            alarms = watch.standing if watch else ()
            values = pack_rows(outcomes, lambda part: Examples(part, alarms, self._watching.track))
            self._outputs += [Record(self._topics.examples, value) for value in values]

    def _raise(self, alarms: list[Alarm], cause: Observations | Outcomes) -> None:
        for alarm in alarms:
            self._alert(
                notices.of_alarm(alarm, tracking=self._watching.track, own_scorer=bool(self._own)), cause
            )

    def _alert(self, notice: notices.Notice, cause: Observations | Outcomes) -> None:
        # Named for the event that set it off, so the same history gives the same id.
        id = f"{notice.kind}-{cause.source.seal}-{cause.ids[-1][:100]}"
        alert = Alert(id=id, time=self._now, model=cause.source.model, **notice._asdict())
        self.counts["alerts"] += notice.severity == "warning"
        self._outputs.append(alert.record(self._topics.alerts))

    @property
    def _paused(self) -> str | None:
        return self._state.selection.evidence if self._settings.unlabelled == "ignore" else None

    @property
    def _trusted(self) -> bool:
        return self._settings.unlabelled != "ignore" or self._state.selection.trusted

    def _decider_of(self, source: Source) -> Decider:
        last = self._decider
        if last is None or (last.policy, last.classes) != (source.policy, source.classes):
            last = self._decider = Decider(source.policy, source.classes)
        return last
