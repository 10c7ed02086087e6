"""When a scorer commits. The regular commit is put off for an hour here, so that only an early one can happen."""

from unittest.mock import MagicMock

import pytest

from stream_cp.ops.lifecycle import Lifecycle
from stream_cp.services.scorer import runner
from stream_cp.services.scorer.service import Scorer
from stream_cp.settings.pipeline import Pipeline
from stream_cp.settings.scoring import Delivery
from stream_cp.store.live_model import LiveModel
from tests import pets


@pytest.mark.parametrize(
    ("delivery", "expected"),
    [
        ("exactly-once", ["event", "event", "none", "commit", "none", "commit"]),
        ("at-least-once", ["event", "event", "none", "none", "commit"]),
    ],
)
def test_a_transaction_ends_as_soon_as_the_events_run_out(tmp_path, monkeypatch, delivery, expected):
    monkeypatch.setattr(runner, "_COMMIT_SECONDS", 3600)
    monkeypatch.setattr(runner, "_IDLE_COMMIT_SECONDS", 0)
    monkeypatch.setattr(runner, "gc", MagicMock())
    live, lifecycle, transport, calls = LiveModel(pets.stocked(tmp_path)), Lifecycle(), MagicMock(), []
    polls = [[pets.event("a")], [pets.event("b")], [], []]

    def poll(limit, timeout):
        calls.append("event" if polls[0] else "none")
        if len(polls) == 1:
            lifecycle.stopping.set()
        return polls.pop(0)

    control, member = transport.reader.return_value, transport.member.return_value
    control.behind.return_value, control.poll.return_value = set(), []
    member.poll, member.commit = poll, lambda: calls.append("commit")
    runner.run_scorer(
        Scorer(live, pets.TOPICS), live, transport, Pipeline(), Delivery(delivery=delivery), lifecycle
    )
    assert calls == expected
