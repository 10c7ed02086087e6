"""The models that a scorer runs: the live one, and any candidate on trial.

Both models score every event, whichever of them answers it. So the monitor can compare them on the same events, and
the live model's tracking and repair go on as if there were no trial.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from stream_cp.adapt.candidate_rows import CandidateRows, candidate_rows
from stream_cp.adapt.handover import Control
from stream_cp.adapt.predictor import Answers, Predictor
from stream_cp.maths.arrays import Bools, Floats, Ints
from stream_cp.model.decider import Verdicts
from stream_cp.model.draws import Salt, uniform
from stream_cp.model.intervals import Intervals
from stream_cp.model.model import Scored
from stream_cp.model.observations import CandidateAnswers, Observations
from stream_cp.model.regression import RegressionModel
from stream_cp.model.schema import Rows, Schema
from stream_cp.model.trial import Trial


class Candidate(NamedTuple):
    trial: Trial
    predictor: Predictor


class CandidateResult(NamedTuple):
    """What a candidate made of a batch."""

    candidate: Candidate
    answers: Answers | None
    """For the events at `places`. None if it scored none."""
    places: Ints
    chosen: Bools
    """Which of those events get its answer, in place of the live model's."""
    cause: str
    """Why it could not score the other events."""

    def observed(self, events: int, audit_share: float) -> CandidateAnswers:
        (trial, predictor), answers = self.candidate, self.answers or self._no_answers()
        scores, calibrated, p, top, decision = (self._spread(each, events) for each in answers.columns())
        segments = answers.rows.segments
        return CandidateAnswers(
            trial=trial,
            source=predictor.source(answers, audit_share),
            cause=self.cause,
            scores=scores,
            calibrated=calibrated,
            p=p,
            top=top,
            decision=decision,
            scored=self._spread(np.ones(len(self.places), bool), events),
            answered=self._spread(self.chosen, events),
            segments=None if segments is None else self._spread(segments, events),
            intervals=self._spread_intervals(events),
        )

    def _spread_intervals(self, events: int) -> Intervals | None:
        if not isinstance(model := self.candidate.predictor.model, RegressionModel):
            return None
        if own := self.answers and self.answers.intervals:
            return replace(
                own, knots=self._spread(own.knots, events), thresholds=self._spread(own.thresholds, events)
            )
        levels = self.candidate.predictor.levels
        return Intervals(
            model.target,
            levels,
            np.zeros((events, model.outputs)),
            np.zeros((events, len(levels)), np.float32),
        )

    def _no_answers(self) -> Answers:
        model, none = self.candidate.predictor.model, np.zeros(0, np.intp)
        p, width = np.zeros((0, len(model.classes))), len(model.schema.segments)
        rows = Rows(p, p.astype(object), np.zeros((0, width), object) if width else None)
        return Answers([], rows, Scored(none, p, p), Verdicts(none, p, p, p > 0, none, None), 0)

    def _spread(self, column: np.ndarray, events: int) -> np.ndarray:
        if len(column) == events:
            return column
        whole = np.full((events, *column.shape[1:]), "" if column.dtype == object else 0, column.dtype)
        whole[self.places] = column
        return whole


class LineupAnswers(NamedTuple):
    predictor: Predictor
    live: Answers
    tried: CandidateResult | None

    @property
    def has_canary(self) -> bool:
        """Whether the candidate answers any of these events."""
        return bool(self.tried and self.tried.chosen.any())

    def observations(self, times: Floats, share: float, audit_share: float) -> Observations:
        """What the monitor needs of these events, or of a share of them that is picked by a hash of the id."""
        observations = self.live.observations(self.predictor.source(self.live, audit_share), times)
        if self.tried:
            observations = replace(observations, candidate=self.tried.observed(len(times), audit_share))
        if share >= 1:
            return observations
        return replace(observations[uniform(self.live.ids, Salt.SAMPLE) < share], share=share)


class Lineup(NamedTuple):
    live: Predictor
    candidate: Candidate | None = None

    @property
    def predictors(self) -> tuple[Predictor, ...]:
        return (self.live, self.candidate.predictor) if self.candidate else (self.live,)

    def map(self, change: Callable[[Predictor], Predictor]) -> "Lineup":
        candidate = self.candidate and self.candidate._replace(predictor=change(self.candidate.predictor))
        return Lineup(change(self.live), candidate)

    def answer(
        self, rows: Rows, ids: Sequence[str], control: Control, read_extra: Callable[[Schema], CandidateRows]
    ) -> LineupAnswers:
        """`rows` has the live model's features. `read_extra` is called only for a candidate that takes more."""
        # A model that has just been promoted has only the thresholds from its trial.
        live, candidate = (
            self.live(rows, ids, (*control.thresholds, *control.trial_thresholds)),
            self.candidate,
        )
        if candidate is None or candidate.trial.continues(control.withdrawn):
            return LineupAnswers(self.live, live, None)
        try:
            schemas = self.live.model.schema, candidate.predictor.model.schema
            read = candidate_rows(rows, *schemas, read_extra)
            tried = _try(candidate, read, ids, control)
        except Exception as error:  # noqa: BLE001 - It is reported, and must not cost the live model's answers.
            cause = f"{type(error).__name__}: {error}"[:300]
            tried = CandidateResult(candidate, None, np.zeros(0, np.intp), np.zeros(0, bool), cause)
        return LineupAnswers(self.live, live, tried)


def _try(candidate: Candidate, read: CandidateRows, ids: Sequence[str], control: Control) -> CandidateResult:
    if len(read.places) < len(ids):
        ids = [ids[place] for place in read.places.tolist()]
    answers = candidate.predictor(read.rows, ids, control.trial_thresholds) if ids else None
    share = candidate.trial.share
    chosen = uniform(ids, Salt.CANARY) < share if share else np.zeros(len(ids), bool)
    return CandidateResult(candidate, answers, read.places, chosen, read.cause)
