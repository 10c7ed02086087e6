"""The estimate of accuracy and coverage without labels, beside NannyML's and beside assuming no change.

    python -m benchmarks.estimate --nannyml-python PATH

A model is trained on a table's first 6,000 rows and never updated, and no later label is given to anyone. Each later
block of 1,000 rows is estimated, and the table shows the mean absolute error. All three know the same calibration
rows. NannyML needs an environment of its own, with `pip install nannyml`.
"""

import argparse
import json
import logging
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.segments import DATA
from stream_cp.adapt.before_labels import Estimator
from stream_cp.adapt.predictor import Predictor
from stream_cp.model.reference import score_bins
from stream_cp.model.schema import class_indices
from stream_cp.settings.policy import Policy
from stream_cp.settings.recipe import Recipe
from stream_cp.settings.tables import Columns
from stream_cp.tables.files import read_table
from stream_cp.tables.inference import labelled
from stream_cp.training.train import train

FIT, CALIBRATION, BLOCK = 4000, 2000, 1000
TABLES = {
    "electricity": ("electricity", "label", (), None),
    "weather": ("weather", "label", (), None),
    "insects": ("insects_gradual_balanced", "label", (), None),
    "bank": ("bank_additional_full", "y", ("duration",), None),
    "adult, as it is": ("adult_data", "column_15", (), None),
    "adult, by age": ("adult_data", "column_15", (), 0),
    "letter, by its first feature": ("letter", "label", (), 0),
}
"""The file, the label, the columns to drop, and the number by which the later rows are sorted to make them drift."""
NANNYML = """
import json, sys, warnings
import nannyml, numpy as np, pandas as pd
warnings.simplefilter("ignore")
def frame(chances, truth=None):
    columns = {f"p{k}": column for k, column in enumerate(chances.T)} | {"top": chances.argmax(axis=1)}
    return pd.DataFrame(columns if truth is None else columns | {"truth": truth})
saved = np.load(sys.argv[1])
classes = saved["later"].shape[1]
estimator = nannyml.CBPE(
    y_pred_proba="p1" if classes == 2 else {k: f"p{k}" for k in range(classes)}, y_pred="top", y_true="truth",
    metrics=["accuracy"], chunk_size=int(sys.argv[2]),
    problem_type="classification_binary" if classes == 2 else "classification_multiclass",
).fit(frame(saved["reference"], saved["truth"]))
found = estimator.estimate(frame(saved["later"])).filter(period="analysis").to_df()
print(json.dumps(found["accuracy", "value"].tolist()))
"""


def by_nannyml(python, model, calibration, later):
    with tempfile.TemporaryDirectory() as folder:
        reference, chances = (model.student.predict(each.rows).astype(float) for each in (calibration, later))
        truth = class_indices(calibration.labels, model.classes)
        np.savez(path := Path(folder, "rows.npz"), reference=reference, truth=truth, later=chances)
        # This keeps NannyML from reporting its use to its makers.
        quiet = {"NML_DISABLE_USAGE_LOGGING": "1", "NML_DISABLE_USER_ANALYTICS": "1"}
        done = subprocess.run(
            [python, "-c", NANNYML, path, str(BLOCK)],
            capture_output=True,
            env=quiet,
        )
    assert not done.returncode, done.stderr.decode()
    return np.array(json.loads(done.stdout))


def errors(name, python):
    file, label, drop, sort_by = TABLES[name]
    data = labelled(read_table(DATA / f"{file}.csv.gz"), Columns(label=label, drop=drop))
    known, later = data[np.random.default_rng(0).permutation(FIT + CALIBRATION)], data[FIT + CALIBRATION :]
    later = later if sort_by is None else later[np.argsort(later.rows.numbers[:, sort_by], kind="stable")]
    later, made = (
        later[: len(later) // BLOCK * BLOCK],
        train(known[:FIT], Recipe(), Policy(), calibration=known[FIT:]),
    )
    reference, answers = (
        made.provenance.reference,
        Predictor(made.model, Policy())(later.rows, [""] * len(later)),
    )
    truth, (top, _, _, sets, *_) = class_indices(later.labels, made.model.classes), answers.verdicts

    def blocks(columns):
        return columns.reshape(-1, BLOCK, 2).mean(axis=1)

    actual = blocks(np.column_stack([sets[np.arange(len(truth)), truth] & (truth >= 0), top == truth]))
    ours = np.abs(
        blocks(Estimator.start(reference).estimate(score_bins(answers.scored.scores), sets, top)) - actual
    )
    unchanged = np.abs(np.array([reference.coverage, reference.accuracy]) - actual)
    theirs = (
        np.abs(by_nannyml(python, made.model, known[FIT:], later) - actual[:, 1])
        if python
        else np.array([np.nan])
    )
    return ours[:, 1], theirs, unchanged[:, 1], ours[:, 0], unchanged[:, 0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nannyml-python")
    python = parser.parse_args().nannyml_python
    logging.disable(logging.WARNING)
    print(
        "| Table | Accuracy: ours | NannyML | No change | Coverage: ours | No change |\n" + "|---" * 6 + "|"
    )
    for name in TABLES:
        cells = (f"{each.mean():.3f} ({each.max():.2f})" for each in errors(name, python))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
