"""A stored bundle, as a Python object that predicts."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from stream_cp.errors import UserError, suggestion
from stream_cp.messages.features import FeatureReader
from stream_cp.messages.predictions import Prediction, PredictionWriter
from stream_cp.model.schema import Rows
from stream_cp.settings.policy import Policy
from stream_cp.settings.scoring import Output
from stream_cp.store.bundle import Bundle
from stream_cp.store.store import Store


class Predictor:
    """Predicts from a bundle's seal, with no tracking. Made by `load`."""

    def __init__(self, bundle: Bundle, overrides: Mapping[str, Any], output: Output) -> None:
        bundle.check(overrides)
        self._model, self._decider = bundle.model, bundle.decider(overrides)
        self._features = FeatureReader(bundle.model.schema)
        self._writer = PredictionWriter(bundle.version, self._decider, output)
        self.version = bundle.version
        self.classes = bundle.model.classes

    def predict_one(self, features: Mapping[str, Any] | Sequence[Any], id: str = "0") -> Prediction:
        """One event's prediction. A randomised score draws from `id`, so give each event its own."""
        rows = self._features.rows([self._features.values(features)])
        for cause in self._features.overflows(rows).values():
            raise UserError(cause)
        return _plain(self.predict_rows(rows, [id])[0])

    def predict_many(self, frame: Any, ids: Sequence[str] | None = None) -> list[Prediction]:
        """A prediction for each row of a pandas or polars frame. An id defaults to the row's position."""
        from stream_cp.tables.table import Table

        table = Table.from_frame(frame)
        if ids is not None and len(ids) != len(table):
            raise UserError(f"{len(ids)} ids were given for {len(table)} rows")
        named = table.ids(None) if ids is None else [str(id) for id in ids]
        return list(map(_plain, self.predict_rows(table.rows(self._model.schema), named)))

    def predict_rows(self, rows: Rows, ids: Sequence[str]) -> list[Prediction]:
        """Not public: the predictions are fit to be encoded, but hold structs in place of dicts."""
        scored = self._model(rows, ids)
        return self._writer(ids, self._decider(scored.top, scored.sealed))


def load(store: str | os.PathLike[str], version: str | None = None, **settings: Any) -> Predictor:
    """Loads the live model of a store, or the given version.

    `settings` are those of `stream-cp predict`, such as `delta=0.05` or `p_values=True`.
    """
    for name in settings.keys() - {*Policy.__struct_fields__, *Output.__struct_fields__}:
        raise UserError(f'there is no setting "{name}"; {suggestion(name, Policy.__struct_fields__)}')
    bundle = Store(os.fspath(store)).choose(version)
    try:
        policy, output = msgspec.convert(settings, Policy), msgspec.convert(settings, Output)
    except msgspec.ValidationError as error:
        raise UserError(f"a setting is not valid: {error}") from None
    overrides = {name: getattr(policy, name) for name in Policy.__struct_fields__ if name in settings}
    return Predictor(bundle, overrides, output)


def _plain(prediction: Prediction) -> Prediction:
    prediction.possibility, prediction.set = msgspec.to_builtins(prediction.possibility), list(prediction.set)
    prediction.p_values = msgspec.to_builtins(prediction.p_values)
    return prediction
