"""The prediction message, built for a whole batch at once."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any, NamedTuple, Protocol

import msgspec
import numpy as np

from stream_cp.adapt.lineup import LineupAnswers
from stream_cp.adapt.predictor import Answers
from stream_cp.maths.arrays import Bools, Floats
from stream_cp.maths.conformal import P_UNITS
from stream_cp.messages.intervals import IntervalPrediction, interval_predictions
from stream_cp.messages.per_class import PerClassWriter
from stream_cp.model.decider import Decider, Verdicts
from stream_cp.model.draws import audited
from stream_cp.settings.scoring import Output


class Prediction(msgspec.Struct, omit_defaults=True, gc=False):
    id: str
    model: str
    revision: int
    delta: float
    prediction: str
    possibility: dict[str, float]
    credibility: float
    belief: float
    set: Sequence[str]
    decision: str | None
    acts: Sequence[str] | None = None
    p_values: dict[str, float] | None = None
    class_delta: dict[str, float] | None = None
    sparse: float | None = None
    audit: bool | None = None
    fields: dict[str, Any] | None = None


AnyPrediction = Prediction | IntervalPrediction

encode = msgspec.json.Encoder().encode
encode_lines = msgspec.json.Encoder().encode_lines


class Answerer(Protocol):
    """What a prediction says of the model that made it."""

    @property
    def version(self) -> str: ...
    @property
    def decider(self) -> Decider: ...


class PredictionWriter:
    """With `only_json`, the predictions hold ready-made JSON, and are fit for `encode` alone."""

    def __init__(self, predictor: Answerer, output: Output, *, only_json: bool = False) -> None:
        decider = predictor.decider
        self._version, self._policy, self._output = predictor.version, decider.policy, output
        self._classes = np.array(decider.classes, dtype=object)
        self._acts = np.array([*decider.acts, None], dtype=object)
        self._ready_made = PerClassWriter(decider.classes) if only_json else None

    def __call__(self, answers: Answers, copied: Sequence[dict[str, Any]] = ()) -> list[AnyPrediction]:
        ids, verdicts, output, absent = answers.ids, answers.verdicts, self._output, repeat(None)
        last = audited(ids, output.audit_share).tolist() if output.audit_share else absent, copied or absent
        if answers.intervals:
            return [*interval_predictions(answers, self._version, self._policy, self._acts, *last)]
        rows, top = np.arange(len(ids)), verdicts.top
        rivals = verdicts.possibility.copy()
        rivals[rows, top] = 0
        shown = verdicts.sets | (verdicts.possibility > output.sparse) if output.sparse else None
        columns: tuple[Iterable[Any], ...] = (
            ids,
            repeat(self._version),
            repeat(answers.revision),
            repeat(self._policy.delta),
            self._classes[top].tolist(),
            self._per_class(verdicts.possibility, shown),
            verdicts.p[rows, top].tolist(),
            (np.rint(P_UNITS - P_UNITS * rivals[rows, rivals.argmax(axis=1)]) / P_UNITS).tolist(),
            self._sets(verdicts),
            self._acts[verdicts.decision].tolist(),
            absent
            if verdicts.kept is None
            else _split(self._acts[verdicts.kept.nonzero()[1]], verdicts.kept),
            self._per_class(verdicts.p, shown) if output.p_values else absent,
            repeat(self._policy.class_delta or None),
            repeat(output.sparse or None),
            *last,
        )
        return list(map(Prediction, *columns))

    def _per_class(self, values: Floats, shown: Bools | None) -> Iterable[Any]:
        if shown is None:
            every = repeat(self._classes.tolist())
            return (
                self._ready_made(values) if self._ready_made else map(dict, map(zip, every, values.tolist()))
            )
        names = _split(self._classes[shown.nonzero()[1]], shown)
        return map(dict, map(zip, names, _split(values[shown], shown)))

    def _sets(self, verdicts: Verdicts) -> list[list[str]]:
        """Each set from most to least possible, the top class first among equals."""
        sets: list[list[str]] = self._classes[verdicts.top, None].tolist()
        if np.count_nonzero(verdicts.sets) > len(sets):
            several = np.flatnonzero(verdicts.sets.sum(axis=1) > 1)
            members = verdicts.sets[several]
            row, column = members.nonzero()
            is_rival = column != verdicts.top[several][row]
            order = np.lexsort((is_rival, -verdicts.possibility[several[row], column], row))
            for index, names in zip(
                several.tolist(), _split(self._classes[column[order]], members), strict=True
            ):
                sets[index] = names
        return sets


class LineupWriter(NamedTuple):
    """Writes each event's prediction as that of the model which answers it."""

    live: PredictionWriter
    candidate: PredictionWriter | None = None

    def __call__(self, answers: LineupAnswers, copied: Sequence[dict[str, Any]] = ()) -> list[AnyPrediction]:
        predictions, tried = self.live(answers.live, copied), answers.tried
        if self.candidate and tried and tried.answers and answers.has_canary:
            places = tried.places[tried.chosen].tolist()
            own = self.candidate(tried.answers.only(tried.chosen), copied and [copied[at] for at in places])
            for place, prediction in zip(places, own, strict=True):
                predictions[place] = prediction
        return predictions


def _split(flat: np.ndarray, mask: Bools) -> list[list[Any]]:
    """The values picked by a mask, as one list a row."""
    values, ends = flat.tolist(), mask.sum(axis=1).cumsum().tolist()
    return [values[start:end] for start, end in zip([0, *ends], ends, strict=False)]
