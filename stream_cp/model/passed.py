"""The student of a model that runs elsewhere: its class probabilities are the event's first features."""

from dataclasses import dataclass

import numpy as np

from stream_cp.maths.arrays import Bools, Floats, Texts
from stream_cp.model.schema import Rows


@dataclass(frozen=True)
class Passed:
    classes: int
    slack: float = 1e-9

    def predict(self, rows: Rows) -> Floats:
        return np.clip(np.nan_to_num(rows.numbers[:, : self.classes].astype(np.float64)), 0, 1)

    def unseen(self, categories: Texts) -> Bools:
        return np.zeros(categories.shape, bool)

    def dump(self) -> bytes:
        return b""
