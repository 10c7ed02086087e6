"""A real sentence encoder as the teacher. It comes from the Hugging Face Hub, or from its cache."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
from huggingface_hub import snapshot_download

import stream_cp as cp
from stream_cp.errors import UserError
from stream_cp.model.teachers.reading import sentence_encoder
from stream_cp.model.text import sentences
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import Recipe
from stream_cp.store.store import Store
from stream_cp.training import transfer
from stream_cp.training.encoder_files import open_encoder
from stream_cp.training.fit_teacher import refit_teacher
from stream_cp.training.train import train
from tests.text.samples import ODD_TEXTS, frame, rows

NAME = "Xenova/all-MiniLM-L6-v2"
TRAIN, FRESH = frame(240, 0)[["message", "intent"]], frame(150, 1)


@pytest.fixture(scope="module")
def folder():
    try:
        return snapshot_download(NAME, allow_patterns=["tokenizer.json", "onnx/model.onnx"])
    except OSError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            f"this test needs {NAME} from the Hub: {error}"
        )


def test_vectors_show_meaning_and_do_not_depend_on_the_batch(folder):
    encoder = open_encoder(folder)
    texts = ["Where is my parcel?", "The package has not come.", "I forgot my password.", "a\ud800"]
    texts += [each and str(each)[:2000] for each in ODD_TEXTS]
    vectors = encoder(texts)

    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2]
    assert np.linalg.norm(vectors, axis=1) == pytest.approx([1.0 * bool(text) for text in texts], abs=1e-5)
    assert np.vstack([encoder([text]) for text in texts]) == pytest.approx(vectors, abs=1e-5)


def test_its_student_serves_without_the_extra_and_a_refit_needs_no_download(folder, run, monkeypatch):
    monkeypatch.setattr(transfer, "_ENCODED_SPLICES", 300)
    TRAIN.to_csv("train.csv", index=False)
    FRESH.to_csv("fresh.csv", index=False)
    monkeypatch.setattr(sentences, "_PROGRESS_SECONDS", 0)
    trained = run("train", "train.csv", "--label", "intent", "--store", "store", "--encoder", NAME)
    assert trained.error is None
    assert re.search(r"Encoded \d+ of \d+ texts", trained.err)
    program = (
        "import sys; sys.modules.update(dict.fromkeys(['onnxruntime', 'tokenizers', 'huggingface_hub']))\n"
        "from stream_cp.cli import main; main()"
    )
    command = [
        sys.executable,
        "-c",
        program,
        "evaluate",
        "fresh.csv",
        "--label",
        "intent",
        "--store",
        "store",
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert float(done.stdout.partition("Accuracy")[2].split()[0]) > 0.85
    assert 'needs the extra "text"' in done.stderr

    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    manifest, later = Store("store").choose(None).manifest, frame(120, 2, vouchers=0.3)
    teacher = Store("store").teacher(manifest, rows(FRESH, manifest.schema).rows[:2])
    refitted = refit_teacher(teacher, rows(later, manifest.schema), manifest.recipe, manifest.classes)
    vouchers = rows(frame(20, 3, vouchers=1), manifest.schema).rows
    assert sentence_encoder(refitted) is sentence_encoder(teacher)
    assert np.mean(refitted.predict(vouchers).argmax(axis=1) == refitted.classes.index("vouchers")) >= 0.9


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_exact_student_holds_the_encoder_and_knows_words_that_training_lacks(
    folder, tmp_path, monkeypatch
):
    monkeypatch.setattr("stream_cp.training.quality._TIMED_BATCH", 10)
    table = frame(160, 0).assign(age=np.arange(160) % 7)
    model = cp.ConformalClassifier("linear", student="exact", encoder=folder)
    model.fit(table.drop(columns="intent"), table.intent).save(tmp_path)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)

    loaded = cp.load(tmp_path)
    paraphrases = {
        "I cannot sign in with my credentials": "account",
        "I was overbilled": "billing",
    }
    assert {text: loaded.predict_one({"message": text}).prediction for text in paraphrases} == paraphrases


def test_an_encoder_that_cannot_be_used_is_refused_with_its_cause(folder, tmp_path):
    with pytest.raises(UserError, match=r"has no onnx/model\.onnx or model\.onnx"):
        open_encoder(str(tmp_path))
    (tmp_path / "model.onnx").write_text("not a graph")
    with pytest.raises(UserError, match=r"has no tokenizer\.json"):
        open_encoder(str(tmp_path))
    (tmp_path / "tokenizer.json").write_text("{}")
    with pytest.raises(UserError, match="the sentence encoder cannot be opened"):
        open_encoder(str(tmp_path))
    with pytest.raises(UserError, match="is no folder here"):
        open_encoder(str(tmp_path / "mistyped"))
    with pytest.raises(UserError, match="no column was taken for text"):
        train(rows(FRESH.drop(columns="message")), Recipe(encoder=folder), Policy())
