"""Reads labels natively, and gives each one that the native decoder declines to the Python reader."""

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
            # It declines labels with fractions. For those, Python's typed path is far faster than its general one.
            if 2 * len(declined) <= len(records):
                return Decoded(ids, names, declined)
        return super()._decoded(records)

    @cached_property
    def _decoder(self) -> native.Decoder:
        return native.Decoder(Layout(names=["id", "label"]))
