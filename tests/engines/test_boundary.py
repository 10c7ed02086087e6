"""Whatever the native module is given, it returns or raises an ordinary exception. A panic is not an `Exception`."""

import itertools
import random

import numpy as np
import pytest

from stream_cp.transports.base import Record
from tests.engines.installed import engine_named

SHAPES = [(0,), (1,), (3,), (0, 3), (1, 0), (1, 1), (1, 3), (2, 3), (3, 3)]
EXTREMES = [0.0, 0.5, 1.0, -1.0, 1e30, np.inf, -np.inf, np.nan]


def test_no_array_of_any_shape_or_content_causes_a_panic():
    engine_named("native")
    import stream_cp_native as native

    rng = random.Random(0)

    def array(dtype=np.float64, dimensions=2, values=EXTREMES):
        shape = rng.choice([shape for shape in SHAPES if len(shape) == dimensions])
        return np.array(rng.choices(values, k=np.prod(shape)), dtype).reshape(shape)[:: rng.choice([1, -1])]

    def index():
        return rng.choice([0, 1, 2, 3, 3, 3, 9, 2**62])

    def few(make):
        return [make() for _ in range(rng.randrange(3))]

    def batch():
        return native.Batch(few(lambda: Record("topic", b"{}", rng.choice([None, b"k"]))))

    def verdicts():
        """Their shapes mostly fit three classes, so that their contents are reached."""
        rows, columns = rng.choice([(1, 3), (1, 3), (2, 3), (1, 0)])
        top, decision = (np.array(rng.choices(range(-2, 4), k=rows)) for _ in range(2))
        p, possibility = (np.resize(rng.choices(EXTREMES, k=6), (rows, columns)) for _ in range(2))
        return top, p, rng.choice([possibility, array()]), p > 0, decision, None

    def encoder():
        scaling, ramps = [rng.choices(EXTREMES, k=3) for _ in range(4)], few(lambda: (index(), 0.0, 1.0))
        return native.Encoder(scaling, few(index), few(index), ramps, index())

    def writer():
        return native.PredictionWriter(["a", "b", "c"][: index()], ["a"], True, rng.choice([0.0, 0.5]))

    calls = [
        lambda: native.softmax(array(np.float32)),
        lambda: native.ratios(array()),
        lambda: native.Calibration(few(lambda: (array(dimensions=1), array(dimensions=1)))).p_values(array()),
        lambda: native.Tracked(array(dimensions=1), array()).p_values(array()),
        lambda: native.Layers(index(), few(lambda: (array(np.float32), array(np.float32, 1)))).logits(
            array(np.float32)
        ),
        lambda: encoder().encode(array()),
        lambda: native.Layers(3, []).probabilities(encoder(), array()),
        lambda: native.raise_top(array(), array(np.intp, 1, [-1, 0, 0, 9])),
        lambda: native.NamedNumbers(few(str)).row({"": rng.choice([*EXTREMES, 10**400, None, "1"])}),
        lambda: native.TextLayer(
            array(np.int64, 1, [0, 1, 7]), array(np.float32, 1), array(np.float32), 1.0
        ).read(["a b", None, "é"], index(), lambda _: few(str)),
        lambda: writer().fields(verdicts()),
        lambda: writer().records(few(str), verdicts(), None, (b"", b""), batch(), ("topic", [])),
        lambda: batch().take(few(index)),
        lambda: batch().records(Record, few(index)),
        lambda: batch().encode(index(), index(), index()),
        lambda: native.Batch.split(array(np.uint8, 1, [0, 1, 255]), ("topic", 0), index(), (0, 0), None, 0),
    ]
    outcomes = set()
    for (number, call), _ in itertools.product(enumerate(calls), range(3000)):
        try:
            call()
            outcomes.add(number)
        except ValueError:
            pass
    assert outcomes == set(range(len(calls))), "some call was never given arguments that fit"


def test_an_array_that_is_not_aligned_is_refused():
    engine_named("native")
    import stream_cp_native as native

    with pytest.raises(ValueError, match="not aligned"):
        native.ratios(np.ones((2, 2), "i1, f8")["f1"])
