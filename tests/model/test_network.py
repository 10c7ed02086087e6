from dataclasses import replace

import numpy as np
import pytest

from stream_cp.maths.scores import Score
from stream_cp.model.encoder import Encoder
from stream_cp.model.network import Layer, Network
from stream_cp.model.schema import MAX_MAGNITUDE, Rows
from tests.training.samples import customers

ROWS = customers(2500).rows


@pytest.fixture(params=[[], [64, 32]], ids=["linear", "deep"])
def network(request):
    encoder = Encoder.fit(ROWS).with_ramps(np.array([0, 1]), np.zeros(2), np.ones(2))
    return Network.random(encoder, request.param, 4, np.random.default_rng(0))


def test_a_row_alone_scores_within_the_slack_of_its_batch(network):
    alone = np.concatenate([network.predict(ROWS[row : row + 1]) for row in range(0, 2500, 25)])
    batch = network.predict(ROWS)[::25]
    np.testing.assert_allclose(Score().of_classes(alone), Score().of_classes(batch), atol=network.slack / 10)


def test_the_most_extreme_rows_and_no_rows_give_probabilities(network):
    rows = Rows(np.array([[MAX_MAGNITUDE, -MAX_MAGNITUDE], [np.nan, np.nan]]), np.array([["new"], [None]]))
    assert network.predict(rows).sum(axis=1) == pytest.approx([1, 1])
    assert network.predict(ROWS[:0]).shape == (0, 4)


def test_it_loads_as_it_was_dumped(network):
    np.testing.assert_array_equal(Network.load(network.dump()).predict(ROWS), network.predict(ROWS))


def test_corrupt_bytes_are_a_value_error(network):
    (weights, bias), *rest = network.layers
    whole = network.dump()
    misfits = [(), (Layer(weights[1:], bias), *rest), (Layer(weights * np.nan, bias), *rest)]
    cut = [whole[:end] for end in range(0, len(whole), 97)]
    for data in [
        b"text",
        whole.replace(b"<f4", b"<q9"),
        *cut,
        *(replace(network, layers=m).dump() for m in misfits),
    ]:
        with pytest.raises(ValueError, match=r"corrupt|its network"):
            Network.load(data)
