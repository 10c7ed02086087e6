"""Text over HTTP, and the guide's way from a CSV to a live topic."""

import os
import re
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import numpy as np
import pytest

import stream_cp as cp
from tests.broker import free_ports
from tests.serving.client import served
from tests.test_manual import ROOT, blocks
from tests.text.samples import ODD_TEXTS, frame


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_text_is_scored_and_labelled_over_http(tmp_path):
    train, fresh = frame(600, 0), frame(200, 1)
    cp.ConformalClassifier().fit(train[["message"]], train.intent).save(tmp_path / "store")
    events = [
        {"id": f"e{n}", "features": {"message": text}} for n, text in enumerate([*fresh.message, *ODD_TEXTS])
    ]
    with served(tmp_path) as client:
        answers = client.post("predict", events)
        client.post("labels", [{"id": f"e{n}", "label": intent} for n, intent in enumerate(fresh.intent)])
        client.wait(lambda: client.count("outcomes") == len(fresh))
    assert len(answers) == len(events)
    assert np.mean([each["prediction"] for each in answers[: len(fresh)]] == fresh.intent) > 0.85


@pytest.mark.kafka
def test_the_guide_runs_and_the_new_intent_is_learnt(kafka, tmp_path):
    guide = (ROOT / "docs/text.md").read_text().partition("## Which columns are text")[0]
    (page := tmp_path / "guide.md").write_text(guide)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    script = "".join(blocks(page, "sh")).replace("8000", str(free_ports(3)[0]))
    own = {"STREAM_CP_BOOTSTRAP_SERVERS": kafka, "STREAM_CP_NAME": uuid.uuid4().hex}
    environment = (
        os.environ | own | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    )
    with (
        (output := tmp_path / "output").open("w") as file,
        subprocess.Popen(
            ["bash", "-ec", f"{script}wait %1"],
            cwd=tmp_path,
            env=environment,
            stdout=file,
            stderr=file,
            process_group=0,
        ) as shell,
    ):
        try:
            shell.wait(timeout=400)
        finally:
            if shell.returncode != 0:
                os.killpg(shell.pid, signal.SIGKILL)
    said = output.read_text()
    assert shell.returncode == 0, said
    assert re.search(r'the words that changed in "message" are .*"voucher"', said)
    assert 'new-class: labels named "vouchers"' in said
    assert (
        cp.load(tmp_path / "models").predict_one({"message": "my voucher expired early"}).decision
        == "vouchers"
    )
