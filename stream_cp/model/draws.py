"""Uniform draws that depend on an event's id alone, so that every process and every retry draws the same."""

from collections.abc import Sequence
from enum import IntEnum
from itertools import repeat

import numpy as np
from xxhash import xxh3_64_intdigest

from stream_cp.maths.arrays import Bools, Floats, Ints


class Salt(IntEnum):
    """One for each use, which keeps the uses independent."""

    SCORE = 0x5C0E_9A17
    SAMPLE = 0x5A3F_1E42
    AUDIT = 0xA0D1_7B63
    CANARY = 0xCA9A_2715


def hashes(ids: Sequence[str], salt: Salt) -> Ints:
    """63 bits for each id, which is what SQLite's integers hold."""
    digests = map(xxh3_64_intdigest, map(str.encode, ids), repeat(int(salt)))
    return (np.fromiter(digests, np.uint64, len(ids)) >> np.uint64(1)).view(np.int64)


def to_uniform(hashed: Ints) -> Floats:
    return (hashed >> 10) / 2.0**53


def uniform(ids: Sequence[str], salt: Salt) -> Floats:
    return to_uniform(hashes(ids, salt))


def audited(ids: Sequence[str], share: float) -> Bools:
    return uniform(ids, Salt.AUDIT) < share if share else np.zeros(len(ids), dtype=bool)
