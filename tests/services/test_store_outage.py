"""The monitor, while the model store is away."""

from contextlib import closing
from functools import partial

import numpy as np
import pytest

from stream_cp.services.monitor import service
from stream_cp.store.model_finder import ModelFinder
from tests.animals import rows, stream_of, trained_store
from tests.in_memory import Services
from tests.pets import TOPICS, decoded


@pytest.mark.parametrize("outage", ["the folder is gone", "requests fail"])
@pytest.mark.parametrize("when", [0, 1000], ids=["at the first observations", "at a restart"])
def test_a_model_is_watched_once_the_store_returns(tmp_path, monkeypatch, outage, when):
    def unreachable(_):
        raise ConnectionError("no route")

    folder, elsewhere, clock = tmp_path / "store", tmp_path / "elsewhere", [0.0]
    store, stream, outputs = (
        trained_store(folder),
        stream_of(rows(2000, 1), rows(2500, 2, turn=1), delay=100),
        [],
    )
    monkeypatch.setattr(service, "ModelFinder", partial(ModelFinder, clock=lambda: clock[0]))
    with (
        closing(Services(store, state=tmp_path / "state", repairs=False)) as services,
        monkeypatch.context() as away,
    ):
        for batch, records, clock[0] in stream.records(TOPICS, 50):
            if batch.start == when:
                if outage == "requests fail":
                    away.setattr(store._files, "read", unreachable)
                else:
                    folder.rename(elsewhere)
                services.restart_monitor()
            elif batch.start == when + 300:
                away.undo() if outage == "requests fail" else elsewhere.rename(folder)
            outputs += services.step(records, clock[0])

    predictions = decoded(TOPICS.predictions, outputs)
    covered = [label in each["set"] for label, each in zip(stream.labels, predictions, strict=True)]
    revisions = [each["revision"] for each in predictions]
    assert np.mean(covered[2000:]) > 0.85
    assert "coverage" in {alert["kind"] for alert in decoded(TOPICS.alerts, outputs)}
    assert revisions == sorted(revisions), "the thresholds from before the outage are kept through it"
