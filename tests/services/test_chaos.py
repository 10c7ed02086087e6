"""The short form of benchmarks/chaos.py."""

import pytest

from benchmarks import chaos
from tests.engines.installed import engine_named

pytestmark = pytest.mark.kafka


@pytest.mark.parametrize(
    ("client", "engine", "faults"), [("confluent", "native", 5), ("kafka-python", "python", 4)]
)
def test_in_transactions_nothing_is_lost_or_doubled(client, engine, faults):
    broken = chaos.run(
        client, engine_named(engine).name, "exactly-once", events=2000 * faults, faults=faults, brokers=1
    )
    assert broken == dict.fromkeys(broken, 0)


def test_without_transactions_the_same_audit_finds_doubles_but_no_loss():
    # An event is doubled only if a scorer dies between an answer and its commit, which a run may miss by chance.
    for _ in range(4):
        broken = chaos.run("confluent", "python", "at-least-once", events=20_000, faults=4, brokers=1)
        assert broken["events lost"] == 0
        if broken["events answered twice"]:
            return
    pytest.fail("the audit found no event that was answered twice")
