"""Monitoring alone: the messages of a team's own scorer, read as observations."""

import itertools
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_cp.maths.conformal import P_UNITS
from stream_cp.maths.scores import Score
from stream_cp.messages.codec import Codec
from stream_cp.messages.features import FeatureReader, Values
from stream_cp.messages.internal import Alarm, Observations, Outcomes, Source
from stream_cp.messages.values import BadMessage, name, number
from stream_cp.model.decider import Decider
from stream_cp.model.model import Scored
from stream_cp.model.passed import Passed
from stream_cp.model.schema import MAX_CLASSES, Rows, Schema
from stream_cp.model.seal import Seal
from stream_cp.services.monitor.watch import Watch
from stream_cp.services.observing import observations_of
from stream_cp.settings.labels import OwnScoring
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import Recipe
from stream_cp.settings.watching import Watching
from stream_cp.store.bundle import Manifest
from stream_cp.store.champion import Champion
from stream_cp.transports.base import Record

SETS = "sets"
"""The seal, and by default the model, that sets made elsewhere are filed under."""
_EMPTY = "(an empty set)"
_FOLLOW_SECONDS = 1.0


class _Message(NamedTuple):
    record: Record
    id: str
    values: Values
    model: str | None
    """None for probabilities, which the live seal turns into a set."""
    set: list[str]


class OwnScorer:
    def __init__(self, champion: Champion | None, settings: OwnScoring, codec: Codec) -> None:
        self._champion, self._settings, self._parse = champion, settings, codec.parse
        self._schema = champion.bundle.model.schema if champion else Schema(())
        self._features = FeatureReader(self._schema)
        self._overrides: dict[str, Any] = {} if settings.delta is None else {"delta": settings.delta}
        self._policy = (
            champion.bundle.decider(self._overrides).policy if champion else Policy(**self._overrides)
        )
        self._classes = {_EMPTY: 0}
        self._followed = -np.inf

    def read(
        self, records: Sequence[Record], now: float
    ) -> tuple[list[Observations], list[tuple[Record, str]]]:
        if self._champion and now >= self._followed + _FOLLOW_SECONDS:
            self._champion.follow()
            self._followed = now
        messages, rejected = [], []
        for record in records:
            try:
                messages.append(self._message(record))
            except BadMessage as bad:
                rejected.append((record, str(bad)))
        return list(self._observations(messages)), rejected

    def watch(self, settings: Watching) -> Watch:
        """A watch for sets. Their seal is unknown, but for the number of rows that it was made from."""
        rows = self._settings.calibration_rows
        seal = replace(Seal.fit(np.zeros(rows), np.zeros(rows, int), 1, mondrian=False, slack=0), id=SETS)
        unknown: dict[str, Any] = {
            "recipe": Recipe(),
            "score": Score(),
            "format": 0,
            "created": 0,
            "checksums": {},
        }
        manifest = Manifest(
            version=SETS, seal=SETS, classes=("",), schema=self._schema, policy=self._policy, **unknown
        )
        return _SetWatch(manifest, seal, settings)

    def _message(self, record: Record) -> _Message:
        message = self._parse(record)
        id, features = name(message.get("id"), 'the field "id"'), message.get("features") or {}
        if not isinstance(features, Mapping):
            raise BadMessage(f'"features" must be an object, not {reprlib.repr(features)}')
        absent = {feature.name: None for feature in self._schema.features[:1]}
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
        model = self._champion.bundle.model if self._champion else None
        if model is None or not isinstance(model.student, Passed):
            raise BadMessage(
                "probabilities need a seal: run `stream-cp calibrate`, and give the monitor that --store"
            )
        for unknown in given.keys() - model.classes:
            raise BadMessage(f'the seal has no class "{unknown}"; run `stream-cp calibrate` again')
        found = [number(given.get(label, 0), f'the probability of "{label}"') for label in model.classes]
        if not all(0 <= value <= 1 for value in found):
            raise BadMessage("a probability is not from 0 to 1")
        return dict(zip((feature.name for feature in model.schema.features), found, strict=False))

    def _observations(self, messages: list[_Message]) -> Iterator[Observations]:
        for model, run in itertools.groupby(messages, lambda message: message.model):
            records, ids, values, _, sets = map(list, zip(*run, strict=True))
            rows = self._features.rows(values)
            # These features only feed the early warning, so one that overflows is as good as missing.
            rows = Rows(np.where(np.abs(rows.numbers) < 1e38, rows.numbers, np.nan), rows.categories)
            source, scored = (
                self._of_probabilities(rows, ids) if model is None else self._of_sets(model, sets)
            )
            verdicts = Decider(source.policy, source.classes)(scored.top, scored.sealed)
            if model is not None:
                verdicts.decision[scored.top == self._classes[_EMPTY]] = -1
            yield observations_of(
                source, records, ids, rows, scored, verdicts, max(r.time or 0 for r in records)
            )

    def _of_probabilities(self, rows: Rows, ids: list[str]) -> tuple[Source, Scored]:
        assert self._champion
        bundle = self._champion.bundle
        policy = bundle.decider(self._overrides).policy
        return Source(bundle.version, bundle.manifest.seal, 0, bundle.model.classes, policy), bundle.model(
            rows, ids
        )

    def _of_sets(self, model: str, sets: list[list[str]]) -> tuple[Source, Scored]:
        p = np.zeros((len(sets), len(self._classes)))
        for row, members in enumerate(sets):
            p[row, [self._classes[member] for member in members]] = 1
        top = np.array([self._classes[members[0] if members else _EMPTY] for members in sets])
        return Source(model, SETS, 0, tuple(self._classes), Policy(self._policy.delta)), Scored(top, -p, p)


class _SetWatch(Watch):
    """A set tells only whether the true class was in it, so each miss counts as the mildest there is."""

    def learn(self, outcomes: Outcomes) -> list[Alarm]:
        p = np.where(outcomes.raw_covered, P_UNITS, int(outcomes.source.policy.delta * P_UNITS))
        return super().learn(msgspec.structs.replace(outcomes, truth=np.zeros(len(p), int), sealed=p, p=p))

    def observe(self, observations: Observations) -> list[Alarm]:
        has_features = observations.numbers.size or observations.categories.size
        return super().observe(observations) if has_features else []
