"""Decides which problems a pipeline has. It does no I/O: the watchdog shows it what it finds, about once a second."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from stream_cp.adapt.status import Status
from stream_cp.ops.topic_watch import absence
from stream_cp.services.monitor.problems import Kind, Problem, moment, span
from stream_cp.services.monitor.runner import Snapshot
from stream_cp.services.monitor.silence import Silence
from stream_cp.settings.labels import DAY, Monitoring
from stream_cp.settings.pipeline import Topics

_PATIENCE = 120.0
"""Without --stale-after, how long events may go unanswered or be bad. It outlasts a scorer's restart."""
_SKEW_SECONDS = 900.0
"""Without --stale-after, how long a wrong clock stays a problem after its last record."""
_BACKLOG_SECONDS = 300.0
"""A monitor that is this far behind shows figures that are no longer the present ones."""
_COVERAGE_MARGIN = 0.02
"""By chance alone the whole interval is under the target one time in forty. With this margin it almost never is."""
_RECENT_MESSAGES, _FEWEST_BAD = 100, 5
_BAD_SHARE, _MENDED_SHARE = 0.1, 0.05
"""Dead letters are a problem from the first of these shares of recent messages, until they are under the second."""
_OF_TRAFFIC: tuple[Kind, ...] = ("no-scorer", "no-events", "dead-letters", "missing-topic")
_OF_SNAPSHOT: tuple[Kind, ...] = (
    "no-labels",
    "stuck-labels",
    "selective-labels",
    "low-coverage",
    "unwatched-model",
)


class Traffic(NamedTuple):
    """The sum of each topic's end offsets. It is None for a topic that the monitor cannot see."""

    events: int | None
    predictions: int | None
    labels: int | None
    dead_letters: int | None
    latest_cause: str = ""
    """That of a recent dead letter."""


class Facts(NamedTuple):
    traffic: Traffic | None
    """None while the broker does not answer."""
    snapshot: Snapshot | None
    missing_topics: tuple[str, ...] = ()
    stopped: str | None = None
    """Why the monitor is not at work, if it should be."""
    store_fault: str | None = None


class HealthState(Struct):
    """It is saved, so that a restart neither hides a silence nor announces a problem again."""

    events: Silence
    labels: Silence
    traffic: Traffic | None = None
    observations: int = 0
    unanswered_since: float | None = None
    unlabelled_since: float | None = None
    """When the first event was observed after the last label."""
    labels_read: int = 0
    """How many labels had been read when one was last joined."""
    recent: list[tuple[int, int]] = []
    """For the latest looks that found messages, how many there were and how many became dead letters."""
    bad_since: float | None = None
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
            self._note(facts.traffic, facts.snapshot, now)
            found += self._of_traffic(facts.traffic, now)
        if facts.snapshot:
            found += [*self._of_labels(facts.snapshot.status, now), *of_figures(facts.snapshot.status, now)]
            found += self._of_times(facts.snapshot, now)
        before, kinds = (
            {problem.kind: problem for problem in state.problems},
            {problem.kind for problem in found},
        )
        # What cannot be looked at just now has not ended.
        unseen = (() if facts.traffic else _OF_TRAFFIC) + (() if facts.snapshot else _OF_SNAPSHOT)
        found += [problem for kind, problem in before.items() if kind in unseen and kind not in kinds]
        state.problems = [replace(new, since=before.get(new.kind, new).since) for new in found]
        return state.problems

    def _note(self, traffic: Traffic, snapshot: Snapshot | None, now: float) -> None:
        state, counts = self.state, snapshot.status.counts if snapshot else {}
        events, predictions, labels, dead = _growth(state.traffic, traffic)
        state.traffic, observations = traffic, counts.get("observations", state.observations)
        observed, state.observations = observations != state.observations, observations
        # A monitor that was not told the scorers' --events-topic still sees their observations.
        state.events.note((traffic.events or 0) + (traffic.predictions or 0) + observations, now)
        # Observations may be read long after they were made, so they count as answers only for want of predictions.
        if predictions or dead or (observed and not traffic.predictions):
            state.unanswered_since = None
        elif events:
            state.unanswered_since = state.unanswered_since or now
        self._note_dead_letters(events + labels, dead, now)
        if snapshot:
            joined = sum(counts.get(f"labels_{fate}", 0) for fate in ("joined", "corrected"))
            if state.labels.note(joined, now, self._label_cycle):
                state.unlabelled_since, state.labels_read = None, counts.get("labels", 0)
            elif observed:
                state.unlabelled_since = state.unlabelled_since or now

    def _note_dead_letters(self, messages: int, dead: int, now: float) -> None:
        state = self.state
        if not messages and not dead:
            return
        state.recent.append((messages, dead))
        # A dead letter may be seen a look after its message, so a look that found only dead letters is never alone.
        while (
            sum(count for count, _ in state.recent[1:]) >= _RECENT_MESSAGES
            or len(state.recent) > 2 * _RECENT_MESSAGES
        ):
            del state.recent[0]
        total, bad = map(sum, zip(*state.recent, strict=True))
        if bad >= max(_FEWEST_BAD, _BAD_SHARE * total):
            state.bad_since = state.bad_since or now
        elif bad < _MENDED_SHARE * total and state.unanswered_since is None:
            state.bad_since = None

    def _of_the_monitor(self, facts: Facts, now: float) -> Iterator[Problem]:
        if facts.traffic is None:
            remedy = "Nothing can be scored or measured meanwhile. The services try again until it does."
            yield Problem("broker-unreachable", now, "The broker does not answer.", remedy)
        elif facts.missing_topics:
            remedy = (
                "The services that need it wait. Create it again, or let them do so with --create-topics."
            )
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
        state, topics = self.state, self._topics
        if (since := state.unanswered_since) and now - since > self._patience:
            text = f"Events have come since {moment(since)}, and no scorer has answered them."
            yield Problem(
                "no-scorer", since, text, "They wait in their topic. Start a scorer, or read its log."
            )
        elif now - state.events.last > (self._stale_after or state.events.usual_limit()):
            began = "" if state.events.heard else ", when the monitor began"
            text = f"No events since {moment(state.events.last)}{began}."
            remedy = f"The figures describe earlier events. Check what produces to {topics.events}."
            yield Problem("no-events", state.events.last, text, remedy)
        if (since := state.bad_since) and now - since > self._patience:
            cause = f" One cause was: {traffic.latest_cause}." if traffic.latest_cause else ""
            text = f"Many recent messages could not be read, and became dead letters.{cause}"
            remedy = "Run `stream-cp dead-letters list`, mend the cause, and then run `stream-cp dead-letters resend`."
            yield Problem("dead-letters", since, text, remedy)

    def _of_labels(self, status: Status, now: float) -> Iterator[Problem]:
        """Labels are missed only while events wait for them."""
        state, labels = self.state, self.state.labels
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
                "no-labels", since, text, f"{remedy} Check that labels carry the ids of their events."
            )
        else:
            remedy += f" Check what produces to {self._topics.labels}."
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


def of_figures(status: Status, now: float) -> Iterator[Problem]:
    """The problems that a monitor's status shows by itself."""
    if status.paused_by:
        remedy = (
            "Tracking and repair are paused, and the coverage shown is biased. Its alert says what to set."
        )
        yield Problem(status.paused_by, now, _sentence(status.paused or ""), remedy)
    elif (
        status.rolling and status.delta and status.rolling.coverage.high < 1 - status.delta - _COVERAGE_MARGIN
    ):
        text = f"Coverage is {status.rolling.coverage.value:.1%}, below its target of {1 - status.delta:.1%}."
        remedy = "The loop should restore it within some hundreds of labels. If not, see that the recalibrator runs."
        yield Problem("low-coverage", now, text, remedy)
    if not status.watched:
        text = f"Model {status.model} is serving, and the monitor cannot read it."
        remedy = "It gets no tracking and no alarms. Give the monitor the --store that the scorers use."
        yield Problem("unwatched-model", now, text, remedy)


def _growth(old: Traffic | None, new: Traffic) -> list[int]:
    """How many records each topic has gained. A topic that was made again has gained all that it has."""
    pairs = zip(old[:4] if old else (0, 0, 0, 0), new[:4], strict=True)
    return [end - start if end >= start else end for start, end in ((a or 0, b or 0) for a, b in pairs)]


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."
