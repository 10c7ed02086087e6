"""Refresh: a copy of the live network is fine-tuned on recent labels all the time, and goes live while that helps.

The work goes in rounds. In each round a learner first scores the new labels and then learns them, so its record is of
rows that it had not seen. This is prequential evaluation, and it lets the newest labels serve twice.

- The learner *wins* a round if the gate finds its record better than that of the baseline, which is the network as it
  was at the last win. Then it goes live, and so do its next few rounds, which are too small to win one by one,
  for as long as its record is not clearly worse.
- The weights that are about to go live have learnt one round more than their record shows. So the gate also compares
  those very weights with the live model, and refuses them if they are clearly worse or harm a class.
- Fine-tuning cannot add a class, a category or a layer, and it unlearns slowly. So a second learner is trained from
  scratch after each alarm, and now and then without one. It takes over if the gate finds its record better.
  A text layer is the exception: it learns new words in every round, and the second learner starts from it.
"""

from dataclasses import replace
from typing import Self

import numpy as np
from msgspec import Struct

from stream_cp.adapt.gate import Bar, Scores, Verdict
from stream_cp.adapt.repair.context import Context, Result
from stream_cp.model.calibration import Calibration
from stream_cp.model.model import Model
from stream_cp.model.network import Network
from stream_cp.model.schema import Labelled
from stream_cp.training.fine_tune import RecentRows, fine_tuned, trained_from_scratch


class Learner(Struct):
    network: Network
    classes: tuple[str, ...]
    since: int | None = None
    """It learns no row from before this position, apart from a few of each class that has been absent since."""
    record: list[Scores] = []
    """Its scores in the latest rounds, each from before it learnt that round."""
    calibrated: bool = False
    """Whether it has been live, so that the live calibration and thresholds fit the scale of its scores."""

    def model(self, context: Context) -> Model:
        return replace(context.model, classes=self.classes, student=self.network)

    def latest(self, rounds: int) -> Scores:
        return Scores.concatenate(self.record[-rounds:])


class RefreshTrial(Struct):
    learner: Learner
    baseline: Learner
    began: int
    position: int
    """The position of the last round."""
    restart_at: int
    """The position from which a learner is next trained from scratch without an alarm."""
    restarted: Learner | None = None
    onset: int | None = None
    """That of an alarm for which no learner has been trained from scratch yet."""
    follow_ups: int = 0
    """How many more rounds may go live without a win."""
    won: bool = False
    """Whether the last round was a win."""
    follow_ups_if_promoted: int = 0
    fast_until: int = 0
    """Up to this position, rounds are half as long."""

    @classmethod
    def start(cls, model: Model, position: int) -> Self:
        assert isinstance(model.student, Network)
        learner, baseline = (Learner(model.student, model.classes) for _ in range(2))
        return cls(learner, baseline, position, position, position)

    @property
    def busy(self) -> bool:
        """Whether refreshing is helping, or has yet to answer the last alarm."""
        after_alarm = self.restarted is not None and self.restarted.since is not None
        return self.follow_ups > 0 or self.onset is not None or after_alarm

    def due(self, context: Context) -> bool:
        return context.window.end - self.position >= self._round_labels(context)

    def round(self, context: Context) -> Result | None:
        """Returns a candidate, or a refusal, or None if refreshing has not helped."""
        parameters, end = context.parameters.refresh, context.window.end
        new_rows = context.data(max(self.position, end - parameters.record_rounds * context.round_labels))
        follow_ups, self.follow_ups, self.position = self.follow_ups, 0, end
        for each in filter(None, (self.baseline, self.learner, self.restarted)):
            each.record = [*each.record, context.scores(each.model(context), new_rows)][
                -parameters.record_rounds :
            ]
        self._choose_learner(context)
        win = self._win(context)
        if win and _is_large(win, context):
            self.fast_until = end + parameters.fast_rounds * context.round_labels
        for each in filter(None, (self.learner, self.restarted)):
            each.network = fine_tuned(
                each.network, each.classes, self._recent_rows(context, each.since), context.rng
            )
        self._restart(context)
        if not win and not (follow_ups and self._holds_up(context)):
            return None
        self.won, self.follow_ups_if_promoted = (
            bool(win),
            parameters.follow_up_rounds if win else follow_ups - 1,
        )
        return self._candidate(context, win)

    def promoted(self) -> None:
        """The last round's candidate has gone live."""
        self.learner.calibrated, self.follow_ups = True, self.follow_ups_if_promoted
        # During follow-ups the baseline stays as it was, so that their small gains can add up to another win.
        if self.won or not self.follow_ups:
            self.baseline = Learner(self.learner.network, self.learner.classes)

    def _round_labels(self, context: Context) -> int:
        return context.round_labels // 2 if self.position < self.fast_until else context.round_labels

    def _recent_rows(self, context: Context, since: int | None) -> RecentRows:
        data = context.data() if since is None else _rows_since(context, since)
        return RecentRows(
            data, self._round_labels(context), context.model.calibration.mondrian, context.target
        )

    def _choose_learner(self, context: Context) -> None:
        if (restarted := self.restarted) is None:
            return
        rounds = len(restarted.record)
        verdict = context.gate.judge(restarted.latest(rounds), self.learner.latest(rounds), Bar.BETTER)
        finished = rounds >= context.parameters.refresh.trial_rounds
        # Neighbouring events are alike, so a short record flatters a learner that knows only the latest of them.
        if verdict.passed and (finished or verdict.knows_more or _is_large(verdict, context)):
            self.learner, self.restarted = restarted, None
        elif finished:
            self.restarted = None

    def _win(self, context: Context) -> Verdict | None:
        learner, baseline = self.learner, self.baseline
        known = min(len(learner.record), len(baseline.record))
        for rounds in dict.fromkeys(min(span, known) for span in context.parameters.refresh.spans):
            verdict = context.gate.judge(learner.latest(rounds), baseline.latest(rounds), Bar.BETTER_REPEATED)
            if verdict.passed:
                return verdict
        return None

    def _holds_up(self, context: Context) -> bool:
        """Whether the learner's latest record, which is of rows that it had not seen, is not clearly worse."""
        learner, baseline = self.learner, self.baseline
        rounds = min(len(learner.record), len(baseline.record), context.parameters.refresh.check_rounds)
        return context.gate.judge(
            learner.latest(rounds), baseline.latest(rounds), Bar.NOT_CLEARLY_WORSE
        ).passed

    def _restart(self, context: Context) -> None:
        """After an alarm the new learner sees only the rows since the onset, in case the earlier ones mislead."""
        window, parameters = context.window, context.parameters.refresh
        if self.onset is None and (self.restarted or window.end < self.restart_at):
            return
        recent = self._recent_rows(context, self.onset)
        if len(window.span(self.onset).ids) < parameters.restart_rounds * context.round_labels:
            return
        classes = context.classes(known=self.learner.classes)
        network = trained_from_scratch(
            self.learner.network, self.learner.classes, classes, recent, context.rng
        )
        self.restarted = Learner(network, classes, self.onset)
        if self.onset is None:
            # Each doubling of the labels may let a fresh start do better, until they are a quarter of the window.
            wait = max(window.end - self.began, parameters.trial_rounds * context.round_labels)
            self.restart_at = window.end + min(wait, window.capacity // 4)
        self.onset = None

    def _candidate(self, context: Context, win: Verdict | None) -> Result | None:
        model, rounds = self.learner.model(context), context.parameters.refresh.check_rounds
        latest = context.data(context.window.end - rounds * context.round_labels)
        check = context.gate.judge(
            context.scores(model, latest), context.scores(context.model, latest), Bar.NOT_CLEARLY_WORSE
        )
        if not check.passed:
            return Result(
                kind="refused", step="refresh", reason=f"on the latest {len(latest):,} labels it gave {check}"
            )
        if (
            calibration := model.calibration if self.learner.calibrated else self._calibration(context)
        ) is None:
            return None
        return Result(
            step="refresh",
            reason=f"learning from recent labels gave {win}"
            if win
            else "learning from recent labels still helps",
            model=replace(model, calibration=calibration),
            guarantee="tracking",
            learnt_until=context.window.end,
            quality={"calibration_rows": sum(calibration.rows), **(win.sizes if win else {})},
        )

    def _calibration(self, context: Context) -> Calibration | None:
        """From the learner's own record. None if that is still too short for each class to have rows in it."""
        learner, mondrian = self.learner, context.model.calibration.mondrian
        fewest, most = context.parameters.refresh.calibration_rounds[mondrian]
        if len(learner.record) < fewest:
            return None
        truth, scores = learner.latest(most).of_truth()
        known, classes = truth >= 0, len(learner.classes)
        return Calibration.fit(
            scores[known], truth[known], classes, mondrian=mondrian, slack=learner.network.slack
        )


def _rows_since(context: Context, onset: int) -> Labelled:
    """The rows since an onset, after the last earlier ones of each class that has all but stopped coming."""
    data, parameters, classes = context.data(), context.parameters.refresh, context.model.classes
    if (first := onset - context.window.start) <= 0:
        return data
    # Position 0 is for the labels that name no class of the model.
    groups = data.truth(classes) + 1
    before, since = (np.bincount(part, minlength=len(classes) + 1) for part in np.split(groups, [first]))
    # The bound is rounded down, so that a class is not absent merely because few of its rows were to be expected.
    bound = np.floor(parameters.absent_share * before * since.sum() / first)
    absent = np.flatnonzero(since[1:] < np.minimum(bound[1:], context.parameters.repair.class_rows)) + 1
    kept = np.arange(len(data)) >= first
    for group in absent:
        kept[np.flatnonzero(groups[:first] == group)[::-1][: parameters.absent_rows]] = True
    return data[np.flatnonzero(kept)]


def _is_large(verdict: Verdict, context: Context) -> bool:
    return verdict.size < (1 - context.parameters.refresh.large_gain) * verdict.rival_size
