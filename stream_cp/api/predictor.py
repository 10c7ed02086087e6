"""A bundle's predictions for a batch of rows: what `predict`, a loaded model and Spark share."""

from collections.abc import Mapping, Sequence
from typing import Any

from stream_cp.messages.predictions import Prediction, PredictionWriter
from stream_cp.model.schema import Rows
from stream_cp.settings.scoring import Output
from stream_cp.store.bundle import Bundle


class Predictor:
    """Predicts from a bundle's seal, with no tracking."""

    def __init__(self, bundle: Bundle, overrides: Mapping[str, Any], output: Output) -> None:
        bundle.check(overrides)
        self.bundle, self.overrides, self.output = bundle, overrides, output
        self._decider = bundle.decider(overrides)
        self._writer = PredictionWriter(bundle.version, self._decider, output)

    def predict_rows(self, rows: Rows, ids: Sequence[str]) -> list[Prediction]:
        scored = self.bundle.model(rows, ids)
        return self._writer(ids, self._decider(scored.top, scored.sealed))
