"""A stored model's predictions for a batch of rows: what `predict`, a loaded model and Spark share."""

from collections.abc import Mapping, Sequence
from typing import Any

from stream_cp.adapt.predictor import Predictor
from stream_cp.engines.base import PYTHON, Engine
from stream_cp.messages.predictions import AnyPrediction
from stream_cp.model.bundle import Bundle
from stream_cp.model.schema import Rows
from stream_cp.settings.scoring import Output


class StoredModel:
    """It predicts from the bundle's calibration table alone, as no monitor tracks thresholds for it."""

    def __init__(
        self, bundle: Bundle, overrides: Mapping[str, Any], output: Output, engine: Engine = PYTHON
    ) -> None:
        self.bundle, self.overrides, self.output, self.engine = bundle, overrides, output, engine
        self._predictor = engine.predictor(Predictor.of(bundle, overrides))
        self._write = engine.prediction_writer(self._predictor, output)

    def predict_rows(self, rows: Rows, ids: Sequence[str]) -> list[AnyPrediction]:
        return self._write(self._predictor(rows, ids))
