"""The join: observations and labels go in, in any order, and mature events come out with their labels.

Events are held until they are mature, and are then released in event order. Labels often come grouped by class,
and in that order they would look like drift.

Timestamps come from users' clocks, which may be wrong by hours. So when the join has to learn how long to wait, it
does not subtract one timestamp from another. It measures on the one clock that its caller gives it as `now`. The
horizon is on that clock too, so events and labels that are sent long after their timestamps still meet.
"""

import itertools
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import msgspec
import numpy as np

from stream_cp.join.blocks import Blocks, Release
from stream_cp.join.early_labels import EarlyLabels
from stream_cp.join.held_labels import HeldLabels
from stream_cp.join.sampling import Sampling
from stream_cp.maths.arrays import Bools, Floats, Ints, Texts
from stream_cp.maths.histogram import FadingHistogram
from stream_cp.model.draws import Salt, hashes, to_uniform
from stream_cp.model.observations import Observations
from stream_cp.model.spelling import renamed
from stream_cp.settings.labels import Monitoring

_DELAY_MEMORY = 50_000
"""The labels that delays are remembered for. It has to span a whole burst, such as a nightly batch."""
_MATURITY_MARGIN = 1.25
"""A learnt maturity is this many times the wait that 99% of labels come within, as waits vary from day to day."""
_OUTLIER_RATIO = 4
"""A wait is left out of that if it is over this many times the one that 90% come within.

Those two percentiles differ by a factor of 2 for exponential waits, and 2.8 for log-normal ones with σ = 1. So
ordinary delays are kept, while up to a tenth of the labels can be as late as they like without holding up the rest.
"""
_BLOCK_EVENTS, _RELEASE_BLOCKS = 256, 16
"""A slow stream comes in many small batches. To save work, neighbours are stored and released together."""
_EARLY_LABELS_AT_ONCE = 500
"""The disk budget is checked again after storing this many."""


class Labels(NamedTuple):
    ids: list[str]
    names: Texts
    times: Floats
    observed_until: float = 0.0
    """The time up to which observations have been given. A label with an older timestamp waits from then on."""


class Matured(NamedTuple):
    """Mature events from one source, in event order. Each mask has one value for each event."""

    observations: Observations
    labels: Texts
    """With a missing label filled in, if `--unlabelled` says what it means."""
    previous: Texts
    """The label that each event was counted with before, or None."""
    first: bool
    """True as the events mature, and false when they come again because a label came after that."""
    eligible: Bools
    """The events that may count. With an audit share, these are the audited ones."""
    received: Bools
    """The events for which a label really came."""
    new: Bools
    """The events that count for the first time."""
    corrected: Bools
    """The events that have counted before, with another label."""


class JoinState(msgspec.Struct):
    """What the join keeps outside its tables."""

    sampling: Sampling = msgspec.field(default_factory=Sampling)
    delays: FadingHistogram = msgspec.field(default_factory=FadingHistogram)
    """From each event's timestamp to its label's. These are only reported."""
    waits: FadingHistogram = msgspec.field(default_factory=FadingHistogram)
    """From each event's arrival to its label's. The maturity is learnt from these."""
    clock: float = 0.0
    """The time of the latest release."""
    event_age: float = 0.0
    label_age: float | None = None
    """How old the latest events, and the latest labels, were by their timestamps when they arrived."""


class Join:
    """Its tables are in the database that it is given, on disk or in memory. Committing is the caller's job."""

    def __init__(
        self, sql: sqlite3.Connection, state: JoinState, counts: Mapping[str, int], settings: Monitoring
    ) -> None:
        self._sql, self.counts, self.settings, self.state = sql, Counter(counts), settings, state
        self._latest = settings.join == "latest"
        self._blocks = Blocks(sql, self.counts, settings.wait, latest=self._latest)
        self._early, self._held = EarlyLabels(sql, self.counts), HeldLabels(sql)
        # A monitor that ran with `--join latest` before may have left some.
        self._may_hold = self._latest or self._held.oldest < np.inf
        state.sampling.share = min(state.sampling.share, settings.sampled_share)

    @property
    def maturity(self) -> float:
        """How long an event waits before it counts."""
        if self.settings.maturity is not None:
            return self.settings.maturity
        if (most := self.state.waits.quantile(0.9)) is None:
            return self.settings.wait
        nearly_all = self.state.waits.quantile(0.99, at_most=_OUTLIER_RATIO * most) or most
        return min(_MATURITY_MARGIN * nearly_all, self.settings.wait)

    @property
    def used_bytes(self) -> int:
        pages, free, size = (
            int(self._sql.execute(f"PRAGMA {name}").fetchone()[0])
            for name in ("page_count", "freelist_count", "page_size")
        )
        return (pages - free) * size

    def observe(self, batches: Iterable[Observations]) -> Iterator[Observations]:
        """Stores the sampled events whose ids are new within the horizon, and yields them."""
        for block in _in_blocks(batches):
            if stored := self._store(block):
                yield stored

    def label(self, labels: Labels, now: float) -> None:
        """Gives each label to its event, or keeps it until the event comes."""
        self.counts["labels"] += len(labels.ids)
        arrived = np.maximum(labels.times, max(now, labels.observed_until))
        if len(arrived):
            self.state.label_age = float((arrived - labels.times).min())
        keys, names = hashes(labels.ids, Salt.SAMPLE), renamed(labels.names, self.settings.label_map)
        if not self._latest:
            return self._place(keys, names, labels.times, arrived, now)
        # If some of an id's events were left out of the sample, its latest stored event may not be its latest.
        kept = to_uniform(keys) < (
            0 if Sampling.is_full(self._used_share()) else self.state.sampling.least_share
        )
        self.counts["labels_unsampled"] += int((~kept).sum())
        return self._held.hold(keys[kept], names[kept], labels.times[kept], arrived[kept])

    def match_held_labels(self, complete_until: float, now: float) -> None:
        """No observation is still to come of an event from before `complete_until`."""
        while self._may_hold and (held := self._held.take(complete_until)):
            self._place(*held, now)

    def release(self, now: float) -> Iterator[Matured]:
        """What has matured by `now`, which is the time up to which both events and labels have been given."""
        state, labelled_until = self.state, min(now, self._held.oldest) if self._may_hold else now
        if self.settings.maturity is None:
            releases = self._blocks.release("arrived", labelled_until - self.maturity, eager=True)
        else:
            # A maturity that the user gave is a fact about the events, such as a chargeback period. So it goes by
            # their timestamps, and by the time that the stream has reached, which in a backfill is long ago.
            age = state.event_age if state.label_age is None else min(state.event_age, state.label_age)
            releases = self._blocks.release("time", labelled_until - age - self.maturity, eager=False)
        for release in _merged(releases):
            yield _matured(release, self.settings)
        self._blocks.expire(now)
        self._early.expire(now - self.settings.wait)
        state.clock = now

    def _place(self, keys: Ints, names: Texts, times: Floats, arrived: Floats, now: float) -> None:
        sampling = self.state.sampling
        no_event, draws = self._match(keys, names, times, now), to_uniform(keys)
        early, kept = np.flatnonzero(no_event & (draws < sampling.share)), 0
        while kept < len(early) and not Sampling.is_full(self._used_share()):
            rows = early[kept : kept + _EARLY_LABELS_AT_ONCE]
            awaited = draws[rows] < sampling.least_share
            self._early.park(keys[rows], names[rows], times[rows], arrived[rows], awaited)
            kept += len(rows)
        self.counts["labels_unsampled"] += int(no_event.sum()) - kept

    def _store(self, observations: Observations) -> Observations | None:
        sampling, used = self.state.sampling, self._used_share()
        latest = float(observations.times.max())
        arrived = max(self.state.clock, latest, observations.scored_at)
        self.state.event_age = max(observations.scored_at - latest, 0.0)
        self.counts["observations"] += len(observations)
        sampling.update(used, self.settings, arrived)
        keys = hashes(observations.ids.tolist(), Salt.SAMPLE)
        # Scorers hear of a lower share a little late.
        share = 0 if Sampling.is_full(used) else min(sampling.share, observations.share)
        if share < observations.share:
            sampled = to_uniform(keys) < share
            self.counts["observations_unsampled"] += int((~sampled).sum())
            observations, keys = observations[sampled], keys[sampled]
        if not (new := self._blocks.is_new(keys, observations.times)).all():
            self.counts["repeated_ids"] += int((~new).sum())
            observations, keys = observations[new], keys[new]
        if not len(keys):
            return None
        sampling.offer(self._blocks.add(observations, keys, arrived) / share)
        if (early := self._early.take(keys)) and self._latest:
            self._hold_again(*early, float(observations.times.min()), arrived)
        elif early:
            self._match(*early, now=arrived)
        return observations

    def _hold_again(self, keys: Ints, names: Texts, times: Floats, first_event: float, now: float) -> None:
        """Events have come for these labels' ids, and more may follow. A label from before them all has no event."""
        later = times >= first_event
        self.counts["labels_unmatched"] += int((~later).sum())
        self._held.hold(keys[later], names[later], times[later], np.full(later.sum(), now))

    def _match(self, keys: Ints, names: Texts, times: Floats, now: float) -> Bools:
        """Returns which of the labels have no event."""
        matches = self._blocks.label(keys, names, times)
        self.state.delays.add(matches.delays, _DELAY_MEMORY)
        self.state.waits.add(now - matches.arrivals, _DELAY_MEMORY)
        return matches.no_event

    def _used_share(self) -> float:
        return self.used_bytes / self.settings.disk_budget


def _in_blocks(batches: Iterable[Observations]) -> Iterator[Observations]:
    for _, run in itertools.groupby(batches, lambda batch: (batch.kind, batch.share)):
        parts, events = [], 0
        for batch in run:
            parts.append(batch)
            if (events := events + len(batch)) >= _BLOCK_EVENTS:
                yield Observations.concatenate(parts)
                parts, events = [], 0
        if events:
            yield Observations.concatenate(parts)


def _merged(releases: Iterable[Release]) -> Iterator[Release]:
    """Neighbouring releases from one source as a single one."""
    for _, run in itertools.groupby(releases, lambda release: (release.observations.kind, release.first)):
        while parts := list(itertools.islice(run, _RELEASE_BLOCKS)):
            observations, labels, previous, first = zip(*parts, strict=True)
            whole = Observations.concatenate(observations)
            release = Release(whole, np.concatenate(labels), np.concatenate(previous), first[0])
            # A scorer's batch holds one partition after another, which is not the order of the events.
            if (np.diff(whole.times) < 0).any():
                order = np.argsort(whole.times, kind="stable")
                release = Release(whole[order], release.labels[order], release.previous[order], release.first)
            yield release


def _matured(release: Release, settings: Monitoring) -> Matured:
    observations, labels, previous, first = release
    eligible, received = np.ones(len(observations), dtype=bool), _present(labels)
    if settings.unlabelled != "ignore":
        silence = settings.silent_class
        implied = np.full(len(labels), silence, object) if silence else observations.predictions()
        labels = np.where(received, labels, implied)
        if not first:
            previous = np.where(_present(previous), previous, implied)
    elif observations.source.audit_share:
        eligible = observations.audited
    changed, counted = eligible & _present(labels) & (labels != previous), _present(previous)
    return Matured(
        observations, labels, previous, first, eligible, received, changed & ~counted, changed & counted
    )


def _present(labels: Texts) -> Bools:
    return np.asarray(np.not_equal(labels, np.array(None)))
