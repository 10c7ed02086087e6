"""A user's own estimator or pipeline as a teacher. It is given the raw columns, in the form that it knows."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from stream_cp.errors import UserError
from stream_cp.maths.arrays import Bools, Floats, Ints, Texts
from stream_cp.model.network import softmax
from stream_cp.model.packed import pack, unpack
from stream_cp.model.schema import Rows, Schema, class_indices
from stream_cp.model.spelling import plain
from stream_cp.model.teachers.base import widened
from stream_cp.model.teachers.inputs import Inputs
from stream_cp.model.teachers.onnx import OnnxClassifier
from stream_cp.model.teachers.raw import blamed, class_names
from stream_cp.model.teachers.trust import call_factory, dump_estimator, load_estimator

_WANT_CATEGORY_TYPE = ("lightgbm", "xgboost", "sklearn.ensemble._hist_gradient_boosting")


@dataclass(frozen=True, eq=False)
class Own:
    classes: tuple[str, ...]
    schema: Schema
    estimator: Any
    inputs: Inputs
    columns: Ints
    """Where each of the estimator's outputs stands among the classes."""
    gives_scores: bool = False
    """Whether its outputs are scores, such as logits, which a softmax has to turn into probabilities."""
    from_factory: bool = False
    """Whether the factory returns it already fitted, so that it can stand in for a stored copy."""
    by_position: bool = False
    """Whether its columns were matched to the data's by their order alone. Only training needs to know."""
    slack: float = 2e-4

    def predict(self, rows: Rows) -> Floats:
        misfits = self.inputs.misfits(self.schema, rows)
        if misfits.all() or not misfits.any():
            # A value may be out of the range of its column's type, as the year 9999 is for pandas' nanoseconds.
            with blamed(self.estimator):
                frame = self.inputs.frame(self.schema, rows)
            return self.of_frame(frame)
        # They are asked about apart, so that the other rows get the types that they would have had alone.
        probabilities = np.empty((len(rows), len(self.classes)))
        for part in (misfits, ~misfits):
            probabilities[part] = self.predict(rows[part])
        return probabilities

    def of_frame(self, frame: Any) -> Floats:
        found = outputs(self.estimator, frame, self.inputs.as_array)
        if self.schema.regression:
            return found
        return widened(as_probabilities(found, self.gives_scores), self.columns, len(self.classes))

    def unseen(self, categories: Texts) -> Bools:
        unseen, names = np.zeros(categories.shape, bool), self.schema.category_names
        for each in (each for each in self.inputs.columns if each.values):
            known, texts = dict(each.values), categories[:, (at := names.index(each.feature))].tolist()
            new = {text for text in set(texts) if text and plain(text) not in known}
            unseen[:, at] = [text in new for text in texts]
        unseen[:, self.schema.text_columns] = False
        return unseen

    def dump(self) -> bytes:
        if isinstance(self.estimator, OnnxClassifier):
            way, estimator = "onnx", self.estimator.graph
        else:
            try:
                way, estimator = "skops", dump_estimator(self.estimator)
            except UserError:
                if not self.from_factory:
                    raise
                way, estimator = "factory", b""
        return pack(
            ("classifier", pack((way, estimator, self.inputs.dump(), self.columns, self.gives_scores)))
        )

    @classmethod
    def load(cls, data: bytes, factory: str, schema: Schema, classes: tuple[str, ...]) -> Self:
        way, stored, inputs, columns, gives_scores = unpack(data, tuple[str, bytes, bytes, Ints, bool])
        if way == "factory":
            estimator = call_factory(factory)
        else:
            estimator = OnnxClassifier(stored) if way == "onnx" else load_estimator(stored)
        return cls(classes, schema, estimator, Inputs.load(inputs), columns, gives_scores, way == "factory")

    @classmethod
    def load_format_1(
        cls,
        estimator: Any,
        typed: tuple[str, ...],
        schema: Schema,
        classes: tuple[str, ...],
        *,
        from_factory: bool,
    ) -> Self:
        """`typed` are the categories that it knows as numbers or truth values."""
        first = estimator.steps[0][1] if hasattr(estimator, "steps") else estimator
        inputs = Inputs.of_schema(schema, text_type(first), typed)
        inputs = inputs.named(list(getattr(estimator, "feature_names_in_", ())))
        columns = class_indices(np.array(class_names(estimator.classes_, classes), object), classes)
        if (columns < 0).any():
            raise ValueError("its teacher has other classes than it had when it was stored")
        return cls(classes, schema, estimator, inputs, columns, from_factory=from_factory)


def text_type(estimator: Any) -> str:
    """The pandas type in which an estimator takes text."""
    return "category" if type(estimator).__module__.startswith(_WANT_CATEGORY_TYPE) else "object"


def as_taken(estimator: Any, frame: Any, as_array: bool) -> Any:
    """A pipeline that starts with one of scikit-learn's vectorisers takes the texts themselves, and no table."""
    first = estimator.steps[0][1] if hasattr(estimator, "steps") else estimator
    if hasattr(first, "build_analyzer") and frame.shape[1] == 1:
        return frame.iloc[:, 0].astype(object).fillna("")
    return frame.to_numpy() if as_array else frame


def outputs(estimator: Any, frame: Any, as_array: bool) -> Floats:
    """Rows × outputs. With two classes there may be one output, which is for the second class."""
    if hasattr(estimator, "predict_proba"):
        ask = estimator.predict_proba
    else:
        ask = getattr(estimator, "decision_function", None) or estimator.predict
    with blamed(estimator), warnings.catch_warnings():
        # An estimator that was fitted on an array reads a frame by position, as it should.
        warnings.filterwarnings("ignore", "X (has|does not have valid) feature names")
        found = np.asarray(ask(as_taken(estimator, frame, as_array)), np.float64).reshape(len(frame), -1)
        if not np.isfinite(found).all():
            raise ValueError("it gave an answer that is not a finite number")
    return found


def as_probabilities(found: Floats, are_scores: bool) -> Floats:
    if found.shape[1] == 1:
        found = np.hstack([np.zeros_like(found) if are_scores else 1 - found, found])
    return softmax(found) if are_scores else found.clip(0, None)
