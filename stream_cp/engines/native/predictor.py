"""A predictor whose model has native steps in place of numpy's. Its decision rules are the Python engine's own."""

from dataclasses import fields, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np
import stream_cp_native as native

from stream_cp.adapt.predictor import Predictor, Thresholds
from stream_cp.engines.native.copying import CachesNative
from stream_cp.maths.arrays import Floats, Ints
from stream_cp.maths.scores import Score
from stream_cp.model.calibration import Calibration
from stream_cp.model.decider import Decider
from stream_cp.model.encoder import Encoder
from stream_cp.model.network import Network
from stream_cp.model.schema import Rows
from stream_cp.model.text.layer import TextLayer
from stream_cp.model.text.words import words

T = TypeVar("T")


class NativePredictor(Predictor):
    def __init__(self, original: Predictor) -> None:
        model, student, score = original.model, original.model.student, original.model.score
        if isinstance(student, Network):
            text = student.text and _as(_TextLayer, student.text)
            student = _Network(_as(_Encoder, student.encoder), student.layers, text, student.scale)
        if score.name == "ratio":
            score = _RatioScore(*msgspec.structs.astuple(score))
        model = replace(model, student=student, score=score, calibration=_as(_Calibration, model.calibration))
        super().__init__(model, original.decider.policy, original.version)
        self.decider = _Decider(self.decider.policy, model.classes)

    def _tracked_p_values(self, scores: Floats, tracked: Thresholds) -> Floats:
        return native.Tracked(_doubles(tracked.levels), _doubles(tracked.scores)).p_values(_doubles(scores))


class _Decider(Decider):
    def possibility(self, top: Ints, p: Floats) -> Floats:
        if self.policy.normalisation != "top":
            return super().possibility(top, p)
        return native.raise_top(_doubles(p), np.asarray(top, np.intp))


class _Encoder(CachesNative, Encoder):
    def __call__(self, rows: Rows) -> Floats:
        matrix = self.compiled.encode(_doubles(rows.numbers))
        self._set_flags(matrix, rows.categories)
        return matrix

    @cached_property
    def compiled(self) -> native.Encoder:
        scaling = [each.tolist() for each in (self.low, self.high, self.centre, self.gain)]
        ramps = (each.tolist() for each in (self.ramp_columns, self.ramp_starts, self.ramp_slopes))
        heavy, gappy = self.heavy.tolist(), self.gappy.tolist()
        return native.Encoder(scaling, heavy, gappy, list(zip(*ramps, strict=True)), self.width)


class _Network(CachesNative, Network):
    """numpy's matrix product is the faster one for a batch. For a single row, each call costs more than its work."""

    encoder: _Encoder

    def predict(self, rows: Rows) -> Floats:
        if len(rows) == 1 and not rows.categories.size and not self.scale:
            return self._native.probabilities(self.encoder.compiled, _doubles(rows.numbers))
        return super().predict(rows)

    def logits(self, encoded: Floats) -> Floats:
        return self._native.logits(encoded) if len(encoded) == 1 else super().logits(encoded)

    def _softmax(self, logits: Floats) -> Floats:
        return native.softmax(_singles(logits))

    @cached_property
    def _native(self) -> native.Layers:
        return native.Layers(self.encoder.width, [(_singles(w), _singles(b)) for w, b in self.layers])


class _ReadColumn(NamedTuple):
    """It stands in for a column's `Bags`, and has their product with the weights in place of their two matrices."""

    logits: Floats
    known: Floats
    unknown: Floats


class _TextLayer(CachesNative, TextLayer):
    def bags(self, rows: Rows) -> list[Any]:
        read = (self._native.read(rows.categories[:, at].tolist(), at, words) for at in self.columns)
        return [_ReadColumn(logits, *masses.T) for logits, masses in read]

    def logits(self, bags: list[Any]) -> Floats:
        return np.asarray(sum(each.logits for each in bags))

    @cached_property
    def _native(self) -> native.TextLayer:
        return native.TextLayer(self.keys, _singles(self.idf), _singles(self.weights), self.unknown_idf)


class _RatioScore(Score, frozen=True):
    def of_classes(self, probabilities: Floats, uniform: Floats | None = None) -> Floats:
        # numpy's logarithm is vectorised, and the C library's is not.
        return np.log(native.ratios(_doubles(probabilities)))


class _Calibration(CachesNative, Calibration):
    def p_values(self, scores: Floats) -> Floats:
        return self._native.p_values(_doubles(scores))

    @cached_property
    def _native(self) -> native.Calibration:
        return native.Calibration(
            [(_doubles(k), _doubles(p)) for k, p in zip(self.knots, self.p, strict=True)]
        )


def _as(subclass: type[T], original: Any) -> T:
    """A dataclass's fields in its subclass."""
    return subclass(*(getattr(original, field.name) for field in fields(original)))


def _doubles(array: Floats) -> Floats:
    return np.asarray(array, np.float64)


def _singles(array: Floats) -> Floats:
    return np.ascontiguousarray(array, np.float32)
