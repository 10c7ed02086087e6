"""The forest and boosting teachers: trees that scikit-learn fitted to the encoded rows, held as plain arrays."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stream_cp.maths.arrays import Bools, Floats, Ints, Texts
from stream_cp.model.encoder import Encoder
from stream_cp.model.packed import pack, unpack
from stream_cp.model.schema import Rows
from stream_cp.model.teachers.base import widened
from stream_cp.model.trees.ensemble import Ensemble
from stream_cp.model.trees.format_1 import read_skops


@dataclass(frozen=True, eq=False)
class Trees:
    classes: tuple[str, ...]
    encoder: Encoder
    ensemble: Ensemble
    columns: Ints
    """Where each of the ensemble's outputs stands among the classes."""
    slack: float = 1e-9

    def __post_init__(self) -> None:
        known = np.intersect1d(self.columns, np.arange(len(self.classes)))
        if self.columns.dtype.kind != "i" or not self.columns.shape == known.shape == (
            self.ensemble.outputs,
        ):
            raise ValueError(f"its trees do not fit its {len(self.classes)} classes")

    def predict(self, rows: Rows) -> Floats:
        return widened(self.ensemble.predict(self.encoder(rows)), self.columns, len(self.classes))

    def unseen(self, categories: Texts) -> Bools:
        return self.encoder.unseen(categories)

    def dump(self) -> bytes:
        return pack(("tree-arrays", pack((self.encoder, self.ensemble.dump(), self.columns))))

    @classmethod
    def load(cls, data: bytes, classes: tuple[str, ...]) -> Self:
        encoder, ensemble, columns = unpack(data, tuple[Encoder, bytes, Ints])
        return cls(classes, encoder, Ensemble.load(ensemble, encoder.width), columns)

    @classmethod
    def load_format_1(cls, data: bytes, classes: tuple[str, ...]) -> Self:
        encoder, estimator = unpack(data, tuple[Encoder, bytes])
        return cls(classes, encoder, *read_skops(estimator, encoder.width))
