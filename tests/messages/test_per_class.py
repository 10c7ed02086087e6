import msgspec
import numpy as np

from stream_cp.messages.per_class import PerClassWriter


def test_every_millionth_is_written_exactly_under_any_class_name():
    classes, values = (
        ["a", 'q"\\\n', "é猫", "", "0.000000"],
        np.append(np.arange(1_000_001), [0] * 4).reshape(-1, 5) / 1e6,
    )
    objects = msgspec.json.decode(msgspec.json.encode(list(PerClassWriter(classes)(values))))
    assert list(objects[0]) == classes
    assert [list(found.values()) for found in objects] == values.tolist()
