"""A number for each class, as a JSON object, written for a whole batch without making a Python float.

Every p-value is a whole number of millionths from 0 to 1, so it always takes eight characters, and the objects
of one model differ only in their digits.
"""

from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from stream_cp.maths.arrays import Floats
from stream_cp.maths.conformal import P_UNITS

_BLANK = b"0.000000"
_HEADS = np.array([b"%d.%03d" % divmod(n, 1000) for n in range(1001)], dtype="S8").view(np.uint64)
_TAILS = np.array([b"\0\0\0\0\0%03d" % n for n in range(1000)], dtype="S8").view(np.uint64)


class PerClassWriter:
    def __init__(self, classes: Sequence[str]) -> None:
        text, starts = bytearray(), []
        for name in classes:
            text += (b"," if text else b"{") + msgspec.json.encode(name) + b":"
            starts.append(len(text))
            text += _BLANK
        self._blank = np.frombuffer(text + b"}", np.uint8)
        self._starts = np.array(starts)

    def __call__(self, values: Floats) -> Iterator[msgspec.Raw]:
        units = (values * P_UNITS + 0.5).astype(np.uint32)
        heads, width = units // 1000, len(self._blank)
        text = np.tile(self._blank, (len(values), 1))
        # Each byte of a row, seen as the start of an eight-byte word.
        words = np.ndarray((len(values), width - 7), np.uint64, text, strides=(width, 1))
        words[:, self._starts] = _HEADS.take(heads) | _TAILS.take(units - 1000 * heads)
        return map(msgspec.Raw, text.view(f"S{width}").ravel().tolist())
