"""Uniform draws that depend on an event's id alone, so that every process and every retry draws the same."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
from xxhash import xxh3_64_intdigest

from stream_cp.maths.arrays import Floats


class Salt(IntEnum):
    """One for each use, which keeps the uses independent."""

    SCORE = 0x5C0E_9A17
    SAMPLE = 0x5A3F_1E42
    AUDIT = 0xA0D1_7B63


def uniform(ids: Sequence[str], salt: Salt) -> Floats:
    seed = int(salt)
    hashes = np.array([xxh3_64_intdigest(id.encode(), seed) for id in ids], dtype=np.uint64)
    return (hashes >> np.uint64(11)) / 2.0**53
