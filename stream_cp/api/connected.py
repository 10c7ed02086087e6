"""A live, monitored predictor inside a user's own process."""

import os
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import lru_cache, partial
from types import TracebackType
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from stream_cp.adapt.candidate_rows import CandidateRows
from stream_cp.api import arguments
from stream_cp.api.features import RowReader
from stream_cp.api.loaded import table_of
from stream_cp.engines.choice import chosen_engine
from stream_cp.errors import UserError
from stream_cp.messages.labels import label_record
from stream_cp.model.schema import Rows, Schema
from stream_cp.services.scorer.link import MonitorLink, NotDelivered
from stream_cp.services.scorer.responder import Responder
from stream_cp.settings.connection import Connection
from stream_cp.settings.given import Given
from stream_cp.settings.pipeline import Pipeline
from stream_cp.settings.policy import Policy
from stream_cp.settings.scoring import EngineChoice, Output
from stream_cp.store.live_model import LiveModel
from stream_cp.store.store import Store
from stream_cp.transports.connect import connect as open_transport


class ConnectedModel:
    """One more scorer of a pipeline. Any thread may call it. Made by `connect`."""

    def __init__(self, store: Store, given: Given) -> None:
        self._live, self._topics = LiveModel(store, given.only(Policy)), given[Pipeline].topics
        self._responder = Responder(
            self._live, given[Output], chosen_engine(given[EngineChoice]), only_json=False
        )
        self._link = MonitorLink(
            self._responder, self._live, open_transport(given[Connection]), given[Pipeline]
        )
        self._reader_of = lru_cache(2)(partial(RowReader, engine=self._responder.engine))
        self._patience = given[Connection].connect_timeout
        self._lock, self._stack, self._process = threading.Lock(), ExitStack(), os.getpid()
        self._stack.enter_context(self._link.running("connect", self._patience, must_reach=True))
        self._closed = False

    @property
    def version(self) -> str:
        """That of the live model."""
        return self._live.predictor.version

    @property
    def classes(self) -> tuple[str, ...]:
        return self._live.predictor.model.classes

    @property
    def unreported(self) -> int:
        """How many answers the monitor will never hear of, because Kafka was away for too long."""
        return self._link.counts["unreported"]

    def predict_one(self, features: Mapping[str, Any] | ArrayLike, id: str | int | None = None) -> Any:
        """One event's `Prediction`, or for regression its `IntervalPrediction`.

        Without an id it gets a random one, which is in the prediction.
        """
        id = uuid.uuid4().hex if id is None else arguments.name(id, "the id")
        return self._answer([id], lambda schema, extra: self._reader_of(schema, extra=extra)(features))[0]

    def predict_many(self, frame: Any, ids: Iterable[str | int] | None = None) -> list[Any]:
        """A prediction for each row of a pandas or polars frame. Without ids, each row gets a random one."""
        table, batch = table_of(frame), uuid.uuid4().hex
        ids = (f"{batch}-{row}" for row in range(len(table))) if ids is None else ids
        return self._answer(arguments.row_ids(ids, len(table)), lambda schema, _: table.rows(schema))

    def learn_label(self, id: str | int, label: Any) -> None:
        """Sends the label of an earlier event to the labels topic, and returns once Kafka has it."""
        self._check()
        record = label_record(
            self._topics, arguments.name(id, "the id"), arguments.label(label, self._responder.schema.task)
        )
        try:
            self._link.send_labels([record]).result(self._patience)
        except TimeoutError:
            raise NotDelivered.after(self._patience) from None

    def close(self) -> None:
        """Sends what the monitor has not yet heard of, and stops its threads."""
        self._closed = True
        if os.getpid() == self._process:
            self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def _answer(self, ids: list[str], read: Callable[[Schema, bool], Rows]) -> list[Any]:
        """`read` takes a schema, and whether it is that of a candidate's extra features."""
        self._check()
        with self._lock:
            self._responder.swap()
            rows, now = read(self._responder.schema, False), time.time()
            if not ids:
                return []
            response = self._responder.respond(
                ids,
                rows,
                lambda schema: CandidateRows(read(schema, True), np.arange(len(ids))),
                np.full(len(ids), now),
                now,
            )
            self._link.report(response)
            return self._responder.write(response.answers)

    def _check(self) -> None:
        """Without its threads it would go on answering, with nothing to show that it is neither live nor monitored."""
        if self._closed:
            raise UserError("this model has been closed; call connect again")
        if os.getpid() != self._process:
            raise UserError("this model was connected before the process forked; call connect in each worker")
        self._link.check()


def connect(store: str | os.PathLike[str], **settings: Any) -> ConnectedModel:
    """Joins a pipeline as one more scorer. Use the result in a `with` block, or `close` it.

    `settings` are those of `stream-cp score` for the connection, the topics, the decisions, the predictions and the
    engine, such as `bootstrap_servers="kafka:9092"`, `name="fraud"` or `delta=0.05`.
    """
    given = arguments.given(settings, Connection, Pipeline, Policy, Output, EngineChoice)
    with arguments.errors_without_flags():
        return ConnectedModel(Store(os.fspath(store)), given)
