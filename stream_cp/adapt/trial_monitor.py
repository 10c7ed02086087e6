"""Watches a candidate on trial: it tracks the candidate's own thresholds, and compares it with the live model."""

from typing import Literal

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from stream_cp.adapt.comparison import SECOND, Comparison, Evidence, Side, z_at_any_time
from stream_cp.adapt.feedback import FindModel
from stream_cp.adapt.gate import Gate
from stream_cp.adapt.parameters import Parameters
from stream_cp.adapt.predictor import Thresholds
from stream_cp.adapt.task import ModelInfo, Task
from stream_cp.adapt.tracker import Tracker, TrackerState
from stream_cp.model.observations import Observations, Outcomes, Source
from stream_cp.model.trial import Trial

Standing = Literal["better", "worse", "undecided"]
_KEPT_TRIALS = 20


class TrialStatus(Trial, frozen=True):
    events: int = 0
    """The monitored events that the candidate was given."""
    answered: int = 0
    failed: int = 0
    """The events that it could not score. The live model answered those."""
    outcomes: int = 0
    verdict: Standing = "undecided"
    """How the candidate compares with the live model."""
    reason: str = "There are no outcomes yet."
    comparison: Comparison | None = None
    """The live model is the first, and the candidate the second."""
    withdrawn: bool = False

    @classmethod
    def of(cls, trial: Trial, known: "TrialStatus | None") -> "TrialStatus":
        """With the figures that are known, if they are of this trial."""
        if known and trial.continues(known):
            return replace(known, mode=trial.mode, share=trial.share)
        return cls(trial.version, trial.mode, trial.share, trial.since)


class TrialState(Struct):
    status: TrialStatus | None = None
    """That of the latest trial, which may have ended."""
    trials: list[Trial] = []
    """Those that have been seen. A slow scorer may still report an earlier one, which must not begin again."""
    promoted: bool = False
    cause: str = ""
    """Why the candidate last failed to score an event."""
    tracker: TrackerState = field(default_factory=TrackerState)
    evidence: Evidence = field(default_factory=Evidence)
    round: list[tuple[Side, Side]] = []
    """The outcomes that are not yet enough for a round: the live model's, and the candidate's."""


class TrialMonitor:
    def __init__(
        self, state: TrialState, find_model: FindModel, parameters: Parameters, *, track: bool
    ) -> None:
        self.state, self._find_model, self._parameters, self._track = state, find_model, parameters, track
        self._tracker = Tracker(state.tracker, parameters.tracker, parameters.segments)
        self._model: ModelInfo | None = None

    def observe(self, observations: Observations) -> None:
        """Takes in events as they are scored."""
        if (candidate := observations.candidate) is None:
            return
        if not any(map(candidate.trial.continues, self.state.trials)):
            trials = [*self.state.trials[-_KEPT_TRIALS:], candidate.trial]
            self.state, self._model = TrialState(TrialStatus.of(candidate.trial, None), trials), None
            self._tracker = Tracker(self.state.tracker, self._parameters.tracker, self._parameters.segments)
        state = self.state
        if not candidate.trial.continues(state.status):
            return
        status, state.cause = TrialStatus.of(candidate.trial, state.status), candidate.cause or state.cause
        state.status = replace(
            status,
            events=status.events + len(observations),
            answered=status.answered + int(candidate.answered.sum()),
            failed=status.failed + int((~candidate.scored).sum()),
        )
        if self._track and candidate.scored.any() and (model := self._find(candidate.source)):
            self._tracker.observe(observations.of_candidate()[candidate.scored], model)
        self._judge()

    def learn(self, observations: Observations, live: Outcomes, task: Task, *, mondrian: bool) -> None:
        """Takes in the live model's outcomes as reported, the candidate's task, and whether the first is Mondrian."""
        state, candidate = self.state, observations.candidate
        if not (
            candidate and state.status and candidate.trial.continues(state.status) and candidate.scored.any()
        ):
            return
        own = observations.of_candidate()[candidate.scored]
        live, model = live[candidate.scored], self._find(own.source)
        outcomes = task.judge(own, live.labels)
        if self._track and model:
            adapted = task.for_adaptation(own, outcomes)
            self._tracker.learn(adapted, task.tracked_groups(adapted, model), model)
        state.status = replace(state.status, outcomes=state.status.outcomes + len(own))
        # A repair may give the live model a new class, and its scores then have another shape.
        if state.round and state.round[0][0].classes != live.source.classes:
            state.round = []
        state.round.append((Side.of(observations[candidate.scored], live), Side.of(own, outcomes)))
        self._measure(live.source, mondrian=mondrian and bool(model and model.calibration.mondrian))
        self._judge()

    def thresholds(self) -> tuple[Thresholds, ...]:
        if self._track and self._model:
            self._tracker.update(self._model)
        return tuple(self.state.tracker.published.values())

    def _find(self, source: Source) -> ModelInfo | None:
        self._model = self._model or self._find_model(source.calibration, [source.model])
        return self._model

    def _measure(self, live: Source, *, mondrian: bool) -> None:
        """Has the gate measure each round that is complete."""
        state, parameters, evidence = self.state, self._parameters.comparison, self.state.evidence
        assert state.status is not None
        while sum(len(side) for side, _ in state.round) >= (size := self._round_size(live)):
            first, second = map(Side.concatenate, zip(*state.round, strict=True))
            state.round = [(first[size:], second[size:])]
            gate = Gate(live.policy, mondrian, np.random.default_rng(evidence.rows), self._parameters.gate)
            evidence.add(first[:size], second[:size], gate)
            names, z = (live.model, state.status.version), z_at_any_time(evidence.rows, parameters)
            comparison = evidence.comparison(names, z, parameters, on_trial=True)
            state.status = replace(state.status, comparison=comparison)

    def _round_size(self, live: Source) -> int:
        """Rounds grow, so that a long trial costs little, and so that slow swings show as spread between them."""
        parameters = self._parameters.comparison
        least = np.clip(
            parameters.round_misses / live.policy.delta, parameters.shortest_round, parameters.first_round
        )
        most = parameters.round_cells // len(live.classes)
        return int(max(least, min(self.state.evidence.rows * parameters.round_growth, most)))

    def _judge(self) -> None:
        status, parameters = self.state.status, self._parameters.comparison
        if status is None or status.withdrawn:
            return
        verdict: Standing = "undecided"
        reason = "There are too few outcomes for a verdict yet."
        if status.failed >= max(parameters.fewest_failures, parameters.failed_share * status.events):
            verdict = "worse"
            reason = f"Model {status.version} could not score {status.failed:,} of {status.events:,} events: "
            reason += f"{self.state.cause}."
        elif comparison := status.comparison:
            reason = comparison.verdict
            if comparison.better is not None:
                verdict = "better" if comparison.better == SECOND else "worse"
        withdrawn = verdict == "worse" and status.mode == "canary"
        self.state.status = replace(status, verdict=verdict, reason=reason, withdrawn=withdrawn)
