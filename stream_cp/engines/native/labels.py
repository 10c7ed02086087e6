"""Reads labels natively, and gives a batch in which the native decoder declines any to the Python reader."""

from collections.abc import Sequence
from functools import cached_property

import stream_cp_native as native

from stream_cp.engines.native.batch import packed
from stream_cp.engines.native.events import Layout
from stream_cp.messages.labels import Decoded, LabelReader
from stream_cp.transports.base import Record


class NativeLabelReader(LabelReader):
    def _decoded(self, records: Sequence[Record]) -> Decoded:
        if self._is_usual:
            _, (ids, names), declined = self._decoder.decode(packed(records))
            if not declined:
                return Decoded(ids, names, [])
        return super()._decoded(records)

    @cached_property
    def _decoder(self) -> native.Decoder:
        return native.Decoder(Layout(names=["id", "label"]))
