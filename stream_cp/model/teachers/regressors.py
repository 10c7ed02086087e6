"""The teachers that only regression has. Each gives one value for a row, as its single output."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from stream_cp.maths.arrays import Bools, Floats, Texts
from stream_cp.model.encoder import Encoder
from stream_cp.model.packed import pack, unpack
from stream_cp.model.scale import Scale
from stream_cp.model.schema import Labelled, Rows
from stream_cp.model.target import VALUE, as_numbers
from stream_cp.model.teachers.online import Online
from stream_cp.model.teachers.raw import blamed
from stream_cp.model.trees.ensemble import Ensemble


@dataclass(frozen=True, eq=False)
class RegressionTrees:
    """They are fitted on a scale that compresses heavy tails, so they predict about the median."""

    encoder: Encoder
    ensemble: Ensemble
    scale: Scale
    classes: tuple[str, ...] = VALUE
    slack: float = 1e-9

    def predict(self, rows: Rows) -> Floats:
        return self.scale.values(self.ensemble.predict(self.encoder(rows)))

    def unseen(self, categories: Texts) -> Bools:
        return self.encoder.unseen(categories)

    def dump(self) -> bytes:
        return pack(("regression-trees", pack((self.encoder, self.ensemble.dump(), self.scale))))

    @classmethod
    def load(cls, data: bytes) -> Self:
        encoder, ensemble, scale = unpack(data, tuple[Encoder, bytes, Scale])
        return cls(encoder, Ensemble.load(ensemble, encoder.width), scale)


class OnlineRegressor(Online):
    """River's adaptive forest for regression, or a user's own river regressor."""

    @staticmethod
    def adaptive_forest(seed: int) -> Any:
        from river.forest import ARFRegressor

        return ARFRegressor(seed=seed)

    def predict(self, rows: Rows) -> Floats:
        values = np.array(self._answers(self.classifier, rows), float)[:, None]
        with blamed(self.classifier):
            if not np.isfinite(values).all():
                raise ValueError("it gave a value that is not a finite number")
        return values

    def _labels(self, data: Labelled) -> tuple[tuple[str, ...], Sequence[Any]]:
        return VALUE, as_numbers(data.labels).tolist()

    def _answers(self, classifier: Any, rows: Rows) -> list[Any]:
        with blamed(classifier):
            return [classifier.predict_one(record) for record in self._records(rows)]
