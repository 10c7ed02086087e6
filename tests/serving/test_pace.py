"""How long the sender of labels is held, on a clock that only sleeping moves."""

import asyncio
from types import SimpleNamespace

import pytest

from stream_cp.serving import pace


@pytest.mark.parametrize(
    ("age", "behind", "labels", "held"),
    [
        pytest.param(30, 30, 101, 1, id="the recalibrator is slow to start"),
        pytest.param(30, 30, 100, 0, id="few labels wait"),
        pytest.param(300, 5, 101, 1, id="a short repair"),
        pytest.param(300, 30, 101, 0, id="a long training"),
        pytest.param(300, 300, 101, 0, id="the recalibrator never started"),
        pytest.param(300, 0, 101, 0, id="the loop has caught up"),
    ],
)
def test_labels_are_held_while_the_loop_can_be_expected_to_catch_up(monkeypatch, age, behind, labels, held):
    clock = SimpleNamespace(now=0.0)

    async def sleep(seconds):
        clock.now += seconds

    monkeypatch.setattr(pace, "time", SimpleNamespace(time=lambda: clock.now))
    monkeypatch.setattr(pace, "asyncio", SimpleNamespace(sleep=sleep))
    pacer = pace.Pace(lambda: age - behind)
    clock.now = age
    asyncio.run(pacer.after_storing(labels))
    assert clock.now - age == pytest.approx(held, abs=0.01)
