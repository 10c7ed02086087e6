"""A stored bundle, as a Python object that predicts."""

import os
from collections.abc import Iterable, Mapping
from itertools import count
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from stream_cp.api import arguments
from stream_cp.api.features import RowReader
from stream_cp.api.stored_model import StoredModel
from stream_cp.engines.base import PYTHON, Engine
from stream_cp.engines.choice import chosen_engine
from stream_cp.errors import UserError, suggestion
from stream_cp.settings.policy import Policy
from stream_cp.settings.scoring import EngineChoice, Output
from stream_cp.store.store import Store

if TYPE_CHECKING:
    from stream_cp.tables.table import Table


class LoadedModel:
    """Predicts from one bundle's calibration, with no tracking. Made by `load`."""

    def __init__(self, stored: StoredModel) -> None:
        self._stored, self._schema = stored, stored.bundle.model.schema
        self._read = RowReader(self._schema, stored.engine)
        self._positions = count()
        self.version = stored.bundle.version
        self.classes = stored.bundle.model.classes

    def predict_one(self, features: Mapping[str, Any] | ArrayLike, id: str | int | None = None) -> Any:
        """One event's `Prediction`, or for regression its `IntervalPrediction`.

        A randomised score draws from `id`, which by default counts up from 0.
        """
        id = str(next(self._positions)) if id is None else arguments.name(id, "the id")
        return self._stored.predict_rows(self._read(features), [id])[0]

    def predict_many(self, frame: Any, ids: Iterable[str | int] | None = None) -> list[Any]:
        """A prediction for each row of a pandas or polars frame. An id defaults to the row's position."""
        rows = table_of(frame).rows(self._schema)
        return self._stored.predict_rows(rows, arguments.row_ids(ids, len(rows)))


def table_of(frame: Any) -> "Table":
    from stream_cp.tables.table import Table

    if hasattr(type(frame), "collect") or not hasattr(frame, "columns"):
        raise UserError(f"predict_many takes a pandas or polars frame, not a {type(frame).__name__}")
    return Table.from_frame(frame)


def load(store: str | os.PathLike[str], version: str | int | None = None, **settings: Any) -> LoadedModel:
    """Loads the live model of a store, or the version with this name or number.

    `settings` are those of `stream-cp predict`, such as `delta=0.05`, `p_values=True` or `engine="python"`.
    """
    choice = arguments.given({"engine": settings.pop("engine", None)}, EngineChoice)[EngineChoice]
    with arguments.errors_without_flags():
        engine = chosen_engine(choice)
    return LoadedModel(stored_model(store, version, settings, engine))


def stored_model(
    store: str | os.PathLike[str],
    version: str | int | None,
    settings: Mapping[str, Any],
    engine: Engine = PYTHON,
) -> StoredModel:
    known = (*Policy.__struct_fields__, *Output.__struct_fields__)
    for name in settings.keys() - known:
        raise UserError(f'there is no setting "{name}"; {suggestion(name, known)}')
    policy, output = arguments.settings(Policy, settings), arguments.settings(Output, settings)
    overrides = {name: getattr(policy, name) for name in Policy.__struct_fields__ if name in settings}
    bundle = Store(os.fspath(store)).choose(None if version is None else str(version))
    with arguments.errors_without_flags():
        return StoredModel(bundle, overrides, output, engine)
