"""Decides which problems a pipeline has. It does no I/O: the watchdog shows it what it finds, about once a second."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from stream_cp.adapt.status import Status
from stream_cp.ops.topic_watch import absence
from stream_cp.services.monitor.bad_share import BadShare
from stream_cp.services.monitor.problems import Kind, Problem, moment, span
from stream_cp.services.monitor.runner import Snapshot
from stream_cp.services.monitor.silence import Silence
from stream_cp.services.monitor.traffic import Traffic
from stream_cp.settings.labels import DAY, Monitoring
from stream_cp.settings.pipeline import Topics
from stream_cp.store.fleet import ScorerReport

_PATIENCE = 120.0
"""Without --stale-after, how long events may go unanswered or be bad. It outlasts a scorer's restart."""
_SKEW_SECONDS = 900.0
"""Without --stale-after, how long a wrong clock stays a problem after its last record."""
_BACKLOG_SECONDS = 300.0
"""A scorer or a monitor that is this far behind no longer works in real time."""
_COVERAGE_MARGIN = 0.02
"""By chance alone the whole interval is under the target one time in forty. With this margin it almost never is."""
_UNWATCHED_SECONDS = 1800.0
"""A silence that spans this long without a look may be the monitor's own, and says nothing of the stream."""
_STRAY_SHARE = 0.8
"""This share of labels without an event is a problem. Fewer may be for events that are scored elsewhere."""
_SWAP_SECONDS = 15.0
"""The least time that scorers get to follow the live pointer, and that an observation gets to arrive."""
_OF_TRAFFIC: tuple[Kind, ...] = ("no-scorer", "scorer-behind", "no-events", "dead-letters", "missing-topic")
_OF_SNAPSHOT: tuple[Kind, ...] = (
    *("no-labels", "unmatched-labels", "stuck-labels", "selective-labels", "low-coverage"),
    *("unwatched-model", "old-model", "monitor-behind", "clock-skew"),
)


class Facts(NamedTuple):
    traffic: Traffic | None
    """None while the broker does not answer."""
    snapshot: Snapshot | None
    missing_topics: tuple[str, ...] = ()
    stopped: str | None = None
    """Why the monitor is not at work, if it should be."""
    store_fault: str | None = None
    live: str | None = None
    """The version that the scorers should serve, if that is known."""
    scorers: Sequence[ScorerReport] = ()


class OldModel(NamedTuple):
    """A model that serves although it is not the live one, with the first and the last time that it did."""

    version: str
    first: float
    last: float


class HealthState(Struct):
    """It is saved, so that a restart neither hides a silence nor announces a problem again."""

    events: Silence
    labels: Silence
    looked: float = 0.0
    totals: dict[str, int] = {}
    """The running counts that were last seen, by name."""
    unobserved_since: float | None = None
    """When the first prediction was written after the last observation."""
    unanswered_since: float | None = None
    """When the first message came to the events topic after the last answer."""
    unlabelled_since: float | None = None
    """When the first event was observed after the last label."""
    labels_read: int = 0
    """How many labels had been read when one was last joined."""
    bad_events: BadShare = field(default_factory=BadShare)
    bad_labels: BadShare = field(default_factory=BadShare)
    stray_labels: BadShare = field(default_factory=BadShare)
    labels_have_joined: bool = False
    """Whether most labels have ever joined. Those of a new pipeline may be for events from before it began."""
    old_model: OldModel | None = None
    events_by_model: dict[str, int] = {}
    problems: list[Problem] = []

    @classmethod
    def start(cls, now: float) -> "HealthState":
        return cls(Silence(now, now), Silence(now, now))


class HealthCheck:
    def __init__(
        self, state: HealthState, topics: Topics, settings: Monitoring, stale_after: float | None
    ) -> None:
        self.state, self._topics, self._settings, self._stale_after = state, topics, settings, stale_after
        self._patience = stale_after or _PATIENCE
        self._label_cycle = max(DAY, settings.wait)

    def look(self, facts: Facts, now: float) -> list[Problem]:
        """The problems that stand. Each keeps the `since` with which it was first found."""
        state, found = self.state, list(self._of_the_monitor(facts, now))
        if facts.traffic:
            self._note(facts.traffic, facts, now)
            found += self._of_traffic(facts.traffic, now)
        if facts.snapshot:
            found += [*self._of_labels(facts.snapshot.status, now), *of_figures(facts.snapshot.status, now)]
            found += [*self._of_times(facts.snapshot, now), *self._of_scorers(facts.snapshot.status, now)]
        found += _of_reports(facts.scorers, now)
        before, present = ({problem.kind: problem for problem in each} for each in (state.problems, found))
        # What cannot be looked at just now has not ended.
        unseen = (() if facts.traffic else _OF_TRAFFIC) + (() if facts.snapshot else _OF_SNAPSHOT)
        found = [
            *present.values(),
            *(old for kind, old in before.items() if kind in unseen and kind not in present),
        ]
        state.problems = [replace(new, since=before.get(new.kind, new).since) for new in found]
        return state.problems

    def _note(self, traffic: Traffic, facts: Facts, now: float) -> None:
        state, status = self.state, facts.snapshot.status if facts.snapshot else None
        first, watched, state.looked = not state.totals, now - state.looked < _UNWATCHED_SECONDS, now
        new = self._growth(traffic, status)
        # A monitor that was not told the scorers' --events-topic still sees their predictions and observations.
        flow = sum(state.totals.get(name, 0) for name in ("events", "predictions", "observations"))
        state.events.note(flow, now, watched=watched)
        if new["observations"]:
            state.unobserved_since = None
        elif new["predictions"] and status:
            state.unobserved_since = state.unobserved_since or now
        # Each dead letter of a label may bring a transaction marker with it.
        dead = max(new["dead letters"] - 2 * new["bad labels"], 0)
        # Messages that a filter skips do not count, so the answers say how many events there were.
        events = new["events"] if traffic.predictions is None else new["predictions"] + dead
        if new["predictions"] or new["dead letters"] or new["observations"] or traffic.predictions is None:
            state.unanswered_since = None
        elif new["events"] and not first:
            state.unanswered_since = state.unanswered_since or now
        # The first look sees the topics' whole past, which says little of the present unless it was nearly all bad.
        if not first or 2 * dead > events:
            state.bad_events.note(events, dead, now)
        state.bad_labels.note(new["labels"] + new["bad labels"], new["bad labels"], now)
        # A label that comes before its event joins later, so none is judged while events wait for a scorer.
        if new["labels"] and not traffic.backlog.stuck_since and state.labels_have_joined:
            state.stray_labels.note(
                new["labels"], max(new["labels"] - new["placed labels"], 0), now, _STRAY_SHARE
            )
        elif new["placed labels"]:
            state.stray_labels.note(new["placed labels"], 0, now, _STRAY_SHARE)
        if new["labels"] and 2 * new["placed labels"] > new["labels"] and not first:
            state.labels_have_joined = True
        if status:
            self._note_labels(status, now, observed=bool(new["observations"]), watched=watched)
            self._note_models(status.events_by_model, facts.live, now)

    def _growth(self, traffic: Traffic, status: Status | None) -> Counter[str]:
        """How far each running count has grown. One that has fallen, as when a topic is made again, began at 0."""
        counts = Counter(status.counts) if status else None
        seen = {
            "events": traffic.events,
            "predictions": traffic.predictions,
            "dead letters": traffic.dead_letters,
        }
        if counts is not None:
            seen |= {
                "observations": counts["observations"],
                "labels": counts["labels"],
                "bad labels": counts["dead_letters"],
                "placed labels": sum(
                    counts[f"labels_{f}"] for f in ("joined", "corrected", "repeated", "unsampled")
                ),
            }
        old, known = (
            Counter(self.state.totals),
            {name: total for name, total in seen.items() if total is not None},
        )
        self.state.totals |= known
        return Counter({name: total - old[name] * (total >= old[name]) for name, total in known.items()})

    def _note_labels(self, status: Status, now: float, *, observed: bool, watched: bool) -> None:
        state, counts = self.state, Counter(status.counts)
        joined = counts["labels_joined"] + counts["labels_corrected"]
        if state.labels.note(joined, now, self._label_cycle, watched=watched):
            state.unlabelled_since, state.labels_read = None, counts["labels"]
        elif observed:
            state.unlabelled_since = state.unlabelled_since or now

    def _note_models(self, events: dict[str, int], live: str | None, now: float) -> None:
        """This finds a scorer that cannot report, as when it has lost the store, even if all the others follow."""
        state, old = self.state, self.state.old_model
        at_work = [model for model, count in events.items() if count != state.events_by_model.get(model)]
        state.events_by_model = events
        others = [model for model in at_work if model != live]
        if live is None or (old and old.version == live):
            state.old_model = None
        elif old and old.version in others:
            state.old_model = old._replace(last=now)
        elif at_work and (old is None or now > old.last + _SWAP_SECONDS):
            state.old_model = OldModel(others[0], now, now) if others else None

    def _of_the_monitor(self, facts: Facts, now: float) -> Iterator[Problem]:
        if facts.traffic is None:
            remedy = "Scoring and measuring may have stopped. The services try again until it does."
            yield Problem(
                "broker-unreachable", now, "The broker does not answer, or a partition has no leader.", remedy
            )
        elif facts.missing_topics:
            remedy = "The services create it again after 30 seconds, unless --no-create-topics is set."
            yield Problem("missing-topic", now, _sentence(absence(facts.missing_topics)), remedy)
        if facts.stopped:
            remedy = "Scoring goes on with the last thresholds. The monitor tries again, and catches up when it can."
            yield Problem("monitor-stopped", now, _sentence(facts.stopped), remedy)
        if facts.store_fault:
            remedy = "Scorers serve the model that they have, and repairs wait. Bring the store back."
            yield Problem(
                "store-unreachable", now, f"The model store cannot be read: {facts.store_fault}.", remedy
            )

    def _of_traffic(self, traffic: Traffic, now: float) -> Iterator[Problem]:
        state, (stuck, behind) = self.state, traffic.backlog
        # After a restart the events have to be seen to wait anew, but the problem has not ended.
        stood = any(problem.kind == "no-scorer" for problem in state.problems)
        if stuck and (stood or now - stuck > self._patience):
            text = f"Events have waited since {moment(stuck)}, and no scorer answers them."
            yield Problem(
                "no-scorer", stuck, text, "They stay in their topic. Start a scorer, or read its log."
            )
        elif behind and now - behind > _BACKLOG_SECONDS:
            text = f"Events have waited {span(now - behind)} for a scorer."
            yield Problem(
                "scorer-behind", behind, text, "If the scorers do not catch up, start more of them."
            )
        elif not behind and now - state.events.last > (self._stale_after or state.events.usual_limit()):
            began = "" if state.events.heard else ", when the monitor began"
            text = f"No events since {moment(state.events.last)}{began}."
            remedy = f"The figures describe earlier events. Check what produces to {self._topics.events}."
            yield Problem("no-events", state.events.last, text, remedy)
        elif (since := state.unanswered_since) and min(behind or now, now) - since > self._skipping_limit:
            text = f"No events since {moment(since)}: the scorers have skipped every message that has come."
            remedy = (
                "Check --event-filter and --envelope. `stream-cp check` says how many messages pass them."
            )
            yield Problem("no-events", since, text, remedy)
        shares = {"events": state.bad_events.since, "labels": state.bad_labels.since}
        if bad := {what: since for what, since in shares.items() if since and now - since > self._patience}:
            cause = f" One cause was: {traffic.latest_cause}." if traffic.latest_cause else ""
            text = f"Many recent {' and '.join(bad)} could not be read, and became dead letters.{cause}"
            remedy = "`stream-cp dead-letters list` shows them. If a setting was at fault, mend it and resend them."
            yield Problem("dead-letters", min(bad.values()), text, remedy)

    @property
    def _skipping_limit(self) -> float:
        """A filter that has never let a message through is probably wrong. Otherwise events may just be rare."""
        has_answered = self.state.totals.get("predictions")
        return self._stale_after or (self.state.events.usual_limit() if has_answered else _PATIENCE)

    def _of_scorers(self, status: Status, now: float) -> Iterator[Problem]:
        state, since = self.state, self.state.unobserved_since
        # Under sampling, a few predictions may rightly bring no observation.
        limit = self._patience if status.labels.sampled_share == 1 else state.events.usual_limit()
        if since and now - since > max(limit, _SWAP_SECONDS):
            text = f"Predictions have been written since {moment(since)}, and the monitor has heard of none."
            remedy = "They get no tracking and no alarms. Give the scorers and the monitor the same --name and topics."
            yield Problem("unwatched-model", since, text, remedy)
        if (old := state.old_model) and old.last - old.first > max(self._patience, _SWAP_SECONDS):
            remedy = "Repairs do not reach the scorers. Their `model-refused` alert says why."
            yield Problem(
                "old-model",
                old.first,
                f"Model {old.version} is serving, although it is no longer live.",
                remedy,
            )

    def _of_labels(self, status: Status, now: float) -> Iterator[Problem]:
        """Labels are missed only while events wait for them."""
        state, labels = self.state, self.state.labels
        if (stray := state.stray_labels.since) and now - stray > self._patience:
            remedy = "Coverage rests on the few that do. Run `stream-cp check`, which compares the ids."
            yield Problem("unmatched-labels", stray, "Most recent labels have joined no event.", remedy)
        if state.unlabelled_since is None:
            return
        limit = self._stale_after or labels.usual_limit(self._label_cycle)
        # The first labels cannot come before the first events are as old as labels usually are.
        due = state.unlabelled_since + (0 if labels.heard else self._settings.maturity or 0)
        if now - due <= limit:
            return
        since = labels.last if labels.heard else state.unlabelled_since
        remedy = "Coverage is unknown for the events since then, and nothing adapts."
        if unmatched := max(status.counts.get("labels", 0) - state.labels_read, 0):
            text = f"No labels have joined an event since {moment(since)}, although {unmatched:,} have come."
            yield Problem(
                "no-labels", since, text, f"{remedy} Run `stream-cp check`, which compares the ids."
            )
        else:
            remedy += f" Check what produces to {self._topics.labels}"
            remedy += ", and --label-filter." if status.counts.get("skipped_filtered") else "."
            yield Problem("no-labels", since, f"No labels since {moment(since)}.", remedy)

    def _of_times(self, snapshot: Snapshot, now: float) -> Iterator[Problem]:
        skew = snapshot.skew
        if snapshot.backlog > _BACKLOG_SECONDS:
            remedy = "The figures are that old. If it does not catch up, lower its --sampled-share."
            yield Problem("monitor-behind", now, f"The monitor is {span(snapshot.backlog)} behind.", remedy)
        if skew and now - skew.time < (self._stale_after or _SKEW_SECONDS):
            where = "in the future" if skew.seconds > 0 else "earlier than the records before them"
            text = f"Some records of {skew.topic} are stamped {span(abs(skew.seconds))} {where}."
            remedy = (
                "They are still used. Unless they are a backfill, check their producer's clock and time zone."
            )
            yield Problem("clock-skew", skew.time, text, remedy)


def _of_reports(scorers: Sequence[ScorerReport], now: float) -> Iterator[Problem]:
    if stuck := [scorer for scorer in scorers if scorer.problem]:
        first, others = stuck[0], f", and {len(stuck) - 1} more," * (len(stuck) > 1)
        text = f"The scorer {first.scorer}{others} cannot follow the store's pointer: {first.problem}."
        remedy = f"It serves model {first.model}. Mend the cause, or undo the change with `stream-cp models`."
        yield Problem("old-model", now, text, remedy)


def of_figures(status: Status, now: float) -> Iterator[Problem]:
    """The problems that a monitor's status shows by itself."""
    if status.paused_by:
        remedy = (
            "Tracking and repair are paused, and the coverage shown is biased. Its alert says what to set."
        )
        yield Problem(status.paused_by, now, _sentence(status.paused or ""), remedy)
    if status.rolling and status.delta and status.rolling.coverage.high < 1 - status.delta - _COVERAGE_MARGIN:
        text = f"Coverage is {status.rolling.coverage.value:.1%}, below its target of {1 - status.delta:.1%}."
        remedy = "The loop should restore it within some hundreds of labels. If not, see that the recalibrator runs."
        yield Problem("low-coverage", now, text, remedy)
    if not status.watched:
        text = f"Model {status.model} is serving, and the monitor cannot read it."
        remedy = "It gets no tracking and no alarms. Give the monitor the --store that the scorers use."
        yield Problem("unwatched-model", now, text, remedy)


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."
