"""An ONNX model, run by onnxruntime, with the interface of a fitted scikit-learn classifier."""

from typing import Any

import numpy as np

from stream_cp.errors import UserError
from stream_cp.maths.arrays import Floats
from stream_cp.model.libraries import opening

EXTRA = 'an ONNX model needs the extra "onnx": pip install ".[onnx]" in a checkout of stream-cp'
_NUMPY_TYPES = {"tensor(float)": "float32", "tensor(double)": "float64", "tensor(string)": "object"}
_SCORE_TYPES = ("tensor(float)", "tensor(double)", "tensor(float16)")
_FATAL = 4
"""The log level. Its errors are raised too, and need not be logged."""


class OnnxClassifier:
    """It has one input, which is a matrix of all the columns, or else one input for each column."""

    def __init__(self, graph: bytes, classes: list[Any] | None = None) -> None:
        try:
            import onnxruntime
        except ImportError as error:
            raise UserError(EXTRA) from error
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, _FATAL
        with opening("the ONNX model"):
            self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self.graph, self._inputs, self._output = graph, self._session.get_inputs(), self._output_name()
        if classes:
            self.classes_ = classes
        if len(self._inputs) > 1:
            self.feature_names_in_ = [each.name for each in self._inputs]
        elif len(shape := self._inputs[0].shape) == 2 and isinstance(shape[1], int):
            self.n_features_in_ = shape[1]

    @property
    def takes_text(self) -> list[bool]:
        """For each input."""
        return [each.type == "tensor(string)" for each in self._inputs]

    def predict_proba(self, X: Any) -> Floats:
        columns = [X[each.name].to_numpy() for each in self._inputs] if self._inputs[1:] else [np.asarray(X)]
        feed = {each.name: _tensor(each, column) for each, column in zip(self._inputs, columns, strict=True)}
        # A graph that was exported with an example of one row takes no more at a time.
        step = 1 if self._inputs[0].shape[:1] == [1] else len(X)
        parts = (
            {name: cells[at : at + step] for name, cells in feed.items()} for at in range(0, len(X), step)
        )
        return np.concatenate([self._run(part) for part in parts])

    def _run(self, feed: dict[str, Any]) -> Floats:
        try:
            (found,) = self._session.run([self._output], feed)
        except Exception as error:
            # The errors of onnxruntime have no base class of their own.
            raise ValueError(str(error)) from error
        # A ZipMap gives a dict for each row, in the order of its keys.
        return (
            np.array([list(row.values()) for row in found]) if isinstance(found, list) else np.asarray(found)
        )

    def _output_name(self) -> str:
        every = self._session.get_outputs()
        scores = [each.name for each in every if each.type in _SCORE_TYPES or each.type.startswith("seq(map")]
        chosen = scores if len(scores) == 1 else [name for name in scores if "prob" in name.lower()]
        if len(chosen) != 1:
            names = ", ".join(f'"{each.name}"' for each in every)
            raise UserError(
                f"the ONNX model needs one output with a score for each class, and it has {names}"
            )
        return str(chosen[0])


def _tensor(input: Any, cells: Any) -> Any:
    kind = np.dtype(_NUMPY_TYPES.get(input.type) or input.type.removeprefix("tensor(").removesuffix(")"))
    shape = (len(cells), -1) if len(input.shape) > 1 else (len(cells),)
    if kind.kind == "O":
        # ONNX has no missing text, and its converters take the empty string for it.
        texts = ["" if cell is None or cell != cell else str(cell) for cell in cells.ravel().tolist()]
        return np.array(texts, dtype=object).reshape(shape)
    numbers = np.array(cells.tolist()) if cells.dtype == object else cells
    if kind.kind != "f" and np.isnan(numbers.astype(np.float64)).any():
        raise ValueError(f'its input "{input.name}" takes whole numbers, and cannot hold a missing value')
    return numbers.astype(kind).reshape(shape)
