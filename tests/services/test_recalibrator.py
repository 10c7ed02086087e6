"""The recalibrator on records, fed by the real scorer and monitor: restarts, and bad input."""

from contextlib import closing

import numpy as np
import pytest
from msgspec.structs import replace

from stream_cp.adapt.handover import Examples
from stream_cp.adapt.repair import retraining
from stream_cp.adapt.repair.policy import State
from stream_cp.errors import UserError
from stream_cp.model.columns import pack
from stream_cp.ops.lifecycle import Lifecycle
from stream_cp.ops.topics import ensure_topics
from stream_cp.services.recalibrator import runner
from stream_cp.services.recalibrator.service import Recalibrator
from stream_cp.settings.pipeline import Pipeline
from stream_cp.settings.repair import Repair
from stream_cp.simulation.loop import LoopSettings
from stream_cp.simulation.replay import replay
from stream_cp.transports.base import Record
from tests.animals import NAMES, rows, stream_of, trained_store
from tests.drifting import Simulation
from tests.in_memory import Services
from tests.pets import TOPICS, decoded
from tests.transports.memory import MemoryTransport

TURNED = rows(700, 1), rows(3000, 2, turn=1)


def unlearnable():
    """A third of the labels become random, so that coverage falls and no model does better."""
    noisy = rows(6000, 2)
    noisy.labels[::3] = np.random.default_rng(0).choice(NAMES[:3], 2000)
    return rows(700, 1), noisy


def alerts_of(services, parts, between=lambda done: None):
    """When each alert came, with its kind and repair step."""
    found = []
    for batch, records, now in stream_of(*parts).records(TOPICS, 50):
        alerts = decoded(TOPICS.alerts, services.step(records, now))
        found += [(batch.stop, alert["kind"], alert["details"].get("step")) for alert in alerts]
        between(batch.stop)
    return found


def test_the_services_answer_as_the_loop_in_one_process_does(tmp_path):
    stream, sets = stream_of(*TURNED), []
    with closing(Services(trained_store(tmp_path / "services"))) as services:
        for _, records, now in stream.records(TOPICS, 50):
            sets += [each["set"] for each in decoded(TOPICS.predictions, services.step(records, now))]
    results = replay(stream, trained_store(tmp_path / "loop"))
    assert [each.set for result in results for each in result.predictions] == sets


@pytest.mark.parametrize("retained", [1.0, 0.8], ids=["all examples", "the earliest expired"])
def test_restarts_neither_revive_an_alarm_nor_reset_the_budget(tmp_path, retained):
    settings = LoopSettings(repair=Repair(refresh=False, repair_budget=1))
    steady, restarted = (Services(trained_store(tmp_path / name), settings) for name in "ab")

    def restart(done):
        if done % 500 == 0 and done > 1500:
            restarted.restart_recalibrator(int((1 - retained) * min(len(restarted.examples), 40)))

    expected = alerts_of(steady, unlearnable())
    assert [alert[1:] for alert in expected].count(("refusal", "refit")) == 2, "one in each hour"
    assert alerts_of(restarted, unlearnable(), restart) == expected


def test_a_proposed_calibration_is_not_proposed_again_after_a_restart(tmp_path):
    services = Services(trained_store(tmp_path), LoopSettings(repair=Repair(approve=True, max_repair="seal")))
    found = alerts_of(services, TURNED, lambda done: done % 500 or services.restart_recalibrator())
    assert [kind for _, kind, _ in found].count("proposal") == 1


def test_a_training_that_killed_the_process_is_reported_and_counts_against_the_budget(tmp_path, monkeypatch):
    def killed(*_):
        raise SystemExit

    services = Services(trained_store(tmp_path), LoopSettings(repair=Repair(refresh=False)))
    monkeypatch.setattr(retraining, "refit_teacher", killed)
    with pytest.raises(SystemExit):
        alerts_of(services, TURNED)
    services.restart_recalibrator()

    [alert] = decoded(TOPICS.alerts, services.step([], now=3000))

    policy = services.recalibrator.policy
    assert (alert["kind"], policy.state, len(policy.saved.retrained)) == (
        "repair-failed",
        State.BACKING_OFF,
        1,
    )
    assert "stopped in the middle of a training" in alert["seen"]


def test_a_bug_is_named_as_one_and_ends_the_process_which_then_backs_off(tmp_path, monkeypatch):
    store, transport, settings = trained_store(tmp_path), MemoryTransport(), Repair()
    alerts_of(services := Services(store, repairs=False), TURNED)
    ensure_topics(transport, Pipeline(), "recalibrator")
    transport.writer().send(services.examples)
    monkeypatch.setattr("os.nice", lambda _: None)
    monkeypatch.setattr("stream_cp.adapt.repair.repairer.recalibrate", lambda *_: np.ones(2) @ np.ones(3))

    with pytest.raises(ValueError, match="matmul"):
        runner.run_recalibrator(
            lambda: Recalibrator(store, settings, Pipeline()),
            transport,
            Pipeline(),
            Lifecycle(),
            runner.RepairCounts(),
        )

    [alert] = decoded(TOPICS.alerts, transport.reader([TOPICS.alerts], {}).poll(10, 0))
    assert (alert["kind"], alert["severity"]) == ("internal-error", "warning")
    assert "a bug in stream-cp" in alert["action"]
    assert Recalibrator(store, settings, Pipeline()).policy.state is State.BACKING_OFF


def test_a_corrupt_policy_state_starts_afresh_and_a_newer_one_is_refused(tmp_path, caplog):
    store = trained_store(tmp_path)
    store.save_repair_state("stream-cp", b"{")
    assert Recalibrator(store, Repair(), Pipeline()).policy.state is State.STEADY
    assert "corrupt" in caplog.text
    store.save_repair_state("stream-cp", b'{"format": 99}')
    with pytest.raises(UserError, match=r"format 99.*upgrade"):
        Recalibrator(store, Repair(), Pipeline())


def test_garbage_and_rows_of_another_model_are_survived(tmp_path, caplog):
    recalibrator, foreign = (
        Recalibrator(trained_store(tmp_path), Repair(), Pipeline()),
        Simulation(0).run(500),
    )
    values = [
        b"junk",
        None,
        pack(Examples(foreign)),
        pack(Examples(replace(foreign, numbers=np.ones((500, 9))))),
    ]

    recalibrator.handle([Record(TOPICS.examples, value) for value in values])

    assert recalibrator.plan(now=0) is None
    assert caplog.text.count("skipped") == 2


def with_an_unreadable_teacher(folder, teacher, frozen=False):
    store = trained_store(folder)
    good = store.choose(None)
    provenance = replace(
        good.manifest, recipe=replace(good.manifest.recipe, teacher=teacher), frozen_teacher=frozen
    )
    stored = store.add(good.model, provenance, pack(("own", pack(((), b"not a skops file")))))
    store.promote(stored.version, reason="trained")
    return store


@pytest.mark.parametrize(
    ("teacher", "frozen", "steps"),
    [
        ("linear", False, {"seal", "refit"}),
        ("tests.training.factories:lightgbm", False, {"seal", "refit"}),
        ("own", False, {"seal"}),
        ("linear", True, {"seal"}),
    ],
    ids=["built-in", "factory", "object", "frozen"],
)
def test_an_unreadable_teacher_is_reported_once_and_costs_only_the_repairs_that_need_it(
    tmp_path, teacher, frozen, steps
):
    store = with_an_unreadable_teacher(tmp_path, teacher, frozen)
    services, holder = Services(store, LoopSettings(repair=Repair(refresh=False))), store.live().version
    alerts, states = [], set()
    for batch, records, now in stream_of(*TURNED, rows(2000, 3, turn=1)).records(TOPICS, 50):
        alerts += decoded(TOPICS.alerts, services.step(records, now))
        states.add(services.recalibrator.policy.state)
        if batch.stop % 500 == 0:
            services.restart_recalibrator()

    [alert] = [alert for alert in alerts if alert["kind"] == "teacher-unreadable"]
    assert (alert["severity"], alert["details"]["teacher_in"]) == ("warning", holder)
    assert "BadZipFile" in alert["seen"]
    assert ("refitting are skipped" in alert["action"]) == ("refit" not in steps)
    assert {alert["details"]["step"] for alert in alerts if alert["kind"] == "promotion"} == steps
    assert State.BACKING_OFF not in states
    if "refit" not in steps:
        assert services.recalibrator.policy.saved.attempts > 1, "it was tried again, in silence"


def test_refreshing_needs_no_teacher(tmp_path):
    found = alerts_of(Services(with_an_unreadable_teacher(tmp_path, "own")), TURNED)
    assert ("promotion", "refresh") in [alert[1:] for alert in found]
    assert "repair-failed" not in [kind for _, kind, _ in found]
