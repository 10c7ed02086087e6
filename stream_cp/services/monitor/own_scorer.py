"""Monitoring alone: the messages of a team's own scorer, read as observations."""

import itertools
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_cp.adapt.alert import Alert
from stream_cp.adapt.classification import Classification
from stream_cp.adapt.predictor import Answers
from stream_cp.adapt.task import ModelInfo, Task
from stream_cp.maths.conformal import P_UNITS
from stream_cp.messages.codec import Codec
from stream_cp.messages.features import FeatureReader, Values
from stream_cp.messages.values import BadMessage, name, number
from stream_cp.model.calibration import Calibration
from stream_cp.model.decider import ABSTAIN, Decider
from stream_cp.model.model import Scored
from stream_cp.model.observations import Observations, Outcomes, Source
from stream_cp.model.passed import Passed
from stream_cp.model.schema import MAX_CLASSES, MAX_MAGNITUDE, Rows, Schema
from stream_cp.settings.labels import OwnScoring
from stream_cp.settings.policy import Policy
from stream_cp.store.live_model import LiveModel
from stream_cp.store.model_finder import ModelFinder
from stream_cp.store.store import Store
from stream_cp.transports.base import Record

SETS = "sets"
"""The calibration, and by default the model, that sets made elsewhere are filed under."""
_EMPTY = "(an empty set)"
_FOLLOW_SECONDS = 1.0


class _Message(NamedTuple):
    record: Record
    id: str
    values: Values
    model: str | None
    """None for probabilities, which the live calibration turns into a set."""
    set: list[str]


class OwnScorer:
    """The store, if there is one, holds the calibration that `stream-cp calibrate` made for its probabilities."""

    def __init__(self, store: Store | None, settings: OwnScoring, codec: Codec) -> None:
        overrides: dict[str, Any] = {} if settings.delta is None else {"delta": settings.delta}
        self._live = LiveModel(store, overrides) if store else None
        self._finder = ModelFinder(store) if store else None
        self._settings, self._parse = settings, codec.parse
        self._features = FeatureReader(self._live.predictor.model.schema if self._live else Schema(()))
        self._delta = (self._live.predictor.decider.policy if self._live else Policy(**overrides)).delta
        self._classes = {_EMPTY: 0}
        self._followed = -np.inf

    def read(
        self, records: Sequence[Record], now: float
    ) -> tuple[list[Observations], list[tuple[Record, str]]]:
        if self._live and now >= self._followed + max(_FOLLOW_SECONDS, self._live.poll_seconds):
            self._live.follow()
            self._followed = now
            if (schema := self._live.predictor.model.schema) != self._features.model_schema:
                self._features = FeatureReader(schema)
        messages, rejected = [], []
        for record in records:
            try:
                messages.append(self._message(record))
            except BadMessage as bad:
                rejected.append((record, str(bad)))
        return list(self._observations(messages)), rejected

    def alerts(self, now: float) -> list[Alert]:
        return self._live.alerts(now) if self._live else []

    def find_model(self, calibration: str, versions: Sequence[str]) -> ModelInfo | None:
        """Of the calibration behind a user's sets, only the number of its rows is known."""
        if calibration != SETS:
            return self._finder(calibration, versions) if self._finder else None
        rows = self._settings.calibration_rows
        table = Calibration.fit(np.zeros(rows), np.zeros(rows, int), 1, mondrian=False, slack=0)
        return ModelInfo(("",), self._features.model_schema, replace(table, id=SETS), frozen_teacher=True)

    @staticmethod
    def task_of(source: Source) -> Task:
        return _SetsAlone(source) if source.calibration == SETS else Classification(source)

    def _message(self, record: Record) -> _Message:
        message = self._parse(record)
        id, features = name(message.get("id"), 'the field "id"'), message.get("features") or {}
        if not isinstance(features, Mapping):
            raise BadMessage(f'"features" must be an object, not {reprlib.repr(features)}')
        absent = {feature.name: None for feature in self._features.schema.features[:1]}
        if isinstance(members := message.get("set"), list):
            members = [name(member, 'a class in "set"') for member in members]
            if len(self._classes.keys() | members) > MAX_CLASSES + 1:
                raise BadMessage(f"the sets name more than {MAX_CLASSES:,} classes")
            values = self._features.values({**absent, **features}) if absent else []
            for member in members:
                self._classes.setdefault(member, len(self._classes))
            return _Message(
                record, id, values, name(message.get("model") or SETS, 'the field "model"'), members
            )
        return _Message(
            record, id, self._features.values({**features, **self._probabilities(message)}), None, []
        )

    def _probabilities(self, message: dict[str, Any]) -> dict[str, float]:
        """Under the names of the features that hold them."""
        if not isinstance(given := message.get("probabilities"), Mapping):
            raise BadMessage(
                'it needs a "set" (an array of classes) or "probabilities" (an object, by class)'
            )
        model = self._live.predictor.model if self._live else None
        if model is None or not isinstance(model.student, Passed):
            raise BadMessage(
                "probabilities need a calibration: run `stream-cp calibrate`, and give the monitor that --store"
            )
        for unknown in given.keys() - model.classes:
            raise BadMessage(f'the calibration has no class "{unknown}"; run `stream-cp calibrate` again')
        found = [number(given.get(label, 0), f'the probability of "{label}"') for label in model.classes]
        if not all(0 <= value <= 1 for value in found):
            raise BadMessage("a probability is not from 0 to 1")
        return dict(zip((feature.name for feature in model.schema.features), found, strict=False))

    def _observations(self, messages: list[_Message]) -> Iterator[Observations]:
        for model, run in itertools.groupby(messages, lambda message: message.model):
            records, ids, values, _, sets = map(list, zip(*run, strict=True))
            rows = self._features.rows(values)
            # These features only feed the shift detector, so one that overflows is as good as missing.
            rows = Rows(
                np.where(np.abs(rows.numbers) <= MAX_MAGNITUDE, rows.numbers, np.nan),
                rows.categories,
                rows.segments,
            )
            if model is None:
                assert self._live
                answers = self._live.predictor(rows, ids)
                source = self._live.predictor.source(answers)
            else:
                source = Source(model, SETS, 0, tuple(self._classes), Policy(self._delta))
                answers = self._of_sets(source, rows, ids, sets)
            times = np.array([record.time for record in records], dtype=np.float64)
            yield answers.observations(source, np.fmin(times, max(record.time or 0 for record in records)))

    def _of_sets(self, source: Source, rows: Rows, ids: list[str], sets: list[list[str]]) -> Answers:
        p = np.zeros((len(sets), len(self._classes)))
        for row, members in enumerate(sets):
            p[row, [self._classes[member] for member in members]] = 1
        top = np.array([self._classes[members[0] if members else _EMPTY] for members in sets])
        verdicts = Decider(source.policy, source.classes)(top, p)
        verdicts.decision[top == self._classes[_EMPTY]] = ABSTAIN
        return Answers(ids, rows, Scored(top, -p, p), verdicts, 0)


class _SetsAlone(Classification):
    def for_adaptation(self, observations: Observations, outcomes: Outcomes) -> Outcomes:
        """A set tells only whether the true class was in it, so each miss counts as the mildest there is."""
        outcomes = super().for_adaptation(observations, outcomes)
        p = np.where(outcomes.raw_covered, P_UNITS, int(outcomes.source.policy.delta * P_UNITS))
        return msgspec.structs.replace(outcomes, truth=np.zeros(len(p), int), calibrated=p, p=p)
