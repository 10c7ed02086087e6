"""What every kind of scorer does with a batch of events, whether they came from a topic, a request or a call."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from stream_cp.adapt.alert import Alert
from stream_cp.adapt.candidate_rows import CandidateRows
from stream_cp.adapt.handover import Control
from stream_cp.adapt.lineup import Lineup, LineupAnswers
from stream_cp.adapt.predictor import Predictor
from stream_cp.engines.base import PYTHON, Engine
from stream_cp.maths.arrays import Floats
from stream_cp.messages.internal import NewerFormat, read_internal
from stream_cp.messages.predictions import LineupWriter
from stream_cp.model.observations import Observations
from stream_cp.model.schema import Rows, Schema
from stream_cp.services.scorer.new_features import NewFeatures
from stream_cp.settings.scoring import Output
from stream_cp.store.live_model import LiveModel
from stream_cp.transports.base import Record

log = logging.getLogger(__name__)


class Response(NamedTuple):
    answers: LineupAnswers
    observations: Observations
    alerts: list[Alert]


class Responder:
    """Before each batch, call `swap`, and read the events as the features of `schema`.

    `read_control` may be called from another thread. With `only_json`, what `write` gives is fit for encoding alone.
    """

    def __init__(self, live: LiveModel, output: Output, engine: Engine = PYTHON, *, only_json: bool) -> None:
        self._live, self._output, self.engine, self._only_json = live, output, engine, only_json
        self._control = Control()
        self.counts: Counter[str] = Counter()
        self._serve(live.lineup)
        self._new_features = NewFeatures(self.schema, self.schema, self.predictor.version)

    @property
    def predictor(self) -> Predictor:
        return self._lineup.live

    @property
    def schema(self) -> Schema:
        return self._lineup.live.model.schema

    def read_control(self, records: Sequence[Record]) -> None:
        """Takes the latest snapshot among records of the control topic. Scoring goes on whatever they hold."""
        for record in reversed(records):
            try:
                if control := read_internal(record, Control):
                    self._control = control
                    return
            except NewerFormat as error:
                log.warning("the thresholds stay as they were: %s", error)
                return

    def swap(self) -> None:
        """Takes up the models that the store's pointer names now."""
        if (lineup := self._live.lineup) is self._stored:
            return
        self.counts["swaps"] += lineup.live is not self._stored.live
        if lineup.live.model.schema != self.schema:
            self._new_features = NewFeatures(self.schema, lineup.live.model.schema, lineup.live.version)
        self._serve(lineup)

    def respond(
        self,
        ids: Sequence[str],
        rows: Rows,
        read_extra: Callable[[Schema], CandidateRows],
        times: Floats,
        now: float,
    ) -> Response:
        """Each event's answer, to be given to `write`. `read_extra` reads further features of the same events."""
        control = self._control
        answers = self._lineup.answer(rows, ids, control, read_extra)
        observations = answers.observations(times, control.share, self._output.audit_share)
        self._count(answers)
        return Response(answers, replace(observations, scored_at=now), self._new_features.check(rows, now))

    def _count(self, answers: LineupAnswers) -> None:
        rows, predictor, tried = answers.live.rows, answers.predictor, answers.tried
        missing = np.count_nonzero(np.isnan(rows.numbers))
        if rows.categories.size:
            missing += rows.categories.ravel().tolist().count(None)
            self.counts["unseen_categories"] += int(predictor.model.student.unseen(rows.categories).sum())
        self.counts["missing_values"] += int(missing)
        reviewed = predictor.decider.reviewed(answers.live.verdicts.decision)
        if tried:
            self.counts["candidate_failures"] += len(rows) - len(tried.places)
            if tried.answers and tried.chosen.any():
                decisions = tried.answers.verdicts.decision[tried.chosen]
                reviewed[tried.places[tried.chosen]] = tried.candidate.predictor.decider.reviewed(decisions)
        self.counts["reviews"] += int(np.count_nonzero(reviewed))

    def _serve(self, lineup: Lineup) -> None:
        self._stored, self._lineup = lineup, lineup.map(self.engine.predictor)
        writer = partial(self.engine.prediction_writer, output=self._output, only_json=self._only_json)
        self.write = LineupWriter(*map(writer, lineup.predictors))
