import msgspec
import numpy as np
import pytest

from stream_cp.model.columns import Columns, pack, pack_rows, unpack
from stream_cp.transports.base import MAX_RECORD_BYTES


class Batch(Columns, frozen=True):
    name: str
    values: np.ndarray


def test_a_large_batch_is_split_by_bytes_and_comes_back_whole():
    ids = np.array(["x" * (400_000 if row % 50 == 0 else 1) for row in range(300)], dtype=object)
    batch = Batch(ids, "b", np.arange(600.0).reshape(300, 2))
    messages = list(pack_rows(batch))
    assert max(map(len, messages)) < MAX_RECORD_BYTES
    whole = Batch.concatenate([unpack(message, Batch) for message in messages])
    assert (whole.ids.tolist(), whole.values.tolist()) == (ids.tolist(), batch.values.tolist())


@pytest.mark.parametrize("array", [("|O", [1], b"12345678"), ("<f8", [3], b""), ("text", [1], [{}]), 4])
def test_only_plain_arrays_are_unpacked(array):
    with pytest.raises(msgspec.DecodeError):
        unpack(pack({"ids": array}), Columns)
