"""Reads event records as the features of whichever model asks."""

from collections.abc import Sequence
from functools import lru_cache

from stream_cp.adapt.candidate_rows import CandidateRows
from stream_cp.engines.base import Engine
from stream_cp.messages.codec import Codec
from stream_cp.messages.events import Events
from stream_cp.model.schema import Schema
from stream_cp.settings.scoring import EventFormat
from stream_cp.transports.base import Record


class EventReaders:
    """The first reader is made at once, so that a format which is not valid is refused at the start."""

    def __init__(self, first: Schema, format: EventFormat, codec: Codec, engine: Engine) -> None:
        self._reader_of = lru_cache(2)(
            lambda schema, extra: engine.event_reader(schema, format, codec, extra=extra)
        )
        self._live = first, self._reader_of(first, False)

    def read(self, records: Sequence[Record], schema: Schema) -> Events:
        # A schema's hash takes longer than a lone event does to read.
        if schema is not self._live[0]:
            self._live = schema, self._reader_of(schema, False)
        return self._live[1].read(records)

    def read_extra(self, records: Sequence[Record], schema: Schema) -> CandidateRows:
        """The features that a candidate takes beyond those of the live model."""
        events = self._reader_of(schema, True).read(records)
        return CandidateRows(events.rows, events.places, events.rejected[0][1] if events.rejected else "")
