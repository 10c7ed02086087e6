import msgspec
import numpy as np
import pytest

from stream_cp.adapt.handover import Control
from stream_cp.errors import UserError
from stream_cp.messages.internal import FORMAT_HEADER, control_record, observation_records, read_internal
from stream_cp.model.columns import Columns, pack, unpack
from stream_cp.model.observations import Observations
from stream_cp.transports.base import MAX_RECORD_BYTES
from tests.drifting import Simulation


def test_a_large_batch_is_split_by_bytes_and_comes_back_whole():
    simulation = Simulation(0)
    ids = np.array(["x" * (400_000 if row % 50 == 0 else 1) for row in range(300)], dtype=object)
    batch = msgspec.structs.replace(simulation.score(*simulation.draw(300))[0], ids=ids)
    records = observation_records(batch, "topic")
    assert max(len(record.value) for record in records) < MAX_RECORD_BYTES
    whole = Observations.concatenate([read_internal(record, Observations) for record in records])
    assert (whole.ids.tolist(), whole.numbers.tolist()) == (ids.tolist(), batch.numbers.tolist())


@pytest.mark.parametrize("array", [("|O", [1], b"12345678"), ("<f8", [3], b""), ("text", [1], [{}]), 4])
def test_only_plain_arrays_are_unpacked(array):
    with pytest.raises(msgspec.DecodeError):
        unpack(pack({"ids": array}), Columns)


def test_a_record_names_its_format_and_a_newer_one_is_refused_by_name():
    record = control_record(Control(0.5), "topic")
    assert dict(record.headers) == {FORMAT_HEADER: b"2"}
    record.headers = ()
    assert read_internal(record, Control).share == 0.5
    record.headers = [(FORMAT_HEADER, b"3")]
    with pytest.raises(UserError, match="format 3, newer than 2; upgrade"):
        read_internal(record, Control)
